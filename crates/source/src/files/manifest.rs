//! The objects in one file.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use mizzen_api::yaml::{self, SyntaxError};
use mizzen_api::{Diagnostic, Installation, Kind, KindInfo, ObjectRef, Record};
use mizzen_collections::{Text, text};
use serde_json::{Value, json};

use super::defaults;
use super::documents::{self, Document};

/// Below this, starting threads costs more than it saves.
const PARALLEL_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Manifest {
    /// Each with the line it starts on.
    pub(super) objects: HashMap<ObjectRef, (Record, usize)>,
    /// Problems that leave it unclear which objects the file holds.
    pub(super) faults: Vec<Diagnostic>,
}

impl Manifest {
    pub(super) fn parse(installation: &Installation, file: &Text, bytes: &[u8]) -> Self {
        let mut manifest = Self::default();
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            manifest.faults.push(Diagnostic::error(
                file.clone(),
                "",
                "not UTF-8, or UTF-16 with a byte order mark",
            ));
        }
        let documents = documents::split(&text);
        let read = |documents: &[Document<'_>]| {
            let mut reader =
                Reader { installation, file, line: 0, records: Vec::new(), faults: Vec::new() };
            documents.iter().for_each(|document| reader.document(document));
            (reader.records, reader.faults)
        };
        let parts = if text.len() < PARALLEL_BYTES {
            vec![read(&documents)]
        } else {
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            std::thread::scope(|scope| {
                let shares = documents.chunks(documents.len().div_ceil(threads).max(1));
                let running = Vec::from_iter(shares.map(|share| scope.spawn(|| read(share))));
                running
                    .into_iter()
                    .map(|thread| {
                        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                    })
                    .collect()
            })
        };
        for (records, faults) in parts {
            manifest.faults.extend(faults);
            for (mut record, line) in records {
                if let Some((earlier, at)) = manifest
                    .objects
                    .get(&record.name)
                    .filter(|(earlier, _)| earlier.object != record.object)
                {
                    record.diagnostics.push(redefinition(&earlier.name, &format!("{file}:{at}")));
                }
                manifest.objects.insert(record.name.clone(), (record, line));
            }
        }
        manifest
    }
}

pub(super) fn redefinition(object: &ObjectRef, earlier: &str) -> Diagnostic {
    Diagnostic::warning(
        object.clone(),
        "",
        format!("this replaces a different definition at {earlier}"),
    )
}

