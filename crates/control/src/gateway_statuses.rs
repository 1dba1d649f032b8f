//! Writing the statuses of Gateway API's kinds that the mesh model finds outdated.

mod document;

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use mizzen_api::gateway::{Classes, Report};
use mizzen_api::{Installation, ObjectRef};
use mizzen_collections::Shared;
use serde_json::json;
use tokio::sync::watch;

pub use self::document::changed_fields;
use crate::Discovered;
use crate::pace::Pace;
use crate::request::timely;
use crate::revisions::Ownership;

/// Gateways sort before routes, so after each round of so many they get their turn again.
const ROUND: usize = 128;
const WRITES_AT_ONCE: usize = 4;

/// Objects whose stored status is wrong, each with the right one and the generation that it is for.
pub type Outdated = BTreeMap<ObjectRef, (i64, Shared<Report>)>;

#[derive(Clone)]
pub struct Reporter {
    pub client: Client,
    pub installation: Installation,
    pub classes: Classes,
    pub discovered: Discovered,
    pub outdated: watch::Receiver<Outdated>,
}

impl Reporter {
    pub async fn keep(self) {
        let mut outdated = self.outdated.clone();
        if outdated.wait_for(|all| !all.is_empty()).await.is_err() {
            return std::future::pending().await;
        }
        let mut owner = Ownership::start(&self.client, &self.installation, self.discovered.clone());
        let (mut pace, mut tried) = (Pace::new("the status of"), Outdated::new());
        loop {
            let round = {
                let all = outdated.borrow_and_update();
                tried.retain(|object, _| all.contains_key(object));
                let due = pace.due(all.keys().cloned()).into_iter().take(ROUND);
                Vec::from_iter(due.filter_map(|it| Some((all.get(&it)?.clone(), it))))
            };
            let is_last = round.len() < ROUND;
            let (this, ownership) = (&self, &owner);
            let writes = stream::iter(round).map(|(wanted, object)| async move {
                (timely(this.write(ownership, &object, &wanted)).await, wanted, object)
            });
            for (outcome, wanted, object) in
                writes.buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await
            {
                // A Gateway whose routes keep coming is always wrong, and yet in no quarrel.
                if tried.insert(object.clone(), wanted.clone()).is_some_and(|last| last != wanted) {
                    pace.forgive(&object);
                }
                pace.note(object, outcome);
            }
            if is_last {
                tokio::select! {
                    Ok(()) = outdated.changed() => {}
                    () = owner.changed() => pace = Pace::new("the status of"),
                    () = pace.next() => {}
                }
            }
        }
    }

    async fn write(
        &self,
        ownership: &Ownership,
        object: &ObjectRef,
        (generation, wanted): &(i64, Shared<Report>),
    ) -> kube::Result<()> {
        let Some((api, stored)) = self.fetch(object).await? else { return Ok(()) };
        let status = &stored.data["status"];
        let whole = json!({"metadata": {"generation": generation}, "status": status});
        let is_met = Report::read(&whole)
            .is_some_and(|(_, report)| wanted.is_met_by(&report, object.kind, &self.classes));
        // A newer generation is on its way to the model.
        let is_current = stored.metadata.generation == Some(*generation);
        if is_met || !is_current || !ownership.owns(&stored.metadata) {
            return Ok(());
        }
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": stored.metadata.resource_version},
            "status": changed_fields(object, &self.classes, (*generation, wanted), status),
        }));
        api.patch_status(&object.key.name, &PatchParams::default(), &patch).await.map(drop)
    }

    /// In the first of its kind's versions that the cluster serves.
    async fn fetch(
        &self,
        ObjectRef { kind, key }: &ObjectRef,
    ) -> kube::Result<Option<(Api<DynamicObject>, DynamicObject)>> {
        let info = kind.info();
        for version in info.versions {
            let name = GroupVersionKind::gvk(info.group, version, info.name);
            let resource = ApiResource::from_gvk_with_plural(&name, info.plural);
            let api = match info.namespaced {
                true => Api::namespaced_with(self.client.clone(), &key.namespace, &resource),
                false => Api::all_with(self.client.clone(), &resource),
            };
            if let Some(stored) = api.get_opt(&key.name).await? {
                return Ok(Some((api, stored)));
            }
        }
        Ok(None)
    }
}
