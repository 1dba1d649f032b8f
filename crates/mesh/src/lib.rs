//! The mesh as Mizzen understands it: workloads, services, waypoints and authorizations, derived
//! from objects by pure transforms. This crate does no I/O and knows nothing of any proxy's API.

pub mod authorizations;
mod config;
mod inputs;
pub mod instances;
pub mod mtls;
pub mod networks;
mod node_residents;
mod profiles;
pub mod services;
pub mod waypoints;
pub mod workloads;

use std::sync::Arc;

use mizzen_api::{Diagnostic, Installation, ObjectKey};
use mizzen_collections::{Collection, Text};

pub use self::config::Config;
pub use self::inputs::{Inputs, Objects};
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
    /// Whether ServiceEntries use the addresses in their status.
    pub allocated_addresses: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            installation: Installation::default(),
            domain_suffix: "cluster.local".into(),
            allow_waypoints: false,
            dry_run_authorizations: false,
            service_entries_select_pods: true,
            allocated_addresses: true,
        }
    }
}

/// Handles to everything that is derived.
#[derive(Clone, Copy)]
pub struct Mesh {
    pub inputs: Inputs,
    pub objects: Objects,
    pub config: Config,
    pub networks: networks::Networks,
    pub services: services::Services,
    pub mtls: mtls::MtlsPolicies,
    pub authorizations: authorizations::Authorizations,
    /// By UID.
    pub workloads: workloads::Workloads,
    pub instances: instances::Instances,
    pub node_residents: NodeResidents,
}

impl Mesh {
    pub fn declare(builder: &mut Builder, settings: &Settings) -> Self {
        let inputs = Inputs::declare(builder);
        let config = Config::declare(builder, settings, inputs);
        let objects = inputs.discovered(builder, config);
        let networks = networks::Networks::declare(builder, settings, objects);
        let waypoints = waypoints::Waypoints::declare(builder, objects, networks);
        let services = services::Services::declare(builder, settings, objects, waypoints);
        let mtls = mtls::MtlsPolicies::declare(builder, objects, config);
        let authorizations = authorizations::Authorizations::declare(
            builder, settings, objects, config, mtls, waypoints,
        );
        let profiles = profiles::declare(builder, objects, services, authorizations, waypoints);
        let workloads = workloads::declare(
            builder,
            settings,
            objects,
            networks,
            services,
            authorizations,
            profiles,
        );
        let instances = instances::Instances::declare(builder, workloads);
        let node_residents = NodeResidents::declare(builder, inputs, objects);
        Self {
            inputs,
            objects,
            config,
            networks,
            services,
            mtls,
            authorizations,
            workloads,
            instances,
            node_residents,
        }
    }
}
