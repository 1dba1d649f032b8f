//! The objects that ambient mode reads when it spans clusters.

use std::iter;

use mizzen_api::ObjectKey;
use mizzen_collections::Contest;

use crate::{Builder, Inputs, Objects, Settings};

impl Settings {
    /// Tells whether an object is of a cluster that ambient mode reads.
    pub(crate) fn ambient_reads(&self) -> impl Fn(&ObjectKey) -> bool + use<> {
        let (spans, local) = (self.ambient_multi_network, self.installation.cluster.clone());
        move |key| spans || key.cluster == local
    }
}

/// Policies and ServiceEntries are always the local cluster's.
pub(crate) fn objects(
    builder: &mut Builder,
    settings: &Settings,
    inputs: Inputs,
    objects: Objects,
) -> Objects {
    if !settings.ambient_multi_network {
        return objects;
    }
    // istiod reads no remote WorkloadEntry here, and counts each local one in every cluster.
    let workload_entries = builder.flat_map(
        "entries in every cluster",
        objects.workload_entries,
        Contest::default(),
        move |context, key, entry| {
            let remotes = context.all(inputs.remote_clusters.collection()).into_iter();
            let clusters = iter::once(&key.cluster).chain(remotes.map(|(cluster, ())| cluster));
            let keys = clusters.map(|it| ObjectKey { cluster: it.clone(), ..key.clone() });
            keys.map(|key| (key, entry.clone())).collect()
        },
    );
    Objects { workload_entries, ..objects.across_clusters() }
}
