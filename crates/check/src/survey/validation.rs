//! What an API server and the validation webhook would say of an object.

use mizzen_api::Concern;
use mizzen_validate::{IstioKind, spelling, stray_field};
use serde_json::Value;

use super::text;
use crate::graph::code_of;
use crate::{Code, Finding, Name};

pub(super) fn check(name: &Name, object: &Value, findings: &mut Vec<Finding>) {
    let is_of_mesh = name.group.ends_with(".istio.io") || name.group == mizzen_api::gateway::GROUP;
    // Some of Kubernetes' kinds have other fields in place of `spec`.
    let stray = stray_field(object).filter(|(it, _)| is_of_mesh || it.starts_with("metadata."));
    if let Some((field, known)) = stray {
        let key = field.strip_prefix("metadata.").unwrap_or(&field);
        let advice = spelling::advice(key, known.iter().copied());
        let message = format!("unknown field, which has no effect{advice}");
        findings.push(name.finding(Code::UnknownField, field, message));
    }
    let Some(kind) = IstioKind::find(&name.group, &name.kind) else {
        return findings.extend(unknown_kind(name));
    };
    let (_, version) = text(&object["apiVersion"]).rsplit_once('/').unwrap_or_default();
    if !kind.versions.contains(&version) {
        let message = format!("this kind has only the versions {}", kind.versions.join(", "));
        findings.push(name.finding(Code::UnknownKind, "apiVersion", message));
    }
    let verdict = kind.validate(object);
    for mizzen_validate::Finding { field, message, concern } in
        verdict.errors.into_iter().chain(verdict.warnings)
    {
        let refusal =
            if concern == Concern::Refused { "; the validation webhook refuses this" } else { "" };
        let code = code_of(concern).unwrap_or(Code::Doubtful);
        let finding = name.finding(code, field, message + refusal);
        findings.push(if code == Code::Deprecated {
            finding.like(&["IST0002", "IST0133"])
        } else {
            finding
        });
    }
    if !object["spec"]["outboundTrafficPolicy"]["egressProxy"].is_null() {
        let (field, message) =
            ("spec.outboundTrafficPolicy.egressProxy", "it is not in Istio's public API");
        findings
            .push(name.finding(Code::Deprecated, field, message).like(&["IST0002"]).note_if(true));
    }
}

/// In one of the groups whose kinds are all known, or a known kind in another of Istio's groups.
fn unknown_kind(name: &Name) -> Option<Finding> {
    let mut of_group = IstioKind::ALL.iter().filter(|kind| name.group == kind.group).peekable();
    let namesake = IstioKind::ALL.iter().find(|kind| name.kind == kind.name);
    let (field, advice) = match namesake.filter(|_| name.group.ends_with(".istio.io")) {
        Some(kind) => ("apiVersion", format!("; it is in {}", kind.group)),
        None => {
            of_group.peek()?;
            ("kind", spelling::advice(&name.kind, of_group.map(|kind| kind.name)))
        }
    };
    Some(name.finding(Code::UnknownKind, field, format!("{} has no such kind{advice}", name.group)))
}
