//! The differences between two dumps, field by field.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mizzen_wire::type_url::short_name;
use serde::Serialize;
use serde_json::Value;

use crate::Dump;

/// Lists whose order has no effect on a proxy.
const UNORDERED: [&str; 2] = ["authorizationPolicies", "subjectAltNames"];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub type_url: String,
    pub name: String,
    /// Empty when one side lacks the whole resource.
    pub field: String,
    pub ours: Option<Value>,
    pub theirs: Option<Value>,
    /// Why Mizzen differs here on purpose.
    pub intended: Option<String>,
}

pub fn compare(ours: &Dump, theirs: &Dump) -> Vec<Difference> {
    let (mut differences, none) = (Vec::new(), BTreeMap::new());
    for type_url in BTreeSet::from_iter(ours.0.keys().chain(theirs.0.keys())) {
        let [ours, theirs] = [ours, theirs].map(|dump| dump.0.get(type_url).unwrap_or(&none));
        for name in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
            walk("", ours.get(name), theirs.get(name), &mut |field, ours, theirs| {
                differences.push(Difference {
                    type_url: type_url.clone(),
                    name: name.clone(),
                    field: field.trim_start_matches('.').to_owned(),
                    ours: ours.cloned(),
                    theirs: theirs.cloned(),
                    intended: None,
                });
            });
        }
    }
    differences
}

fn walk(
    path: &str,
    ours: Option<&Value>,
    theirs: Option<&Value>,
    found: &mut impl FnMut(&str, Option<&Value>, Option<&Value>),
) {
    match (ours, theirs) {
        _ if ours == theirs => {}
        _ if path.rsplit('.').next().is_some_and(|key| UNORDERED.contains(&key)) => {
            let [ours, mut theirs] = [ours, theirs]
                .map(|list| Vec::from_iter(list.and_then(Value::as_array).into_iter().flatten()));
            for item in ours {
                match theirs.iter().position(|other| *other == item) {
                    Some(position) => drop(theirs.remove(position)),
                    None => found(&format!("{path}[]"), Some(item), None),
                }
            }
            theirs.into_iter().for_each(|item| found(&format!("{path}[]"), None, Some(item)));
        }
        (Some(Value::Object(ours)), Some(Value::Object(theirs))) => {
            for key in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
                walk(&format!("{path}.{key}"), ours.get(key), theirs.get(key), found);
            }
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) => {
            for position in 0..ours.len().max(theirs.len()) {
                walk(
                    &format!("{path}[{position}]"),
                    ours.get(position),
                    theirs.get(position),
                    found,
                );
            }
        }
        _ => found(path, ours, theirs),
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", short_name(&self.type_url), self.name)?;
        if !self.field.is_empty() {
            write!(formatter, ": {}", self.field)?;
        }
        for (side, value) in [("mizzen", &self.ours), ("istiod", &self.theirs)] {
            write!(
                formatter,
                "\n  {side}: {}",
                value.as_ref().map_or_else(|| "(absent)".to_owned(), Value::to_string)
            )?;
        }
        self.intended.iter().try_for_each(|reason| write!(formatter, "\n  intended: {reason}"))
    }
}
