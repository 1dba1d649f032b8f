//! The objects in one file.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use mizzen_api::yaml::{self, SyntaxError};
use mizzen_api::{Diagnostic, Installation, Kind, KindInfo, ObjectRef, Record};
use mizzen_collections::{Text, text};
use mizzen_validate::read_value;
use serde_json::{Value, json};

use super::defaults;
use super::documents::{self, Document};
use super::envelope::{known_kind, mistyped_kind, policy_kinds, stray_field, suspected_policy};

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
        Self::parse_at(installation, file, bytes, None)
    }

    /// With `lines`, only the documents that start on one of them.
    pub(super) fn parse_at(
        installation: &Installation,
        file: &Text,
        bytes: &[u8],
        lines: Option<&BTreeSet<usize>>,
    ) -> Self {
        let mut manifest = Self::default();
        let (text, is_malformed) = documents::decode(bytes);
        if is_malformed {
            manifest.faults.push(Diagnostic::error(
                file.clone(),
                "",
                "not UTF-8, or UTF-16 with a byte order mark",
            ));
        }
        let mut documents = documents::split(&text);
        documents.retain(|document| lines.is_none_or(|it| it.contains(&document.content_line())));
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
        if document.lacks_separator {
            self.fault(self.line, "another object starts here, with no --- before it");
        }
        match document.parse() {
            Ok(value) => match policy_with_repeated_key(&value, document.text) {
                Some((kind, first)) => {
                    let name = kind.info().name;
                    self.fault(self.line, &format!("{name}: spec: a key is written twice"));
                    self.stand_in(kind, without_selector_unless_equal(value, &first));
                }
                None => documents::for_each_item(value, &mut |item| self.value(item)),
            },
            Err(SyntaxError { line, message }) => {
                self.fault(line.map_or(self.line, |line| document.line + line - 1), &message);
                self.salvage(document.text);
            }
        }
    }

    fn value(&mut self, mut value: Value) {
        if let Some(kind) = known_kind(&value) {
            let is_named = value["metadata"]["name"].as_str().is_some_and(|name| !name.is_empty());
            let problem = match kind.is_security_policy().then(|| stray_field(&value)).flatten() {
                Some(field) => format!("{field}: unknown field"),
                // It has no name until it is created, so it is in no mesh yet.
                None if !is_named
                    && matches!(kind, Kind::Pod | Kind::Secret)
                    && value["metadata"]["generateName"].is_string() =>
                {
                    return;
                }
                None if !is_named => "metadata.name: a name is required".to_owned(),
                None => {
                    defaults::fill(kind, &mut value);
                    let mut record = read_value(self.installation, kind, &value);
                    if kind == Kind::MeshConfig && record.object.is_none() && !record.unreadable {
                        record = read_value(self.installation, Kind::ConfigMap, &value);
                    }
                    return self.keep(record);
                }
            };
            self.fault(self.line, &format!("{}: {problem}", kind.info().name));
            self.stand_in(kind, value);
        } else if let Some(kind) = suspected_policy(&value) {
            let KindInfo { name, group, .. } = kind.info();
            self.fault(
                self.line,
                &format!(
                    "apiVersion and kind are not those of a policy; expected {group}/v1 and {name}"
                ),
            );
            self.stand_in(kind, value);
        } else if !(value.is_null()
            || (value["apiVersion"].is_string() && value["kind"].is_string()))
        {
            self.fault(self.line, "not a Kubernetes object: apiVersion and kind are required");
        } else if let Some(kind) = mistyped_kind(&value) {
            self.fault(self.line, &format!("kind: {kind:?} is not a kind; check its spelling"));
        }
    }

    /// Finds what a broken document must not be served without.
    fn salvage(&mut self, text: &str) {
        let mut fragment = yaml::parse_fragment(text);
        let declared = fragment["kind"].as_str().filter(|kind| !kind.ends_with("List"));
        let mut kinds = match declared {
            Some(_) => {
                Vec::from_iter(known_kind(&fragment).or_else(|| suspected_policy(&fragment)))
            }
            None => policy_kinds().filter(|kind| text.contains(kind.info().name)).collect(),
        };
        if kinds.is_empty() && declared.is_none() {
            kinds.extend(suspected_policy(&fragment));
        }
        if declared.is_none() && !fragment["metadata"]["namespace"].is_string() {
            fragment = json!({});
        }
        for kind in kinds {
            self.stand_in(kind, fragment.clone());
        }
    }

    /// A policy whose namespace cannot be read is left with none, and applies to the whole mesh.
    fn stand_in(&mut self, kind: Kind, mut value: Value) {
        if !kind.is_security_policy() && kind != Kind::MeshConfig {
            return;
        }
        // The mark of a syntax error within `spec` casts no doubt on the namespace.
        if value["spec"].is_object() {
            value.as_object_mut().and_then(|fields| fields.remove(yaml::CUT_SHORT));
        }
        if !value["metadata"].is_object() {
            value["metadata"] = json!({});
        } else if stray_field(&value).is_none() {
            defaults::fill(kind, &mut value);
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

/// The kind of a policy that lost part of its `spec` to a later key of the same name, and the
/// policy with the earlier values.
fn policy_with_repeated_key(value: &Value, text: &str) -> Option<(Kind, Value)> {
    let kind = known_kind(value).filter(|kind| kind.is_security_policy())?;
    let first = yaml::parse_keeping_first(text).ok()?;
    (first["spec"] != value["spec"]).then_some((kind, first))
}

/// Either of two selectors may have been meant, and none covers both.
fn without_selector_unless_equal(mut policy: Value, other: &Value) -> Value {
    if policy["spec"]["selector"] != other["spec"]["selector"] {
        policy["spec"] = json!({});
    }
    policy
}
