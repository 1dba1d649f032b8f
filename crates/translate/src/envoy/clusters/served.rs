//! The clusters through which a waypoint reaches the services that it stands before.

use mizzen_api::Protocol;
use mizzen_api::networking::ClientTls;
use mizzen_mesh::destination_rules::Rule;
use mizzen_mesh::registry::{Port, Resolution};
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::cluster::v3::cluster::{DiscoveryType, DnsLookupFamily};

use super::client_tls::Choice;
use super::destination::{Destination, Target};
use super::discovery::{balance, find_endpoints, over_ads, resolve_each_request};
use super::draft::Draft;
use super::http::{Http, Version};
use super::outbound_spec::Backing;
use super::settings::ClusterSettings;
use crate::envoy::naming::Lane;
use crate::envoy::tls::{self, SecretSockets, upstream};

/// What a waypoint knows of a service that it stands before, besides the service and its rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Served {
    /// What the host name means to the waypoint as a client. Its endpoints are those of this.
    pub(super) seen: Option<Target>,
    pub(super) resolves_server_names: bool,
    /// Whether it carries only the tunnels of other networks, which it cannot read.
    pub(super) is_opaque: bool,
}

impl Target {
    /// A port has a cluster for each way in which it can be read, and so has each subset.
    pub(super) fn served_destinations<'a>(&'a self, served: &'a Served) -> Vec<Destination<'a>> {
        let mut destinations = Vec::new();
        let has_clusters = |port: &&Port| match (self.service.resolution, port.protocol) {
            (_, Protocol::Udp) => false,
            (Resolution::DynamicDns, Protocol::Tls) => served.resolves_server_names,
            (Resolution::DynamicDns, protocol) => protocol == Protocol::Http,
            _ => true,
        };
        for port in self.service.ports.iter().filter(has_clusters) {
            let subsets = self.rule.iter().flat_map(|rule| &rule.subsets);
            for subset in [None].into_iter().chain(subsets.map(Some)) {
                let lanes = if served.is_opaque { &[Lane::Tcp] } else { Lane::all(port.protocol) };
                destinations.extend(lanes.iter().map(|&lane| Destination {
                    served: Some((served, lane)),
                    ..self.destination(port, subset)
                }));
            }
        }
        destinations
    }
}

impl<'a> Destination<'a> {
    /// For a service that a waypoint stands before, where its endpoints are found by EDS.
    pub fn as_seen(&self) -> Option<Destination<'a>> {
        let (served, lane) = self.served?;
        let seen = served.seen.as_ref()?;
        // istiod takes the lane for the name of a subset where there is no other.
        let name = self.subset.map_or(lane.name(), |subset| &subset.name);
        let subset = seen.rule.as_ref().and_then(|rule| rule.subset(name));
        Some(seen.destination(seen.service.stream_port(self.port.number)?, subset))
    }

    /// The TLS that a waypoint adds within its tunnel.
    pub(super) fn originated_tls(&self) -> Option<&ClientTls> {
        self.policy.tls.as_deref().filter(|tls| tls.originates())
    }
}

pub(super) fn cluster(
    settings: &ClusterSettings,
    destination: &Destination<'_>,
    lane: Lane,
    backing: &Backing,
) -> Resource {
    let Destination { service, port, policy, .. } = destination;
    let originated = destination.originated_tls();
    if originated.is_some_and(ClientTls::lacks_client_certificate) {
        return Draft::black_hole(&destination.name(), settings).encode();
    }
    let choice = originated.map(|tls| Choice { tls: tls.clone(), is_automatic: false });
    let is_dynamic = destination.is_dynamic();
    let is_opaque = settings.proxy.passage.is_east_west;

    let mut draft = Draft::new(&destination.name(), destination.discovery(&settings.proxy));
    if is_dynamic {
        resolve_each_request(&mut draft, destination, choice.as_ref());
    } else {
        find_endpoints(&mut draft, settings, destination, backing);
    }
    draft.http = Http::for_port(port.protocol, &settings.proxy);
    // `outbound::cluster` upgrades first and limits after: istiod's output requires each order.
    draft.limit(settings, policy);
    draft.http.upgrade(
        policy.connection_pool.as_deref(),
        settings.upgrades_to_http2 && port.protocol.is_http() && !is_opaque,
    );
    if let Some(outliers) = &policy.outlier_detection {
        draft.detect_outliers(outliers);
    }
    if !is_dynamic {
        balance(&mut draft, settings, destination);
    }

    let is_http2 = draft.http.version == Version::Two;
    let socket = originated.map(|asked| {
        let (names, sockets) = (&asked.subject_alt_names, SecretSockets::default());
        tls::socket(&upstream::originated(asked, names, is_http2, &settings.tls_defaults, sockets))
    });
    draft.http.upstream = choice.and_then(|choice| choice.names_from_requests(is_dynamic));
    match is_opaque {
        true => draft.relay_tunnel(&settings.proxy),
        false => draft.enter_tunnel(socket, policy.proxy_protocol, &settings.proxy),
    }
    if draft.discovers_by(DiscoveryType::Eds) {
        draft.cluster.eds_cluster_config = Some(over_ads(&draft.cluster.name));
        if !is_opaque {
            draft.read_baggage(settings);
        }
    }
    if service.races_connections {
        draft.cluster.set_dns_lookup_family(DnsLookupFamily::All);
    }
    describe(&mut draft, destination, lane);
    draft.encode()
}

fn describe(draft: &mut Draft, destination: &Destination<'_>, lane: Lane) {
    let Destination { service, rule, subset, .. } = *destination;
    draft.note_services([service]);
    draft.note("subset", lane.with_subset(destination.subset_name()));
    let has_policy =
        |rule: &&Rule| rule.written_policy(None).or(rule.written_policy(subset)).is_some();
    if let Some(rule) = rule.filter(has_policy) {
        draft.note_rule(rule);
    }
}
