//! Endpoints as Envoy takes them, in groups by locality and priority.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_api::names::label;
use mizzen_collections::Text;
use mizzen_mesh::registry::{EndpointWorkload, Health};
use mizzen_mesh::waypoints::MESH_CONTROLLER;
use mizzen_mesh::workloads::{Application, Locality};
use mizzen_wire::envoy::config::core::v3 as core;
use mizzen_wire::envoy::config::endpoint::v3::{
    Endpoint, LbEndpoint, LocalityLbEndpoints, endpoint, lb_endpoint,
};
use mizzen_wire::google::protobuf::value::Kind;
use mizzen_wire::google::protobuf::{Struct, Value};
use prost::Message;

use super::detour::Way;
use super::locality::is_within;
use super::spec::{AssignmentSpec, Member};
use crate::envoy::naming::{
    CONNECT_ORIGINATE, FORWARD_INNER_CONNECT, INNER_CONNECT_ORIGINATE, authority_of,
};
use crate::envoy::values;

/// The keys by which an endpoint picks one of its cluster's sockets.
pub const TLS_MODE: &str = "tlsMode";
pub const TUNNEL: &str = "tunnel";
/// The metadata that tells the tunnel's listener where to connect.
pub const TUNNEL_TARGET: &str = "envoy.filters.listener.original_dst";
const SOCKET_MATCH: &str = "envoy.transport_socket_match";

impl AssignmentSpec {
    /// Whether no `distribute` leaves it out.
    pub fn has_share_for(&self, member: &Member) -> bool {
        let shares = self.preference.as_ref().and_then(|preference| preference.shares.as_ref());
        let locality = &member.endpoint.workload.locality;
        shares.is_none_or(|shares| shares.keys().any(|pattern| is_within(locality, pattern)))
    }

    pub fn localities(&self, members: &[Member]) -> Vec<LocalityLbEndpoints> {
        let preference = self.preference.as_deref();
        let mut groups = BTreeMap::<_, Vec<LbEndpoint>>::new();
        for member in members {
            let workload = &member.endpoint.workload;
            let is_usable = member.is_listed && (!self.sight.relays || member.is_mutual());
            // The locality of any other stays, though empty, unless labels regroup the endpoints.
            if !is_usable && preference.is_some_and(|it| !it.labels.is_empty()) {
                continue;
            }
            let distance = preference.map(|preference| preference.distance(workload));
            let group =
                groups.entry((&workload.locality, &workload.locality_path, distance)).or_default();
            if is_usable {
                group.push(balanced(member, self));
            }
        }
        if self.sight.is_grpc {
            let mut nearest_first = Vec::from_iter(&mut groups);
            nearest_first.sort_by_key(|((.., distance), _)| *distance);
            join_repeats(nearest_first.into_iter().map(|(_, group)| group).collect());
        }
        fit_weights(groups.values_mut().flatten().collect());
        // Priorities have no gaps. To gRPC an empty locality is none.
        let counted = groups.iter().filter(|(_, group)| !(self.sight.is_grpc && group.is_empty()));
        let distances = BTreeSet::from_iter(counted.map(|(&(.., distance), _)| distance));
        let mut localities =
            Vec::from_iter(groups.into_iter().map(|((locality, _, distance), lb_endpoints)| {
                let weights =
                    lb_endpoints.iter().filter_map(|endpoint| endpoint.load_balancing_weight);
                let weight = weights.fold(0_u32, |sum, weight| sum.saturating_add(weight.value));
                let group = LocalityLbEndpoints {
                    locality: Some(core::Locality {
                        region: String::from(&locality.region),
                        zone: String::from(&locality.zone),
                        sub_zone: String::from(&locality.subzone),
                    }),
                    load_balancing_weight: (!lb_endpoints.is_empty()).then(|| weight.into()),
                    lb_endpoints,
                    priority: distances.range(..distance).count() as u32,
                    ..Default::default()
                };
                (locality, group)
            }));
        if let Some(shares) = preference.and_then(|preference| preference.shares.as_ref()) {
            distribute(shares, &mut localities);
        }
        localities.into_iter().map(|(_, group)| group).collect()
    }
}

