//! What of a request a consistent-hash balancer goes by. Clusters have the rest of that setting.

use mizzen_api::networking::{ConsistentHash, Destination, LoadBalancer, TrafficPolicy};
use mizzen_collections::Shared;
use mizzen_mesh::destination_rules::Rule;
use mizzen_wire::envoy::config::route::v3::route_action::HashPolicy;
use mizzen_wire::envoy::config::route::v3::route_action::hash_policy::{
    ConnectionProperties, Cookie, CookieAttribute, Header, PolicySpecifier, QueryParameter,
};

use crate::envoy::values::duration;

/// The most specific balancer that hashes. One that does not hash overrides nothing here.
pub(super) fn balancer<'a>(
    rule: &'a Rule,
    subset: &str,
    port: Option<u32>,
) -> Option<&'a Shared<LoadBalancer>> {
    let of_subset = rule.subset(subset).and_then(|subset| subset.traffic_policy.as_ref());
    let port = port.and_then(|port| u16::try_from(port).ok());
    let candidates = |policy: &'a TrafficPolicy| {
        let of_port = port.and_then(|port| policy.of_port(port)?.load_balancer.as_ref());
        of_port.into_iter().chain(&policy.load_balancer)
    };
    let policies = of_subset.into_iter().chain(&rule.traffic_policy);
    policies.flat_map(candidates).find(|balancer| balancer.consistent_hash.is_some())
}

/// A port's own settings count only if the destination names the port.
pub(super) fn of_destination<'a>(
    rule: &'a Rule,
    destination: &Destination,
) -> Option<&'a ConsistentHash> {
    balancer(rule, &destination.subset, destination.port_number())?.consistent_hash.as_ref()
}

pub(super) fn is_used(rule: &Rule) -> bool {
    let of_subsets = rule.subsets.iter().flat_map(|subset| &subset.traffic_policy);
    let mut balancers = of_subsets.chain(&rule.traffic_policy).flat_map(|policy| {
        let of_ports = policy.port_level_settings.iter().flat_map(|port| &port.load_balancer);
        of_ports.chain(&policy.load_balancer)
    });
    balancers.any(|balancer| balancer.consistent_hash.is_some())
}

pub(super) fn policy(hash: &ConsistentHash) -> Option<HashPolicy> {
    let key = if let Some(name) = &hash.http_header_name {
        PolicySpecifier::Header(Header { header_name: name.into(), regex_rewrite: None })
    } else if let Some(cookie) = &hash.http_cookie {
        let attributes = cookie.attributes.iter().map(|attribute| CookieAttribute {
            name: (&attribute.name).into(),
            value: (&attribute.value).into(),
        });
        PolicySpecifier::Cookie(Cookie {
            name: (&cookie.name).into(),
            ttl: cookie.ttl.map(duration),
            path: (&cookie.path).into(),
            attributes: attributes.collect(),
        })
    } else if let Some(source_ip) = hash.use_source_ip {
        PolicySpecifier::ConnectionProperties(ConnectionProperties { source_ip })
    } else {
        let name = hash.http_query_parameter_name.as_ref()?;
        PolicySpecifier::QueryParameter(QueryParameter { name: name.into() })
    };
    Some(HashPolicy { terminal: false, policy_specifier: Some(key) })
}
