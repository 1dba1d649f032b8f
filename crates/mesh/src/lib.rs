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
mod settings;
pub mod statuses;
pub mod telemetry;
mod topology;
pub mod waypoints;
pub mod workloads;

use std::sync::Arc;

use mizzen_api::{Diagnostic, ObjectKey};
use mizzen_collections::Collection;

pub use self::ambient_reach::AmbientReach;
pub use self::config::Config;
pub use self::inputs::{Everywhere, Inputs, Objects};
pub use self::node_residents::NodeResidents;
pub use self::settings::Settings;

pub type Builder = mizzen_collections::Builder<Diagnostic>;
pub type Context<'a> = mizzen_collections::Context<'a, Diagnostic>;
pub type Graph = mizzen_collections::Graph<Diagnostic>;

/// Objects of one kind, or what is derived from each.
pub type ByObject<T> = Collection<ObjectKey, Arc<T>>;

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
        let sources = workloads::Sources {
            objects: for_nodes,
            networks,
            gateways: network_gateways,
            services,
            authorizations,
            profiles,
        };
        let (workloads, horizon) = workloads::declare(builder, settings, sources);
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
        let sources = scopes::Sources { objects, config, registry, routes, proxies };
        let scopes = scopes::Scopes::declare(builder, settings, sources);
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
