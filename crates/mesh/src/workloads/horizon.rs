//! Node proxies are sent no workload of another network. For each global service there, they get one
//! that stands for all of its workloads and is reached through the network's gateway.

use std::sync::Arc;

use mizzen_collections::{Collection, Contest, Index, Text, text};

use super::assembler::Assembler;
use super::{Tunnel, Workload, Workloads};
use crate::services::{Membership, ServiceKey};
use crate::{Builder, Context};

/// A network, and a service that has workloads there.
type Outpost = (Text, ServiceKey);
/// A service, and the namespace and service account of some workload of it.
type Account = (ServiceKey, Text, Text);

#[derive(Clone, Copy)]
pub struct Horizon {
    accounts: Index<ServiceKey, Account, ()>,
}

impl Horizon {
    /// Also gives the workloads of the local network, and those that stand for the others.
    pub(super) fn declare(
        builder: &mut Builder,
        assembler: Assembler,
        all: Workloads,
    ) -> (Self, [Workloads; 2]) {
        let mut side = |name, is_near: bool| {
            builder.map(name, all, move |context, _, workload| {
                let local = context.one(assembler.networks.local);
                ((workload.network == *local) == is_near).then(|| workload.clone())
            })
        };
        let (near, far) = (side("near workloads", true), side("far workloads", false));
        let accounts = builder.distinct("far accounts", far, |_, workload| {
            let Workload { services, namespace, service_account, .. } = &**workload;
            let account =
                |it: &Membership| (it.service.clone(), namespace.clone(), service_account.clone());
            Vec::from_iter(services.iter().map(account))
        });
        let accounts =
            builder.index("far accounts by service", accounts, |(key, ..), ()| [key.clone()]);
        let capacities = declare_capacities(builder, far);
        let delegates = builder.flat_map(
            "split-horizon workloads",
            capacities,
            Contest::default(),
            move |context, outpost, &capacity| {
                Vec::from_iter(delegate(context, assembler, outpost, capacity))
            },
        );
        (Self { accounts }, [near, delegates])
    }

    /// The namespaces and service accounts of a service's workloads on other networks. Clients must
    /// be told, since they cannot see which of them a gateway picks.
    pub fn accounts<'a>(
        &self,
        context: &Context<'a>,
        service: &ServiceKey,
    ) -> impl Iterator<Item = (&'a Text, &'a Text)> + use<'a> {
        let found = context.lookup(self.accounts, service).into_iter();
        found.map(|((_, namespace, account), ())| (namespace, account))
    }
}

/// Workloads are counted by weight and not read, so one costs the same in a service of any size.
fn declare_capacities(builder: &mut Builder, far: Workloads) -> Collection<Outpost, u32> {
    fn shares(_: &Text, workload: &Arc<Workload>) -> Vec<(Outpost, u32)> {
        let outpost = |it: &Membership| (workload.network.clone(), it.service.clone());
        workload.services.iter().map(|it| (outpost(it), workload.weight.max(1))).collect()
    }
    let members = builder.index("far workloads by weight", far, shares);
    let weights = builder.distinct("far weights", far, shares);
    let outposts = builder.distinct("outposts", weights, |(outpost, _), ()| [outpost.clone()]);
    let weights = builder.index("weights by outpost", weights, |(it, _), ()| [it.clone()]);
    builder.map("outpost capacities", outposts, move |context, outpost, ()| {
        let shares = context.lookup(weights, outpost).into_iter();
        let sum =
            shares.map(|(share, ())| u64::from(share.1) * context.count(members, share) as u64);
        Some(sum.sum::<u64>().try_into().unwrap_or(u32::MAX))
    })
}

fn delegate(
    context: &Context<'_>,
    assembler: Assembler,
    (network, service): &Outpost,
    capacity: u32,
) -> Option<(Text, Arc<Workload>)> {
    context.get(assembler.services.all, service).filter(|it| it.is_global())?;
    let &(name, gateway) = assembler.gateways.into_network(context, network).first()?;
    let uid = text!("{network}/SplitHorizonWorkload/{name}/{service}");
    let workload = Workload {
        name: uid.clone(),
        namespace: service.namespace.clone(),
        cluster: gateway.cluster.clone(),
        network: network.clone(),
        network_gateway: Some(gateway.address.clone()),
        weight: capacity,
        tunnel: Tunnel::Nested,
        services: [Membership { service: service.clone(), ports: Default::default() }].into(),
        ..Workload::default()
    };
    Some((uid, Arc::new(workload)))
}
