//! Starting what writes to the cluster, and passing it what the graph wants.

mod deployments;
mod gateway_statuses;
mod ingresses;
mod machines;
mod namespaces;
mod remote_clusters;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use ipnet::IpNet;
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
use super::security::Security;
use super::{Tasks, spawn_endless};
use crate::environment;

const LOCK_DURATION: Duration = Duration::from_secs(30);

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
    pub(super) settings: &'a Settings,
    pub(super) injector: &'a Arc<mizzen_inject::Injector>,
    pub(super) remotes: &'a Remotes,
    pub(super) tasks: &'a mut Tasks,
    pub(super) stopping: &'a CancellationToken,
    /// What the process waits for before it exits.
    pub(super) unfinished: &'a TaskTracker,
}

impl Writers<'_> {
    pub(super) fn start(mut self, desired: &Desired, security: &Security) -> Result<()> {
        let (client, namespaces) = (self.client.clone(), desired.namespaces.subscribe());
        self.patch_webhooks(security);
        self.write_in_remotes(&desired.namespaces, security)?;
        self.deploy_gateways(&desired.gateways)?;
        self.write_ingress_statuses(&desired.ingresses)?;
        self.report_on_gateways(&desired.reports, desired.gateways.discovered.subscribe())?;
        if security.certificates.is_some() {
            let (client, namespaces) = (client.clone(), namespaces.clone());
            let (publications, trust) = (publications()?, security.trust.clone());
            self.lead(Lock::RootConfigMaps, move || {
                publish(&publications, &client, &trust, &namespaces)
            })?;
        }
        if self.settings.allocated_addresses {
            let client = client.clone();
            let ranges = [
                ("PILOT_IP_AUTOALLOCATE_IPV4_PREFIX", "240.240.0.0/16"),
                ("PILOT_IP_AUTOALLOCATE_IPV6_PREFIX", "2001:2::/48"),
            ];
            let [v4, v6] =
                ranges.map(|(name, default)| environment::parsed::<IpNet>(name, default.parse()?));
            let ranges = [v4?, v6?];
            self.lead(Lock::Addresses, move || {
                addresses::allocate(client.clone(), ranges, namespaces.clone())
            })?;
        }
        if desired.statuses.is_some() && environment::flag("AMBIENT_ENABLE_STATUS", true)? {
            let outdated = desired.outdated.subscribe();
            self.lead(Lock::Statuses, move || statuses::keep(client.clone(), outdated.clone()))?;
        }
        Ok(())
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
    ) -> Result<()> {
        self.lead_after(std::future::ready(()), lock, work)
    }

    /// Absent if there are no elections.
    fn candidate(&self) -> Result<Option<Candidate>> {
        if !environment::flag("ENABLE_LEADER_ELECTION", true)? {
            return Ok(None);
        }
        let duration = environment::duration("MIZZEN_LOCK_DURATION", LOCK_DURATION)?;
        // An istiod takes a lock that has been silent for that long, whatever its record says.
        let is_usable = (Duration::from_secs(2)..=LOCK_DURATION).contains(&duration);
        ensure!(is_usable, "MIZZEN_LOCK_DURATION must be from 2s to 30s");
        let installation = &self.settings.installation;
        Ok(Some(Candidate {
            client: self.client.clone(),
            namespace: installation.namespace.clone(),
            identity: identity(),
            revision: installation.revision.clone().unwrap_or_else(|| "default".into()),
            is_remote: false,
            duration,
        }))
    }

    /// Takes no part in the election until `need` has come.
    fn lead_after<Work: Future<Output = ()> + Send + 'static>(
        &mut self,
        need: impl Future<Output = ()> + Send + 'static,
        lock: Lock,
        work: impl Fn() -> Work + Send + Sync + 'static,
    ) -> Result<()> {
        let Some(candidate) = self.candidate()? else {
            spawn_endless(self.tasks, "a writer", work());
            return Ok(());
        };
        let leading = candidate.lead(lock, self.stopping.clone().cancelled_owned(), work);
        let unfinished = self.unfinished.clone();
        spawn_endless(self.tasks, "an election", async move {
            need.await;
            unfinished.track_future(leading).await;
            std::future::pending().await
        });
        Ok(())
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

fn publications() -> Result<Vec<Publication>> {
    let roots = Publication::roots(environment::text("PILOT_CA_CERT_CONFIGMAP").as_deref());
    let crl = Publication::revocations(environment::text("PILOT_CRL_CONFIGMAP").as_deref());
    let has_crl = environment::flag("PILOT_ENABLE_CA_CRL", true)?;
    Ok([roots].into_iter().chain(has_crl.then_some(crl)).collect())
}

pub(super) fn identity() -> String {
    environment::text("POD_NAME").unwrap_or_else(|| {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        format!("mizzen-{}", host.trim())
    })
}

/// Whether the writer that `switch` names is on. `PILOT_ENABLE_GATEWAY_API` turns them all off.
fn writes_gateway_api(switch: &'static str) -> Result<bool> {
    Ok(environment::flag("PILOT_ENABLE_GATEWAY_API", true)? && environment::flag(switch, true)?)
}
