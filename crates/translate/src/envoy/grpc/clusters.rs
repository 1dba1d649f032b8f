//! The clusters of a gRPC client, with the little of a DestinationRule that gRPC can carry out.

use mizzen_api::networking::{ClientTlsMode, SimpleBalancer, TrafficPolicy};
use mizzen_api::{Diagnostic, Kind, Protocol, Proxies};
use mizzen_collections::{Collection, Shared, Text};
use mizzen_mesh::destination_rules::ClientRules;
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::scopes::Scope;
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, DiscoveryType, EdsClusterConfig, LbPolicy,
};
use mizzen_wire::envoy::config::cluster::v3::{CircuitBreakers, Cluster, circuit_breakers};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::UpstreamTlsContext;
use mizzen_wire::{Resource, ResourceSet};
use prost::Message;

use super::certificates;
use super::client::over_ads;
use crate::envoy::clusters::{hashing, session_host_statuses};
use crate::envoy::naming::ClusterName;
use crate::envoy::tls;
use crate::memo::Memo;

#[derive(PartialEq, Eq, Hash)]
struct Spec {
    name: Text,
    policy: TrafficPolicy,
    /// Present under mutual TLS.
    identities: Option<Shared<Vec<Text>>>,
    keeps_sessions: bool,
}

pub(super) fn declare(builder: &mut Builder, mesh: Mesh) -> Collection<ProxyId, ResourceSet> {
    let memo = Memo::new(build);
    builder.map_shared(
        ["gRPC cluster keys", "gRPC cluster audiences", "gRPC clusters", "proxies' gRPC clusters"],
        mesh.proxies.grpc,
        move |context, _, proxy| {
            let labels =
                mesh.destination_rules.relevant_labels(context, &proxy.namespace, &proxy.labels);
            Some((proxy.scope.clone(), labels, proxy.claims.requested.clusters.clone()))
        },
        move |context, (scope, labels, names)| {
            let rules = mesh.destination_rules.outbound(context, &scope.namespace, labels);
            let scope = mesh.scopes.get(context, scope);
            let specs = names.iter().filter_map(|name| spec(context, &mesh, scope, rules, name));
            specs.map(|spec| memo.get(spec)).collect()
        },
    )
}

fn spec(
    context: &Context<'_>,
    mesh: &Mesh,
    scope: &Scope,
    rules: ClientRules<'_, '_>,
    name: &Text,
) -> Option<Spec> {
    let ClusterName { port, subset, host, .. } =
        ClusterName::parse(name).filter(|name| name.direction == "outbound")?;
    let service = scope.service(&host.into())?;
    let port = port.parse().ok()?;
    service.ports.iter().find(|own| own.number == port && own.protocol != Protocol::Udp)?;
    let rule = rules.rule(&service.hostname, &service.namespace);
    let subset = if subset.is_empty() { None } else { Some(rule?.subset(subset)?) };
    let policy = rule.map(|rule| rule.policy(port, subset)).unwrap_or_default();
    let mode = policy.tls.as_ref().map(|tls| tls.mode);
    if let (Some(rule), Some(ClientTlsMode::Simple | ClientTlsMode::Mutual)) = (rule, mode) {
        let warning = Diagnostic::warning(
            rule.source.of_kind(Kind::DestinationRule),
            "spec.trafficPolicy.tls.mode",
            "gRPC clients can be given only ISTIO_MUTUAL, so they use their fallback credentials",
        );
        context.report(warning.only_for(Proxies::Envoy));
    }
    Some(Spec {
        name: name.clone(),
        identities: (mode == Some(ClientTlsMode::IstioMutual))
            .then(|| mesh.registry.identities(context, service)),
        keeps_sessions: subset.is_none() && service.keeps_sessions(),
        policy,
    })
}

fn build(Spec { name, policy, identities, keeps_sessions }: &Spec) -> Resource {
    let mut cluster = Cluster {
        name: name.into(),
        alt_stat_name: format!("{name};"),
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(DiscoveryType::Eds.into())),
        eds_cluster_config: Some(EdsClusterConfig {
            eds_config: Some(over_ads()),
            service_name: name.into(),
        }),
        transport_socket: identities.as_ref().map(|identities| {
            let common_tls_context = Some(certificates::context(identities));
            tls::socket(&UpstreamTlsContext { common_tls_context, ..Default::default() })
        }),
        ..Default::default()
    };
    if *keeps_sessions {
        cluster.common_lb_config.get_or_insert_default().override_host_status =
            Some(session_host_statuses());
    }
    if let Some(balancer) = &policy.load_balancer {
        if let Some(hash) = &balancer.consistent_hash {
            // gRPC has no Maglev.
            cluster.set_lb_policy(LbPolicy::RingHash);
            cluster.lb_config = hashing(hash).1.filter(|_| hash.maglev.is_none());
        } else if balancer.simple == SimpleBalancer::LeastRequest {
            cluster.set_lb_policy(LbPolicy::LeastRequest);
        }
    }
    let http = policy.connection_pool.as_ref().and_then(|pool| pool.http.as_ref());
    let limit = http.and_then(|http| u32::try_from(http.http2_max_requests).ok());
    cluster.circuit_breakers = limit.filter(|&limit| limit > 0).map(|limit| CircuitBreakers {
        thresholds: vec![circuit_breakers::Thresholds {
            max_requests: Some(limit.into()),
            ..Default::default()
        }],
        ..Default::default()
    });
    Resource::new(name.clone(), cluster.encode_to_vec().into(), [name.clone()].into())
}
