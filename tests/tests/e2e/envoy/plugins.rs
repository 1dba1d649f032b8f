//! Envoys load Wasm modules and scripts, over both protocols.

mod module;

use std::{cell::OnceCell, fs, path::Path};

use anyhow::{Result, ensure};
use mizzen_testbed::Bed;
use serde_json::{Value, json};

use self::module::HEADER;
use super::mesh::{Mesh, call};

const SCRIPT: &str = "function envoy_on_response(it) it:headers():replace('x-module', 'lua') end";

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

fn plugin(folder: &Path, file: &str, code: Vec<u8>, fail_strategy: &str) -> Result<Value> {
    fs::write(folder.join(file), code)?;
    let url = format!("file://{}", folder.join(file).display());
    let spec = json!({"url": url, "phase": "AUTHZ", "failStrategy": fail_strategy});
    Ok(extension("WasmPlugin", "guard", spec))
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
            ensure!(reply.header(HEADER) == stamp, "{reply:?}");
        }
        Ok(())
    })
    .await?;
    ensure!(failure.get().is_none(), "{failure:?}");
    Ok(())
}

#[test]
fn are_loaded_edited_ordered_and_removed_and_fail_as_told() -> Result<()> {
    Bed::run(async |bed| {
        let mesh = Mesh::on_files(bed).await?;
        // The bed's own folder may be under /dev, from where Envoy loads no file.
        let folder = tempfile::tempdir()?;
        for stamp in ["one", "two"] {
            mesh.put(&plugin(folder.path(), stamp, module::stamping(stamp), "FAIL_CLOSE")?).await?;
            until_stamped(&mesh, stamp).await?;
        }
        // The first to see a request is the last to see its response.
        let spec = json!({"phase": "AUTHN", "lua": {"inlineCode": SCRIPT}});
        let script = extension("TrafficExtension", "script", spec);
        mesh.put(&script).await?;
        until_stamped(&mesh, "lua").await?;
        mesh.remove(&script).await?;
        until_stamped(&mesh, "two").await?;
        mesh.remove(&extension("WasmPlugin", "guard", json!({}))).await?;
        until_stamped(&mesh, "").await?;

        for (fail_strategy, status) in [("FAIL_CLOSE", 503), ("FAIL_OPEN", 200)] {
            mesh.put(&plugin(folder.path(), "crashing", module::crashing(), fail_strategy)?)
                .await?;
            mesh.until_status("/", &[], status).await?;
        }
        mesh.rejected_nothing().await
    })
}
