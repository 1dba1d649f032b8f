//! Workloads: everything that traffic can be delivered to.

mod assembler;
mod from_entries;
mod from_pod;
mod from_slice;
mod horizon;
pub(crate) mod naming;

use std::net::IpAddr;
use std::sync::Arc;

use mizzen_api::names::label;
use mizzen_collections::{Collection, Contest, Labels, Text};
use smallvec::SmallVec;

use self::assembler::Assembler;
pub use self::horizon::Horizon;
pub use self::naming::{Application, of_pod as name_of_pod};
use crate::authorizations::Authorizations;
use crate::network_gateways::{NetworkGateway, NetworkGateways};
use crate::networks::{GatewayAddress, GatewayHost, Networks};
use crate::profiles::Profiles;
use crate::services::{Membership, Services};
use crate::waypoints::InboundBinding;
use crate::{Builder, Objects, Settings};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub name: Text,
    pub namespace: Text,
    pub cluster: Text,
    /// Those that policies select it by.
    pub labels: Labels,
    pub addresses: SmallVec<[IpAddr; 1]>,
    /// To be resolved by the proxy, when there are no addresses.
    pub hostname: Text,
    /// Whether its addresses may be another workload's too.
    pub shares_addresses: bool,
    pub network: Text,
    pub network_gateway: Option<Arc<GatewayAddress>>,
    pub node: Text,
    pub locality: Option<Arc<Locality>>,
    pub service_account: Text,
    pub unhealthy: bool,
    /// Zero is the default weight.
    pub weight: u32,
    pub tunnel: Tunnel,
    pub waypoint: Option<Arc<GatewayAddress>>,
    pub inbound_binding: Option<InboundBinding>,
    /// Absent for a bare address, of which nothing more is known.
    pub application: Option<Application>,
    pub services: Box<[Membership]>,
    /// The names of the authorizations of scope `Listed` that apply.
    pub authorizations: Arc<[Text]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tunnel {
    #[default]
    None,
    /// The node's proxy terminates HBONE for it.
    Captured,
    /// It terminates HBONE itself.
    Native,
    /// It stands for all of a service on another network, and has that service's ports.
    Nested,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Locality {
    pub region: Text,
    pub zone: Text,
    pub subzone: Text,
}

impl Locality {
    /// Reads `region/zone/subzone`.
    pub fn parse(written: &str) -> Option<Arc<Self>> {
        let mut parts = written.split('/').map(Text::from);
        Self::from_parts([parts.next(), parts.next(), parts.next()])
    }

    fn from_parts(parts: [Option<Text>; 3]) -> Option<Arc<Self>> {
        let [region, zone, subzone] = parts.map(Option::unwrap_or_default);
        Some(Self { region, zone, subzone })
            .filter(|locality| *locality != Self::default())
            .map(Arc::new)
    }
}

pub type Workloads = Collection<Text, Arc<Workload>>;

#[derive(Clone, Copy)]
pub(crate) struct Sources {
    pub(crate) objects: Objects,
    pub(crate) networks: Networks,
    pub(crate) gateways: NetworkGateways,
    pub(crate) services: Services,
    pub(crate) authorizations: Authorizations,
    pub(crate) profiles: Profiles,
}

pub(crate) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    sources: Sources,
) -> (Workloads, Option<Horizon>) {
    let Sources { objects, networks, gateways, services, authorizations, profiles } = sources;
    let localities = builder.map("node localities", objects.nodes, |_, _, node| {
        Locality::from_parts(
            [label::REGION, label::ZONE, label::SUBZONE]
                .map(|key| node.metadata.labels.get(key).cloned()),
        )
    });
    let assembler = Assembler { networks, gateways, services, authorizations, profiles };
    let mut parts = vec![
        from_pod::declare(builder, settings, objects, assembler, localities),
        from_entries::declare_workload_entries(builder, settings, objects, assembler),
        from_entries::declare_inline_endpoints(builder, objects, assembler),
        from_slice::declare(builder, settings, objects, assembler),
    ];
    let mut horizon = None;
    if settings.ambient_multi_network {
        let all = builder.join("workloads of all networks", parts, Contest::default());
        let (declared, visible) = Horizon::declare(builder, assembler, all);
        (horizon, parts) = (Some(declared), visible.into());
    }
    parts.push(builder.flat_map(
        "gateway workloads",
        gateways.all,
        Contest::default(),
        |_, _, gateway| vec![(gateway.uid.clone(), Arc::new(for_gateway(gateway)))],
    ));
    // Each source's UIDs have a prefix of their own.
    (builder.join("workloads", parts, Contest::default()), horizon)
}

fn for_gateway(gateway: &NetworkGateway) -> Workload {
    let mut workload = Workload {
        name: gateway.uid.clone(),
        namespace: gateway.namespace.clone(),
        network: gateway.network.clone(),
        service_account: gateway.service_account.clone(),
        ..Workload::default()
    };
    match &gateway.address.host {
        GatewayHost::Ip { address, .. } => workload.addresses.push(*address),
        GatewayHost::Name { hostname, .. } => workload.hostname = hostname.clone(),
    }
    workload
}
