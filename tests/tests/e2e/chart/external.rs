//! docs/external-control-plane.md: clusters whose Mizzen runs elsewhere.

mod hosted;
mod rendering;

use std::os::unix::fs::symlink;

use anyhow::{Context, Result, bail, ensure};
use mizzen_testbed::control_plane::WEBHOOK_PORT;
use mizzen_testbed::{
    BED_ADDRESS, Bed, Cluster, ControlPlane, Network, Program, SYSTEM_NAMESPACE, http, locate, wait,
};
use serde_json::{Value, json};

use super::{PROXY_IMAGE, documented, named, routes};
use crate::support::{ca, dial::Dial, stored};

const PAGE: &str = "external-control-plane.md";
const AUDIENCE: &str = "https://kubernetes.default.svc.cluster.local";

#[test]
fn a_mizzen_outside_injects_a_config_cluster_by_url_and_a_remote_one_while_it_asks() -> Result<()> {
    Bed::run(async |bed| {
        let _bridge = Network::new(bed)?;
        // With no kube-proxy, this is how an API server reaches a Service.
        let (remote, config) = tokio::try_join!(
            Cluster::start_with(bed, &["--enable-aggregator-routing"]),
            Cluster::start_remote(bed, 1),
        )?;
        install_config_cluster(bed, &config, "127.0.0.1").await?;
        let account = config.kubeconfig_as(bed, "system:serviceaccount:istio-system:istiod")?;
        let plane = ControlPlane::discovery_with(locate::mizzen()?, &account)
            .env("CLUSTER_ID", "main")
            .env("EXTERNAL_ISTIOD", "true")
            .env("POD_NAME", "outside")
            .start(bed)
            .await?;
        serves_config_cluster(&config).await?;
        let root = config.root_certificate("shop").await?;

        let commands = documented(PAGE, "In the remote cluster")?;
        shell(bed, &remote, &format!("MIZZEN_ADDRESS={BED_ADDRESS}\n{commands}"))?;
        let status = json!({"nodeInfo": {"kubeletVersion": "v1.32.0"}});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "old"}, "status": status});
        remote.apply_object(node).await?;
        let reader = "istio-reader-service-account";
        let token = remote.token_for_audience(AUDIENCE, SYSTEM_NAMESPACE, reader, None).await?;
        let secret = config.apply_object(remote.remote_secret_with("east", &token)?).await?;
        wait::until("the remote cluster to be read", async || {
            let metrics = plane.metrics().await?;
            ensure!(http::metric(&metrics, "mizzen_remote_cluster_up", &["east"]) == 1.0);
            Ok(())
        })
        .await?;

        // Its old node rules native sidecars out, where the config cluster has them.
        let pod = injected_pod(&remote).await?;
        assert_placed(named(&pod["spec"]["containers"], "istio-proxy"), "east", "network1");
        assert_eq!(remote.root_certificate("shop").await?, root);
        until_lock(&remote, "outside", "^default").await?;
        let token = remote.token("shop", "cart", Some("cart")).await?;
        let dial = Dial::trusting(&root).with_token(token).in_cluster("east");
        assert_eq!(ca::request(&dial, ca::HOUR, None).await?.chain.last(), Some(&root));

        let annotate = "kubectl annotate --overwrite namespace istio-system topology.istio.io/controlPlaneClusters";
        shell(bed, &remote, &format!("{annotate}=mainland,other"))?;
        until_lock(&remote, "", "").await?;
        is_left_alone(&remote, &config, "unasked").await?;
        shell(bed, &remote, &format!("{annotate}='*'"))?;
        assert_eq!(remote.root_certificate("unasked").await?, root);

        config.delete(&secret).await?;
        until_lock(&remote, "", "").await?;
        is_left_alone(&remote, &config, "unknown").await?;
        let log = plane.process.log()?;
        assert!(!log.contains("forbidden") && !log.contains("has no effect"), "{log}");
        Ok(())
    })
}

