//! One thing that is wrong, and the object that it is wrong with.

use std::fmt;

use mizzen_api::{Kind, KindInfo, ObjectKey, ObjectRef, Severity};
use mizzen_collections::Text;
use serde::Serialize;

use crate::Code;

/// Names an object of any kind, even one that the graph does not read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Name {
    pub group: Text,
    pub kind: Text,
    /// Empty for a kind that has none.
    pub namespace: Text,
    pub name: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    Object(Name),
    /// A file, with a line where one is known, or a part of Mizzen.
    Named(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub subject: Subject,
    /// A path such as `spec.ports[0].number`, or empty for the whole subject.
    pub field: String,
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    /// What `istioctl analyze` calls it.
    pub istio_codes: &'static [&'static str],
}

impl Name {
    pub(crate) fn of(kind: Kind, key: &ObjectKey) -> Self {
        let KindInfo { group, name, .. } = *kind.info();
        let (group, kind) = (group.into(), name.into());
        Self { group, kind, namespace: key.namespace.clone(), name: key.name.clone() }
    }

    pub(crate) fn finding(
        &self,
        code: Code,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Finding {
        let (subject, severity) = (Subject::Object(self.clone()), code.severity());
        let (field, message, istio_codes) = (field.into(), message.into(), code.istio_codes());
        Finding { subject, field, code, severity, message, istio_codes }
    }
}

impl Finding {
    /// Whether `word` is its code or one of Istio's for it.
    pub fn is_called(&self, word: &str) -> bool {
        word == self.code.name() || self.istio_codes.contains(&word)
    }

    /// Where only some of its code's equivalents fit it.
    pub(crate) fn like(self, istio_codes: &'static [&'static str]) -> Self {
        debug_assert!(istio_codes.iter().all(|it| self.code.istio_codes().contains(it)));
        Self { istio_codes, ..self }
    }

    pub(crate) fn at_most(self, severity: Severity) -> Self {
        Self { severity: self.severity.max(severity), ..self }
    }

    pub(crate) fn note_if(self, is_note: bool) -> Self {
        if is_note { self.at_most(Severity::Note) } else { self }
    }
}

impl From<&ObjectRef> for Name {
    fn from(object: &ObjectRef) -> Self {
        Self::of(object.kind, &object.key)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(name) => name.fmt(formatter),
            Self::Named(name) => name.fmt(formatter),
        }
    }
}
