//! Passing the addresses that Ingresses lack to their writer.

use std::sync::Arc;

use mizzen_api::{Diagnostic, ObjectKey};
use mizzen_collections::{Collection, Commit, Text};
use mizzen_control::ingress_statuses::{self, Outdated};
use mizzen_control::leadership::Lock;
use mizzen_mesh::Mesh;
use tokio::sync::watch;

use super::{Writers, set};

#[derive(Clone)]
pub(super) struct IngressStatuses {
    source: Collection<ObjectKey, Arc<[Text]>>,
    outdated: watch::Sender<Outdated>,
}

impl IngressStatuses {
    pub(super) fn new(mesh: &Mesh) -> Self {
        Self { source: mesh.ingresses.outdated, outdated: watch::Sender::default() }
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>) {
        for change in commit.changes(self.source) {
            self.outdated.send_modify(|all| set(all, change.key, change.new.cloned()));
        }
    }
}

impl Writers<'_> {
    pub(super) fn write_ingress_statuses(&mut self, statuses: &IngressStatuses) {
        let (client, outdated) = (self.client.clone(), statuses.outdated.subscribe());
        // A replica that may not list Ingresses would take the lock from an istiod that may.
        let mut first = outdated.clone();
        let need = async move { _ = first.wait_for(|all| !all.is_empty()).await };
        self.lead_after(need, Lock::IngressStatuses, move || {
            ingress_statuses::keep(client.clone(), outdated.clone())
        });
    }
}
