//! A wanted status as JSON, around all that is not the control plane's in the stored one.

use mizzen_api::gateway::{
    Classes, ListenerReport, ParentRef, ParentReport, Report, Topic, Verdict,
};
use mizzen_api::{Kind, ObjectRef};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::statuses::dated;

/// The fields of `stored` to replace, as a merge patch has them.
pub fn changed_fields(
    object: &ObjectRef,
    classes: &Classes,
    (generation, wanted): (i64, &Report),
    stored: &Value,
) -> Value {
    let parents = |list: &str, reference| {
        let entries = Parents { object, classes, generation, reference };
        json!({list: entries.merged(wanted, items(&stored[list]))})
    };
    let mut status = match object.kind {
        Kind::GatewayClass | Kind::Gateway | Kind::ListenerSet => {
            json!({"conditions": conditions(&wanted.verdicts, generation, stored)})
        }
        Kind::BackendTlsPolicy => return parents("ancestors", "ancestorRef"),
        _ => return parents("parents", "parentRef"),
    };
    if !wanted.listeners.is_empty() || !stored["listeners"].is_null() {
        let each = wanted.listeners.iter().map(|it| listener(it, generation, &stored["listeners"]));
        status["listeners"] = each.collect();
    }
    if !wanted.addresses.is_empty() {
        status["addresses"] = json!(wanted.addresses);
    }
    if wanted.attached_listener_sets > 0 || !stored["attachedListenerSets"].is_null() {
        status["attachedListenerSets"] = wanted.attached_listener_sets.into();
    }
    status
}

struct Parents<'a> {
    object: &'a ObjectRef,
    classes: &'a Classes,
    generation: i64,
    /// The field of an entry that names its parent.
    reference: &'a str,
}

impl Parents<'_> {
    /// Every entry keeps its place, so that controllers do not reorder one another's.
    fn merged(&self, wanted: &Report, stored: &[Value]) -> Vec<Value> {
        let ObjectRef { kind, key } = self.object;
        let is_foreign = |entry: &Value| {
            let controller = entry["controllerName"].as_str().unwrap_or_default();
            !self.classes.writes_as(*kind, &controller.into())
        };
        let foreign = stored.iter().filter(|entry| is_foreign(entry)).count();
        let mut unplaced = Vec::from_iter(wanted.parents_beside(*kind, foreign));
        let mut entries = Vec::from_iter(stored.iter().filter_map(|entry| {
            if is_foreign(entry) {
                return Some(entry.clone());
            }
            let parent =
                ParentRef::deserialize(&entry[self.reference]).ok()?.within(&key.namespace);
            let found =
                unplaced.iter().position(|it| it.parent.within(&key.namespace) == parent)?;
            Some(self.entry(unplaced.remove(found), entry))
        }));
        entries.extend(unplaced.into_iter().map(|report| self.entry(report, &Value::Null)));
        entries
    }

    fn entry(&self, report: &ParentReport, stored: &Value) -> Value {
        json!({
            self.reference: report.parent,
            "controllerName": report.controller,
            "conditions": conditions(&report.verdicts, self.generation, stored),
        })
    }
}

fn listener(report: &ListenerReport, generation: i64, all_stored: &Value) -> Value {
    let stored = items(all_stored).iter().find(|it| it["name"] == report.name.as_str());
    json!({
        "name": report.name,
        "supportedKinds": report.kinds,
        "attachedRoutes": report.attached_routes,
        "conditions": conditions(&report.verdicts, generation, stored.unwrap_or(&Value::Null)),
    })
}

fn conditions(verdicts: &[Verdict], generation: i64, holder: &Value) -> Vec<Value> {
    let stored = items(&holder["conditions"]);
    let foreign = stored.iter().filter(|it| it["type"].as_str().and_then(Topic::named).is_none());
    let ours = verdicts.iter().map(|Verdict { topic, holds, reason, message, .. }| {
        dated(
            json!({"type": topic, "reason": reason, "message": message}),
            *holds,
            generation,
            stored,
        )
    });
    foreign.cloned().chain(ours).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
