//! Everything that the control plane writes to the cluster.
//!
//! Each writer compares what is stored with what is wanted, and writes only the difference, on
//! condition that the object has not changed since it was read. Locks therefore save work and
//! quarrels, but no writer depends on one for safety. A writer runs until its future is dropped.

pub mod addresses;
pub mod ca_store;
pub mod deployments;
pub mod events;
pub mod gateway_classes;
pub mod gateway_statuses;
pub mod ingress_statuses;
pub mod leadership;
pub mod mandate;
mod mirror;
pub mod mounts;
mod pace;
pub mod registration;
mod request;
pub mod revisions;
pub mod root_config_maps;
pub mod statuses;
pub mod webhooks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mizzen_api::kubernetes::Namespace;
use mizzen_collections::Text;
use tokio::sync::watch;

/// The namespaces that belong to the mesh and are not being deleted.
pub type Namespaces = watch::Receiver<BTreeSet<Text>>;
/// All that belong to it, by name.
pub type Discovered = watch::Receiver<BTreeMap<Text, Arc<Namespace>>>;
