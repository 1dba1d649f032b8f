//! The generated CRDs, beside the chart's copy and Istio's own.

use std::collections::BTreeMap;
use std::{env, fs};

use mizzen_validate::definitions;
use serde_json::Value;

use crate::support::{documents, in_workspace, shared};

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
