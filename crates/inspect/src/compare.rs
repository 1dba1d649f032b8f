//! The differences between two dumps, field by field.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mizzen_wire::type_url::short_name;
use serde::Serialize;
use serde_json::Value;

use crate::Dump;

/// Lists whose order has no effect on a proxy.
const UNORDERED: [&str; 9] = [
    "authorizationPolicies",
    "domains",
    "endpoints",
    "filterChains",
    "ips",
    "lbEndpoints",
    "queryParameters",
    "subjectAltNames",
    "virtualHosts",
];
/// What tells an item of such a list from the others. The first that it has labels it in a path.
const IDENTITY: [&str; 5] =
    ["/name", "/endpoint/address", "/locality", "/priority", "/filterChainMatch"];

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
            if ours.get(name) == theirs.get(name) {
                continue;
            }
            let [ours, theirs] = [ours, theirs].map(|named| named.get(name).map(canonical));
            walk("", ours.as_ref(), theirs.as_ref(), &mut |field, ours, theirs| {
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

/// With unordered lists sorted and whole numbers written one way.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(fields) => Value::from_iter(fields.iter().map(|(key, value)| {
            let mut value = canonical(value);
            if let Some(items) = value.as_array_mut().filter(|_| UNORDERED.contains(&key.as_str()))
            {
                items.sort_by_cached_key(Value::to_string);
            }
            (key.clone(), value)
        })),
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|&number| number == (number as i64) as f64);
            whole.map_or_else(|| value.clone(), |whole| (whole as i64).into())
        }
        _ => value.clone(),
    }
}

/// Items that stand for the same thing are compared field by field, and the rest are reported whole.
fn walk_unordered(
    path: &str,
    [ours, theirs]: [Option<&Value>; 2],
    found: &mut impl FnMut(&str, Option<&Value>, Option<&Value>),
) {
    let [mut ours, mut theirs] = [ours, theirs]
        .map(|list| Vec::from_iter(list.and_then(Value::as_array).into_iter().flatten()));
    ours.retain(|item| {
        theirs.iter().position(|other| other == item).map(|at| theirs.remove(at)).is_none()
    });
    for item in ours {
        let is_same =
            |other: &&Value| IDENTITY.iter().all(|at| item.pointer(at) == other.pointer(at));
        let Some(position) = theirs.iter().position(is_same).filter(|_| item.is_object()) else {
            found(&format!("{path}[]"), Some(item), None);
            continue;
        };
        let label = match IDENTITY.iter().find_map(|at| item.pointer(at)) {
            Some(Value::String(name)) => name.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        };
        walk(&format!("{path}[{label}]"), Some(item), Some(theirs.remove(position)), found);
    }
    theirs.into_iter().for_each(|item| found(&format!("{path}[]"), None, Some(item)));
}

fn walk(
    path: &str,
    ours: Option<&Value>,
    theirs: Option<&Value>,
    found: &mut impl FnMut(&str, Option<&Value>, Option<&Value>),
) {
    match (ours, theirs) {
        _ if ours == theirs => {}
        _ if path.rsplit('.').next().is_some_and(|key| UNORDERED.contains(&key))
            && ours.into_iter().chain(theirs).all(Value::is_array) =>
        {
            walk_unordered(path, [ours, theirs], found)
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
