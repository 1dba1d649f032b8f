//! The part of a rejected resource that is suspect, as the words in it.

use mizzen_wire::{Resource, json};
use serde_json::Value;

/// Each object that a proxy's config came from is looked for in all of it.
const MOST_BYTES: usize = 256 << 10;
/// A shorter value may be in a reason by chance.
const SHORTEST_QUOTATION: usize = 6;
/// These say what the other fields of a message belong to.
const LABELS: [&str; 2] = ["name", "metadata"];

/// Keys and strings, each between line ends.
#[derive(Default)]
pub struct Evidence(pub(super) String);

impl Evidence {
    /// Takes what is new in `sent`, and of that the parts which `reason` quotes, if it quotes any.
    pub fn add(
        &mut self,
        type_url: &str,
        sent: &Resource,
        before: Option<&Resource>,
        reason: &str,
    ) {
        if self.0.len() > MOST_BYTES {
            return;
        }
        let decode = |it: &Resource| json::from_encoded(type_url, &it.body()).unwrap_or_default();
        let whole = decode(sent);
        let new = before.and_then(|before| news(&whole, &decode(before))).unwrap_or(whole);
        let reason = reason.replace(sent.name().as_str(), "");
        self.write(&quoted(&new, &reason).unwrap_or(new));
    }

    fn write(&mut self, value: &Value) {
        match value {
            _ if self.0.len() > MOST_BYTES => {}
            Value::String(text) => self.0.extend(["\n", text, "\n"]),
            Value::Array(items) => items.iter().for_each(|item| self.write(item)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.0.extend(["\n", key, "\n"]);
                    self.write(field);
                }
            }
            _ => {}
        }
    }
}

/// Absent if nothing has been added or changed.
fn news(new: &Value, old: &Value) -> Option<Value> {
    match (new, old) {
        _ if new == old => None,
        (Value::Object(fields), Value::Object(_)) => {
            let changed = fields.iter().filter_map(|(key, it)| Some((key, news(it, &old[key])?)));
            let mut changed = Value::from_iter(changed.map(|(key, it)| (key.as_str(), it)));
            changed.as_object()?.keys().next()?;
            for label in LABELS {
                changed[label] = new[label].clone();
            }
            Some(changed)
        }
        (Value::Array(items), Value::Array(others)) => {
            let is_same = |left: &Value, right: &Value| {
                ["name", "filterChainMatch"].iter().all(|key| left[key] == right[key])
            };
            let changed = items.iter().filter(|item| !others.contains(item)).filter_map(|item| {
                news(item, others.iter().find(|it| is_same(item, it)).unwrap_or(&Value::Null))
            });
            let changed = Vec::from_iter(changed);
            (!changed.is_empty()).then(|| changed.into())
        }
        _ => Some(new.clone()),
    }
}

/// The value without the items of lists that hold nothing quoted. Absent if none of it is.
fn quoted(value: &Value, reason: &str) -> Option<Value> {
    match value {
        Value::String(text) => {
            (text.len() >= SHORTEST_QUOTATION && reason.contains(text)).then(|| value.clone())
        }
        Value::Array(items) => {
            let kept = Vec::from_iter(items.iter().filter_map(|item| quoted(item, reason)));
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Object(fields) => {
            let mut narrowed = None;
            for (key, field) in fields {
                if let Some(part) = quoted(field, reason) {
                    narrowed.get_or_insert_with(|| value.clone())[key] = part;
                }
            }
            narrowed
        }
        _ => None,
    }
}
