//! The network that each cluster and address is on, and the gateways by which Envoys enter them.

mod discovery;
mod entrances;

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use mizzen_api::gateway::Listener;
use mizzen_api::mesh_config::MeshNetworks;
use mizzen_api::names::label;
use mizzen_collections::{Collection, Contest, Labels, Singleton, Text};

pub use self::entrances::{Entrance, Entrances};
use crate::{Builder, Context, Inputs, Objects, Settings};

/// Where a network's gateway takes the mesh's TLS, unless its labels name another port.
const RELAY_PORT: u16 = 15443;
const LISTENER_PROTOCOL: &str = "gateway.istio.io/listener-protocol";

/// Where a waypoint or a network gateway accepts HBONE.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GatewayAddress {
    pub host: GatewayHost,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum GatewayHost {
    Name { namespace: Text, hostname: Text },
    Ip { network: Text, address: IpAddr },
}

#[derive(Clone, Copy)]
pub struct Networks {
    /// The label of the local cluster's system namespace.
    pub local: Singleton<Text>,
    pub(crate) local_cluster: Singleton<Text>,
    /// The same label, by cluster.
    labelled: Collection<Text, Text>,
    /// All that `meshNetworks` names, in order of address.
    pub ranges: Singleton<Vec<IpNet>>,
    memberships: Singleton<Memberships>,
    /// With host names as they are written, for clusters that Envoy resolves itself.
    pub named: Entrances,
    /// With an IP address each.
    pub resolved: Entrances,
    /// The host names of gateways, which a source must look up.
    pub wanted_hosts: Collection<Text, ()>,
}

/// The networks that `meshNetworks` gives to clusters and to ranges. The first that fits holds.
#[derive(Clone, Debug, Default, PartialEq)]
struct Memberships {
    clusters: Vec<(Text, Text)>,
    /// The widest first, as with istiod.
    ranges: Vec<(IpNet, Text)>,
}

impl Networks {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        inputs: Inputs,
        objects: Objects,
    ) -> Self {
        let installation = &settings.installation;
        let (system, cluster) = (installation.namespace.clone(), installation.cluster.clone());
        let local_cluster = builder.singleton("local cluster", move |_| cluster.clone());
        // The label counts even where the discovery selectors leave the namespace out.
        let labelled = builder.flat_map(
            "networks of clusters",
            inputs.namespaces.collection(),
            Contest::default(),
            move |_, key, namespace| {
                let network = namespace.metadata.labels.get(label::NETWORK);
                let network = network.filter(|_| key.name == system);
                Vec::from_iter(network.map(|network| (key.cluster.clone(), network.clone())))
            },
        );
        let local = builder.singleton("local network", move |context| {
            context.get(labelled, context.one(local_cluster)).cloned().unwrap_or_default()
        });
        let key = installation.mesh_config_key();
        let written = builder.singleton("mesh networks", move |context| {
            let map = context.get(inputs.mesh_configs.collection(), &key);
            map.and_then(|map| map.networks.clone()).unwrap_or_default()
        });
        let memberships = builder
            .singleton("network memberships", move |context| Memberships::of(context.one(written)));
        let ranges = builder.singleton("network ranges", move |context| {
            let mut all = Vec::from_iter(context.one(memberships).ranges.iter().map(|it| it.0));
            all.sort_by_key(|range| (range.addr(), range.prefix_len()));
            all
        });
        let found = discovery::declare(builder, settings, inputs, objects.everywhere, written);
        let (named, resolved, wanted_hosts) = entrances::declare(builder, inputs, found);
        Self { local, local_cluster, labelled, ranges, memberships, named, resolved, wanted_hosts }
    }

    /// The label of a cluster's system namespace, or nothing.
    pub fn of_cluster<'a>(&self, context: &Context<'a>, cluster: &Text) -> &'a Text {
        static UNNAMED: LazyLock<Text> = LazyLock::new(Text::default);
        // A read by key is recorded for each reader, and one of a singleton is not.
        if cluster == context.one(self.local_cluster) {
            return context.one(self.local);
        }
        context.get(self.labelled, cluster).unwrap_or(&UNNAMED)
    }

    /// A workload's network as Envoys know it: by its label, its cluster's, or `meshNetworks`.
    pub(crate) fn of_workload(
        &self,
        context: &Context<'_>,
        cluster: &Text,
        labels: &Labels,
        address: Option<IpAddr>,
    ) -> Text {
        let is_named = |network: &&Text| !network.is_empty();
        (labels.get(label::NETWORK).filter(is_named))
            .or_else(|| Some(self.of_cluster(context, cluster)).filter(is_named))
            .or_else(|| context.one(self.memberships).find(cluster, address))
            .cloned()
            .unwrap_or_default()
    }
}

impl Memberships {
    fn of(written: &MeshNetworks) -> Self {
        let mut all = Self::default();
        for (name, network) in &written.networks {
            all.clusters.extend(network.clusters().map(|cluster| (cluster.clone(), name.clone())));
            all.ranges.extend(network.ranges().map(|range| (range, name.clone())));
        }
        all.ranges.sort_by_key(|(range, _)| range.prefix_len());
        all
    }

    fn find(&self, cluster: &Text, address: Option<IpAddr>) -> Option<&Text> {
        let whole = self.clusters.iter().find(|(id, _)| id == cluster).map(|(_, name)| name);
        let holds = |range: &IpNet| address.is_some_and(|address| range.contains(&address));
        whole.or_else(|| self.ranges.iter().find(|(range, _)| holds(range)).map(|(_, name)| name))
    }
}

/// Whether a listener of a Gateway with these labels routes the mesh's TLS by its server name alone:
/// on one port of a network's gateway, or where it is asked to.
pub(crate) fn relays(labels: &Labels, listener: &Listener) -> bool {
    let is_relay_port = match labels.get(label::GATEWAY_PORT) {
        Some(port) => port.parse() == Ok(listener.port),
        None => listener.port == RELAY_PORT,
    };
    listener.tls.as_ref().is_some_and(|tls| {
        (labels.get(label::NETWORK).is_some() && is_relay_port)
            || tls.options.get(LISTENER_PROTOCOL).is_some_and(|it| *it == "auto-passthrough")
    })
}
