//! Envoys apply what EnvoyFilters add, and are never sent what they would reject.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, control_plane::MONITORING_PORT, http, wait};
use serde_json::{Value, json};

use super::mesh::{Mesh, call};
use crate::support::objects::yaml;

const TYPES: &str = "type.googleapis.com/envoy.extensions.filters.http";
const SCRIPT: &str = "function envoy_on_response(it) it:headers():add('x-patched', 'yes') end";

/// For the servers' inbound traffic.
fn envoy_filter(name: &str, patches: &[Value]) -> Value {
    json!({
        "apiVersion": "networking.istio.io/v1alpha3",
        "kind": "EnvoyFilter",
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"workloadSelector": {"labels": {"app": "server"}}, "configPatches": patches},
    })
}

fn patch(apply_to: &str, operation: &str, value: &str) -> Result<Value> {
    Ok(json!({
        "applyTo": apply_to,
        "match": {"context": "SIDECAR_INBOUND"},
        "patch": {"operation": operation, "value": yaml(value)?},
    }))
}

fn filter(name: &str, config: &str) -> Result<Value> {
    patch("HTTP_FILTER", "INSERT_BEFORE", &format!("{{name: {name}, {config}}}"))
}

#[test]
fn a_script_and_a_rate_limit_apply_and_a_broken_guard_denies() -> Result<()> {
    Bed::run(async |bed| {
        let mesh = Mesh::on_files(bed).await?;
        a_script_runs(&mesh).await?;
        requests_are_limited(&mesh).await?;
        a_patch_that_envoy_would_reject_is_left_out(&mesh).await?;
        a_broken_guard_denies(&mesh).await?;
        mesh.rejected_nothing().await
    })
}

async fn until_header(mesh: &Mesh<'_>, name: &str, value: &str) -> Result<()> {
    mesh.until(&format!("{name} to be {value:?}"), async |client| {
        for _ in 0..20 {
            let reply = call(client, "/", &[]).await?;
            ensure!(reply.status == 200 && reply.header(name) == value, "{reply:?}");
        }
        Ok(())
    })
    .await
}

/// Within the listener, and then as a config that the filter asks for.
async fn a_script_runs(mesh: &Mesh<'_>) -> Result<()> {
    let config = |script: &str| {
        let code = format!("default_source_code: {{inline_string: \"{script}\"}}");
        format!("typed_config: {{'@type': {TYPES}.lua.v3.Lua, {code}}}")
    };
    mesh.put(&envoy_filter("script", &[filter("script", &config(SCRIPT))?])).await?;
    until_header(mesh, "x-patched", "yes").await?;
    until_counted().await?;

    let asking = format!(
        "config_discovery: {{config_source: {{ads: {{}}}}, type_urls: [{TYPES}.lua.v3.Lua]}}"
    );
    let shared = format!("{{name: script, {}}}", config(&SCRIPT.replace("yes", "apart")));
    let patches = [filter("script", &asking)?, patch("EXTENSION_CONFIG", "ADD", &shared)?];
    mesh.put(&envoy_filter("script", &patches)).await?;
    until_header(mesh, "x-patched", "apart").await?;
    mesh.remove(&envoy_filter("script", &[])).await?;
    until_header(mesh, "x-patched", "").await
}

async fn until_counted() -> Result<()> {
    let url = format!("http://127.0.0.1:{MONITORING_PORT}/debug/patchz");
    wait::until("the script to be counted for both servers", async || {
        let mut counts: Value = serde_json::from_str(&http::get(&url).await?)?;
        let matches = counts.pointer_mut("/0/matches").and_then(|it| it.take().as_u64());
        let expected = json!([{
            "envoyFilter": "shop/script", "patch": 0, "proxies": 2, "matchedProxies": 2, "matches": null,
        }]);
        ensure!(counts == expected && matches >= Some(2), "{counts} with {matches:?} matches");
        Ok(())
    })
    .await
}

async fn requests_are_limited(mesh: &Mesh<'_>) -> Result<()> {
    let in_struct = |fields: &str| {
        let of = format!("type_url: {TYPES}.local_ratelimit.v3.LocalRateLimit");
        let wrapper = "'@type': type.googleapis.com/udpa.type.v1.TypedStruct";
        format!("{{{wrapper}, {of}, value: {{stat_prefix: own, {fields}}}}}")
    };
    let always = "{default_value: {numerator: 100}}";
    let limit = in_struct(&format!(
        "token_bucket: {{max_tokens: 3, fill_interval: 3600s}}, \
         filter_enabled: {always}, filter_enforced: {always}"
    ));
    let route = format!(
        "{{match: {{prefix: /limited}}, direct_response: {{status: 204}}, \
         typed_per_filter_config: {{limit: {limit}}}}}"
    );
    let patches = [
        filter("limit", &format!("typed_config: {}", in_struct("")))?,
        patch("HTTP_ROUTE", "INSERT_FIRST", &route)?,
    ];
    mesh.put(&envoy_filter("limit", &patches)).await?;
    mesh.until_status("/limited", &[], 429).await?;
    mesh.until_status("/", &[], 200).await
}

async fn a_patch_that_envoy_would_reject_is_left_out(mesh: &Mesh<'_>) -> Result<()> {
    let adding =
        |key| format!("{{response_headers_to_add: [{{header: {{key: '{key}', value: one}}}}]}}");
    let patches = [
        patch("HTTP_ROUTE", "MERGE", &adding(""))?,
        patch("HTTP_ROUTE", "MERGE", &adding("x-sound"))?,
    ];
    mesh.put(&envoy_filter("headers", &patches)).await?;
    until_header(mesh, "x-sound", "one").await?;
    let field = "spec.configPatches[0].patch.value.response_headers_to_add[0].header.key";
    mesh.plane.process.logged(&["shop/headers", field]).await.map(drop)
}

async fn a_broken_guard_denies(mesh: &Mesh<'_>) -> Result<()> {
    let config =
        format!("typed_config: {{'@type': {TYPES}.ext_authz.v3.ExtAuthz, http_service: 1}}");
    let guard = envoy_filter("guard", &[filter("guard", &config)?]);
    mesh.put(&guard).await?;
    mesh.until_status("/", &[], 403).await?;
    mesh.remove(&guard).await?;
    mesh.until_status("/", &[], 200).await
}