struct Reader<'a> {
    installation: &'a Installation,
    file: &'a Text,
    /// Where the current document's content starts.
    line: usize,
    records: Vec<(Record, usize)>,
    faults: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn document(&mut self, document: &Document<'_>) {
        self.line = document.content_line();
        let parsed = if document.is_json {
            yaml::parse_json(document.text)
        } else {
            yaml::parse(document.text)
        };
        match parsed {
            Ok(value) => self.value(value),
            Err(SyntaxError { line, message }) => {
                self.fault(line.map_or(self.line, |line| document.line + line - 1), &message);
                self.salvage(document.text);
            }
        }
    }

    fn value(&mut self, mut value: Value) {
        if let Value::Array(items) = value {
            return items.into_iter().for_each(|item| self.value(item));
        }
        let (version, kind) = (
            value["apiVersion"].as_str().map(str::to_owned),
            value["kind"].as_str().map(str::to_owned),
        );
        if let Some(item_kind) = kind.as_deref().and_then(|kind| kind.strip_suffix("List"))
            && let Some(items) = value.get_mut("items").and_then(Value::as_array_mut)
        {
            for mut item in items.drain(..) {
                // The API server leaves the kind out of the items of a typed list.
                if item.is_object() && item["kind"].is_null() && !item_kind.is_empty() {
                    (item["kind"], item["apiVersion"]) = (item_kind.into(), version.clone().into());
                }
                self.value(item);
            }
            return;
        }
        if let Some(kind) = known_kind(&value) {
            defaults::fill(kind, &mut value);
            let record = Record::from_value(self.installation, kind, &value);
            if !record.name.key.name.is_empty() {
                return self.keep(record);
            }
            self.fault(
                self.line,
                &format!("{}: metadata.name: a name is required", kind.info().name),
            );
            self.stand_in(kind, value);
        } else if let Some(kind) = suspected_policy(&value) {
            let KindInfo { name, group, .. } = kind.info();
            self.fault(
                self.line,
                &format!(
                    "apiVersion and kind are not those of a policy; expected {group}/v1 and {name}"
                ),
            );
            defaults::fill(kind, &mut value);
            self.stand_in(kind, value);
        } else if !value.is_null() && (version.is_none() || kind.is_none()) {
            self.fault(self.line, "not a Kubernetes object: apiVersion and kind are required");
        }
    }

    /// Finds what a broken document must not be served without.
    fn salvage(&mut self, text: &str) {
        let mut fragment = yaml::parse_fragment(text);
        let declared = fragment["kind"].as_str().filter(|kind| !kind.ends_with("List"));
        let kinds = match declared {
            Some(_) => {
                Vec::from_iter(known_kind(&fragment).or_else(|| suspected_policy(&fragment)))
            }
            None => policy_kinds().filter(|kind| text.contains(kind.info().name)).collect(),
        };
        if declared.is_none() && !fragment["metadata"]["namespace"].is_string() {
            fragment = json!({});
        }
        for kind in kinds {
            let mut fragment = fragment.clone();
            if fragment["metadata"]
                .as_object()
                .is_some_and(|metadata| !metadata.contains_key(yaml::CUT_SHORT))
            {
                defaults::fill(kind, &mut fragment);
            }
            self.stand_in(kind, fragment);
        }
    }

    /// A policy whose namespace cannot be read is left with none, and applies to the whole mesh.
    fn stand_in(&mut self, kind: Kind, mut value: Value) {
        if !kind.is_security_policy() && kind != Kind::MeshConfig {
            return;
        }
        if !value["metadata"].is_object() {
            value["metadata"] = json!({});
        }
        if value["metadata"]["name"].as_str().is_none_or(str::is_empty) {
            let mut hasher = DefaultHasher::new();
            (self.file.as_str(), self.line).hash(&mut hasher);
            value["metadata"]["name"] = format!("unreadable_{:016x}", hasher.finish()).into();
        }
        self.keep(Record::from_fragment(
            self.installation,
            kind,
            &value,
            "its document cannot be read",
        ));
    }

    fn keep(&mut self, record: Record) {
        if record.object.is_some() || record.unreadable {
            self.records.push((record, self.line));
        }
    }

    fn fault(&mut self, line: usize, message: &str) {
        self.faults.push(Diagnostic::error(text!("{}:{line}", self.file), "", message));
    }
}

fn group(object: &Value) -> &str {
    object["apiVersion"]
        .as_str()
        .and_then(|version| version.split_once('/'))
        .map_or("", |(group, _)| group)
}

fn known_kind(object: &Value) -> Option<Kind> {
    object["apiVersion"].as_str()?;
    Kind::find(group(object), object["kind"].as_str()?)
}

fn policy_kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|kind| kind.is_security_policy())
}

/// The policy that an object with a mistyped `apiVersion` or `kind` was meant to be. Skipping it as
/// a foreign kind would open what it was to close.
fn suspected_policy(object: &Value) -> Option<Kind> {
    let (group, name) = (group(object), object["kind"].as_str().unwrap_or_default());
    if group == Kind::AuthorizationPolicy.info().group && name != "RequestAuthentication" {
        let is_about_mtls =
            name.to_ascii_lowercase().starts_with("peer") || !object["spec"]["mtls"].is_null();
        return Some(if is_about_mtls {
            Kind::PeerAuthentication
        } else {
            Kind::AuthorizationPolicy
        });
    }
    policy_kinds()
        .find(|kind| kind.info().name == name && (group.is_empty() || group.contains("istio")))
}
