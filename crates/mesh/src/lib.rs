//! The mesh as Mizzen understands it: workloads, services, waypoints and authorizations, derived
//! from objects by pure transforms. This crate does no I/O and knows nothing of any proxy's API.

mod ambient_clusters;
mod ambient_reach;
pub mod attachment;
pub mod authorizations;
mod config;
pub mod destination_rules;
pub mod envoy_filters;
pub mod gateway_api;
pub mod gateways;
pub mod ingress;
mod inputs;
mod instances;
pub mod mtls;
pub mod network_gateways;
pub mod networks;
mod node_residents;
pub mod plugins;
pub mod policies;
mod profiles;
pub mod proxies;
pub mod registry;
pub mod routes;
pub mod scopes;
pub mod secrets;
pub mod services;
pub mod statuses;
pub mod telemetry;
mod topology;
pub mod waypoints;
pub mod workloads;

use std::sync::Arc;

use mizzen_api::{Diagnostic, Installation, ObjectKey};
use mizzen_collections::{Collection, Text};

pub use self::ambient_reach::AmbientReach;
pub use self::config::Config;
pub use self::inputs::{Everywhere, Inputs, Objects};
pub use self::node_residents::NodeResidents;

pub type Builder = mizzen_collections::Builder<Diagnostic>;
pub type Context<'a> = mizzen_collections::Context<'a, Diagnostic>;
pub type Graph = mizzen_collections::Graph<Diagnostic>;

/// Objects of one kind, or what is derived from each.
pub type ByObject<T> = Collection<ObjectKey, Arc<T>>;

/// What is fixed for the life of the process.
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
    pub trace_sampling: mizzen_api::Percent,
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
    pub key_fetcher: policies::KeyFetcher,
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
    pub gateway_classes: mizzen_api::gateway::Classes,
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
            trace_sampling: mizzen_api::Percent::new(1.0),
            alpn_filter: true,
            metadata_exchange: true,
            peer_exchange_alpn: true,
            baggage: false,
            derives_endpoints: false,
            reads_secrets_by_name: false,
            ingress_namespace: "istio-system".into(),
            key_fetcher: policies::KeyFetcher::default(),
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

/// Handles to everything that is derived.
#[derive(Clone, Copy)]
pub struct Mesh {
    pub inputs: Inputs,
    pub objects: Objects,
    pub config: Config,
    pub secrets: secrets::Secrets,
    /// The Secrets and ConfigMaps whose verdicts are read.
    pub wanted_secrets: Collection<mizzen_api::ObjectRef, ()>,
    pub networks: networks::Networks,
    pub network_gateways: network_gateways::NetworkGateways,
    pub services: services::Services,
    pub gateway_api: gateway_api::GatewayApi,
    pub ingresses: ingress::Ingresses,
    pub routes: routes::Routes,
    pub destination_rules: destination_rules::DestinationRules,
    pub mtls: mtls::MtlsPolicies,
    pub authorizations: authorizations::Authorizations,
    /// By UID.
    pub workloads: workloads::Workloads,
    /// Present if ambient mode spans networks.
    pub horizon: Option<workloads::Horizon>,
    pub node_residents: NodeResidents,
    pub registry: registry::Registry,
    pub reach: registry::Reach,
    pub proxies: proxies::Proxies,
    pub scopes: scopes::Scopes,
    pub gateways: gateways::Gateways,
    pub duties: waypoints::Duties,
    pub detours: waypoints::Detours,
    pub policies: policies::Policies,
    pub telemetries: telemetry::Telemetries,
    pub plugins: plugins::Plugins,
    pub envoy_filters: envoy_filters::EnvoyFilters,
    pub ambient_reach: AmbientReach,
    pub statuses: Option<statuses::Statuses>,
}

