//! Turning JSON into an object, or into as much as is safe when it is malformed.

use std::sync::Arc;

use mizzen_collections::{Labels, Shared, Text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::status::StoredStatus;
use crate::{Diagnostic, Installation, Kind, Metadata, Object, ObjectRef, Severity};

/// The outcome of reading one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: ObjectRef,
    /// Absent if the object belongs to another control plane, or is unreadable and has no stand-in.
    pub object: Option<Object>,
    /// Whether the object could not be read. For a security policy `object` is then a stand-in that
    /// fails closed.
    pub unreadable: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub status: Option<Shared<StoredStatus>>,
}

/// The problems found in one object, by field.
#[derive(Default)]
pub struct Faults {
    /// Each with its field, its message and whether istiod acts otherwise.
    found: Vec<(Severity, String, String, bool)>,
    unreadable: bool,
}

/// Stands for a fault that was put in [`Faults`] and leaves the object unusable.
pub(crate) struct Unreadable;

impl Faults {
    pub(crate) fn add(
        &mut self,
        severity: Severity,
        field: impl Into<String>,
        message: impl Into<String>,
    ) {
        self.found.push((severity, field.into(), message.into(), false));
    }

    /// An error for a value that is left out, where istiod sends it and a proxy rejects it.
    pub(crate) fn left_out(&mut self, field: String, message: String) {
        self.found.push((Severity::Error, field, message, true));
    }

    pub(crate) fn error(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.add(Severity::Error, field, message);
    }

    pub(crate) fn fatal(
        &mut self,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Unreadable {
        self.error(field, message);
        self.unreadable = true;
        Unreadable
    }
}

pub(crate) trait HasMetadata {
    fn metadata(&self) -> &Metadata;
}

/// What a kind adds to plain deserialization.
pub(crate) trait Shape: DeserializeOwned + HasMetadata {
    /// Reports invalid values, and finishes what deserialization could not.
    fn check(&mut self, _faults: &mut Faults) -> Result<(), Unreadable> {
        Ok(())
    }

    /// What takes the place of an object that cannot be read.
    fn stand_in(_metadata: Metadata, _spec: &Value) -> Option<Self> {
        None
    }
}

pub(crate) struct Parsed {
    object: Object,
    metadata: Metadata,
}

impl Parsed {
    pub(crate) fn new<T: HasMetadata>(object: T, wrap: fn(Arc<T>) -> Object) -> Self {
        Self { metadata: object.metadata().clone(), object: wrap(Arc::new(object)) }
    }

    /// The quick way, which says nothing of what went wrong.
    pub(crate) fn read<'de, T: Shape>(
        whole: impl Deserializer<'de>,
        wrap: fn(Arc<T>) -> Object,
        faults: &mut Faults,
    ) -> Option<Self> {
        let mut object = T::deserialize(whole).ok()?;
        object.check(faults).ok()?;
        Some(Self::new(object, wrap))
    }
}

impl Record {
    /// Reads what an API server sent.
    pub fn from_json(installation: &Installation, kind: Kind, json: &RawValue) -> Self {
        let mut faults = Faults::default();
        // Istio's kinds take the careful way, which notices fields that we do not know.
        if !kind.is_istio()
            && let Some(Parsed { object, metadata }) = kind.parse_text(json, &mut faults)
        {
            return Self::new(installation, kind, metadata, Some(object), faults).with_status(json);
        }
        match serde_json::from_str(json.get()) {
            Ok(value) => Self::read(installation, kind, &value, Faults::default()),
            // Only nesting past the parser's limit gets here. Skipping a value has no such limit.
            Err(error) => {
                #[derive(Default, Deserialize)]
                struct Head {
                    metadata: Value,
                }
                let Head { metadata } = serde_json::from_str(json.get()).unwrap_or_default();
                faults.fatal("", error.to_string());
                Self::read(installation, kind, &serde_json::json!({ "metadata": metadata }), faults)
            }
        }
    }

