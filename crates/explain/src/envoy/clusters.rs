//! Which endpoint of a cluster a connection goes to.

use std::net::SocketAddr;

use mizzen_translate::envoy::assignments::TUNNEL_TARGET;
use mizzen_translate::envoy::naming::{BLACK_HOLE, ClusterName};
use mizzen_wire::envoy::config::cluster::v3::Cluster;
use mizzen_wire::envoy::config::cluster::v3::cluster::common_lb_config::LocalityConfigSpecifier;
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, DiscoveryType, LbConfig,
};
use mizzen_wire::envoy::config::core::v3::{
    Address, HealthStatus, Metadata, address, envoy_internal_address::AddressNameSpecifier,
};
use mizzen_wire::envoy::config::endpoint::v3::{ClusterLoadAssignment, LbEndpoint, lb_endpoint};
use mizzen_wire::google::protobuf::value::Kind;

use super::Envoy;
use super::decoded::host_and_port;
use super::routing::ROUTE;
use super::tls::Socket;
use crate::flow::{Ending, Flow, Seen, Step};
use crate::merge::ENDPOINT;

const CLUSTER: &str = "cluster";

pub(super) struct Upstream {
    pub(super) cluster: Cluster,
    /// One for each of its socket matches, and then its own.
    sockets: Vec<Socket>,
}

/// A text in the metadata that a filter reads.
pub(super) fn noted<'a>(
    metadata: Option<&'a Metadata>,
    filter: &str,
    key: &str,
) -> Option<&'a str> {
    match metadata?.filter_metadata.get(filter)?.fields.get(key)?.kind.as_ref()? {
        Kind::StringValue(text) => Some(text),
        _ => None,
    }
}

impl Upstream {
    pub(super) fn new(cluster: Cluster) -> Self {
        let options = cluster.transport_socket_matches.iter().map(|it| &it.transport_socket);
        let sockets = options.chain([&cluster.transport_socket]).map(|it| Socket::new(it.as_ref()));
        Self { sockets: sockets.collect(), cluster }
    }

    fn socket_for(&self, endpoint: Option<&LbEndpoint>) -> &Socket {
        let metadata = endpoint.and_then(|endpoint| endpoint.metadata.as_ref());
        let marks = metadata.and_then(|it| it.filter_metadata.get("envoy.transport_socket_match"));
        let options = &self.cluster.transport_socket_matches;
        let chosen = options.iter().position(|option| {
            let mut wanted = option.r#match.iter().flat_map(|wanted| &wanted.fields);
            wanted.all(|(key, value)| marks.and_then(|it| it.fields.get(key)) == Some(value))
        });
        &self.sockets[chosen.unwrap_or(options.len())]
    }

    /// Those of the first priority that has healthy ones, each with its share.
    fn eligible<'a>(&self, assignment: &'a ClusterLoadAssignment) -> Vec<(f64, &'a LbEndpoint)> {
        let settings = self.cluster.common_lb_config.as_ref();
        let is_healthy = |it: &LbEndpoint| {
            matches!(it.health_status(), HealthStatus::Unknown | HealthStatus::Healthy)
        };
        let all = || assignment.endpoints.iter().flat_map(|group| &group.lb_endpoints);
        let counted = all().filter(|it| it.health_status() != HealthStatus::Draining).count();
        let threshold =
            settings.and_then(|it| it.healthy_panic_threshold).map_or(50.0, |it| it.value);
        let panics =
            100.0 * (all().filter(|it| is_healthy(it)).count() as f64) < threshold * counted as f64;
        let is_usable = |it: &&LbEndpoint| panics || is_healthy(it);
        let groups = assignment
            .endpoints
            .iter()
            .filter(|it| it.lb_endpoints.iter().any(|it| is_usable(&it)));
        let priority = groups.clone().map(|group| group.priority).min();
        let by_locality = matches!(
            settings.and_then(|it| it.locality_config_specifier.as_ref()),
            Some(LocalityConfigSpecifier::LocalityWeightedLbConfig(_))
        );
        let weight = |it: &LbEndpoint| f64::from(it.load_balancing_weight.map_or(1, |it| it.value));
        let mut eligible = Vec::new();
        for group in groups.filter(|group| Some(group.priority) == priority) {
            let usable = group.lb_endpoints.iter().filter(is_usable);
            let own = group.load_balancing_weight.filter(|_| by_locality);
            let scale =
                own.map_or(1.0, |it| f64::from(it.value) / usable.clone().map(weight).sum::<f64>());
            eligible.extend(usable.map(|endpoint| (weight(endpoint) * scale, endpoint)));
        }
        eligible
    }
}

fn address_of(endpoint: &LbEndpoint) -> Option<&Address> {
    match endpoint.host_identifier.as_ref()? {
        lb_endpoint::HostIdentifier::Endpoint(endpoint) => endpoint.address.as_ref(),
        lb_endpoint::HostIdentifier::EndpointName(_) => None,
    }
}

fn tunnel_end(endpoint: &LbEndpoint, end: &str) -> Option<SocketAddr> {
    noted(endpoint.metadata.as_ref(), TUNNEL_TARGET, end)?.parse().ok()
}

/// That of the pod which it leads to, whether through a tunnel or not.
fn place_of(endpoint: &LbEndpoint) -> Option<SocketAddr> {
    tunnel_end(endpoint, "waypoint").or_else(|| tunnel_end(endpoint, "local")).or_else(|| {
        let (host, port) = host_and_port(address_of(endpoint)?)?;
        Some(SocketAddr::new(host.parse().ok()?, port))
    })
}

