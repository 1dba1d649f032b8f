//! Small documents that set each field of a schema.

use serde_json::{Value, json};

/// Between them they pass for a name, a duration, a path, an address, a status and an expression.
const TEXTS: [&str; 7] = ["100s", "200s", "shop", "/a", "10.0.0.1", "503", "true"];

/// Within these settings of mesh config, the fields without which the others cannot be read.
const REQUIRED: [(&str, &[&str]); 3] = [
    ("extensionProviders.", &["name", "service", "port"]),
    ("discoverySelectors.", &["key", "operator"]),
    ("serviceScopeConfigs.", &["key", "operator"]),
];

pub(super) struct Field {
    /// As a diagnostic names it, with `[]` for an item and `*` for a key.
    pub(super) path: String,
    /// Each with only what is required beside the field.
    pub(super) with: Vec<Value>,
    pub(super) without: Option<Value>,
}

impl Field {
    fn inside(self, step: &str, wrap: impl Fn(Value) -> Value) -> Self {
        Self {
            path: format!("{step}{}", self.path),
            with: self.with.into_iter().map(&wrap).collect(),
            without: self.without.map(wrap),
        }
    }
}

pub(super) fn fields(schema: &Value) -> Vec<Field> {
    if let Some(properties) = schema["properties"].as_object() {
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let example = |name| fields(&properties[name]).remove(0).with.remove(0);
        let base: Value = required.map(|name| (name, example(name))).collect();
        let each = properties.iter().flat_map(|(name, property)| {
            let base = &base;
            fields(property).into_iter().map(move |field| {
                let mut field = field.inside(&format!(".{name}"), |value| {
                    let mut whole = base.clone();
                    whole[name.as_str()] = value;
                    whole
                });
                field.without.get_or_insert_with(|| base.clone());
                field
            })
        });
        return each.collect();
    }
    let inner = |key: &str| fields(&schema[key]).into_iter();
    let with = match schema["type"].as_str() {
        Some("array") => {
            return inner("items").map(|it| it.inside("[]", |item| json!([item]))).collect();
        }
        Some("object") if schema["additionalProperties"].is_object() => {
            let entries = inner("additionalProperties");
            return entries.map(|it| it.inside(".*", |value| json!({"80": value}))).collect();
        }
        Some("object") => vec![json!({}), json!({"name": "shop"})],
        Some("boolean") => vec![json!(true), json!(false)],
        Some("integer" | "number") => [80, 100, 1, 503].map(Value::from).into(),
        _ => match schema["enum"].as_array() {
            // That choice is the same as leaving the field out.
            Some(choices) => choices.iter().filter(|it| *it != "UNSPECIFIED").cloned().collect(),
            None => TEXTS.map(Value::from).into(),
        },
    };
    vec![Field { path: String::new(), with, without: None }]
}

/// From lines of a path and a type.
pub(super) fn from_listing(listing: &str) -> Value {
    let mut root = json!({});
    for line in listing.lines().filter(|line| !line.starts_with('#')) {
        let (path, kind) = line.split_once(' ').unwrap();
        let leaf = path.split('.').fold(&mut root, |schema, step| {
            schema["type"] = if step == "[]" { "array" } else { "object" }.into();
            if REQUIRED.iter().any(|(start, all)| path.starts_with(start) && all.contains(&step)) {
                let mut required = schema["required"].as_array().cloned().unwrap_or_default();
                required.push(step.into());
                schema["required"] = required.into();
            }
            match step {
                "[]" => &mut schema["items"],
                "*" => &mut schema["additionalProperties"],
                name => &mut schema["properties"][name],
            }
        });
        *leaf = match kind {
            "text" => json!({"type": "string"}),
            "duration" => json!({"enum": ["100s", "0.5s"]}),
            "number" => json!({"type": "integer"}),
            "flag" => json!({"type": "boolean"}),
            "object" => json!({"type": "object"}),
            "empty" => json!({"enum": [{}]}),
            choices => json!({"enum": Vec::from_iter(choices.split('|'))}),
        };
    }
    root
}
