//! Taking one step with one entry, on condition that it has not changed since it was read.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use mizzen_api::ObjectKey;
use mizzen_api::names::annotation::{CONNECTED_AT, DISCONNECTED_AT, WORKLOAD_CONTROLLER};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use super::Registrar;
use super::plan::{self, Step};
use super::stored::{Entry, Group, HEALTHY, Health, REGISTRANT};
use super::workload::Stream;
use crate::request::{has_code, is_transient, now, timely};
use crate::statuses::{conditions, dated};

#[derive(Default)]
pub struct Metrics {
    created: Counter,
    claimed: Counter,
    released: Counter,
    deleted: Counter,
    failed: Counter,
}

impl Metrics {
    /// Under istiod's names.
    pub fn register(&self, registry: &mut Registry) {
        for (name, help, counter) in [
            ("success", "WorkloadEntries created", &self.created),
            ("updates", "WorkloadEntries marked as connected", &self.claimed),
            ("unregister", "WorkloadEntries marked as disconnected", &self.released),
            ("deletes", "WorkloadEntries deleted", &self.deleted),
            ("errors", "Writes of WorkloadEntries that failed", &self.failed),
        ] {
            registry.register(format!("auto_registration_{name}"), help, counter.clone());
        }
    }
}

impl Registrar {
    pub(super) async fn mend(&self, key: &ObjectKey) -> kube::Result<()> {
        let api = Api::namespaced_with(self.client.clone(), &key.namespace, &Entry::resource());
        let stored = timely(api.get_opt(&key.name)).await;
        let is_answered = !stored.as_ref().is_err_and(is_transient);
        let grace = self.rules.grace;
        self.clock.send_modify(|clock| clock.note_read(is_answered, Timestamp::now(), grace));
        let streams = self.streams.borrow().get(key).cloned().unwrap_or_default();
        let outcome = match stored {
            Ok(Some(stored)) => timely(self.revise(&api, key, &stored, &streams)).await,
            Ok(None) => timely(self.create(&api, key, &streams)).await,
            Err(error) => Err(error),
        };
        if outcome.as_ref().is_err_and(|error| !has_code(error, 409)) {
            self.metrics.failed.inc();
        }
        outcome
    }

    async fn create(
        &self,
        api: &Api<DynamicObject>,
        key: &ObjectKey,
        streams: &[Stream],
    ) -> kube::Result<()> {
        let founder = self.read(|_, groups| plan::founder(groups, streams)).flatten();
        let Some(stream) = founder else { return Ok(()) };
        let Some((group, application)) = stream.workload.application() else { return Ok(()) };
        // Kubernetes deletes the entries of a deleted group, and our copy of it may be behind.
        let groups = Api::namespaced_with(self.client.clone(), &key.namespace, &Group::resource());
        let Some(group) = groups.get_opt(&group.name).await? else { return Ok(()) };
        let terms = Group::of(&group, &self.rules.installation);
        if stream.workload.may_join(Some(&terms)).is_err() {
            return Ok(());
        }
        let mut entry = application.entry(&key.name, &group);
        for (name, value) in self.claim(stream, terms.account.is_empty()) {
            entry.annotations_mut().remove(name);
            entry.annotations_mut().extend(value.map(|value| (name.into(), value)));
        }
        api.create(&PostParams::default(), &entry).await?;
        self.metrics.created.inc();
        tracing::info!("registered WorkloadEntry {key}");
        Ok(())
    }

    async fn revise(
        &self,
        api: &Api<DynamicObject>,
        key: &ObjectKey,
        stored: &DynamicObject,
        streams: &[Stream],
    ) -> kube::Result<()> {
        let entry = Entry::of(stored, &self.rules.installation);
        let holder = plan::holder(&entry, streams);
        let next = plan::next(&self.rules, &self.clock.borrow(), &entry, holder);
        let step = next.filter(|(time, _)| *time <= Timestamp::now()).map(|(_, step)| step);
        match (step, holder) {
            (Some(Step::Claim), Some(stream)) => {
                let lacks_owner = entry.is_registered && entry.account.is_empty();
                annotate(api, stored, self.claim(stream, lacks_owner)).await?;
                self.metrics.claimed.inc();
            }
            (Some(Step::ReportFailure | Step::ReportSuccess | Step::ForgetHealth), _) => {
                let health = holder.and_then(|stream| stream.health.as_ref());
                set_health(api, stored, health).await?;
                let healthy = health.map(|health| health.passes);
                tracing::info!(healthy, "wrote the health of WorkloadEntry {key}");
            }
            (Some(Step::Release), _) => {
                let left = Some(Timestamp::now().to_string());
                annotate(api, stored, vec![(CONNECTED_AT, None), (DISCONNECTED_AT, left)]).await?;
                self.metrics.released.inc();
            }
            (Some(Step::Delete), _) if stored.metadata.deletion_timestamp.is_none() => {
                let read = Preconditions {
                    resource_version: stored.resource_version(),
                    uid: stored.uid(),
                };
                api.delete(&key.name, &DeleteParams::default().preconditions(read)).await?;
                self.metrics.deleted.inc();
                tracing::info!("deleted WorkloadEntry {key}, whose proxy has left");
            }
            _ => {}
        }
        Ok(())
    }

    fn claim(&self, stream: &Stream, lacks_owner: bool) -> Annotations {
        let mut annotations = vec![
            (WORKLOAD_CONTROLLER, Some(self.rules.replica.clone())),
            (CONNECTED_AT, Some(plan::stamp(stream, Timestamp::now()).to_string())),
            (DISCONNECTED_AT, None),
        ];
        let account = Some(stream.workload.account.to_string());
        annotations.extend(lacks_owner.then_some((REGISTRANT, account)));
        annotations
    }
}

/// Those without a value are removed.
type Annotations = Vec<(&'static str, Option<String>)>;

async fn annotate(
    api: &Api<DynamicObject>,
    stored: &DynamicObject,
    annotations: Annotations,
) -> kube::Result<()> {
    let (version, annotations) = (stored.resource_version(), Value::from_iter(annotations));
    let patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
    api.patch(&stored.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}

async fn set_health(
    api: &Api<DynamicObject>,
    stored: &DynamicObject,
    health: Option<&Health>,
) -> kube::Result<()> {
    let own = health.map(|Health { passes, message }| {
        let mut condition = json!({"type": HEALTHY, "lastProbeTime": now()});
        if !message.is_empty() {
            condition["message"] = json!(message);
        }
        dated(condition, *passes, 0, conditions(stored))
    });
    let others = conditions(stored).iter().filter(|condition| condition["type"] != HEALTHY);
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": stored.resource_version()},
        "status": {"conditions": Vec::from_iter(others.chain(&own))},
    }));
    api.patch_status(&stored.name_any(), &PatchParams::default(), &patch).await.map(drop)
}
