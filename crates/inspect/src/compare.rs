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
            walk::<false>("", ours.as_ref(), theirs.as_ref(), &mut |field, ours, theirs| {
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

/// The same for two versions of one resource, where an item that is put into a list moves the rest.
pub(crate) fn for_each_edit(
    versions: [&Value; 2],
    mut found: impl FnMut(&str, Option<&Value>, Option<&Value>),
) {
    let [before, after] = versions.map(canonical);
    walk::<true>("", Some(&before), Some(&after), &mut |field, before, after| {
        found(field.trim_start_matches('.'), before, after);
    });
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
            if let Some(logs) = value.as_array_mut().filter(|_| key == "accessLog") {
                // istiod puts the logs of a provider that is named twice in either order.
                let runs = logs.chunk_by_mut(|a, b| a["typedConfig"] == b["typedConfig"]);
                runs.for_each(|run| run.sort_by_cached_key(Value::to_string));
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
fn walk_unordered<const ALIGNS: bool>(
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
        walk::<ALIGNS>(
            &format!("{path}[{label}]"),
            Some(item),
            Some(theirs.remove(position)),
            found,
        );
    }
    theirs.into_iter().for_each(|item| found(&format!("{path}[]"), None, Some(item)));
}

/// With `ALIGNS`, the items that end both lists are paired with each other, whatever their positions.
fn walk<const ALIGNS: bool>(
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
            walk_unordered::<ALIGNS>(path, [ours, theirs], found)
        }
        (Some(Value::Object(ours)), Some(Value::Object(theirs))) => {
            for key in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
                walk::<ALIGNS>(&format!("{path}.{key}"), ours.get(key), theirs.get(key), found);
            }
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) => {
            let is_same = |(one, other): &(&Value, &Value)| {
                one == other || one.get("name").is_some_and(|name| *name == other["name"])
            };
            let ends = ours.iter().rev().zip(theirs.iter().rev());
            let tail = if ALIGNS { ends.take_while(is_same).count() } else { 0 };
            let [ours, theirs] = [ours, theirs].map(|list| list.split_at(list.len() - tail));
            let heads = (0..ours.0.len().max(theirs.0.len()))
                .map(|at| (at, ours.0.get(at), theirs.0.get(at)));
            let tails = (0..tail).map(|at| (theirs.0.len() + at, ours.1.get(at), theirs.1.get(at)));
            for (position, ours, theirs) in heads.chain(tails) {
                walk::<ALIGNS>(&format!("{path}[{position}]"), ours, theirs, found);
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