/// Envoy and gRPC reject weights whose sum is over 32 bits.
fn fit_weights(endpoints: Vec<&mut LbEndpoint>) {
    let weights =
        Vec::from_iter(endpoints.into_iter().flat_map(|it| &mut it.load_balancing_weight));
    let sum: u64 = weights.iter().map(|weight| u64::from(weight.value)).sum();
    if sum > u32::MAX.into() {
        // Half of the range is left for rounding up.
        let divisor = sum.div_ceil(1 << 31) as u32;
        weights.into_iter().for_each(|weight| weight.value = weight.value.div_ceil(divisor));
    }
}

/// gRPC rejects an address that comes twice, as a network's gateway does for each zone behind it.
/// The first takes the weight of the others.
fn join_repeats(mut groups: Vec<&mut Vec<LbEndpoint>>) {
    let mut firsts = foldhash::HashMap::default();
    for group in 0..groups.len() {
        for endpoint in std::mem::take(groups[group]) {
            let address = match &endpoint.host_identifier {
                Some(lb_endpoint::HostIdentifier::Endpoint(place)) => place.address.as_ref(),
                _ => None,
            };
            let own = (group, groups[group].len());
            match *firsts.entry(address.map(Message::encode_to_vec)).or_insert(own) {
                first if first == own => groups[group].push(endpoint),
                (group, position) => {
                    let weight =
                        groups[group][position].load_balancing_weight.get_or_insert_default();
                    let more = endpoint.load_balancing_weight.unwrap_or_default();
                    weight.value = weight.value.saturating_add(more.value);
                }
            }
        }
    }
}

/// Splits each share among its localities by their weights, and empties the localities without one.
fn distribute(shares: &BTreeMap<Text, u32>, localities: &mut [(&Locality, LocalityLbEndpoints)]) {
    let weight = |group: &LocalityLbEndpoints| {
        f64::from(group.load_balancing_weight.map_or(1, |weight| weight.value))
    };
    let mut left = Vec::from_iter(localities);
    // Backwards, a name comes before a `*` or a shorter pattern that covers it too.
    for (pattern, &share) in shares.iter().rev() {
        let matching;
        (matching, left) = left.into_iter().partition(|(locality, _)| is_within(locality, pattern));
        let total: f64 = matching.iter().map(|(_, group)| weight(group)).sum();
        for (_, group) in matching.into_iter().filter(|_| share > 0) {
            let part = (weight(group) * f64::from(share) / total).ceil();
            group.load_balancing_weight = Some((part as u32).into());
        }
    }
    left.into_iter().for_each(|(_, group)| group.lb_endpoints.clear());
}

