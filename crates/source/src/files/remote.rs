//! Files that stand for a remote cluster.

use mizzen_api::{Installation, Update};
use mizzen_collections::text;

use super::Files;

impl Files {
    /// As [`parse`](Self::parse), for the remote cluster `id`.
    pub fn parse_remote(installation: &Installation, id: &str, bytes: &[u8]) -> Vec<Update> {
        of_remote(id, Self::parse(installation.in_cluster(id), id, bytes))
    }
}

/// What files that were read [in cluster](Installation::in_cluster) `id` say, as the graph takes it.
pub fn of_remote(id: &str, updates: Vec<Update>) -> Vec<Update> {
    let remote = updates.into_iter().filter_map(|update| match update {
        // Several clusters may be read from one file.
        Update::Health { source, diagnostics } => {
            Some(Update::Health { source: text!("{source} of cluster {id}"), diagnostics })
        }
        update => update.of_remote(),
    });
    [Update::Cluster { id: id.into(), is_member: true }].into_iter().chain(remote).collect()
}