    /// Reads one of the kinds that an API server sends as protobuf, which `whole` shows as JSON.
    pub fn from_built_in<'de>(
        installation: &Installation,
        kind: Kind,
        whole: impl Deserializer<'de> + Copy,
    ) -> Self {
        let mut faults = Faults::default();
        let parsed = match kind {
            Kind::Pod => Parsed::read(whole, Object::Pod, &mut faults),
            Kind::Service => Parsed::read(whole, Object::Service, &mut faults),
            Kind::EndpointSlice => Parsed::read(whole, Object::EndpointSlice, &mut faults),
            Kind::Node => Parsed::read(whole, Object::Node, &mut faults),
            _ => None,
        };
        let Some(Parsed { object, metadata }) = parsed else {
            let value = Value::deserialize(whole).unwrap_or_default();
            return Self::from_value(installation, kind, &value);
        };
        Self::new(installation, kind, metadata, Some(object), faults).with_status(whole)
    }

    pub fn from_value(installation: &Installation, kind: Kind, value: &Value) -> Self {
        Self::read(installation, kind, value, Faults::default())
    }

    /// Reads the part of an object that came before a syntax error.
    pub fn from_fragment(
        installation: &Installation,
        kind: Kind,
        value: &Value,
        cause: &str,
    ) -> Self {
        let mut faults = Faults::default();
        faults.fatal("", cause);
        Self::read(installation, kind, value, faults)
    }

    fn read(installation: &Installation, kind: Kind, value: &Value, mut faults: Faults) -> Self {
        match kind.parse_value(value, &mut faults) {
            Some(Parsed { object, metadata }) => {
                Self::new(installation, kind, metadata, Some(object), faults).with_status(value)
            }
            None => Self::new(installation, kind, readable_metadata(value), None, faults),
        }
    }

    fn with_status<'de>(mut self, whole: impl Deserializer<'de>) -> Self {
        if self.object.is_some() {
            let status = StoredStatus::read(self.name.kind, whole, self.unreadable);
            self.status = status.map(Shared::new);
        }
        self
    }

    fn new(
        installation: &Installation,
        kind: Kind,
        metadata: Metadata,
        object: Option<Object>,
        mut faults: Faults,
    ) -> Self {
        let (unread, message) = crate::names::unread(kind);
        for (field, set) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
            for name in unread.iter().filter(|name| set.get(name).is_some()) {
                faults.add(Severity::Note, format!("metadata.{field}.{name}"), message);
            }
        }
        let namespace = if kind.info().namespaced { metadata.namespace } else { Text::default() };
        let name = ObjectRef { kind, key: installation.key(namespace, metadata.name) };
        if installation.admits(&name, &metadata.labels) {
            let diagnose = |(severity, field, message, departs)| Diagnostic {
                departs,
                ..Diagnostic::new(severity, name.clone(), field, message)
            };
            let mut diagnostics: Vec<_> = faults.found.into_iter().map(diagnose).collect();
            let consequence = match kind {
                Kind::AuthorizationPolicy => {
                    Some("it denies all connections in its scope until it can be read")
                }
                Kind::PeerAuthentication => Some("it is STRICT until it can be read"),
                Kind::RequestAuthentication => Some("it rejects every token until it can be read"),
                Kind::BackendTlsPolicy => {
                    Some("connections to its targets fail until it can be read")
                }
                Kind::WasmPlugin | Kind::TrafficExtension if object.is_some() => {
                    Some("it denies the traffic that its module is for until it can be read")
                }
                _ => None,
            };
            let consequence = consequence.filter(|_| faults.unreadable);
            diagnostics.extend(
                consequence.map(|message| Diagnostic::departure(name.clone(), "", message)),
            );
            Self { name, object, unreadable: faults.unreadable, diagnostics, status: None }
        } else {
            Self::absent(name)
        }
    }

    /// Says that there is no such object.
    pub fn absent(name: ObjectRef) -> Self {
        Self { name, object: None, unreadable: false, diagnostics: Vec::new(), status: None }
    }
}

pub(crate) fn read<T: Shape>(kind: Kind, value: &Value, faults: &mut Faults) -> Option<T> {
    if !faults.unreadable
        && let Ok(object) = read_whole(kind, value, faults)
    {
        return Some(object);
    }
    T::stand_in(readable_metadata(value), &value["spec"])
}

fn read_whole<T: Shape>(kind: Kind, value: &Value, faults: &mut Faults) -> Result<T, Unreadable> {
    let (mut object, unknown) =
        deserialize::<T>(value).map_err(|(field, message)| faults.fatal(field, message))?;
    if object.metadata().name.is_empty() {
        return Err(faults.fatal("metadata.name", "a name is required"));
    }
    if kind.is_security_policy()
        && let Some(field) = list_in_place_of_map(&value["spec"], true)
    {
        return Err(faults.fatal(format!("spec{field}"), "expected a map, not a list"));
    }
    let is_envelope = |field: &str| {
        matches!(field.split('.').next(), Some("apiVersion" | "kind" | "metadata" | "status"))
    };
    for field in unknown.into_iter().filter(|field| kind.is_istio() && !is_envelope(field)) {
        if kind.is_security_policy() {
            // It may have been meant to narrow the policy.
            return Err(faults.fatal(field, "unknown field"));
        }
        faults.add(Severity::Warning, field, "unknown field, which has no effect");
    }
    object.check(faults)?;
    Ok(object)
}

/// Serde reads a list as a struct's fields in order, so `rules: [[]]` would pass for allow-all.
fn list_in_place_of_map(value: &Value, expects_map: bool) -> Option<String> {
    match value {
        Value::Array(_) if expects_map => Some(String::new()),
        Value::Array(items) => items.iter().enumerate().find_map(|(position, item)| {
            Some(format!("[{position}]{}", list_in_place_of_map(item, true)?))
        }),
        Value::Object(map) => map.iter().find_map(|(key, item)| {
            let is_map = ["selector", "mtls", "source", "operation"].contains(&key.as_str())
                || key.parse::<u16>().is_ok();
            Some(format!(".{key}{}", list_in_place_of_map(item, is_map)?))
        }),
        _ => None,
    }
}

/// Gives the value and the paths of the fields it has no place for, or a failed field and why.
pub(crate) fn deserialize<T: DeserializeOwned>(
    value: &Value,
) -> Result<(T, Vec<String>), (String, String)> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(field_path(&path));
    match serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note)) {
        Ok(parsed) => Ok((parsed, unknown)),
        Err(error) => Err((
            error.path().to_string().trim_matches('.').to_owned(),
            error.into_inner().to_string(),
        )),
    }
}

fn field_path(path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(parent)),
        Path::Map { parent: Path::Root, key } => key.clone(),
        Path::Map { parent, key } => format!("{}.{key}", field_path(parent)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => field_path(parent),
    }
}

pub(crate) fn readable<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// The entries of a map whose values are strings.
pub(crate) fn readable_labels(map: &Value) -> Labels {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect()
}

fn readable_metadata(object: &Value) -> Metadata {
    let metadata = &object["metadata"];
    let text = |field| metadata[field].as_str().unwrap_or_default().into();
    Metadata {
        name: text("name"),
        namespace: text("namespace"),
        labels: readable_labels(&metadata["labels"]),
        annotations: readable_labels(&metadata["annotations"]),
        creation_timestamp: Deserialize::deserialize(&metadata["creationTimestamp"]).ok(),
        ..Metadata::default()
    }
}