/// Runs Bash with `helm` and `kubectl` aimed at `cluster`, in a folder that has the project's charts.
fn shell(bed: &Bed, cluster: &Cluster, script: &str) -> Result<String> {
    if !bed.path("charts").exists() {
        symlink(locate::in_workspace("charts"), bed.path("charts"))?;
    }
    let tools = locate::tool("helm")?.with_file_name("");
    Program::new("bash")
        .args(["--norc", "-euo", "pipefail", "-c", &format!("cd; PATH=$TOOLS:$PATH\n{script}")])
        .env("HOME", bed.path(""))
        .env("TOOLS", tools)
        .env("KUBECONFIG", cluster.kubeconfig())
        .stdout()
}

/// Its API server is to call Mizzen at `host`. Leaves the values in `mesh.yaml`.
async fn install_config_cluster(bed: &Bed, cluster: &Cluster, host: &str) -> Result<()> {
    let (webhooks, xds) = (format!("https://{host}:{WEBHOOK_PORT}"), format!("{host}:15012"));
    let values = json!({
        "istiodRemote": {"injectionURL": format!("{webhooks}/inject/cluster/main/net/network0")},
        "base": {"validationURL": format!("{webhooks}/validate")},
        "meshConfig": {"defaultConfig": {"discoveryAddress": xds}},
        "global": {"caAddress": xds, "multiCluster": {"clusterName": "main"}, "externalIstiod": true},
        "env": {"LOCAL_CLUSTER_SECRET_WATCHER": true},
        "autoscaleMin": 1,
    });
    bed.write("mesh.yaml", values.to_string())?;
    shell(bed, cluster, &documented(PAGE, "In the config cluster")?).map(drop)
}

async fn serves_config_cluster(cluster: &Cluster) -> Result<()> {
    let pod = injected_pod(cluster).await?;
    assert_placed(super::sidecar(&pod), "main", "network0");
    wait::until("the webhook to refuse bad routes", async || {
        let Err(error) = cluster.apply_object(routes(-1)).await else {
            bail!("they were accepted")
        };
        ensure!(format!("{error:#}").contains("denied the request"), "{error:#}");
        Ok(())
    })
    .await
}

/// Stores a pod in a new namespace `shop` that asks for injection.
async fn injected_pod(cluster: &Cluster) -> Result<Value> {
    let namespace = cluster.create_namespace("shop").await?;
    cluster.patch(&namespace, "metadata: {labels: {istio-injection: enabled}}").await?;
    let mut pod = stored::name("v1", "Pod", "shop", "cart");
    pod["spec"] =
        json!({"serviceAccountName": "cart", "containers": [{"name": "app", "image": "cart"}]});
    wait::until("a pod to be injected", async || {
        let stored = cluster.apply_object(pod.clone()).await?;
        if stored["metadata"]["annotations"]["sidecar.istio.io/status"].is_null() {
            cluster.delete(&stored).await?;
            bail!("the webhook was not asked");
        }
        Ok(stored)
    })
    .await
}

#[track_caller]
fn assert_placed(proxy: &Value, cluster: &str, network: &str) {
    assert_eq!(proxy["image"], PROXY_IMAGE, "{proxy}");
    let variable = |name| &named(&proxy["env"], name)["value"];
    assert_eq!(variable("ISTIO_META_CLUSTER_ID"), cluster);
    assert_eq!(variable("ISTIO_META_NETWORK"), network);
}

async fn until_lock(cluster: &Cluster, holder: &str, key: &str) -> Result<()> {
    let lock =
        stored::name("v1", "ConfigMap", SYSTEM_NAMESPACE, "istio-namespace-controller-election");
    let view = |lock: &Value| {
        let record =
            lock["metadata"]["annotations"]["control-plane.alpha.kubernetes.io/leader"].as_str();
        let record: Value = serde_json::from_str(record.unwrap_or_default()).unwrap_or_default();
        json!([record["holderIdentity"], record["holderKey"]])
    };
    stored::until(cluster, &lock, view, json!([holder, key])).await.map(drop)
}

/// A new namespace has no root there by the time that a later one has in the config cluster.
async fn is_left_alone(remote: &Cluster, config: &Cluster, namespace: &str) -> Result<()> {
    remote.create_namespace(namespace).await?;
    config.create_namespace(namespace).await?;
    config.root_certificate(namespace).await?;
    let root =
        remote.get(&stored::name("v1", "ConfigMap", namespace, "istio-ca-root-cert")).await?;
    root.is_none().then_some(()).context("the root was written")
}