impl Mesh {
    pub fn declare(builder: &mut Builder, settings: &Settings) -> Self {
        let inputs = Inputs::declare(builder);
        let config = Config::declare(builder, settings, inputs);
        let objects = inputs.discovered(builder, config, &settings.installation.cluster);
        let secrets = secrets::Secrets::declare(builder, settings, objects, config);
        let networks = networks::Networks::declare(builder, settings, inputs, objects);
        let spanned = ambient_clusters::objects(builder, settings, inputs, objects);
        let network_gateways =
            network_gateways::NetworkGateways::declare(builder, settings, spanned);
        let waypoints = waypoints::Waypoints::declare(builder, settings, spanned, networks);
        let for_nodes = if settings.serves_node_proxies { spanned } else { Objects::none(builder) };
        let services =
            services::Services::declare(builder, settings, for_nodes, config, networks, waypoints);
        let mtls = mtls::MtlsPolicies::declare(builder, objects, config);
        let authorizations = authorizations::Authorizations::declare(
            builder, settings, for_nodes, config, mtls, waypoints,
        );
        let profiles =
            profiles::declare(builder, settings, for_nodes, services, authorizations, waypoints);
        let (workloads, horizon) = workloads::declare(
            builder,
            settings,
            for_nodes,
            (networks, network_gateways),
            services,
            authorizations,
            profiles,
        );
        let instances = instances::Instances::declare(builder, workloads);
        let connected = builder.input("connected proxies");
        let demand = builder.distinct("registry demand", connected.collection(), |_, _| [()]);
        let roles = gateway_api::Roles::declare(builder, settings, objects);
        let demand = roles.registry_demand(builder, objects, demand);
        let ambient = settings.ambient;
        let sources = registry::Sources { objects, config, networks, instances, ambient, demand };
        let registry = registry::Registry::declare(builder, settings, sources);
        let sources = gateway_api::Sources { inputs, objects, config, secrets, registry, roles };
        let gateway_api = gateway_api::GatewayApi::declare(builder, settings, sources);
        let ingresses = ingress::Ingresses::declare(builder, settings, objects, config);
        let converted = [&gateway_api.route_sets[..], &[ingresses.routes]].concat();
        let routes = routes::Routes::declare(builder, settings, objects, config, converted);
        let destination_rules = destination_rules::DestinationRules::declare(
            builder,
            settings,
            objects,
            config,
            gateway_api.destination_rules,
        );
        let reach = registry::Reach::declare(builder, settings, config, registry, mtls);
        let sidecars = scopes::Sidecars::declare(builder, objects, config);
        let proxies =
            proxies::Proxies::declare(builder, settings, connected, objects, registry, sidecars);
        let servers = vec![
            gateways::from_istio(builder, objects, gateway_api.grants),
            gateway_api.servers,
            ingresses.gateways,
        ];
        let gateways =
            gateways::Gateways::declare(builder, settings, servers, proxies.with_servers, routes);
        let scopes =
            scopes::Scopes::declare(builder, settings, objects, config, registry, routes, proxies);
        let sources = waypoints::duties::Sources {
            objects: spanned,
            services,
            workloads,
            registry,
            routes,
            proxies: proxies.waypoints,
        };
        let duties = waypoints::Duties::declare(builder, settings, sources);
        let detours = waypoints::detours::of_ingress(builder, settings, objects, services);
        let policies =
            policies::Policies::declare(builder, settings, inputs, objects, config, registry);
        let telemetries = telemetry::Telemetries::declare(builder, settings, objects, config);
        let envoy_filters =
            envoy_filters::EnvoyFilters::declare(builder, settings, objects, config);
        let plugins = plugins::Plugins::declare(builder, settings, objects, config);
        let node_residents = NodeResidents::declare(builder, inputs, objects);
        let ambient_reach = AmbientReach::declare(builder, objects, config, workloads);
        let statuses =
            statuses::Statuses::declare(builder, settings, inputs, objects, config, waypoints);
        let wanted_secrets = secrets::wanted(builder, gateway_api.wanted_secrets);
        Self {
            inputs,
            secrets,
            wanted_secrets,
            ingresses,
            objects,
            config,
            networks,
            network_gateways,
            services,
            gateway_api,
            routes,
            destination_rules,
            mtls,
            authorizations,
            workloads,
            horizon,
            node_residents,
            registry,
            reach,
            proxies,
            scopes,
            gateways,
            duties,
            detours,
            policies,
            telemetries,
            plugins,
            envoy_filters,
            ambient_reach,
            statuses,
        }
    }
}
