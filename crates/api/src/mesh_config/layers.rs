//! One mesh config laid over another, as `SHARED_MESH_CONFIG` asks.

use serde_json::{Map, Value};

use super::tolerant::normalize;

/// Maps that keep what the upper layer does not name. Any other setting is replaced whole.
const MERGED: [&str; 4] = ["defaultConfig", "defaultProviders", "proxyHeaders", "proxyMetadata"];
/// Lists that keep the entries of both. Of two providers with one name, the later counts.
const JOINED: [&str; 2] = ["extensionProviders", "trustDomainAliases"];

pub fn overlay(mut lower: Value, mut upper: Value) -> Value {
    normalize(&mut lower, false);
    normalize(&mut upper, false);
    let fields = |layer| if let Value::Object(fields) = layer { fields } else { Map::new() };
    merge(fields(lower), fields(upper)).into()
}

fn merge(mut lower: Map<String, Value>, upper: Map<String, Value>) -> Map<String, Value> {
    for (name, new) in upper {
        let combined = match (lower.remove(&name), new) {
            (Some(Value::Object(old)), Value::Object(new)) if MERGED.contains(&name.as_str()) => {
                merge(old, new).into()
            }
            (Some(Value::Array(old)), Value::Array(new)) if JOINED.contains(&name.as_str()) => {
                old.into_iter().chain(new).collect()
            }
            (_, new) => new,
        };
        lower.insert(name, combined);
    }
    lower
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_upper_layer_replaces_settings_and_adds_to_the_few_that_combine() {
        let lower = json!({
            "trust_domain": "shared",
            "rootNamespace": "mesh",
            "trustDomainAliases": ["a"],
            "tcpKeepalive": { "probes": 3, "time": "1s" },
            "defaultConfig": { "concurrency": 2, "proxyMetadata": { "A_B": "1", "C": "1" } },
        });
        let upper = json!({
            "trustDomain": "own",
            "rootNamespace": null,
            "trustDomainAliases": ["b"],
            "tcpKeepalive": { "probes": 5 },
            "defaultConfig": { "proxyMetadata": { "C": "2" } },
        });
        let expected = json!({
            "trustDomain": "own",
            "rootNamespace": "mesh",
            "trustDomainAliases": ["a", "b"],
            "tcpKeepalive": { "probes": 5 },
            "defaultConfig": { "concurrency": 2, "proxyMetadata": { "A_B": "1", "C": "2" } },
        });
        assert_eq!(super::overlay(lower, upper), expected);
    }
}
