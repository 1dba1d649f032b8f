//! What Istio's own chart gives an injector.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Program, SYSTEM_NAMESPACE, locate, parse_yaml};

/// The mesh's ConfigMap and the injector's, rendered from the checkout in `MIZZEN_ISTIO_SOURCE`.
pub fn config_maps(values: &Value) -> Result<[Value; 2]> {
    let chart = locate::istio_source()?.join("manifests/charts/istio-control/istio-discovery");
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, values.to_string())?;
    let rendered = Program::new(locate::tool("helm")?)
        .args(["template".as_ref(), "istiod".as_ref(), chart.as_os_str()])
        .flag("--namespace", SYSTEM_NAMESPACE)
        .flag("--values", file.path())
        .flag("--show-only", "templates/configmap.yaml")
        .flag("--show-only", "templates/istiod-injector-configmap.yaml")
        .stdout()?;
    parse_yaml(&rendered)?.try_into().ok().context("the chart did not give two ConfigMaps")
}
