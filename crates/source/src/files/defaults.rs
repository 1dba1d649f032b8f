//! What the API server and its admission plugins would fill in.

use mizzen_api::Kind;
use mizzen_api::names::label;
use serde_json::Value;

/// Defaults of single fields, such as a port's protocol, are with the types.
pub(super) fn fill(kind: Kind, object: &mut Value) {
    if kind.info().namespaced {
        set_if_empty(object, &["metadata", "namespace"], "default".into());
    }
    match kind {
        Kind::Namespace => {
            let name = object["metadata"]["name"].clone();
            set_if_empty(object, &["metadata", "labels", label::NAMESPACE_NAME], name);
        }
        Kind::Pod => {
            let account = object["spec"]["serviceAccount"].as_str().unwrap_or("default").into();
            set_if_empty(object, &["spec", "serviceAccountName"], account);
        }
        _ => {}
    }
}

/// Leaves a path alone if it crosses something other than a map, for parsing to report.
fn set_if_empty(value: &mut Value, path: &[&str], default: Value) {
    match path {
        [] if value.is_null() || *value == "" => *value = default,
        [key, rest @ ..] if value.is_null() || value.is_object() => {
            set_if_empty(&mut value[key], rest, default)
        }
        _ => {}
    }
}
