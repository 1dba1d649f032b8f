//! The workloads at each address.

use std::net::IpAddr;
use std::sync::Arc;

use mizzen_collections::{Index, Text};

use crate::workloads::{Tunnel, Workload, Workloads};
use crate::{Builder, Context};

#[derive(Clone, Copy)]
pub(crate) struct Instances {
    by_address: Index<IpAddr, Text, Arc<Workload>>,
}

impl Instances {
    pub(crate) fn declare(builder: &mut Builder, workloads: Workloads) -> Self {
        let by_address = builder
            .index("workloads by address", workloads, |_, workload| workload.addresses.clone());
        Self { by_address }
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
}
