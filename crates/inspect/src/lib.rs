//! Reading what the pipeline made, and comparing it with what another control plane sends.
//! This crate does no I/O.

mod blame;
pub mod changes;
mod compare;
mod dump;
pub mod injected_node;
mod intended;
mod objects;
mod references;
pub mod standing;
mod unloadable;

use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;

pub use blame::{Charge, Evidence, metadata_of};
pub use compare::{Difference, compare};
pub use dump::Dump;
pub use intended::mark_intended;
pub use objects::{is_discovered, object_of, objects_in};

/// `dumps` are ours and theirs, as they were compared for `proxy`.
pub fn mark_intended_for_envoy(
    pipeline: &Pipeline,
    proxy: ProxyId,
    dumps: [&Dump; 2],
    differences: &mut [Difference],
) {
    intended::mark_intended_for_envoy(pipeline, proxy, dumps, differences);
    unloadable::mark(pipeline, dumps[1], differences);
}
