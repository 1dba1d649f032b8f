//! The part of Envoy's resources that is checked. A gist is itself a resource of the same type.

use std::collections::BTreeSet;

use anyhow::Result;
use bytes::Bytes;
use mizzen_wire::envoy::config::core::v3::{
    Address, HealthStatus, SocketAddress, address, socket_address::PortSpecifier,
};
use mizzen_wire::envoy::config::endpoint::v3::{
    ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, lb_endpoint::HostIdentifier,
};
use mizzen_wire::envoy::config::listener::v3::{FilterChain, Listener, filter::ConfigType};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_connection_manager::RouteSpecifier,
};
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};
use prost::Message;

use super::slim::{self, Cluster};
use crate::proxy::Reading;

pub(super) const INBOUND_LISTENER: &str = "virtualInbound";
const PRINCIPAL_PREFIX: &[u8] = b"spiffe://cluster.local/ns/";
const API_SERVER_HOST: &str = "kubernetes.default.svc.cluster.local";

pub(super) fn cluster(name: &str) -> Bytes {
    Cluster { name: name.into(), ..Default::default() }.encode_to_vec().into()
}

pub(super) fn assignment(name: &str, addresses: BTreeSet<(String, u32)>) -> Bytes {
    let lb_endpoints = addresses.into_iter().map(|(address, port)| {
        let port_specifier = Some(PortSpecifier::PortValue(port));
        let socket = SocketAddress { address, port_specifier, ..Default::default() };
        let address = Some(Address { address: Some(address::Address::SocketAddress(socket)) });
        let endpoint = HostIdentifier::Endpoint(Endpoint { address, ..Default::default() });
        LbEndpoint { host_identifier: Some(endpoint), ..Default::default() }
    });
    let endpoints =
        vec![LocalityLbEndpoints { lb_endpoints: lb_endpoints.collect(), ..Default::default() }];
    let gist = ClusterLoadAssignment { cluster_name: name.into(), endpoints, ..Default::default() };
    gist.encode_to_vec().into()
}

pub(super) fn inbound_listener(principals: BTreeSet<String>) -> Bytes {
    let chains = principals.into_iter().map(|name| FilterChain { name, ..Default::default() });
    Listener { filter_chains: chains.collect(), ..Default::default() }.encode_to_vec().into()
}

pub(super) fn read(type_url: &str, name: &str, body: Bytes) -> Result<Reading> {
    let is_of_mesh = name.starts_with("outbound|") && !name.ends_with(API_SERVER_HOST);
    let mut reading = Reading::default();
    match type_url {
        CLUSTER => {
            let discovery = Cluster::decode(body)?.eds_cluster_config;
            reading.dependencies.extend(discovery.map(|it| (ASSIGNMENT, it.service_name)));
            reading.gist = is_of_mesh.then(|| cluster(name));
        }
        ASSIGNMENT if is_of_mesh => {
            let localities = ClusterLoadAssignment::decode(body)?.endpoints.into_iter();
            let endpoints = localities.flat_map(|locality| locality.lb_endpoints);
            reading.gist = Some(assignment(name, endpoints.filter_map(usable_address).collect()));
        }
        LISTENER if name == INBOUND_LISTENER => {
            reading.gist = Some(inbound_listener(principals(&body)));
        }
        LISTENER => {
            let names = route_names(Listener::decode(body)?)?;
            reading.dependencies.extend(names.into_iter().map(|name| (ROUTE, name)));
        }
        ROUTE => reading.gist = Some(slim::route_table(slim::read_route_table(body)?)),
        _ => {}
    }
    Ok(reading)
}

fn usable_address(endpoint: LbEndpoint) -> Option<(String, u32)> {
    let is_usable =
        matches!(endpoint.health_status(), HealthStatus::Unknown | HealthStatus::Healthy);
    let HostIdentifier::Endpoint(endpoint) = endpoint.host_identifier? else { return None };
    let address::Address::SocketAddress(socket) = endpoint.address?.address? else { return None };
    let PortSpecifier::PortValue(port) = socket.port_specifier? else { return None };
    is_usable.then_some((socket.address, port))
}

fn route_names(listener: Listener) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let chains = listener.filter_chains.into_iter().chain(listener.default_filter_chain);
    for filter in chains.flat_map(|chain| chain.filters) {
        if let Some(ConfigType::TypedConfig(any)) = filter.config_type
            && any.type_url.ends_with(".HttpConnectionManager")
            && let Some(RouteSpecifier::Rds(discovery)) =
                HttpConnectionManager::decode(any.value)?.route_specifier
        {
            names.push(discovery.route_config_name);
        }
    }
    Ok(names)
}

/// Principals lie several levels of `Any` deep, so they are found as strings: each follows its
/// length, which is one byte for every name that a generated mesh has.
fn principals(listener: &[u8]) -> BTreeSet<String> {
    let starts = (1..listener.len()).filter(|&at| listener[at..].starts_with(PRINCIPAL_PREFIX));
    let found = starts.filter_map(|at| listener.get(at..at + usize::from(listener[at - 1])));
    found.map(|principal| String::from_utf8_lossy(principal).into_owned()).collect()
}
