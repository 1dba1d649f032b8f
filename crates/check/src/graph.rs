//! The graph's diagnostics as findings.

use std::collections::{HashMap, HashSet};

use mizzen_api::{Concern, Diagnostic, Kind, Severity};
use mizzen_translate::Pipeline;

use crate::presence::Sort;
use crate::stand_ins::StandIns;
use crate::{Check, Code, Finding, Name, Subject};

/// Leaves out those that `findings` has already.
pub(crate) fn add_diagnostics(findings: &mut Vec<Finding>, pipeline: &Pipeline, check: &Check) {
    let finding = |diagnostic| {
        let finding = finding(diagnostic, &check.stand_ins)?;
        let (sort, namespace) = match (finding.code, &finding.subject) {
            (Code::UnknownHost, Subject::Object(it)) => (Sort::Service, it.namespace.clone()),
            (Code::UnusableSecret, Subject::Object(it)) => (Sort::Secret, it.namespace.clone()),
            _ => return Some(finding),
        };
        Some(check.presence.judge(finding, sort, Some(&namespace)))
    };
    let mut known = HashMap::<_, Vec<_>>::new();
    for it in &*findings {
        known.entry((&it.subject, &it.field)).or_default().push((it.code, it.severity));
    }
    let is_new = |new: &Finding| {
        let repeats = |&(code, severity): &(Code, Severity)| match new.code {
            Code::Doubtful => [Code::Invalid, Code::UnknownField].contains(&code),
            Code::Invalid => code == Code::UnknownField && severity <= new.severity,
            _ => code == new.code,
        };
        !known.get(&(&new.subject, &new.field)).is_some_and(|known| known.iter().any(repeats))
    };
    // The survey has the first, and a lint has better words for the second.
    let is_wanted =
        |it: &&Diagnostic| ![Concern::Refused, Concern::UnmatchedPatch].contains(&it.concern);
    let diagnostics = pipeline.graph.diagnostics().filter(is_wanted);
    let added = Vec::from_iter(diagnostics.filter_map(finding).filter(is_new));
    // Where reading and validation both object to a field, reading says what comes of it.
    let errors = added.iter().filter(|it| it.code == Code::Invalid);
    let errors = HashSet::<_>::from_iter(errors.map(|it| (&it.subject, &it.field)));
    findings.retain(|it| it.code != Code::Invalid || !errors.contains(&(&it.subject, &it.field)));
    findings.extend(added);
}

fn finding(diagnostic: &Diagnostic, made: &StandIns) -> Option<Finding> {
    let Diagnostic { severity, message, .. } = diagnostic;
    let mut field = diagnostic.field.clone();
    let subject = match &diagnostic.subject {
        mizzen_api::Subject::Named(name) => Subject::Named(name.clone()),
        mizzen_api::Subject::Object(object) => Subject::Object(match made.get(object) {
            None => Name::from(object),
            Some((owner, Some(path))) if object.kind == Kind::Pod => {
                field.insert_str(0, path);
                owner.clone()
            }
            Some(_) => return None,
        }),
    };
    let code = match (code_of(diagnostic.concern), &subject, severity) {
        (Some(code), ..) => code,
        _ if diagnostic.is_about_unhonoured_setting() => Code::NotHonoured,
        (_, Subject::Named(_), Severity::Error) => Code::Unreadable,
        (_, _, Severity::Error) => Code::Invalid,
        _ if diagnostic.departs => Code::DiffersFromIstiod,
        _ => Code::Doubtful,
    };
    let kind = match &diagnostic.subject {
        mizzen_api::Subject::Object(object) => Some(object.kind),
        mizzen_api::Subject::Named(_) => None,
    };
    let istio_codes: &[&str] = match (code, kind) {
        (Code::Conflict, Some(Kind::Telemetry)) => &["IST0160"],
        (Code::Conflict, Some(Kind::IstioGateway)) => &["IST0145"],
        (Code::Conflict, Some(Kind::VirtualService)) => &["IST0109"],
        (Code::UnusableProvider, _) if field.starts_with("spec.tracing") => &["IST0002"],
        (Code::UnusableProvider, _) => &["IST0157"],
        (Code::Invalid | Code::PatchOperation, _) => code.istio_codes(),
        _ => &[],
    };
    Some(Finding {
        subject,
        field,
        code,
        severity: *severity,
        message: message.clone(),
        istio_codes,
    })
}

pub(crate) fn code_of(concern: Concern) -> Option<Code> {
    Some(match concern {
        Concern::General => return None,
        Concern::Refused => Code::Invalid,
        Concern::UnknownField => Code::UnknownField,
        Concern::Deprecated => Code::Deprecated,
        Concern::Conflict => Code::Conflict,
        Concern::ShadowedRoute => Code::ShadowedRoute,
        Concern::UnknownHost => Code::UnknownHost,
        Concern::UnusableSecret => Code::UnusableSecret,
        Concern::UnusableWaypoint => Code::UnusableWaypoint,
        Concern::MissingAddress => Code::MissingAddress,
        Concern::MissingProvider => Code::UnusableProvider,
        Concern::Unenforceable => Code::Unenforceable,
        Concern::UnmatchedPatch => Code::UnmatchedPatch,
        Concern::IdleOperation => Code::PatchOperation,
    })
}
