//! The namespaces of each cluster that belong to the mesh and are not being deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mizzen_api::kubernetes::Namespace;
use mizzen_api::{Diagnostic, Installation};
use mizzen_collections::{Commit, Text};
use mizzen_control::Namespaces;
use mizzen_mesh::{ByObject, Mesh};
use parking_lot::Mutex;
use tokio::sync::watch;

type Names = watch::Sender<BTreeSet<Text>>;

#[derive(Clone)]
pub(super) struct Served {
    discovered: ByObject<Namespace>,
    own_cluster: Text,
    /// Gateways and ztunnel in it need the roots, whatever the discovery selectors say.
    own_namespace: Text,
    by_cluster: Arc<Mutex<BTreeMap<Text, Names>>>,
}

impl Served {
    pub(super) fn new(installation: &Installation, mesh: &Mesh) -> Self {
        Self {
            discovered: mesh.objects.everywhere.namespaces,
            own_cluster: installation.cluster.clone(),
            own_namespace: installation.namespace.clone(),
            by_cluster: Arc::default(),
        }
    }

    /// Those of the config cluster.
    pub(super) fn subscribe(&self) -> Namespaces {
        self.subscribe_to(&self.own_cluster)
    }

    pub(super) fn subscribe_to(&self, cluster: &Text) -> Namespaces {
        self.of(cluster).subscribe()
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>) {
        for change in commit.changes(self.discovered) {
            let name = &change.key.name;
            let is_served = change.new.is_some_and(|namespace| !namespace.metadata.deleting);
            self.of(&change.key.cluster).send_if_modified(|namespaces| match is_served {
                true => namespaces.insert(name.clone()),
                false => *name != self.own_namespace && namespaces.remove(name),
            });
        }
    }

    fn of(&self, cluster: &Text) -> Names {
        let first = || Names::new([self.own_namespace.clone()].into());
        self.by_cluster.lock().entry(cluster.clone()).or_insert_with(first).clone()
    }
}
