//! Where validation meets ingest. Each adds its findings to the other's, and neither changes the
//! other's outcome: an invalid object that is stored carries traffic all the same.

use mizzen_api::{Diagnostic, Installation, Kind, Record};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::verdict::{self, Finding};
use crate::{IstioKind, Verdict};

/// As [`Record::from_value`], with a warning for each field that admission would refuse.
pub fn read_value(installation: &Installation, kind: Kind, object: &Value) -> Record {
    let mut record = Record::from_value(installation, kind, object);
    let istio_kind = IstioKind::find(kind.info().group, kind.info().name);
    if let Some(istio_kind) = istio_kind.filter(|_| record.object.is_some() && !record.unreadable) {
        let mut errors = istio_kind.validate(object).errors;
        errors.retain(|error| {
            !record.diagnostics.iter().any(|known| are_nested(&known.field, &error.field))
        });
        record.diagnostics.extend(errors.into_iter().map(|Finding { field, message, concern }| {
            let message = format!("{message}; the validation webhook refuses this");
            Diagnostic::warning(record.name.clone(), field, message).about(concern)
        }));
    }
    record
}

/// The same for what an API server sent.
pub fn read_json(installation: &Installation, kind: Kind, json: &RawValue) -> Record {
    match kind.is_istio().then(|| serde_json::from_str(json.get())) {
        Some(Ok(object)) => read_value(installation, kind, &object),
        _ => Record::from_json(installation, kind, json),
    }
}

impl IstioKind {
    /// The verdict on creating `object`, or on putting it in the place of `stored`. What ingest
    /// would say of a valid object is among the warnings.
    pub fn admit(&self, object: &Value, stored: Option<&Value>) -> Verdict {
        let mut verdict = self.validate(object);
        if let Some(stored) = stored.filter(|_| !verdict.errors.is_empty()) {
            let judged =
                ["/spec", "/metadata/annotations", "/metadata/labels/istio.io~1use-waypoint"];
            let is_unchanged = judged.iter().all(|it| object.pointer(it) == stored.pointer(it));
            verdict.excuse(&self.validate(stored), is_unchanged);
        }
        if verdict.errors.is_empty() {
            for finding in self.ingest_findings(object) {
                verdict::add(&mut verdict.warnings, || finding);
            }
        }
        verdict
    }

    fn ingest_findings(&self, object: &Value) -> Vec<Finding> {
        // A WorkloadGroup is read only when a machine registers.
        let Some(kind) = Kind::find(self.group, self.name) else { return Vec::new() };
        let found = Record::from_value(&Installation::default(), kind, object).diagnostics;
        found
            .into_iter()
            .map(|Diagnostic { field, message, concern, .. }| Finding { field, message, concern })
            .collect()
    }
}

/// Whether one field is the other or a part of it.
fn are_nested(left: &str, right: &str) -> bool {
    let rest = left.strip_prefix(right).or(right.strip_prefix(left));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