impl Envoy<'_> {
    /// `if_missing` is what an HTTP client is told if there is no such cluster.
    pub(super) fn connect(&self, name: &str, if_missing: Option<u16>, flow: &mut Flow) -> Step {
        let Some(found) = self.resources.clusters.iter().find_map(|set| set.get(name)) else {
            let reason = match ClusterName::parse(name) {
                Some(ClusterName { port, subset: "" | "http" | "tcp", host, .. }) => {
                    format!("the proxy knows no port {port} of {host}")
                }
                Some(ClusterName { port, subset, host, .. }) => {
                    let subset = subset.rsplit('/').next().unwrap_or(subset);
                    format!("the proxy knows no subset {subset} of {host}:{port}")
                }
                None => format!("the proxy has no cluster {name}"),
            };
            return Err(Ending::fail(reason).status(if_missing).by(flow.cause_of(ROUTE)));
        };
        if name == BLACK_HOLE {
            return Err(self.outside_registry());
        }
        let upstream = self.decoded().cluster(found);
        let cluster = &upstream.cluster;
        if !self.is_server && (name.contains('|') || !flow.seen.is_internal) {
            flow.note_by(CLUSTER, || (name.into(), self.cause_of_cluster(cluster)));
        }
        let discovered = match &cluster.cluster_discovery_type {
            Some(ClusterDiscoveryType::Type(kind))
                if *kind == DiscoveryType::OriginalDst as i32 =>
            {
                return self.pass_through(&upstream, flow);
            }
            Some(ClusterDiscoveryType::ClusterType(_)) if cluster.load_assignment.is_none() => {
                return self.resolve_on_demand(&upstream, flow);
            }
            _ => self.assignment(cluster).map(|it| self.decoded().assignment(it)),
        };
        let assignment = discovered.as_deref().or(cluster.load_assignment.as_ref());
        let choices = assignment.map(|it| upstream.eligible(it)).unwrap_or_default();
        if choices.is_empty() {
            let cause = flow.cause_of(CLUSTER).filter(|cause| !cause.field.is_empty());
            return Err(Ending::fail(format!("{name} has no healthy endpoint")).by(cause));
        }
        self.walk.split_among(
            flow,
            choices,
            |it| place_of(it),
            |it, flow| self.reach(&upstream, it, flow),
        )
    }

    fn assignment(&self, cluster: &Cluster) -> Option<&mizzen_wire::Resource> {
        let name = &cluster.eds_cluster_config.as_ref()?.service_name;
        let name = if name.is_empty() { &cluster.name } else { name };
        let id = self.resources.assignments.iter().find_map(|table| {
            table.binary_search_by(|(own, _)| own.as_str().cmp(name)).ok().map(|at| table[at].1)
        });
        self.walk.view.get(self.walk.session.pipeline.envoy.assignments, &id?)
    }

    fn reach(&self, upstream: &Upstream, endpoint: &LbEndpoint, flow: &mut Flow) -> Step {
        let (address, socket) = (address_of(endpoint), upstream.socket_for(Some(endpoint)));
        if let Some(address::Address::EnvoyInternalAddress(internal)) =
            address.and_then(|it| it.address.as_ref())
            && let Some(AddressNameSpecifier::ServerListenerName(listener)) =
                &internal.address_name_specifier
        {
            if let Some(place) = place_of(endpoint) {
                flow.note(ENDPOINT, || place.to_string());
            }
            flow.destination = tunnel_end(endpoint, "local").unwrap_or(flow.destination);
            self.wrap(upstream, socket, true, flow);
            flow.seen = Seen {
                tunnel_identity: flow.seen.tunnel_identity.take(),
                waypoint: tunnel_end(endpoint, "waypoint"),
                is_internal: true,
                ..Seen::default()
            };
            return self.accept_on(listener, flow);
        }
        let Some((host, port)) = address.and_then(host_and_port) else {
            return self.walk.deliver(self.member, flow);
        };
        if !self.is_server {
            flow.note(ENDPOINT, || {
                place_of(endpoint).map_or(format!("{host}:{port}"), |it| it.to_string())
            });
        }
        self.wrap(upstream, socket, false, flow);
        self.depart(Some((host, port)), flow)
    }

    /// To the address that the client asked for, or the waypoint that stands before it.
    fn pass_through(&self, upstream: &Upstream, flow: &mut Flow) -> Step {
        if let Some(LbConfig::OriginalDstLbConfig(config)) = &upstream.cluster.lb_config {
            let waypoint = flow.seen.waypoint.filter(|_| config.metadata_key.is_some());
            flow.destination = waypoint.unwrap_or(flow.destination);
            if let Some(port) = config.upstream_port_override {
                flow.destination.set_port(port.value as u16);
            }
        }
        self.wrap(upstream, upstream.socket_for(None), false, flow);
        self.depart(None, flow)
    }

    /// To whichever host the request names.
    fn resolve_on_demand(&self, upstream: &Upstream, flow: &mut Flow) -> Step {
        let plain = flow.message.as_ref().filter(|_| flow.layers.is_empty());
        let host =
            plain.map_or(flow.seen.server_name.as_str(), |message| message.host()).to_owned();
        self.wrap(upstream, upstream.socket_for(None), false, flow);
        self.depart(Some((&host, flow.destination.port())), flow)
    }

    /// To `host`, or with none to the flow's destination.
    fn depart(&self, host: Option<(&str, u16)>, flow: &mut Flow) -> Step {
        let name = host.filter(|&(host, port)| {
            let address = host.parse().map(|ip| flow.destination = SocketAddr::new(ip, port));
            address.is_err()
        });
        let address = flow.destination.ip();
        flow.source = self.member.address_for(address);
        match name {
            Some((host, port)) => self.walk.send_to(host, port, self.member, flow),
            None if address.is_loopback()
                || (self.is_server && self.member.has_address(address)) =>
            {
                self.walk.deliver(self.member, flow)
            }
            None => self.walk.send(flow),
        }
    }
}
