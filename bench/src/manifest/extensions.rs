//! A mesh-wide EnvoyFilter and Telemetry, of the kind that most meshes have.

use serde_json::{Value, json};

use crate::mesh::ROOT_NAMESPACE;

const MANAGER: &str = "envoy.filters.network.http_connection_manager";
const TYPES: &str = "type.googleapis.com/envoy.extensions.filters";
const SCRIPT: &str = "function envoy_on_response(it) it:headers():remove('x-powered-by') end";

fn mesh_wide(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {"name": "mesh", "namespace": ROOT_NAMESPACE, "generation": 1},
        "spec": spec,
    })
}

/// It touches every listener that speaks HTTP, every outbound cluster and every route table.
pub(super) fn envoy_filter() -> Value {
    let router = json!({"name": MANAGER, "subFilter": {"name": "envoy.filters.http.router"}});
    let patches = json!([
        {
            "applyTo": "HTTP_FILTER",
            "match": {"context": "SIDECAR_INBOUND", "listener": {"filterChain": {"filter": router}}},
            "patch": {"operation": "INSERT_BEFORE", "value": {"name": "script", "typed_config": {
                "@type": format!("{TYPES}.http.lua.v3.Lua"),
                "default_source_code": {"inline_string": SCRIPT},
            }}},
        },
        {
            "applyTo": "NETWORK_FILTER",
            "match": {"listener": {"filterChain": {"filter": {"name": MANAGER}}}},
            "patch": {"operation": "MERGE", "value": {"typed_config": {
                "@type": format!("{TYPES}.network.http_connection_manager.v3.HttpConnectionManager"),
                "max_request_headers_kb": 80,
            }}},
        },
        {
            "applyTo": "CLUSTER",
            "match": {"context": "SIDECAR_OUTBOUND"},
            "patch": {"operation": "MERGE", "value": {"per_connection_buffer_limit_bytes": 65536}},
        },
        {
            "applyTo": "ROUTE_CONFIGURATION",
            "match": {"context": "SIDECAR_OUTBOUND"},
            "patch": {"operation": "MERGE", "value": {"request_headers_to_remove": ["x-debug"]}},
        },
    ]);
    mesh_wide("networking.istio.io/v1alpha3", "EnvoyFilter", json!({"configPatches": patches}))
}

pub(super) fn telemetry() -> Value {
    let without_tag = json!({"tagOverrides": {"request_protocol": {"operation": "REMOVE"}}});
    let spec = json!({
        "metrics": [{"providers": [{"name": "prometheus"}], "overrides": [without_tag]}],
        "accessLogging": [{
            "providers": [{"name": "envoy"}],
            "filter": {"expression": "response.code >= 400"},
        }],
    });
    mesh_wide("telemetry.istio.io/v1", "Telemetry", spec)
}
