//! Where objects come from: Kubernetes watches, watched files, fetched keys and DNS.
//!
//! All give [`mizzen_api::Update`]s. Sources are the only part of Mizzen that remembers anything:
//! they keep the last good file, mesh config or keys when a new one is broken.

pub mod cluster;
pub mod files;
pub mod hosts;
pub mod keys;
mod mesh_layers;

use mizzen_api::{Diagnostic, Object, Record, Update};

pub use self::cluster::remotes;

/// Takes updates that must be committed together. Returns false once nobody is listening.
pub trait Sink: Fn(Vec<Update>) -> bool + Clone + Send + Sync + 'static {}
impl<T: Fn(Vec<Update>) -> bool + Clone + Send + Sync + 'static> Sink for T {}

/// In the diagnostic of whatever is broken, and has an earlier version in its place.
pub const LAST_GOOD_KEPT: &str = "the last good version stays in force";

/// Puts `last_good` in place of an unreadable object, and says so.
fn keep_last_good(record: &mut Record, last_good: Object) {
    record.object = Some(last_good);
    record.unreadable = false;
    record.diagnostics.retain(|diagnostic| !diagnostic.departs);
    record.diagnostics.push(Diagnostic::warning(record.name.clone(), "", LAST_GOOD_KEPT));
}

/// Guessing a root namespace or a trust domain could drop mesh-wide policy, so with mesh config that
/// was never readable nothing is served at all.
fn blocks_start(record: &Record) -> bool {
    let blocks = record.unreadable && record.name.kind == mizzen_api::Kind::MeshConfig;
    if blocks {
        record.diagnostics.iter().for_each(|diagnostic| tracing::error!("{diagnostic}"));
        tracing::error!("{}: nothing is served until the mesh config can be read", record.name);
    }
    blocks
}
