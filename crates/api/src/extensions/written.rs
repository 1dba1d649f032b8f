//! The forms in which extensions are stored.

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::module::{Machine, Module};
use super::{
    ExtensionSpec, FailStrategy, Layer, Phase, PullPolicy, Traffic, TrafficExtension, WasmPlugin,
};
use crate::Metadata;
use crate::security::{PolicySelector, TargetRef};

#[derive(Deserialize)]
pub(super) struct Object<Spec> {
    metadata: Versioned,
    #[serde(default)]
    spec: Spec,
}

/// No other kind keeps its version, which changes with every write.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    #[serde(flatten)]
    rest: Metadata,
    #[serde(default)]
    resource_version: Text,
}

/// It spells out the module's fields, since flattening would hide the ones that are unknown.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Plugin {
    selector: Option<PolicySelector>,
    target_ref: Option<TargetRef>,
    target_refs: Vec<TargetRef>,
    phase: Phase,
    priority: Option<i32>,
    r#match: Vec<Traffic>,
    url: Text,
    sha256: Text,
    image_pull_policy: PullPolicy,
    image_pull_secret: Text,
    verification_key: Text,
    plugin_config: Map<String, Value>,
    plugin_name: Text,
    fail_strategy: FailStrategy,
    vm_config: Machine,
    r#type: Layer,
}

impl From<Object<ExtensionSpec>> for TrafficExtension {
    fn from(Object { metadata, mut spec }: Object<ExtensionSpec>) -> Self {
        if let Some(module) = &mut spec.wasm {
            module.object_version = metadata.resource_version;
        }
        Self { metadata: metadata.rest, spec }
    }
}

impl From<Object<Plugin>> for WasmPlugin {
    fn from(Object { metadata, spec }: Object<Plugin>) -> Self {
        let module = Module {
            url: spec.url,
            sha256: spec.sha256,
            image_pull_policy: spec.image_pull_policy,
            image_pull_secret: spec.image_pull_secret,
            verification_key: spec.verification_key,
            plugin_config: spec.plugin_config,
            plugin_name: spec.plugin_name,
            fail_strategy: spec.fail_strategy,
            vm_config: spec.vm_config,
            layer: spec.r#type,
            object_version: metadata.resource_version,
        };
        let spec = ExtensionSpec {
            selector: spec.selector,
            target_refs: TargetRef::either(&spec.target_ref, &spec.target_refs).to_vec(),
            phase: spec.phase,
            priority: spec.priority,
            traffic: spec.r#match,
            wasm: Some(module),
            lua: None,
            denial: None,
        };
        Self { metadata: metadata.rest, spec }
    }
}
