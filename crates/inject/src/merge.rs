//! Kubernetes' strategic merge, for the fields of a pod and of the objects around a gateway's.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use crate::pod::entries;

const DIRECTIVE: &str = "$patch";
const RETAINED_KEYS: &str = "$retainKeys";

/// The field that tells a list's items apart. Any other list is replaced whole.
fn merge_key(list: &str, stored: &Value) -> Option<&'static str> {
    Some(match list {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "resourceClaims"
        | "schedulingGates" => "name",
        "ports" if stored[0].get("port").is_some() => "port",
        "ports" => "containerPort",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        "ownerReferences" => "uid",
        _ => return None,
    })
}

/// Lays `patch` over `target`. In it a null removes a field.
pub(crate) fn merge(target: &mut Value, patch: Value) -> Result<(), String> {
    merge_field("", target, patch)
}

fn merge_field(name: &str, target: &mut Value, patch: Value) -> Result<(), String> {
    let key = merge_key(name, target);
    match (target, patch, key) {
        (Value::Object(target), Value::Object(patch), _) => merge_map(target, patch),
        (Value::Array(target), Value::Array(patch), Some(key)) if !target.is_empty() => {
            merge_list(target, patch, key).map_err(|message| format!("{name}: {message}"))
        }
        (Value::Array(target), Value::Array(mut patch), _) if name == "finalizers" => {
            patch.extend(std::mem::take(target));
            let mut seen = HashSet::new();
            target.extend(patch.into_iter().filter(|item| seen.insert(item.clone())));
            Ok(())
        }
        (target, mut patch, _) => {
            clean(&mut patch);
            *target = patch;
            Ok(())
        }
    }
}

fn merge_map(target: &mut Map<String, Value>, mut patch: Map<String, Value>) -> Result<(), String> {
    if let Some(directive) = patch.remove(DIRECTIVE) {
        target.clear();
        match directive.as_str() {
            Some("replace") => {}
            Some("delete") => return Ok(()),
            _ => return Err(format!("{DIRECTIVE}: {directive} is not replace or delete")),
        }
    }
    if let Some(Value::Array(kept)) = patch.remove(RETAINED_KEYS) {
        target.retain(|key, _| kept.iter().any(|kept| kept == key));
    }
    for (key, mut value) in patch {
        if key.starts_with('$') {
            return Err(format!("the directive {key} is not supported"));
        } else if value.is_null() {
            target.remove(&key);
        } else if let Some(stored) = target.get_mut(&key) {
            merge_field(&key, stored, value)?;
        } else if value.get(DIRECTIVE).is_none_or(|directive| directive != "delete") {
            clean(&mut value);
            target.insert(key, value);
        }
    }
    Ok(())
}

fn merge_list(target: &mut Vec<Value>, mut patch: Vec<Value>, key: &str) -> Result<(), String> {
    for order in patch.extract_if(.., |item| item.get(DIRECTIVE).is_some()) {
        match order[DIRECTIVE].as_str() {
            Some("replace") => target.clear(),
            Some("delete") => target.retain(|item| item[key] != order[key]),
            _ => return Err(format!("{DIRECTIVE}: {} is not replace or delete", order[DIRECTIVE])),
        }
    }
    let stored = target.len();
    let mut places = HashMap::with_capacity(stored + patch.len());
    // Items that share a key, such as a port for TCP and for UDP, go with the first of them.
    let mut firsts = Vec::from_iter(
        (0..stored).map(|place| *places.entry(target[place][key].clone()).or_insert(place)),
    );
    let mut ranks = vec![None; stored];
    for (rank, mut item) in patch.into_iter().enumerate() {
        let identity = item.get(key).ok_or_else(|| format!("an item has no {key}"))?;
        let place = *places.entry(identity.clone()).or_insert(target.len());
        if place == target.len() {
            clean(&mut item);
            target.push(item);
            firsts.push(place);
            ranks.push(None);
        } else {
            merge(&mut target[place], item)?;
        }
        ranks[place].get_or_insert(rank);
    }

    let (mut named, mut others): (Vec<_>, Vec<_>) = firsts
        .into_iter()
        .zip(std::mem::take(target))
        .partition(|(first, _)| ranks[*first].is_some());
    named.sort_by_key(|(first, _)| ranks[*first]);
    others.sort_by_key(|(first, _)| *first);
    // The patch orders its own items. Each of the others stays before those that it was before.
    let mut others = others.into_iter().peekable();
    for (place, item) in named {
        while let Some((_, other)) = others.next_if(|(other, _)| *other < place && place < stored) {
            target.push(other);
        }
        target.push(item);
    }
    target.extend(others.map(|(_, other)| other));
    Ok(())
}

/// Nulls and directives have nothing to act on in a value that is new.
fn clean(value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, value| {
            clean(value);
            !value.is_null() && key != DIRECTIVE && key != RETAINED_KEYS
        }),
        Value::Array(items) => {
            items.retain(|item| entries(item).all(|(key, _)| key != DIRECTIVE));
            items.iter_mut().for_each(clean);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use mizzen_api::yaml::parse_keeping_nulls as parse;

    #[test]
    fn lists_merge_by_key_and_obey_directives() {
        for [target, patch, expected] in [
            [
                "env: [{name: a}, {name: b}]",
                "env: [{name: c}]",
                "env: [{name: c}, {name: a}, {name: b}]",
            ],
            [
                "env: [{name: a}, {name: b, value: x}]",
                "env: [{name: b, value: null}, {name: c}]",
                "env: [{name: a}, {name: b}, {name: c}]",
            ],
            ["env: [{name: a}, {name: b}]", "env: [{name: a, $patch: delete}]", "env: [{name: b}]"],
            ["env: [{name: a}]", "env: [{name: c}, {$patch: replace}]", "env: [{name: c}]"],
            ["args: [a, b]", "args: [c]", "args: [c]"],
            ["finalizers: [a, b]", "finalizers: [c, a]", "finalizers: [c, a, b]"],
            ["limits: {a: 1}", "limits: {b: 2, $patch: replace}", "limits: {b: 2}"],
            ["{a: 1, b: 2}", "{c: {d: null}, $retainKeys: [a, c]}", "{a: 1, c: {}}"],
        ] {
            let mut merged = parse(target).unwrap();
            super::merge(&mut merged, parse(patch).unwrap()).unwrap();
            assert_eq!(merged, parse(expected).unwrap(), "{patch} over {target}");
        }
    }
}
