//! WasmPlugins and TrafficExtensions.

use serde_json::{Value, json};

use super::attached;
use crate::sidecar::SidecarMesh;
use crate::sidecar::universe::port_number;
use crate::{Generator, merged};

const VERSION: &str = "extensions.istio.io/v1alpha1";

pub(super) fn objects(dice: &mut Generator, mesh: &SidecarMesh) -> Vec<Value> {
    let object = |dice: &mut Generator| {
        if dice.one_in(2) {
            let spec = merged(placement(dice, "UNSPECIFIED_PHASE"), module(dice));
            return attached(dice, mesh, VERSION, "WasmPlugin", spec);
        }
        let code = match dice.one_in(3) {
            true => json!({"lua": {"inlineCode": "function envoy_on_request(handle) end"}}),
            false => json!({"wasm": module(dice)}),
        };
        let spec = merged(placement(dice, "UNSPECIFIED"), code);
        let mut extension = attached(dice, mesh, VERSION, "TrafficExtension", spec);
        // This kind has only the list.
        let spec = &mut extension["spec"];
        if let Some(target) = spec.as_object_mut().and_then(|spec| spec.remove("targetRef")) {
            spec["targetRefs"] = json!([target]);
        }
        extension
    };
    (0..dice.random.usize(1..=8)).map(|_| object(dice)).collect()
}

fn placement(dice: &mut Generator, no_phase: &str) -> Value {
    let traffic = |dice: &mut Generator| {
        let numbers = [port_number(dice), dice.pick(&[8081, 8443, 15443])];
        let ports = dice.few(&numbers).into_iter().map(|number| json!({"number": number}));
        json!({
            "mode": dice.maybe(2, &["CLIENT", "SERVER", "CLIENT_AND_SERVER", "UNDEFINED"]),
            "ports": (!dice.one_in(3)).then(|| Vec::from_iter(ports)),
        })
    };
    json!({
        "phase": dice.pick(&[Some("AUTHN"), Some("AUTHZ"), Some("STATS"), Some(no_phase), None]),
        "priority": dice.maybe(2, &[i32::MIN, -1, 0, 10, 10]),
        "match": dice.maybe_list(2, traffic),
    })
}

fn module(dice: &mut Generator) -> Value {
    let urls = [
        "oci://registry.example.com/wasm/guard:1.2",
        "registry.example.com/wasm/guard:1.2",
        "localhost:5000/guard@sha256:0123",
        "HTTPS://user@modules.example.com:8443/a%2Fb.wasm?v=1#part",
        "http://modules.example.com/guard.wasm",
        "file:///etc/modules/guard.wasm",
        "guard",
    ];
    let settings = [
        json!({}),
        json!({"zone": "a<b>&\"c\"\n\u{2028}é", "Rate": 2.5, "on": true}),
        json!({"limits": [1, -0.000_000_1, 1e21, 123_456_789_012_u64], "nested": {"b": {}, "a": []}}),
    ];
    let variables = [
        json!({"name": "ZONE", "value": "a"}),
        json!({"name": "EMPTY", "valueFrom": "INLINE"}),
        json!({"name": "POD_NAME", "valueFrom": "HOST"}),
        json!({"name": "ISTIO_META_WASM_IMAGE_PULL_POLICY", "value": "Never"}),
        json!({"name": "ISTIO_META_WASM_IMAGE_PULL_SECRET", "value": "kubernetes://bank/pull"}),
    ];
    json!({
        "url": dice.or_refused(&urls, &["192.0.2.1:5000/guard", "http://modules:port/a"]),
        "sha256": dice.maybe(3, &["ab".repeat(32)]),
        "imagePullPolicy": dice.maybe(2, &["UNSPECIFIED_POLICY", "IfNotPresent", "Always"]),
        "imagePullSecret": dice.maybe(3, &["pull", "bank/pull", "kubernetes://pull"]),
        "verificationKey": dice.maybe(10, &["key"]),
        "pluginConfig": dice.maybe(2, &settings),
        "pluginName": dice.maybe(3, &["guard"]),
        "failStrategy": dice.maybe(2, &["FAIL_CLOSE", "FAIL_OPEN", "FAIL_RELOAD"]),
        "vmConfig": dice.sometimes(3, |dice| json!({"env": dice.maybe_few(1, &variables)})),
        "type": dice.pick(&[Some("NETWORK"), Some("NETWORK"), Some("HTTP"), Some("UNSPECIFIED_PLUGIN_TYPE"), None]),
    })
}
