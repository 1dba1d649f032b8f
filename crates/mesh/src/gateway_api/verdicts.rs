//! What is wrong with an object, and how its status and the diagnostics say so.

use mizzen_api::gateway::{Topic, Verdict};
use mizzen_api::{Concern, Diagnostic, ObjectRef};
use mizzen_collections::Text;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fault {
    /// As a condition gives it.
    pub(super) reason: &'static str,
    pub(super) message: Text,
}

impl Fault {
    pub(super) fn new(reason: &'static str, message: impl Into<Text>) -> Self {
        Self { reason, message: message.into() }
    }

    pub(super) fn diagnostic(&self, object: &ObjectRef, field: impl Into<String>) -> Diagnostic {
        let concern = match self.reason {
            "BackendNotFound" => Concern::UnknownHost,
            "InvalidCertificateRef" | "InvalidCACertificateRef" => Concern::UnusableSecret,
            "Conflicted" => Concern::Conflict,
            _ => Concern::General,
        };
        Diagnostic::warning(object.clone(), field, self.message.as_str()).about(concern)
    }
}

pub(super) fn verdict(topic: Topic, fault: Option<&Fault>) -> Verdict {
    let (reason, message) = match (fault, topic) {
        (Some(fault), _) => (fault.reason, fault.message.as_str()),
        (None, Topic::Accepted | Topic::PartiallyInvalid) => ("Accepted", "accepted"),
        (None, Topic::Conflicted) => ("NoConflicts", "no conflicts"),
        (None, Topic::Programmed) => ("Programmed", "programmed"),
        (None, Topic::ResolvedRefs) => ("ResolvedRefs", "every reference is resolved"),
        (None, Topic::ResolvedWaypoints) => ("ResolvedWaypoints", Verdict::NO_WAYPOINT_MISSING),
    };
    let holds = fault.is_some() == matches!(topic, Topic::Conflicted | Topic::PartiallyInvalid);
    Verdict { topic, holds, reason: reason.into(), message: message.into(), is_stale: false }
}

/// For a field that istiod does not act on either.
pub(super) fn without_effect(object: &ObjectRef, field: impl Into<String>) -> Diagnostic {
    Diagnostic::warning(object.clone(), field, "it has no effect, as in istiod")
}
