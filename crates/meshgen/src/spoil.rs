//! Malformed objects, as a file or a cluster without validation can hold them.

use serde_json::{Value, json};

use crate::Generator;

const ENVELOPE: [&str; 3] = ["apiVersion", "kind", "metadata"];

impl Generator {
    /// Gives some field a wrong value, or adds an unknown one. What names the object is left alone.
    pub fn spoil(&mut self, object: &mut Value) {
        let mut places = Vec::new();
        for (key, value) in object.as_object().into_iter().flatten() {
            if !ENVELOPE.contains(&key.as_str()) {
                collect_pointers(format!("/{key}"), value, &mut places);
            }
        }
        if places.is_empty() {
            places.push("/metadata/creationTimestamp".to_owned());
        }
        match object.pointer_mut(&self.pick(&places)) {
            Some(Value::Object(map)) if self.one_in(2) => drop(map.insert("typo".into(), 1.into())),
            Some(value) => *value = self.pick(&[json!("?"), json!(-1), json!([[]]), json!(true)]),
            None => {}
        }
    }
}

fn collect_pointers(pointer: String, value: &Value, found: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        collect_pointers(format!("{pointer}/{}", key.replace('/', "~1")), inner, found);
    }
    for (position, inner) in value.as_array().into_iter().flatten().enumerate() {
        collect_pointers(format!("{pointer}/{position}"), inner, found);
    }
    found.push(pointer);
}
