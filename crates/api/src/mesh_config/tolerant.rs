//! Reading settings as protobuf's JSON mapping allows them to be written, and so that a malformed
//! one need not cost the others.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::record::deserialize;

/// Settings whose keys are the user's own words.
const FREE_FORM: [&str; 6] = [
    "includeAdditionalHeadersInCheck",
    "labels",
    "matchLabels",
    "proxyMetadata",
    "runtimeValues",
    "to",
];

/// Each repair costs a pass over the settings, so their number is bounded.
const MOST_REPAIRS: usize = 256;

/// A field's path, and what is wrong with it.
pub(super) type Fault = (String, String);

pub(super) struct Read<T> {
    pub value: T,
    pub unknown: Vec<String>,
    pub dropped: Vec<Fault>,
}

/// `expendable` says how many leading steps of a malformed field's path name the setting to drop,
/// or that nothing may be dropped.
pub(super) fn read<T: DeserializeOwned>(
    mut settings: Value,
    expendable: impl Fn(&str) -> Option<usize>,
) -> Result<Read<T>, Fault> {
    normalize(&mut settings, false);
    let mut dropped = Vec::new();
    let mut repairs = 0..MOST_REPAIRS;
    loop {
        let (field, message) = match deserialize(&settings) {
            Ok((value, unknown)) => return Ok(Read { value, unknown, dropped }),
            Err(fault) => fault,
        };
        let steps: Vec<_> = field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
        if repairs.next().is_none() {
            return Err((field, message));
        }
        if unquote_number(&mut settings, &steps).is_some() {
            continue;
        }
        let depth = steps.first().and_then(|setting| expendable(setting));
        match depth.and_then(|depth| remove(&mut settings, &steps[..depth.min(steps.len())])) {
            Some(()) => dropped.push((field, message)),
            None => return Err((field, message)),
        }
    }
}

/// Drops nulls, and respells `trust_domain` as `trustDomain`.
pub(super) fn normalize(value: &mut Value, keeps_keys: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(item, false)),
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                let key = if keeps_keys { key } else { camel_case(&key) };
                if !FREE_FORM.contains(&key.as_str()) {
                    normalize(&mut field, key == "customTags");
                }
                if !field.is_null() {
                    fields.insert(key, field);
                }
            }
        }
        _ => {}
    }
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for mut word in words.map(str::chars) {
        joined.extend(word.next().map(|initial| initial.to_ascii_uppercase()));
        joined.extend(word);
    }
    joined
}

fn descend<'a>(value: &'a mut Value, steps: &[&str]) -> Option<&'a mut Value> {
    steps.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        _ => value.get_mut(step),
    })
}

fn unquote_number(settings: &mut Value, steps: &[&str]) -> Option<()> {
    let field = descend(settings, steps)?;
    *field = field.as_str()?.parse::<i64>().ok()?.into();
    Some(())
}

fn remove(settings: &mut Value, steps: &[&str]) -> Option<()> {
    let (last, parents) = steps.split_last()?;
    match descend(settings, parents)? {
        Value::Object(fields) => fields.remove(*last).map(drop),
        // An emptied entry keeps the positions of the others, which diagnostics name.
        list => {
            let entry = descend(list, &[last])?;
            let emptied = serde_json::json!({});
            (*entry != emptied).then(|| *entry = emptied)
        }
    }
}
