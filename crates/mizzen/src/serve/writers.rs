//! Starting what writes to the cluster, and passing it what the graph wants.

mod deployments;
mod gateway_statuses;
mod ingresses;
mod machines;
mod namespaces;
mod options;
mod remote_clusters;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use mizzen_api::{Diagnostic, Installation};
use mizzen_collections::Commit;
use mizzen_control::leadership::{Candidate, Lock};
use mizzen_control::root_config_maps::Publication;
use mizzen_control::webhooks::{Hooks, Patcher};
use mizzen_control::{Namespaces, addresses, statuses};
use mizzen_identity::Trust;
use mizzen_mesh::{Mesh, Settings};
use mizzen_source::remotes::Remotes;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(super) use self::machines::Machines;
pub(super) use self::options::Options;
use super::security::Security;
use super::tasks::{Tasks, spawn_endless};
use crate::environment;

/// The graph's outputs that writers act on, as of the last commit.
#[derive(Clone)]
pub(super) struct Desired {
    statuses: Option<mizzen_mesh::statuses::Statuses>,
    gateways: deployments::Surroundings,
    ingresses: ingresses::IngressStatuses,
    reports: gateway_statuses::Reports,
    machines: machines::Sighting,
    namespaces: namespaces::Served,
    outdated: watch::Sender<statuses::Outdated>,
}

impl Desired {
    pub(super) fn new(settings: &Settings, mesh: &Mesh) -> Self {
        Self {
            statuses: mesh.statuses,
            gateways: deployments::Surroundings::new(mesh),
            ingresses: ingresses::IngressStatuses::new(mesh),
            reports: gateway_statuses::Reports::new(mesh),
            machines: machines::Sighting::new(mesh),
            namespaces: namespaces::Served::new(&settings.installation, mesh),
            outdated: watch::Sender::default(),
        }
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>) {
        self.gateways.note(commit);
        self.ingresses.note(commit);
        self.reports.note(commit);
        self.machines.note(commit);
        self.namespaces.note(commit);
        for (kind, outdated) in self.statuses.iter().flat_map(|statuses| statuses.outdated) {
            for change in commit.changes(outdated) {
                let object = change.key.of_kind(kind);
                self.outdated.send_modify(|all| set(all, &object, change.new.cloned()));
            }
        }
    }
}

fn set<K: Ord + Clone, V>(all: &mut BTreeMap<K, V>, key: &K, new: Option<V>) {
    all.remove(key);
    all.extend(new.map(|new| (key.clone(), new)));
}

pub(super) struct Writers<'a> {
    pub(super) client: &'a kube::Client,
    pub(super) options: &'a Options,
    pub(super) settings: &'a Settings,
    pub(super) injector: &'a Arc<mizzen_inject::Injector>,
    pub(super) remotes: &'a Remotes,
    pub(super) tasks: &'a mut Tasks,
    pub(super) stopping: &'a CancellationToken,
    /// What the process waits for before it exits.
    pub(super) unfinished: &'a TaskTracker,
}

impl Writers<'_> {
    pub(super) fn start(mut self, desired: &Desired, security: &Security) {
        let (client, namespaces) = (self.client.clone(), desired.namespaces.subscribe());
        self.patch_webhooks(security);
        self.write_in_remotes(&desired.namespaces, security);
        self.deploy_gateways(&desired.gateways);
        self.write_ingress_statuses(&desired.ingresses);
        self.report_on_gateways(&desired.reports, desired.gateways.discovered.subscribe());
        if let Some(publications) = self.publications(security) {
            let (client, namespaces) = (client.clone(), namespaces.clone());
            let trust = security.trust.clone();
            self.lead(Lock::RootConfigMaps, move || {
                publish(&publications, &client, &trust, &namespaces)
            });
        }
        if let Some(ranges) = self.options.address_ranges {
            let client = client.clone();
            self.lead(Lock::Addresses, move || {
                addresses::allocate(client.clone(), ranges, namespaces.clone())
            });
        }
        if self.options.writes_ambient_statuses {
            let outdated = desired.outdated.subscribe();
            self.lead(Lock::Statuses, move || statuses::keep(client.clone(), outdated.clone()));
        }
    }

    /// Absent where something else is the mesh's CA.
    fn publications(&self, security: &Security) -> Option<Vec<Publication>> {
        self.options.publications.clone().filter(|_| security.certificates.is_some())
    }

    fn patch_webhooks(&mut self, security: &Security) {
        for hooks in [Hooks::Injection, Hooks::Validation] {
            if let Some(patcher) = patcher(self.client, &self.settings.installation, hooks) {
                let patching = patcher.keep(security.trust.clone());
                spawn_endless(self.tasks, "patching webhooks", patching);
            }
        }
    }

    fn lead<Work: Future<Output = ()> + Send + 'static>(
        &mut self,
        lock: Lock,
        work: impl Fn() -> Work + Send + Sync + 'static,
    ) {
        self.lead_after(std::future::ready(()), lock, work);
    }

    /// Absent if there are no elections.
    fn candidate(&self) -> Option<Candidate> {
        let duration = self.options.lock_duration?;
        let installation = &self.settings.installation;
        Some(Candidate {
            client: self.client.clone(),
            namespace: installation.namespace.clone(),
            identity: identity(),
            revision: installation.revision.clone().unwrap_or_else(|| "default".into()),
            is_remote: false,
            duration,
        })
    }

    /// Takes no part in the election until `need` has come.
    fn lead_after<Work: Future<Output = ()> + Send + 'static>(
        &mut self,
        need: impl Future<Output = ()> + Send + 'static,
        lock: Lock,
        work: impl Fn() -> Work + Send + Sync + 'static,
    ) {
        let Some(candidate) = self.candidate() else {
            spawn_endless(self.tasks, "a writer", work());
            return;
        };
        let leading = candidate.lead(lock, self.stopping.clone().cancelled_owned(), work);
        let unfinished = self.unfinished.clone();
        spawn_endless(self.tasks, "an election", async move {
            need.await;
            unfinished.track_future(leading).await;
            std::future::pending().await
        });
    }
}

fn patcher(client: &kube::Client, installation: &Installation, hooks: Hooks) -> Option<Patcher> {
    // istiod goes by labels too, and asks of these names only whether they are empty.
    let is_off = environment::is_blank(match hooks {
        Hooks::Injection => "INJECTION_WEBHOOK_CONFIG_NAME",
        Hooks::Validation => "VALIDATION_WEBHOOK_CONFIG_NAME",
    });
    let revision = installation.revision.clone().filter(|_| !is_off)?;
    Some(Patcher {
        client: client.clone(),
        hooks,
        namespace: installation.namespace.clone(),
        revision,
    })
}

fn publish(
    publications: &[Publication],
    client: &kube::Client,
    trust: &watch::Receiver<Arc<Trust>>,
    namespaces: &Namespaces,
) -> impl Future<Output = ()> + use<> {
    let keep = |it: Publication| it.keep(client.clone(), trust.clone(), namespaces.clone());
    let keepers = join_all(publications.iter().cloned().map(keep));
    async { drop(keepers.await) }
}

pub(super) fn identity() -> String {
    environment::text("POD_NAME").unwrap_or_else(|| {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        format!("mizzen-{}", host.trim())
    })
}
