//! The test bed: real programs in a network namespace with no route out.
//!
//! [`Bed::run`] makes the namespace. Inside it every port is free, so programs use fixed ones and
//! any number of beds run side by side.
//!
//! ```no_run
//! use mizzen_testbed::{Bed, Cluster, ControlPlane, Crds};
//!
//! Bed::run(async |bed| {
//!     let cluster = Cluster::start(bed).await?;
//!     cluster.install_crds(Crds::best()).await?;
//!     let plane = ControlPlane::discovery("target/debug/mizzen", &cluster).start(bed).await?;
//!     cluster.apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").await?;
//!     plane.terminate().await
//! })?;
//! # anyhow::Ok(())
//! ```

mod bed;
mod cluster;
pub mod cni;
pub mod control_plane;
pub mod controllers;
mod crds;
mod host;
pub mod http;
pub mod istio_chart;
pub mod json_patch;
pub mod locate;
mod node;
mod objects;
pub mod pods;
mod process;
pub mod wait;
mod ztunnel;

pub use bed::Bed;
pub use cluster::{Cluster, ETCD_URL, SYSTEM_NAMESPACE};
pub use control_plane::ControlPlane;
pub use crds::Crds;
pub use host::{BED_ADDRESS, Host, Network};
pub use node::{ApiCall, Node, Tunnel};
pub use objects::{etcd_key, parse_yaml};
pub use process::{Process, Program};
pub use ztunnel::Ztunnel;
