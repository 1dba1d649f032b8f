//! The objects in one document, or what must stand in for them if it is broken.

use std::cell::LazyCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use mizzen_api::yaml::{self, SyntaxError};
use mizzen_api::{Diagnostic, Installation, Kind, KindInfo, Record};
use mizzen_collections::{Text, text};
use mizzen_validate::{read_value, stray_field};
use serde_json::{Value, json};

use super::defaults;
use super::documents::{self, Document};
use super::envelope::{known_kind, mistyped_kind, policy_kinds, suspected_policy};
use super::manifest::Start;

pub(super) struct Reader<'a> {
    pub(super) installation: &'a Installation,
    pub(super) file: &'a Text,
    pub(super) start: Start,
    pub(super) records: Vec<(Record, Start)>,
    pub(super) faults: Vec<Diagnostic>,
}

impl Reader<'_> {
    pub(super) fn document(&mut self, document: &Document<'_>, observe: impl Fn(Start, &Value)) {
        if document.lacks_separator {
            self.fault(self.start.line, "another object starts here, with no --- before it");
        }
        match document.parse() {
            Ok(value) => {
                let firsts = LazyCell::new(|| items_keeping_first(&document.text));
                documents::for_each_item(value, &mut |item| {
                    let position = self.start.item.map_or(0, |before| before + 1);
                    self.start.item = Some(position);
                    if let Some(kind) = known_kind(&item).filter(|kind| kind.is_security_policy())
                        && let Some(first) = firsts.get(position)
                        && first["spec"] != item["spec"]
                    {
                        let problem = format!("{}: spec: a key is written twice", kind.info().name);
                        self.fault(self.start.line, &problem);
                        return self.stand_in(kind, without_selector_unless_equal(item, first));
                    }
                    observe(self.start, &item);
                    self.value(item);
                });
            }
            Err(SyntaxError { line, message }) => {
                self.fault(line.map_or(self.start.line, |line| document.line + line - 1), &message);
                self.salvage(&document.text);
            }
        }
    }

    fn value(&mut self, mut value: Value) {
        if let Some(kind) = known_kind(&value) {
            let is_named = value["metadata"]["name"].as_str().is_some_and(|name| !name.is_empty());
            let problem = match kind.is_security_policy().then(|| stray_field(&value)).flatten() {
                Some((field, _)) => format!("{field}: unknown field"),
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
            self.fault(self.start.line, &format!("{}: {problem}", kind.info().name));
            self.stand_in(kind, value);
        } else if let Some(kind) = suspected_policy(&value) {
            let KindInfo { name, group, .. } = kind.info();
            self.fault(
                self.start.line,
                &format!(
                    "apiVersion and kind are not those of a policy; expected {group}/v1 and {name}"
                ),
            );
            self.stand_in(kind, value);
        } else if !(value.is_null()
            || (value["apiVersion"].is_string() && value["kind"].is_string()))
        {
            self.fault(
                self.start.line,
                "not a Kubernetes object: apiVersion and kind are required",
            );
        } else if let Some(kind) = mistyped_kind(&value) {
            self.fault(
                self.start.line,
                &format!("kind: {kind:?} is not a kind; check its spelling"),
            );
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
            (self.file.as_str(), self.start.line).hash(&mut hasher);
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
            self.records.push((record, self.start));
        }
    }

    fn fault(&mut self, line: usize, message: &str) {
        self.faults.push(Diagnostic::error(text!("{}:{line}", self.file), "", message));
    }
}

/// With the earlier value of each key that is written twice, which shows what a policy has lost.
fn items_keeping_first(text: &str) -> Vec<Value> {
    let mut items = Vec::new();
    let whole = yaml::parse_keeping_first(text).unwrap_or(Value::Array(Vec::new()));
    documents::for_each_item(whole, &mut |item| items.push(item));
    items
}

/// Either of two selectors may have been meant, and none covers both.
fn without_selector_unless_equal(mut policy: Value, other: &Value) -> Value {
    if policy["spec"]["selector"] != other["spec"]["selector"] {
        policy["spec"] = json!({});
    }
    policy
}
