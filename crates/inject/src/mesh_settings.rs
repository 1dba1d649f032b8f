//! What injection reads of mesh config.

use mizzen_api::mesh_config::{MeshConfig, MeshConfigMap};
use serde_json::Value;

use crate::pod::items;
use crate::proxy_settings::ProxySettings;

pub(crate) struct MeshSettings {
    pub config: MeshConfig,
    /// For Go templates, which may read anything.
    pub written: Value,
    pub proxy: ProxySettings,
    pub merges_metrics: bool,
    /// Whether some tracer names services by OpenTelemetry's conventions.
    pub follows_open_telemetry: bool,
}

impl MeshSettings {
    /// Also gives what is wrong with each setting that had to be left out.
    pub(crate) fn read(map: Option<&MeshConfigMap>) -> (Self, Vec<String>) {
        let written = map.map_or(Value::Null, |map| map.written.clone());
        let setting =
            |name: &str, in_snake_case: &str| written.get(name).unwrap_or(&written[in_snake_case]);
        let (proxy, faults) = ProxySettings::of_mesh(setting("defaultConfig", "default_config"));
        let merge = setting("enablePrometheusMerge", "enable_prometheus_merge");
        let providers = items(setting("extensionProviders", "extension_providers"));
        let settings = Self {
            config: map.map_or_else(MeshConfig::default, |map| map.mesh.clone()),
            proxy,
            merges_metrics: merge != false && merge != "false",
            follows_open_telemetry: providers.iter().any(|provider| {
                provider["opentelemetry"]["serviceAttributeEnrichment"]
                    == "OTEL_SEMANTIC_CONVENTIONS"
            }),
            written,
        };
        (settings, faults)
    }
}
