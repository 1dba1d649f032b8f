//! The filters that enforce a workload's policies, in the order in which they must run.
//!
//! The policies come from [`mizzen_mesh::policies::Policies::of_workload`].

pub(crate) mod aliases;
mod authorization;
mod conditions;
mod external;
mod grpc;
mod jwt;
mod layer;
pub(super) mod matchers;
mod pattern;
mod rules;

use mizzen_mesh::policies::WorkloadPolicies;
use mizzen_wire::envoy::config::listener::v3::Filter;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use mizzen_wire::envoy::r#type::matcher::v3::{MetadataMatcher, StringMatcher};

pub use self::grpc::{grpc_departures, grpc_rules};

/// Where a filter learns who its client is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Peer {
    /// From the certificate of the connection itself.
    Direct,
    /// From what the end of an HBONE tunnel noted.
    Tunnelled,
}

/// A chain's security filters, in the groups between which plugins can run.
pub struct Stages<F> {
    pub external: Vec<F>,
    pub tokens: Vec<F>,
    /// AUDIT, DENY and ALLOW.
    pub local: Vec<F>,
}

impl<F> Default for Stages<F> {
    fn default() -> Self {
        Self { external: Vec::new(), tokens: Vec::new(), local: Vec::new() }
    }
}

pub fn http_filters(policies: &WorkloadPolicies, peer: Peer) -> Stages<HttpFilter> {
    guards(policies, peer, false)
}

/// The same for a gateway or a waypoint, whose routes may go by the claims of a token.
pub fn gateway_http_filters(policies: &WorkloadPolicies, peer: Peer) -> Stages<HttpFilter> {
    guards(policies, peer, true)
}

fn guards(policies: &WorkloadPolicies, peer: Peer, routes_again: bool) -> Stages<HttpFilter> {
    let tokens = jwt::config(&policies.token_rules, routes_again);
    Stages {
        external: authorization::custom(policies, peer),
        tokens: Vec::from_iter(tokens.map(|jwt| super::filters::http(jwt::FILTER, &jwt))),
        local: authorization::local(policies, peer),
    }
}

/// For the requests that open tunnels, which are judged as the connections that they stand for.
pub fn tunnel_filters(policies: &WorkloadPolicies) -> Vec<HttpFilter> {
    let filters = authorization::local::<layer::OnTunnel>(policies, Peer::Direct);
    filters.into_iter().map(|filter| filter.0).collect()
}

/// The same for a chain that does not speak HTTP.
pub fn network_filters(policies: &WorkloadPolicies, peer: Peer) -> Stages<Filter> {
    Stages {
        external: authorization::custom(policies, peer),
        tokens: Vec::new(),
        local: authorization::local(policies, peer),
    }
}

fn provider_cluster(host: &str, port: u16) -> String {
    super::naming::outbound_cluster(port, "", host).to_string()
}

/// Tests a claim of the request's token, which may be one string or a list of them.
pub(super) fn claim_matcher(path: Vec<&str>, value: StringMatcher) -> MetadataMatcher {
    let value = matchers::text_value(value);
    let either = matchers::any_value(vec![matchers::list_with(value.clone()), value]);
    matchers::metadata(jwt::FILTER, [jwt::PAYLOAD].into_iter().chain(path), either)
}
