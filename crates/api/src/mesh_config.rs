//! Mesh-wide settings, from the `istio` ConfigMap.

use mizzen_collections::Text;
use serde::Deserialize;

use crate::record::{Shape, Unreadable, deserialize};
use crate::{Faults, LabelSelector, Metadata, Severity, yaml};

/// Settings that would change what ztunnel is sent or trusts.
const UNSUPPORTED: [&str; 4] = ["caCertificates", "ca", "configSources", "serviceScopeConfigs"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MeshConfig {
    /// Policies in this namespace apply to the whole mesh.
    pub root_namespace: Text,
    pub trust_domain: Text,
    /// With any, only namespaces that match one of them are part of the mesh.
    pub discovery_selectors: Vec<LabelSelector>,
    pub default_config: ProxyConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProxyConfig {
    /// Where proxies look for the control plane, as `host:port`.
    pub discovery_address: Text,
}

impl Default for MeshConfig {
    fn default() -> Self {
        Self {
            root_namespace: "istio-system".into(),
            trust_domain: "cluster.local".into(),
            discovery_selectors: Vec::new(),
            default_config: ProxyConfig::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct MeshConfigMap {
    pub metadata: Metadata,
    #[serde(default)]
    data: Data,
    #[serde(skip)]
    pub mesh: MeshConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    mesh: String,
    mesh_networks: String,
}

impl Shape for MeshConfigMap {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        let Data { mesh, mesh_networks } = std::mem::take(&mut self.data);
        let value =
            yaml::parse(&mesh).map_err(|error| faults.fatal("data.mesh", error.to_string()))?;
        if !value.is_null() {
            let within =
                |field: &str| format!("data.mesh.{field}").trim_end_matches('.').to_owned();
            let unread;
            (self.mesh, unread) = deserialize(&value)
                .map_err(|(field, message)| faults.fatal(within(&field), message))?;
            for field in unread {
                let severity = if UNSUPPORTED.contains(&field.as_str()) {
                    Severity::Warning
                } else {
                    Severity::Note
                };
                faults.add(severity, within(&field), "this setting is not honoured");
            }
        }
        let defaults = MeshConfig::default();
        for (value, default) in [
            (&mut self.mesh.root_namespace, defaults.root_namespace),
            (&mut self.mesh.trust_domain, defaults.trust_domain),
        ] {
            if value.is_empty() {
                *value = default;
            }
        }
        let networks = yaml::parse(&mesh_networks).unwrap_or_default();
        if networks["networks"].as_object().is_some_and(|networks| !networks.is_empty()) {
            faults.add(Severity::Note, "data.meshNetworks", "this setting is not honoured");
        }
        Ok(())
    }
}
