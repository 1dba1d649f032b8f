//! What is fixed for the life of the process.

use mizzen_api::gateway::Classes;
use mizzen_api::{Installation, Percent};
use mizzen_collections::Text;

use crate::policies::KeyFetcher;

#[derive(Clone, Debug)]
pub struct Settings {
    pub installation: Installation,
    /// What follows `svc.` in a Service's host name.
    pub domain_suffix: Text,
    /// Whether workloads behind a waypoint get a policy that admits it.
    pub allow_waypoints: bool,
    /// Whether node proxies get dry-run policies. Those before 1.29 would enforce them.
    pub dry_run_authorizations: bool,
    pub service_entries_select_pods: bool,
    /// Whether a WorkloadEntry that asks for health checks is left out until they pass.
    pub workload_health_checks: bool,
    /// Whether ServiceEntries use the addresses in their status.
    pub allocated_addresses: bool,
    /// Whether Envoys speak HBONE.
    pub ambient: bool,
    /// Without it, the workloads, services and authorizations that node proxies are sent stay empty.
    pub serves_node_proxies: bool,
    /// Whether Envoys that have both IP families use both.
    pub dual_stack: bool,
    /// Whether a service's labels can tie each client to one endpoint, by a cookie or a header.
    pub persistent_sessions: bool,
    /// Whether a Sidecar's ingress listeners may terminate the user's TLS.
    pub sidecar_ingress_tls: bool,
    /// The share of requests that are traced by proxies whose config sets none.
    pub trace_sampling: Percent,
    /// Whether proxies that have Istio's ALPN filter use it.
    pub alpn_filter: bool,
    /// Whether proxies that have Istio's filters for it tell each other their labels.
    pub metadata_exchange: bool,
    /// Whether they offer to do so on raw TCP.
    pub peer_exchange_alpn: bool,
    /// Whether the ends of HBONE tunnels tell each other their labels in a `baggage` header.
    pub baggage: bool,
    /// Whether a Service with a selector and no EndpointSlice gets its endpoints from the Pods, as it
    /// must where no cluster makes slices.
    pub derives_endpoints: bool,
    /// Whether a Secret or ConfigMap that is not among the inputs may yet be read, as from a cluster.
    pub reads_secrets_by_name: bool,
    /// Where the gateways that serve Ingresses have their Service.
    pub ingress_namespace: Text,
    pub key_fetcher: KeyFetcher,
    /// Whether a mirrored request's host ends in `-shadow`, as it did before Istio 1.28.
    pub marks_mirrored_hosts: bool,
    /// Whether Envoys report what is left of each circuit breaker, as they did before 1.29.
    pub tracks_remaining_capacity: bool,
    /// Whether a route to a host of several other namespaces leads to the first of them by name, as
    /// it did before 1.30, and not to a Service or else the oldest.
    pub picks_namespace_by_name: bool,
    /// Whether a gateway selects only the routers of its own namespace.
    pub scopes_gateways: bool,
    /// Whether routers get only the clusters that their routes and filters name.
    pub filters_gateway_clusters: bool,
    /// Whether routers trace each attempt upstream as a span of its own.
    pub spawns_upstream_spans: bool,
    /// Reads a variable that a provider's header names.
    pub variable: fn(&str) -> Option<String>,
    pub gateway_classes: Classes,
    /// Whether TCPRoutes and TCP listeners are served.
    pub alpha_gateway_api: bool,
    /// Whether selectors pick Gateway API's gateways, which otherwise only `targetRefs` reach.
    pub selectors_pick_gateways: bool,
    /// Whether a waypoint holds each tunnel to the policies that it would have as a workload.
    pub waypoints_guard_tunnels: bool,
    /// Whether waypoints send TLS for a wildcard host to whichever server name the client gives.
    pub waypoints_resolve_server_names: bool,
    /// Whether ambient mode reads remote clusters, and reaches other networks only through gateways.
    pub ambient_multi_network: bool,
    /// Whether waypoints then send to other networks.
    pub waypoints_cross_networks: bool,
    /// Whether ingress gateways do.
    pub ingress_crosses_networks: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            installation: Installation::default(),
            domain_suffix: "cluster.local".into(),
            allow_waypoints: false,
            dry_run_authorizations: false,
            service_entries_select_pods: true,
            workload_health_checks: true,
            allocated_addresses: true,
            ambient: false,
            serves_node_proxies: true,
            dual_stack: false,
            persistent_sessions: false,
            sidecar_ingress_tls: false,
            trace_sampling: Percent::new(1.0),
            alpn_filter: true,
            metadata_exchange: true,
            peer_exchange_alpn: true,
            baggage: false,
            derives_endpoints: false,
            reads_secrets_by_name: false,
            ingress_namespace: "istio-system".into(),
            key_fetcher: KeyFetcher::default(),
            marks_mirrored_hosts: false,
            tracks_remaining_capacity: false,
            picks_namespace_by_name: false,
            scopes_gateways: false,
            filters_gateway_clusters: false,
            spawns_upstream_spans: true,
            variable: |_| None,
            gateway_classes: Default::default(),
            alpha_gateway_api: false,
            selectors_pick_gateways: true,
            waypoints_guard_tunnels: false,
            waypoints_resolve_server_names: false,
            ambient_multi_network: false,
            waypoints_cross_networks: true,
            ingress_crosses_networks: false,
        }
    }
}
