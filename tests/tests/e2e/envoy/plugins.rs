//! Envoys run scripts in order, and take extension configs over both protocols. These Envoys are
//! built without a Wasm runtime, so a script stands in for a module's config.

mod agent;

use std::cell::OnceCell;

use anyhow::{Result, ensure};
use mizzen_testbed::Bed;
use serde_json::{Value, json};

use super::mesh::{Mesh, call};

const LUA: &str = "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua";

/// For the servers' inbound traffic.
pub(super) fn extension(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"app": "server"}});
    spec["match"] = json!([{"mode": "SERVER"}]);
    json!({
        "apiVersion": "extensions.istio.io/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop"},
        "spec": spec,
    })
}

/// The first to see a request is the last to see its response, so its stamp stays.
fn stamping(stamp: &str) -> String {
    format!("function envoy_on_response(it) it:headers():replace('x-stamp', '{stamp}') end")
}

fn script(name: &str, phase: &str, priority: i32) -> Value {
    let spec = json!({"phase": phase, "priority": priority, "lua": {"inlineCode": stamping(name)}});
    extension("TrafficExtension", name, spec)
}

fn envoy_filter(name: &str, apply_to: &str, operation: &str, value: Value) -> Value {
    json!({
        "apiVersion": "networking.istio.io/v1alpha3",
        "kind": "EnvoyFilter",
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"configPatches": [{
            "applyTo": apply_to,
            "match": {"context": "SIDECAR_INBOUND"},
            "patch": {"operation": operation, "value": value},
        }]},
    })
}

/// Waits until both servers stamp their answers so. No request may fail meanwhile.
async fn until_stamped(mesh: &Mesh<'_>, stamp: &str) -> Result<()> {
    let failure = OnceCell::new();
    mesh.until(&format!("answers to be stamped {stamp:?}"), async |client| {
        for _ in 0..20 {
            let reply = call(client, "/", &[]).await?;
            if reply.status != 200 {
                failure.get_or_init(|| format!("{reply:?}"));
            }
            ensure!(reply.header("x-stamp") == stamp, "{reply:?}");
        }
        Ok(())
    })
    .await?;
    ensure!(failure.get().is_none(), "{failure:?}");
    Ok(())
}

#[test]
fn run_in_order_and_keep_a_config_that_is_deleted() -> Result<()> {
    Bed::run(async |bed| {
        let mesh = Mesh::on_files(bed).await?;
        let scripts = [("late", "STATS", 9), ("early", "AUTHN", 0), ("first", "AUTHN", 1)];
        for (name, phase, priority) in scripts {
            mesh.put(&script(name, phase, priority)).await?;
            until_stamped(&mesh, name).await?;
        }
        for (name, phase, priority) in scripts {
            mesh.remove(&script(name, phase, priority)).await?;
        }
        until_stamped(&mesh, "").await?;

        let config = |stamp| {
            let lua =
                json!({"@type": LUA, "default_source_code": {"inline_string": stamping(stamp)}});
            let value = json!({"name": "asked", "typed_config": lua});
            envoy_filter("config", "EXTENSION_CONFIG", "ADD", value)
        };
        let source = json!({"config_source": {"ads": {}}, "type_urls": [LUA]});
        let asking = json!({"name": "asked", "config_discovery": source});
        mesh.put(&envoy_filter("asking", "HTTP_FILTER", "INSERT_FIRST", asking)).await?;
        for stamp in ["one", "two"] {
            mesh.put(&config(stamp)).await?;
            until_stamped(&mesh, stamp).await?;
        }
        // Once the filter that follows is in use, any news of the deletion has come.
        mesh.remove(&config("")).await?;
        let refusing = "function envoy_on_request(it) \
            if it:headers():get('x-probe') then it:respond({[':status'] = '418'}, '') end end";
        let sentinel = json!({"lua": {"inlineCode": refusing}});
        mesh.put(&extension("TrafficExtension", "sentinel", sentinel)).await?;
        mesh.until_status("/", &[("x-probe", "1")], 418).await?;
        until_stamped(&mesh, "two").await?;

        // A module that cannot be read may be what keeps traffic out.
        mesh.put(&extension("WasmPlugin", "guard", json!({"url": "https://a:port/b"}))).await?;
        mesh.until_status("/", &[], 403).await?;
        mesh.rejected_nothing().await
    })
}