fn balanced(member: &Member, spec: &AssignmentSpec) -> LbEndpoint {
    let (may_tunnel, way) = (spec.sight.tunnels, spec.way.as_deref());
    let Member { endpoint, port, uses_mutual_tls, weight, .. } = member;
    let workload = &*endpoint.workload;
    let mut addresses = endpoint.addresses.iter().map(|address| values::address(address, *port));
    let mut notes = mark("workload", &telemetry_name(workload));
    if let Some(service) = member.is_nested.then(|| authority_of(&spec.name)).flatten() {
        let kind = Some(Kind::StructValue(mark("hbone_target_address", &service)));
        notes.fields.insert("double_hbone".into(), Value { kind });
    }
    let mut metadata = BTreeMap::from([("istio".to_owned(), notes)]);
    if *uses_mutual_tls && !matches!(workload.tls_mode.as_str(), "" | "disabled") {
        metadata.insert(SOCKET_MATCH.into(), mark(TLS_MODE, &workload.tls_mode));
    }
    let is_tunnelled = match way {
        _ if member.is_nested => true,
        // A workload that accepts both is reached by plain mutual TLS.
        None => may_tunnel && accepts_tunnel(workload) && !workload.accepts_istio_mtls(),
        Some(Way::FromWaypoint) => may_tunnel && accepts_tunnel(workload),
        Some(Way::ToWaypoint(..)) => true,
    };
    let place = match endpoint.addresses.first() {
        Some(host) if is_tunnelled => {
            let target = authority(host, *port);
            let mut ends = mark("local", &target);
            if let Some(Way::ToWaypoint(service, port)) = way.filter(|_| !member.is_nested) {
                ends = mark("local", &authority(service.within(&workload.cluster), *port));
                ends.fields.extend(mark("waypoint", &target).fields);
            }
            metadata.insert(TUNNEL_TARGET.into(), ends);
            if way != Some(&Way::FromWaypoint) {
                metadata.insert(SOCKET_MATCH.into(), mark(TUNNEL, "http"));
            }
            let listener = match (member.is_nested, spec.sight.is_east_west) {
                (true, _) => INNER_CONNECT_ORIGINATE,
                (false, true) => FORWARD_INNER_CONNECT,
                (false, false) => CONNECT_ORIGINATE,
            };
            Endpoint { address: Some(internal_address(listener, target)), ..Default::default() }
        }
        _ => Endpoint {
            address: addresses.next(),
            additional_addresses: addresses
                .map(|address| endpoint::AdditionalAddress { address: Some(address) })
                .collect(),
            ..Default::default()
        },
    };
    let health = match endpoint.health {
        Health::Unchecked => core::HealthStatus::Unknown,
        Health::Healthy => core::HealthStatus::Healthy,
        Health::Unhealthy => core::HealthStatus::Unhealthy,
        Health::Draining | Health::Terminating => core::HealthStatus::Draining,
    };
    LbEndpoint {
        host_identifier: Some(lb_endpoint::HostIdentifier::Endpoint(place)),
        health_status: health.into(),
        load_balancing_weight: Some((*weight).max(1).into()),
        metadata: Some(core::Metadata { filter_metadata: metadata, ..Default::default() }),
    }
}

/// Metadata of one field.
pub fn mark(key: &str, text: &str) -> Struct {
    let value = Value { kind: Some(Kind::StringValue(text.into())) };
    Struct { fields: [(key.into(), value)].into() }
}

fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

fn accepts_tunnel(workload: &EndpointWorkload) -> bool {
    let manager = workload.labels.get(label::GATEWAY_MANAGED);
    workload.accepts_hbone() || manager.is_some_and(|name| *name == MESH_CONTROLLER)
}

/// What a client's metrics say of a peer that does not introduce itself.
fn telemetry_name(workload: &EndpointWorkload) -> String {
    let EndpointWorkload { namespace, cluster, .. } = workload;
    let Application { workload_name, canonical_name, canonical_revision } =
        Application::new(workload.workload_name.clone(), &workload.labels);
    let revision = if canonical_revision == "latest" { "" } else { &canonical_revision };
    format!("{workload_name};{namespace};{canonical_name};{revision};{cluster}")
}

/// A listener of the same proxy. Endpoints there are told apart by `endpoint_id`.
pub fn internal_address(listener: &str, endpoint_id: String) -> core::Address {
    let name =
        core::envoy_internal_address::AddressNameSpecifier::ServerListenerName(listener.into());
    let internal = core::EnvoyInternalAddress { address_name_specifier: Some(name), endpoint_id };
    core::Address { address: Some(core::address::Address::EnvoyInternalAddress(internal)) }
}

pub fn at_address(address: core::Address) -> LbEndpoint {
    let endpoint = Endpoint { address: Some(address), ..Default::default() };
    LbEndpoint {
        host_identifier: Some(lb_endpoint::HostIdentifier::Endpoint(endpoint)),
        ..Default::default()
    }
}
