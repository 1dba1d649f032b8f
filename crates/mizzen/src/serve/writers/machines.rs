//! Tying the streams of machines' proxies to their WorkloadEntries.

use std::sync::Arc;

use futures::FutureExt;
use mizzen_api::Diagnostic;
use mizzen_api::names::annotation::WORKLOAD_CONTROLLER;
use mizzen_api::networking::WorkloadEntry;
use mizzen_collections::{Commit, Text};
use mizzen_control::registration::{Application, Refusal, Registrar, Rules, Tie, Workload};
use mizzen_identity::Identity;
use mizzen_mesh::proxies::{ProxyClaims, ProxyKind};
use mizzen_mesh::{ByObject, Mesh};
use mizzen_wire::envoy::config::core::v3::{Locality, Node};
use mizzen_wire::google::protobuf::value::Kind;
use mizzen_xds::{Attend, OnHealth};
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tonic::Status;

use super::options::Registration;
use super::{Desired, Writers, identity};
use crate::serve::tasks::spawn_endless;

/// Whether the graph has had an entry that some control plane tied to a proxy.
#[derive(Clone)]
pub(super) struct Sighting {
    entries: ByObject<WorkloadEntry>,
    has_come: watch::Sender<bool>,
}

impl Sighting {
    pub(super) fn new(mesh: &Mesh) -> Self {
        Self { entries: mesh.objects.workload_entries, has_come: watch::Sender::default() }
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>) {
        for entry in commit.changes(self.entries).filter_map(|change| change.new) {
            if entry.metadata.annotations.get(WORKLOAD_CONTROLLER).is_some() {
                self.has_come.send_replace(true);
            }
        }
    }
}

pub(in crate::serve) struct Machines {
    registrar: Arc<Registrar>,
    registers: bool,
    checks_health: bool,
    ambient: bool,
}

impl Writers<'_> {
    pub(in crate::serve) fn register_machines(
        &mut self,
        desired: &Desired,
        metrics: &mut Registry,
    ) -> Option<Machines> {
        let Registration { registers, grace, max_connection_age, most_entries } =
            self.options.registration?;
        let checks_health = self.settings.workload_health_checks;
        let rules = Rules {
            installation: self.settings.installation.clone(),
            replica: identity(),
            grace,
            max_connection_age,
            most_entries,
        };
        let namespaces = desired.namespaces.subscribe();
        let registrar = Arc::new(Registrar::new(self.client.clone(), rules, namespaces));
        registrar.metrics.register(metrics);

        let (keeper, stopping) = (registrar.clone(), self.stopping.clone());
        let mut sighting = desired.machines.has_come.subscribe();
        spawn_endless(self.tasks, "the registration of machines", async move {
            let sighting = async move { drop(sighting.wait_for(|&has_come| has_come).await) };
            // Proxies that we send away have not left, and may have no other replica to go to.
            tokio::select! {
                biased;
                () = stopping.cancelled() => std::future::pending().await,
                () = keeper.keep(sighting) => {}
            }
        });
        Some(Machines { registrar, registers, checks_health, ambient: self.settings.ambient })
    }
}

impl Machines {
    /// Gives nothing for a proxy that names neither a group nor an entry.
    pub(in crate::serve) fn attend(
        &self,
        verified: Option<&Identity>,
        claims: &ProxyClaims,
        node: &Node,
    ) -> Option<Attend> {
        let named =
            |key, is_on| claims.other_metadata.get(key).filter(|it| is_on && !it.is_empty());
        let tie = match named("AUTO_REGISTER_GROUP", self.registers) {
            Some(group) => Tie::Group(Application {
                group: group.clone(),
                address: *claims.addresses.first()?,
                network: claims.traits.network.clone(),
                labels: claims.labels.clone(),
                locality: node.locality.as_ref().map(path_of),
                has_probe: has_probe(node),
                accepts_hbone: matches!(
                    claims.traits.kind,
                    ProxyKind::Ztunnel | ProxyKind::Waypoint
                ) || (self.ambient && claims.traits.accepts_hbone),
            }),
            None => Tie::Entry(named("WORKLOAD_ENTRY", self.checks_health)?.clone()),
        };
        let Some(identity) = verified else {
            let proxy = claims.name.as_str();
            tracing::warn!(proxy, "only a proxy that authenticates over TLS has a WorkloadEntry");
            return None;
        };
        let (namespace, account) =
            (identity.namespace().clone(), identity.service_account().clone());
        let attending = self.registrar.clone().attend(Workload { namespace, account, tie });
        let checks_health = self.checks_health;
        let attending = attending.map(move |outcome| {
            let attendance = outcome.map_err(status_of)?;
            let on_health: OnHealth = Box::new(move |failure| {
                if checks_health {
                    attendance.report(failure);
                }
            });
            Ok(on_health)
        });
        Some(attending.boxed())
    }
}

/// It ends before the first of the zone and the subzone that is empty.
fn path_of(Locality { region, zone, sub_zone }: &Locality) -> Text {
    let finer = [zone, sub_zone].into_iter().take_while(|part| !part.is_empty());
    Vec::from_iter([region].into_iter().chain(finer).map(String::as_str)).join("/").into()
}

fn has_probe(node: &Node) -> bool {
    let config = node.metadata.as_ref().and_then(|all| all.fields.get("PROXY_CONFIG"));
    let Some(Kind::StructValue(config)) = config.and_then(|it| it.kind.as_ref()) else {
        return false;
    };
    let probe = config.fields.get("readinessProbe").and_then(|it| it.kind.as_ref());
    matches!(probe, Some(Kind::StructValue(_)))
}

fn status_of(refusal: Refusal) -> Status {
    let message = refusal.to_string();
    match refusal {
        Refusal::Invalid(_) => Status::invalid_argument(message),
        Refusal::Missing(_) => Status::failed_precondition(message),
        Refusal::Denied(_) => Status::permission_denied(message),
        Refusal::Full { .. } => Status::resource_exhausted(message),
    }
}
