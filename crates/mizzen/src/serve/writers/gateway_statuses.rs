//! Starting the writer of Gateway API's statuses, and passing it those that are outdated.

use mizzen_api::{Diagnostic, ObjectRef};
use mizzen_collections::{Collection, Commit};
use mizzen_control::Discovered;
use mizzen_control::gateway_statuses::{self, Reporter};
use mizzen_control::leadership::Lock;
use mizzen_mesh::Mesh;
use mizzen_mesh::gateway_api::Outdated;
use tokio::sync::watch;

use super::{Writers, set};

#[derive(Clone)]
pub(super) struct Reports {
    found: Collection<ObjectRef, Outdated>,
    outdated: watch::Sender<gateway_statuses::Outdated>,
}

impl Reports {
    pub(super) fn new(mesh: &Mesh) -> Self {
        Self { found: mesh.gateway_api.outdated, outdated: watch::Sender::default() }
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>) {
        for change in commit.changes(self.found) {
            let new = change.new.map(|it| (it.generation, it.wanted.clone()));
            self.outdated.send_modify(|all| set(all, change.key, new));
        }
    }
}

impl Writers<'_> {
    pub(super) fn report_on_gateways(&mut self, reports: &Reports, discovered: Discovered) {
        if !self.options.writes_gateway_statuses {
            return;
        }
        let reporter = Reporter {
            client: self.client.clone(),
            installation: self.settings.installation.clone(),
            classes: self.settings.gateway_classes.clone(),
            discovered,
            outdated: reports.outdated.subscribe(),
        };
        self.lead(Lock::GatewayStatuses, move || reporter.clone().keep());
    }
}
