//! Looking at what the control plane has written to the cluster.

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{Bed, Cluster, ControlPlane, control_plane::Launch, locate, wait};
use serde_json::{Value, json};

/// Stands for an object in `Cluster::get`, `patch` and `delete`.
pub(crate) fn name(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

/// Waits until `view` of the stored object is `expected`, and gives the object.
pub(crate) async fn until(
    cluster: &Cluster,
    object: &Value,
    view: impl Fn(&Value) -> Value,
    expected: Value,
) -> Result<Value> {
    let what = format!("{} {} to have {expected}", object["kind"], object["metadata"]["name"]);
    wait::until(&what, async || {
        let stored = cluster.get(object).await?.context("it does not exist")?;
        ensure!(view(&stored) == expected, "it has {}", view(&stored));
        Ok(stored)
    })
    .await
}

pub(crate) async fn until_config_map(
    cluster: &Cluster,
    namespace: &str,
    map: &str,
    entry: &str,
    content: &str,
) -> Result<()> {
    let map = name("v1", "ConfigMap", namespace, map);
    until(cluster, &map, |map| map["data"][entry].clone(), json!(content)).await.map(drop)
}

/// Mizzen with no more right to write than docs/writes.md lists.
pub(crate) async fn mizzen_with_least_rights(bed: &Bed, cluster: &Cluster) -> Result<Launch> {
    cluster.apply(include_str!("writer_rights.yaml")).await?;
    Ok(ControlPlane::discovery_with(locate::mizzen()?, &cluster.kubeconfig_as(bed, "writer")?))
}
