//! Comparing pods as an API server would store them.

use serde_json::Value;

const OVERRIDES: &str = "proxy.istio.io/overrides";

/// Without the zeroes that an API server drops, and with quantities as numbers.
pub fn normalized(pod: &Value) -> Value {
    normalize("", pod)
}

fn normalize(name: &str, value: &Value) -> Value {
    match value {
        Value::Object(map) if name == "limits" || name == "requests" => {
            map.iter().map(|(key, value)| (key.clone(), quantity(value))).collect()
        }
        Value::Object(map) => {
            let fields = map.iter().map(|(key, value)| (key.clone(), normalize(key, value)));
            fields.filter(|(key, value)| !is_zero(key, value)).collect()
        }
        Value::Array(items) => items.iter().map(|item| normalize(name, item)).collect(),
        Value::String(json) if name == OVERRIDES => {
            serde_json::from_str(json).map_or_else(|_| value.clone(), |it| normalized(&it))
        }
        _ => value.clone(),
    }
}

fn is_zero(name: &str, value: &Value) -> bool {
    match name {
        "resources" | "metadata" => value.as_object().is_none_or(|map| map.is_empty()),
        "initialDelaySeconds" => value == 0,
        "value" => value == "",
        _ => value.is_null() || value.as_array().is_some_and(Vec::is_empty),
    }
}

fn quantity(written: &Value) -> Value {
    let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
    let units =
        [("m", 1e-3), ("Ki", 1024.0), ("Mi", 1_048_576.0), ("Gi", 1_073_741_824.0), ("", 1.0)];
    let scaled =
        |(unit, size): (&str, f64)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size);
    units.into_iter().find_map(scaled).map_or_else(|| written.clone(), Value::from)
}

/// Says where two values first differ.
pub fn difference(got: &Value, wanted: &Value) -> Option<String> {
    match (got, wanted) {
        _ if got == wanted => None,
        (Value::Object(left), Value::Object(right)) => (left.keys().chain(right.keys()))
            .find_map(|key| Some(format!(".{key}{}", difference(&got[key], &wanted[key])?))),
        (Value::Array(left), Value::Array(right)) => {
            (0..left.len().max(right.len())).find_map(|place| {
                Some(format!("[{place}]{}", difference(&got[place], &wanted[place])?))
            })
        }
        _ => Some(format!(" is {:.400}, not {:.400}", got.to_string(), wanted.to_string())),
    }
}
