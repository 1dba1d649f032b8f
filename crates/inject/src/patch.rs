//! The JSON Patch that turns one pod into another.

use std::fmt::Write;

use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
struct Operation<'a> {
    op: &'static str,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a Value>,
}

pub(crate) fn between(old: &Value, new: &Value) -> Vec<u8> {
    let mut operations = Vec::new();
    compare(old, new, &mut String::new(), &mut operations);
    let mut json = Vec::with_capacity(12 << 10);
    serde_json::to_writer(&mut json, &operations).expect("JSON values can be written");
    json
}

fn compare<'a>(old: &Value, new: &'a Value, path: &mut String, found: &mut Vec<Operation<'a>>) {
    let parent = path.len();
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let mut kept = 0;
            for (key, value) in new {
                let before = old.get(key).inspect(|_| kept += 1);
                if before == Some(value) {
                    continue;
                }
                descend(path, parent, key);
                match before {
                    Some(before) => compare(before, value, path, found),
                    None => {
                        found.push(Operation { op: "add", path: path.clone(), value: Some(value) })
                    }
                }
            }
            for key in old.keys().filter(|key| kept < old.len() && !new.contains_key(*key)) {
                descend(path, parent, key);
                found.push(Operation { op: "remove", path: path.clone(), value: None });
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (place, (before, value)) in old.iter().zip(new).enumerate() {
                path.truncate(parent);
                write!(path, "/{place}").expect("writing to a string cannot fail");
                compare(before, value, path, found);
            }
        }
        _ if old == new => {}
        _ => found.push(Operation { op: "replace", path: path.clone(), value: Some(new) }),
    }
    path.truncate(parent);
}

fn descend(path: &mut String, parent: usize, key: &str) {
    path.truncate(parent);
    path.push('/');
    for character in key.chars() {
        match character {
            '~' => path.push_str("~0"),
            '/' => path.push_str("~1"),
            _ => path.push(character),
        }
    }
}
