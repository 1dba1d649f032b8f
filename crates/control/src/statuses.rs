//! Writing the status conditions that the mesh model finds outdated.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Client;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use mizzen_api::status::{Condition, ConditionType};
use mizzen_api::{Kind, ObjectRef};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::pace::Pace;
use crate::request::{now, resource_of};

/// Objects whose stored conditions are wrong, each with all that it should have, ordered by type.
pub type Outdated = BTreeMap<ObjectRef, Arc<[Condition]>>;

pub async fn keep(client: Client, outdated: watch::Receiver<Outdated>) {
    let mend = |object, wanted: Arc<[_]>| {
        let client = client.clone();
        async move { write(client, &object, &wanted).await }
    };
    Pace::new("the status of").keep_mending(outdated, mend).await
}

async fn write(client: Client, object: &ObjectRef, wanted: &[Condition]) -> kube::Result<()> {
    let (kind, name) = (resource_of(object.kind), &object.key.name);
    let api = Api::<DynamicObject>::namespaced_with(client, &object.key.namespace, &kind);
    let Some(stored) = api.get_opt(name).await? else { return Ok(()) };
    if Condition::all_in(conditions(&stored)) == wanted {
        return Ok(());
    }
    let ours = Vec::from_iter(wanted.iter().map(|it| encode(it, conditions(&stored))));
    let patch = |stored: &DynamicObject, with_others: bool| {
        let others = conditions(stored).iter().filter(|it| Condition::from_value(it).is_none());
        json!({
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {"name": name, "resourceVersion": stored.metadata.resource_version},
            "status": {"conditions": Vec::from_iter(others.filter(|_| with_others).chain(&ours))},
        })
    };
    // Istio's definitions make the list one value, so applying only ours would erase the others.
    let applied = Patch::Apply(patch(&stored, object.kind.is_istio()));
    let as_istiod = PatchParams::apply(field_manager(object.kind, wanted)).force();
    let stored = api.patch_status(name, &as_istiod, &applied).await?;
    // Applying removes only what this manager wrote, which a restore from a backup does not record.
    if Condition::all_in(conditions(&stored)) != wanted {
        api.patch_status(name, &PatchParams::default(), &Patch::Merge(patch(&stored, true)))
            .await?;
    }
    Ok(())
}

pub(crate) fn conditions(object: &DynamicObject) -> &[Value] {
    object.data["status"]["conditions"].as_array().map_or(&[], Vec::as_slice)
}

/// istiod's, so that either control plane can remove what the other wrote.
fn field_manager(kind: Kind, wanted: &[Condition]) -> &'static str {
    match (kind, wanted.first().map(|condition| condition.r#type)) {
        (Kind::WorkloadEntry, _) => "istio-ambient-workloadentry",
        (_, Some(ConditionType::WaypointAccepted)) => "istio-ambient-waypoint-policy",
        (Kind::AuthorizationPolicy, _) => "istio-ambient-ztunnel-policy",
        _ => "istio-ambient-service",
    }
}

fn encode(condition: &Condition, stored: &[Value]) -> Value {
    let Condition { r#type, holds, reason, message, observed_generation } = condition;
    let value = json!({"type": r#type, "reason": reason, "message": message});
    dated(value, *holds, *observed_generation, stored)
}

/// Completes a condition. It keeps its stored time for as long as its status stays the same.
pub(crate) fn dated(mut value: Value, holds: bool, generation: i64, stored: &[Value]) -> Value {
    value["status"] = json!(if holds { "True" } else { "False" });
    let unturned =
        stored.iter().find(|it| it["type"] == value["type"] && it["status"] == value["status"]);
    let since = unturned.map(|it| it["lastTransitionTime"].clone()).filter(Value::is_string);
    value["lastTransitionTime"] = since.unwrap_or_else(now);
    if generation != 0 {
        value["observedGeneration"] = json!(generation);
    }
    value
}
