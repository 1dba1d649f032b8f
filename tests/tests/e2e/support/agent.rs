//! How to run a real pilot-agent, with a stock Envoy.

use std::{fs, path::Path};

use anyhow::Result;
use mizzen_testbed::{
    BED_ADDRESS, Program,
    control_plane::{SERVER_NAME, TLS_PORT},
    locate,
};
use serde_json::json;

/// The sidecar of a workload in `shop`. It finds its files under `folder`.
pub(crate) fn sidecar(folder: &Path, token: String, root: String) -> Result<Program> {
    let template = fs::read_to_string(locate::bootstrap_template()?)?;
    for (place, name, content) in [
        ("var/lib/istio/envoy", "envoy_bootstrap_tmpl.json", template),
        ("var/run/secrets/tokens", "istio-token", token),
        ("var/run/secrets/istio", "root-cert.pem", root),
    ] {
        fs::create_dir_all(folder.join(place))?;
        fs::write(folder.join(place).join(name), content)?;
    }
    let config = json!({
        "binaryPath": locate::python_tool("envoy")?,
        "discoveryAddress": format!("{BED_ADDRESS}:{TLS_PORT}"),
        "concurrency": 1,
    });
    // In a process namespace of its own, so that its Envoy ends with it.
    Ok(Program::new("unshare")
        .args(["--pid", "--kill-child"])
        .flag("--wd", folder)
        .args([locate::pilot_agent()?])
        .args(["proxy", "sidecar", "--domain=shop.svc.cluster.local"])
        // Otherwise it asks the clouds' metadata addresses where it runs.
        .env("CLOUD_PLATFORM", "none")
        .env("PROXY_CONFIG", config.to_string())
        .env("ISTIOD_SAN", SERVER_NAME))
}
