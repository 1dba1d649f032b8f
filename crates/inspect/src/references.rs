//! The names by which one resource leads a client to ask for others.

use std::collections::BTreeSet;

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, ROUTE};
use serde_json::Value;

use crate::Dump;

impl Dump {
    /// The resources of this type that the dump's others name.
    pub fn references_to(&self, type_url: &str) -> BTreeSet<String> {
        let all = |type_url| self.0.get(type_url).into_iter().flatten();
        let mut names = BTreeSet::new();
        match type_url {
            ASSIGNMENT => {
                for (name, cluster) in all(CLUSTER).filter(|(_, cluster)| cluster["type"] == "EDS")
                {
                    let service = cluster["edsClusterConfig"]["serviceName"].as_str();
                    names.insert(service.unwrap_or(name).to_owned());
                }
            }
            ROUTE => {
                all(LISTENER).for_each(|(_, it)| collect(it, &["routeConfigName"], &mut names))
            }
            CLUSTER => {
                all(ROUTE).for_each(|(_, it)| collect(it, &["cluster", "clusters"], &mut names))
            }
            EXTENSION_CONFIG => all(LISTENER).for_each(|(_, it)| discovered(it, &mut names)),
            _ => {}
        }
        names
    }
}

/// At any depth, the text under each of `keys`, or the names in the list under it.
fn collect(value: &Value, keys: &[&str], names: &mut BTreeSet<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        if keys.contains(&key.as_str()) {
            let listed = inner.as_array().into_iter().flatten().map(|item| &item["name"]);
            names.extend(listed.chain([inner]).filter_map(Value::as_str).map(str::to_owned));
        }
        collect(inner, keys, names);
    }
    value.as_array().into_iter().flatten().for_each(|item| collect(item, keys, names));
}

/// At any depth, the names of the filters that come without their config.
fn discovered(value: &Value, names: &mut BTreeSet<String>) {
    if value.get("configDiscovery").is_some() {
        names.extend(value["name"].as_str().map(str::to_owned));
    }
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(value.as_array().into_iter().flatten()).for_each(|inner| discovered(inner, names));
}
