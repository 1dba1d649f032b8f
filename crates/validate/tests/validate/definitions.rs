//! The generated CRDs, beside the chart's copy, Istio's own and the types that ingest reads.

use std::collections::BTreeMap;
use std::{env, fs};

use mizzen_api::{Installation, Kind, Record};
use mizzen_validate::definitions;
use serde_json::{Value, json};

use crate::support::{documents, in_workspace, object, shared};

#[test]
fn the_chart_has_the_current_definitions() {
    let path = in_workspace("charts/mizzen/files/crds.yaml");
    if env::var_os("MIZZEN_REGENERATE").is_some() {
        fs::write(&path, definitions()).unwrap();
    }
    let is_current = fs::read_to_string(&path).unwrap() == definitions();
    assert!(is_current, "run this test again with MIZZEN_REGENERATE=1");
}

/// Equal fields mean that nothing is pruned, and equal bounds that whatever is stored under
/// Istio's definitions can be stored under ours.
#[test]
fn the_definitions_have_istios_names_versions_columns_fields_and_bounds() {
    let Some(file) = shared("corpus/crds/istio.yaml") else { return };
    let (istios, ours) =
        (facts(documents(&fs::read_to_string(file).unwrap())), facts(documents(&definitions())));
    assert!(istios.len() > 5000);
    for path in istios.keys().chain(ours.keys()) {
        assert_eq!(ours.get(path), istios.get(path), "{path}");
    }
}

fn facts(definitions: Vec<Value>) -> BTreeMap<String, Value> {
    let mut facts = BTreeMap::new();
    for definition in definitions {
        flatten(definition["metadata"]["name"].to_string(), &definition["spec"], &mut facts);
    }
    facts
}

/// Leaves out prose, the rules that the webhook has in our case, and the inside of a status, all
/// of which both keep.
fn flatten(path: String, value: &Value, facts: &mut BTreeMap<String, Value>) {
    const LEFT_OUT: [&str; 6] =
        ["description", "listKind", "pattern", "oneOf", "allOf", "x-kubernetes-validations"];
    match value {
        _ if path.ends_with("openAPIV3Schema/properties/status/properties") => {}
        Value::Object(map) if !map.is_empty() => {
            for (key, inner) in map {
                let is_idle =
                    LEFT_OUT.contains(&key.as_str()) || (key == "format" && inner != "int32");
                if !is_idle || path.ends_with("/properties") {
                    flatten(format!("{path}/{key}"), inner, facts);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                flatten(format!("{path}/{}", item.get("name").unwrap_or(item)), item, facts);
            }
        }
        _ => _ = facts.insert(path, value.clone()),
    }
}

#[test]
fn ingest_reads_every_field_that_the_definitions_have() {
    let mut unread = Vec::new();
    for definition in documents(&definitions()) {
        let spec = &definition["spec"];
        let names = [&spec["group"], &spec["names"]["kind"]].map(|name| name.as_str().unwrap());
        let Some(kind) = Kind::find(names[0], names[1]) else { continue };
        for example in
            examples(&spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
        {
            let record = Record::from_value(&Installation::default(), kind, &object(&example));
            let found = record.diagnostics.into_iter();
            let failures =
                found.filter(|it| record.unreadable || it.message.contains("unknown field"));
            unread.extend(failures.map(|failure| failure.to_string()));
        }
    }
    // Admission refuses a Sidecar that sets it.
    unread.retain(|failure| !(failure.starts_with("Sidecar") && failure.contains("targetPort")));
    // istiod reads neither, so the warning that they have no effect is true.
    let idle = ["spec.servers[0].defaultEndpoint", "spec.servers[0].port.targetPort"];
    unread.retain(|it| !(it.starts_with("Gateway") && idle.iter().any(|field| it.contains(field))));
    assert_eq!(unread, [""; 0]);
}

/// A value for each field and choice of a schema, with only what is required beside it.
fn examples(schema: &Value) -> Vec<Value> {
    if let Some(fields) = schema["properties"].as_object() {
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let base: Value = required.map(|name| (name, examples(&fields[name]).remove(0))).collect();
        let each = fields.iter().flat_map(|(name, field)| {
            examples(field).into_iter().map(|example| {
                let mut whole = base.clone();
                whole[name.as_str()] = example;
                whole
            })
        });
        return each.collect();
    }
    let inner = |key: &str| examples(&schema[key]).into_iter();
    match schema["type"].as_str() {
        Some("array") => inner("items").map(|item| json!([item])).collect(),
        Some("object") => inner("additionalProperties").map(|value| json!({"80": value})).collect(),
        Some("boolean") => vec![json!(true)],
        Some("integer" | "number") => vec![json!(1)],
        // It passes for a name, a duration and base64.
        _ => schema["enum"].as_array().cloned().unwrap_or_else(|| vec![json!("100s")]),
    }
}
