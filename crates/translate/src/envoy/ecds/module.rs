//! The config of one Wasm module. The agent takes its own orders out of the module's environment.

use std::collections::BTreeMap;

use mizzen_api::Duration;
use mizzen_api::extensions::{FailStrategy, Layer, Location, Module, PullPolicy, ValueSource};
use mizzen_collections::Text;
use mizzen_mesh::plugins::Loaded;
use mizzen_wire::envoy::config::core::v3::{
    AsyncDataSource, DataSource, HttpUri, RemoteDataSource, async_data_source, data_source,
    http_uri,
};
use mizzen_wire::envoy::extensions::filters::{http, network};
use mizzen_wire::envoy::extensions::wasm::v3::{
    EnvironmentVariables, FailurePolicy, PluginConfig, VmConfig, plugin_config,
};
use mizzen_wire::google::protobuf::{Any, StringValue};
use mizzen_wire::{Resource, pack};
use serde_json::{Map, Value};

use crate::envoy::values::{duration, extension};

pub const PULL_SECRET_VARIABLE: &str = "ISTIO_META_WASM_IMAGE_PULL_SECRET";
const PULL_POLICY_VARIABLE: &str = "ISTIO_META_WASM_IMAGE_PULL_POLICY";
const VERSION_VARIABLE: &str = "ISTIO_META_WASM_PLUGIN_RESOURCE_VERSION";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_seconds(30);

/// `credential` is the content of its pull secret, or empty.
pub(super) fn encode(name: &Text, loaded: &Loaded, credential: &str) -> Resource {
    let module = &loaded.module;
    let machine = VmConfig {
        runtime: "envoy.wasm.runtime.v8".into(),
        code: Some(code(module)),
        environment_variables: Some(environment(module, credential)),
        ..Default::default()
    };
    let failure_policy = match module.fail_strategy {
        FailStrategy::Close => FailurePolicy::FailClosed,
        FailStrategy::Open => FailurePolicy::FailOpen,
        FailStrategy::Reload => FailurePolicy::FailReload,
    };
    let config = Some(PluginConfig {
        name: loaded.name.to_string(),
        root_id: module.plugin_name.to_string(),
        configuration: Some(match module.plugin_config.is_empty() {
            true => Any::default(),
            false => pack(&StringValue { value: object_text(&module.plugin_config) }),
        }),
        failure_policy: failure_policy.into(),
        vm: Some(plugin_config::Vm::VmConfig(machine)),
        ..Default::default()
    });
    let whole = match module.layer {
        Layer::Http => extension(name, &http::wasm::v3::Wasm { config }),
        Layer::Network => extension(name, &network::wasm::v3::Wasm { config }),
    };
    Resource::encode(name.clone(), &whole)
}

fn code(module: &Module) -> AsyncDataSource {
    let specifier = match module.location() {
        Location::File(path) => async_data_source::Specifier::Local(DataSource {
            specifier: Some(data_source::Specifier::Filename(path.into())),
            ..Default::default()
        }),
        Location::Remote(url) => async_data_source::Specifier::Remote(RemoteDataSource {
            http_uri: Some(HttpUri {
                uri: url.into(),
                timeout: Some(duration(DOWNLOAD_TIMEOUT)),
                // The field is required, though it is the agent that downloads.
                http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster("_".into())),
            }),
            sha256: module.sha256.to_string(),
            ..Default::default()
        }),
    };
    AsyncDataSource { specifier: Some(specifier) }
}

fn environment(module: &Module, credential: &str) -> EnvironmentVariables {
    let policy = match module.image_pull_policy {
        PullPolicy::Unspecified => None,
        PullPolicy::IfNotPresent => Some("IfNotPresent"),
        PullPolicy::Always => Some("Always"),
    };
    let mut values = BTreeMap::from([(VERSION_VARIABLE, module.object_version.as_str())]);
    values.extend(policy.map(|policy| (PULL_POLICY_VARIABLE, policy)));
    let mut host_env_keys = Vec::new();
    for variable in &module.vm_config.env {
        match variable.value_from {
            ValueSource::Inline => _ = values.insert(&variable.name, &variable.value),
            ValueSource::Host => host_env_keys.push(variable.name.to_string()),
        }
    }
    if !module.image_pull_secret.is_empty() || values.contains_key(PULL_SECRET_VARIABLE) {
        values.insert(PULL_SECRET_VARIABLE, credential);
    }
    let key_values = values.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    EnvironmentVariables { host_env_keys, key_values }
}

/// JSON as istiod spells it. A module gets the very text, and is restarted if a byte differs.
fn object_text(fields: &Map<String, Value>) -> String {
    let sorted = BTreeMap::from_iter(fields).into_iter();
    let fields = sorted.map(|(key, value)| format!("{}:{}", quoted(key), value_text(value)));
    format!("{{{}}}", Vec::from_iter(fields).join(","))
}

fn value_text(value: &Value) -> String {
    match value {
        Value::Object(fields) => object_text(fields),
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(value_text)).join(","))
        }
        Value::String(text) => quoted(text),
        Value::Number(number) => match number.as_f64().unwrap_or_default() {
            large if large.abs() >= 1e21 => format!("{large:e}").replace('e', "e+"),
            small if small != 0.0 && small.abs() < 1e-6 => format!("{small:e}"),
            plain => plain.to_string(),
        },
        Value::Null | Value::Bool(_) => value.to_string(),
    }
}

fn quoted(text: &str) -> String {
    let escape = |json: String, mark| json.replace(mark, &format!("\\u{:04x}", u32::from(mark)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(Value::from(text).to_string(), escape)
}
