//! Reading what the pipeline made, and comparing it with what another control plane sends.
//! This crate does no I/O.

mod blame;
mod compare;
mod dump;
mod intended;
mod intended_for_envoy;
mod intended_for_patches;
mod intended_for_routers;
mod references;
mod unloadable;

use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;

pub use blame::{Charge, Evidence, metadata_of};
pub use compare::{Difference, compare};
pub use dump::Dump;
pub use intended::mark_intended;

/// `dumps` are ours and theirs, as they were compared for `proxy`.
pub fn mark_intended_for_envoy(
    pipeline: &Pipeline,
    proxy: ProxyId,
    dumps: [&Dump; 2],
    differences: &mut [Difference],
) {
    intended_for_envoy::mark_intended_for_envoy(pipeline, proxy, dumps, differences);
    unloadable::mark(pipeline, dumps[1], differences);
}
