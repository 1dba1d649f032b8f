//! Reading what the pipeline made, and comparing it with what another control plane sends.
//! This crate does no I/O.

mod compare;
mod dump;
mod intended;
mod intended_for_envoy;
mod references;

pub use compare::{Difference, compare};
pub use dump::Dump;
pub use intended::mark_intended;
pub use intended_for_envoy::mark_intended_for_envoy;
