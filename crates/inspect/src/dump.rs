//! What one proxy is sent, decoded.

use std::collections::BTreeMap;

use mizzen_mesh::Context;
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::envoy::ecds::PULL_SECRET_VARIABLE;
use mizzen_translate::{Pipeline, Resources};
use mizzen_wire::{json, type_url};
use serde::{Serialize, Serializer};
use serde_json::Value;

/// Resources in proto-JSON, by type URL and name. It serializes as a list for each type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dump(pub BTreeMap<String, BTreeMap<String, Value>>);

impl Dump {
    pub fn of(
        view: &Context<'_>,
        types: impl IntoIterator<Item = (&'static str, Resources)>,
    ) -> Result<Self, json::Error> {
        let mut dump = Self::default();
        for (type_url, resources) in types {
            let named = dump.0.entry(type_url.to_owned()).or_default();
            for (name, resource) in view.all(resources) {
                named.insert(name.into(), json::from_encoded(type_url, &resource.body())?);
            }
        }
        Ok(dump)
    }

    /// What a connected sidecar or gRPC client is sent.
    pub fn of_proxy(pipeline: &Pipeline, proxy: ProxyId) -> Result<Self, json::Error> {
        let mut dump = Self::default();
        for (type_url, resources) in pipeline.envoy.sent(&pipeline.graph.view(), proxy) {
            let named = dump.0.entry(type_url.to_owned()).or_default();
            for resource in resources {
                named.insert(
                    resource.name().into(),
                    json::from_encoded(type_url, &resource.body())?,
                );
            }
        }
        Ok(dump)
    }

    /// Empties the pull secrets of Wasm modules, as they are for a proxy that may not have them.
    pub fn hide_pull_secrets(&mut self) {
        let configs = self.0.get_mut(type_url::EXTENSION_CONFIG).into_iter().flatten();
        let place = "/typedConfig/config/vmConfig/environmentVariables/keyValues";
        for variables in configs.filter_map(|(_, config)| config.pointer_mut(place)) {
            if let Some(secret) = variables.get_mut(PULL_SECRET_VARIABLE) {
                *secret = "".into();
            }
        }
    }

    pub fn resource_count(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }
}

impl Serialize for Dump {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0.iter().map(|(type_url, named)| (type_url, Vec::from_iter(named.values()))),
        )
    }
}
