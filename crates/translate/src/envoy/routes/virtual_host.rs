//! A virtual host from the little that tells it from others.

use mizzen_api::ObjectRef;
use mizzen_api::networking::LoadBalancer;
use mizzen_collections::{Shared, Text};
use mizzen_mesh::routes::HttpRules;
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::route::v3::VirtualHost;
use mizzen_wire::envoy::config::route::v3::route::Action;

use super::domains::with_port;
use super::session::Session;
use super::{Site, Style, forwarding, rules, standard};
use crate::envoy::naming;

/// The number of `virtual_hosts` in a route configuration.
const VIRTUAL_HOSTS_FIELD: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct HostSpec {
    pub(super) host: Text,
    pub(super) port: u16,
    /// One on each line, which no domain can break.
    pub(super) domains: Box<str>,
    pub(super) session: Option<Session>,
    pub(super) routing: Routing,
    pub(super) style: Shared<Style>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Routing {
    /// To the host's own cluster. The balancer is there if it hashes.
    Direct(Option<Shared<LoadBalancer>>),
    /// By the HTTP rules of an object.
    Rules(ObjectRef, Shared<Site>),
}

impl Routing {
    pub(super) fn source(&self) -> Option<&ObjectRef> {
        match self {
            Self::Direct(_) => None,
            Self::Rules(source, _) => Some(source),
        }
    }
}

/// `http` holds the rules that the spec's routing names.
pub(super) fn build((spec, http): &(HostSpec, Option<Shared<HttpRules>>)) -> Resource {
    let HostSpec { host, port, style, .. } = spec;
    let routes = match &spec.routing {
        Routing::Direct(balancer) => {
            let cluster = naming::outbound_cluster(*port, "", host);
            let hash = balancer.as_ref().and_then(|balancer| balancer.consistent_hash.as_ref());
            vec![standard::outbound(&cluster, host, *port, hash, style)]
        }
        Routing::Rules(_, site) => http.iter().flat_map(|http| rules::routes(http, site)).collect(),
    };
    encode(&VirtualHost {
        name: with_port(host, *port),
        domains: spec.domains.split('\n').map(String::from).collect(),
        routes,
        include_request_attempt_count: style.counts_attempts,
        typed_per_filter_config: spec
            .session
            .iter()
            .map(|it| it.filter_config(style.is_proxyless))
            .collect(),
        ..Default::default()
    })
}

/// As a part of a route table.
pub(super) fn encode(host: &VirtualHost) -> Resource {
    encode_as(host.name.as_str().into(), host)
}

/// The name of a part is not sent, so one that is stored already will do.
pub(super) fn encode_as(name: Text, host: &VirtualHost) -> Resource {
    Resource::part(name, VIRTUAL_HOSTS_FIELD, host, clusters(host))
}

/// Those that its routes name.
pub(super) fn clusters(host: &VirtualHost) -> Box<[Text]> {
    let actions = host.routes.iter().filter_map(|route| match &route.action {
        Some(Action::Route(action)) => Some(action),
        _ => None,
    });
    let mut clusters = Vec::from_iter(actions.flat_map(forwarding::clusters));
    clusters.sort_unstable();
    clusters.dedup();
    clusters.into_iter().map(|name| name.as_str().into()).collect()
}
