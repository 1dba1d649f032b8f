//! The routes that exist without any rule.

use mizzen_api::networking::{ConsistentHash, Destination, DirectResponse};
use mizzen_api::{Duration, Protocol};
use mizzen_wire::envoy::config::route::v3::route::Action;
use mizzen_wire::envoy::config::route::v3::route_action::{ClusterSpecifier, MaxStreamDuration};
use mizzen_wire::envoy::config::route::v3::{
    Decorator, RetryPolicy, Route, RouteAction, RouteConfiguration, VirtualHost,
};

use super::domains::with_port;
use super::{Backend, Style, answering, forwarding, hashing, matching, retries};
use crate::envoy::naming;
use crate::envoy::values::duration;

/// What becomes of a request for a host that has no virtual host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fallback {
    Refuse,
    Passthrough,
    Proxy(Destination),
}

/// Sends every request to `cluster`, which serves `host` on `port`.
pub(super) fn outbound(
    cluster: &str,
    host: &str,
    port: u16,
    hash: Option<&ConsistentHash>,
    style: &Style,
) -> Route {
    let action = RouteAction {
        retry_policy: retries::policy(style.default_retries.as_ref(), false),
        hash_policy: Vec::from_iter(hash.and_then(hashing::policy)),
        ..forwarding::to_cluster(cluster)
    };
    default_route(action, host, port)
}

/// Hands every request to the application behind `cluster`, which serves `host` on `port`.
pub fn inbound_table(
    cluster: &str,
    host: &str,
    port: u16,
    protocol: Protocol,
) -> RouteConfiguration {
    let unlimited = Some(duration(Duration::ZERO));
    // A stream that is sent again would repeat its first messages.
    let may_retry = !matches!(protocol, Protocol::Grpc | Protocol::GrpcWeb);
    let action = RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster.into())),
        timeout: unlimited,
        max_stream_duration: Some(MaxStreamDuration {
            max_stream_duration: unlimited,
            grpc_timeout_header_max: unlimited,
            grpc_timeout_header_offset: None,
        }),
        retry_policy: may_retry.then(|| RetryPolicy {
            retry_on: "reset-before-request".into(),
            num_retries: Some(2.into()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let route = default_route(action, host, port);
    RouteConfiguration {
        name: cluster.into(),
        virtual_hosts: vec![for_any_host(format!("inbound|http|{port}"), route)],
        validate_clusters: Some(false.into()),
        ..Default::default()
    }
}

pub(super) fn catch_all(fallback: &Fallback, style: &Style) -> VirtualHost {
    let forward = |cluster: &str| {
        let action = forwarding::to_cluster(cluster);
        let action = RouteAction { append_x_forwarded_host: style.forwards_host, ..action };
        ("allow_any", Action::Route(action))
    };
    let (name, action) = match fallback {
        Fallback::Passthrough => forward(naming::PASSTHROUGH),
        Fallback::Proxy(proxy) => forward(&Backend::default().cluster(proxy, 0)),
        Fallback::Refuse => {
            let response = DirectResponse { status: 502, ..Default::default() };
            ("block_all", Action::DirectResponse(answering::direct(&response)))
        }
    };
    VirtualHost {
        include_request_attempt_count: style.counts_attempts,
        ..for_any_host(name.into(), for_any_path(name, action))
    }
}

fn default_route(action: RouteAction, host: &str, port: u16) -> Route {
    let operation = with_port(host, port) + "/*";
    Route {
        decorator: Some(Decorator { operation, propagate: None }),
        ..for_any_path("default", Action::Route(action))
    }
}

fn for_any_path(name: &str, action: Action) -> Route {
    Route {
        name: name.into(),
        r#match: Some(matching::everything()),
        action: Some(action),
        ..Default::default()
    }
}

fn for_any_host(name: String, route: Route) -> VirtualHost {
    VirtualHost { name, domains: vec!["*".into()], routes: vec![route], ..Default::default() }
}
