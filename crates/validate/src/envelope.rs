//! The fields that objects of every kind have.

use serde_json::Value;

const METADATA_FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];
const FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// A field that an API server would refuse, and that may be a mistyped or misindented `namespace`
/// or `spec`. It comes with the fields that could stand there.
pub fn stray_field(object: &Value) -> Option<(String, &'static [&'static str])> {
    let stray = |prefix: &str, map: &Value, known: &'static [&'static str]| {
        let key = map.as_object()?.keys().find(|key| !known.contains(&key.as_str()))?;
        Some((format!("{prefix}{key}"), known))
    };
    stray("metadata.", &object["metadata"], &METADATA_FIELDS).or_else(|| stray("", object, &FIELDS))
}
