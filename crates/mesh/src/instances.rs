//! Service instances: one workload behind one port of one service, found from any of the three.

use std::net::IpAddr;
use std::sync::Arc;

use mizzen_collections::{Index, Text};

use crate::services::{PortMapping, ServiceKey};
use crate::workloads::{Tunnel, Workload, Workloads};
use crate::{Builder, Context};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instance<'a> {
    pub service: &'a ServiceKey,
    pub ports: PortMapping,
    pub uid: &'a Text,
    pub workload: &'a Workload,
}

/// Instances are not stored: a workload already lists its own, so these index the workloads.
#[derive(Clone, Copy)]
pub struct Instances {
    workloads: Workloads,
    by_service_port: Index<(ServiceKey, u16), Text, Arc<Workload>>,
    by_address: Index<IpAddr, Text, Arc<Workload>>,
}

impl Instances {
    pub(crate) fn declare(builder: &mut Builder, workloads: Workloads) -> Self {
        let by_service_port =
            builder.index("workloads by service port", workloads, |uid, workload| {
                Vec::from_iter(
                    instances(uid, workload)
                        .map(|instance| (instance.service.clone(), instance.ports.service_port)),
                )
            });
        let by_address = builder
            .index("workloads by address", workloads, |_, workload| workload.addresses.clone());
        Self { workloads, by_service_port, by_address }
    }

    pub fn of_service_port<'a>(
        &self,
        context: &Context<'a>,
        service: &ServiceKey,
        port: u16,
    ) -> Vec<Instance<'a>> {
        let workloads = context.lookup(self.by_service_port, &(service.clone(), port));
        let all = workloads.into_iter().flat_map(|(uid, workload)| instances(uid, workload));
        all.filter(|instance| instance.service == service && instance.ports.service_port == port)
            .collect()
    }

    pub fn at_address<'a>(
        &self,
        context: &Context<'a>,
        network: &Text,
        address: IpAddr,
    ) -> Vec<Instance<'a>> {
        let on_network = context
            .lookup(self.by_address, &address)
            .into_iter()
            .filter(|(_, workload)| workload.network == *network);
        on_network.flat_map(|(uid, workload)| instances(uid, workload)).collect()
    }

    /// Whether a workload at this address accepts HBONE.
    pub(crate) fn tunnels_to(
        &self,
        context: &Context<'_>,
        network: &Text,
        address: IpAddr,
    ) -> bool {
        let mut workloads = context.lookup(self.by_address, &address).into_iter();
        workloads
            .any(|(_, workload)| workload.network == *network && workload.tunnel != Tunnel::None)
    }

    pub fn of_workload<'a>(&self, context: &Context<'a>, uid: &'a Text) -> Vec<Instance<'a>> {
        context
            .get(self.workloads, uid)
            .into_iter()
            .flat_map(|workload| instances(uid, workload))
            .collect()
    }
}

fn instances<'a>(uid: &'a Text, workload: &'a Workload) -> impl Iterator<Item = Instance<'a>> {
    workload.services.iter().flat_map(move |membership| {
        membership.ports.iter().map(move |&ports| Instance {
            service: &membership.service,
            ports,
            uid,
            workload,
        })
    })
}
