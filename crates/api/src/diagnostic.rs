//! A problem with something that Mizzen was given.

use std::fmt;

use mizzen_collections::{Panic, Text};

use crate::ObjectRef;

/// Begins the message about any setting that istiod acts on and Mizzen does not.
pub(crate) const NOT_HONOURED: &str = "this setting is not honoured";
/// The message about a setting that Istio still takes, and does not act on.
pub(crate) const IDLE: &str = "as with istiod, it has no effect";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Input is invalid, and some or all of it is not in force as written.
    Error,
    /// Input is valid but probably does not do what its author meant.
    Warning,
    /// Worth knowing, with nothing to mend.
    Note,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Error, Self::Warning, Self::Note];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    Object(ObjectRef),
    /// A file, with a line where one is known, or a variable or a part of Mizzen.
    Named(Text),
}

/// The proxies that a problem shows in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proxies {
    All,
    Ztunnel,
    /// And proxyless gRPC, which speaks Envoy's API.
    Envoy,
}

/// What sort of problem it is. `mizzen check` gives each sort a code, so rewording a message changes none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    General,
    /// The validation webhook refuses the field.
    Refused,
    UnknownField,
    Deprecated,
    /// The subject gives way to a rival.
    Conflict,
    ShadowedRoute,
    UnknownHost,
    UnusableSecret,
    UnusableWaypoint,
    MissingAddress,
    MissingProvider,
    /// ztunnel cannot enforce it.
    Unenforceable,
    UnmatchedPatch,
    IdleOperation,
}

/// The resource of a proxy's that a problem shows in, by name, so that no code has to read a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Casualty {
    /// A sidecar's outbound listener that is left out.
    Listener(Text),
    /// A router's listener in which a filter chain goes without a server name.
    ServerNameOn(Text),
    /// A collector's cluster, for want of which nothing is traced.
    Collector(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub severity: Severity,
    pub subject: Subject,
    /// A path such as `spec.ports[0].number`, or empty for the whole subject.
    pub field: String,
    pub message: String,
    /// Whether proxies are, on purpose, sent something else for the subject than istiod sends.
    pub departs: bool,
    pub proxies: Proxies,
    pub concern: Concern,
    pub casualty: Option<Casualty>,
}

impl Diagnostic {
    pub fn new(
        severity: Severity,
        subject: impl Into<Subject>,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            subject: subject.into(),
            field: field.into(),
            message: message.into(),
            departs: false,
            proxies: Proxies::All,
            concern: Concern::General,
            casualty: None,
        }
    }

    pub fn about(self, concern: Concern) -> Self {
        Self { concern, ..self }
    }

    pub fn costing(self, casualty: Casualty) -> Self {
        Self { casualty: Some(casualty), ..self }
    }

    pub fn only_for(self, proxies: Proxies) -> Self {
        Self { proxies, ..self }
    }

    pub fn is_about_unhonoured_setting(&self) -> bool {
        self.message.starts_with(NOT_HONOURED)
    }

    pub fn concerns(&self, proxies: Proxies) -> bool {
        self.proxies == proxies || [self.proxies, proxies].contains(&Proxies::All)
    }

    pub fn error(
        subject: impl Into<Subject>,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self::new(Severity::Error, subject, field, message)
    }

    pub fn warning(
        subject: impl Into<Subject>,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self::new(Severity::Warning, subject, field, message)
    }

    /// A warning that the output differs from istiod's.
    pub fn departure(
        subject: impl Into<Subject>,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self { departs: true, ..Self::warning(subject, field, message) }
    }

    pub fn note(
        subject: impl Into<Subject>,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self::new(Severity::Note, subject, field, message)
    }
}

impl From<ObjectRef> for Subject {
    fn from(object: ObjectRef) -> Self {
        Self::Object(object)
    }
}

impl From<Text> for Subject {
    fn from(name: Text) -> Self {
        Self::Named(name)
    }
}

impl From<Panic> for Diagnostic {
    fn from(Panic { collection, key, message }: Panic) -> Self {
        Self::error(Text::from(collection), "", format!("internal fault at {key}: {message}"))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(object) => object.fmt(formatter),
            Self::Named(name) => name.fmt(formatter),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: ", self.subject)?;
        if !self.field.is_empty() {
            write!(formatter, "{}: ", self.field)?;
        }
        formatter.write_str(&self.message)
    }
}
