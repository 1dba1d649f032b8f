//! The life of each Pod: bound to the node, started, probed, and stopped when it is deleted.

use std::{collections::HashSet, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{
        WatchStreamExt,
        reflector::{ObjectRef, store::Writer},
        watcher,
    },
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Node, container::Container};
use crate::{BED_ADDRESS, Host, Network, controllers::NODE, http};

const PERIOD: Duration = Duration::from_millis(250);

/// Ends only with a failure.
pub(super) async fn run(node: &Node<'_>, store: Writer<Pod>, mut network: Network) -> Result<()> {
    let events = watcher(Api::<Pod>::all(node.cluster.client()), Default::default());
    let mut pods = pin!(events.default_backoff().reflect(store).applied_objects());
    let (mut seen, mut lives) = (HashSet::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(outcome) = lives.next() => outcome?,
            pod = pods.next() => {
                let pod = pod.context("the watch of pods ended")??;
                if seen.insert(pod.uid()) {
                    let host = Arc::new(network.add_host()?);
                    node.router.add(&host);
                    lives.push(async move {
                        let life = live(node, &pod, host).await;
                        life.with_context(|| format!("running the pod {}", pod.name_any()))
                    });
                }
            }
        }
    }
}

async fn live(node: &Node<'_>, pod: &Pod, host: Arc<Host>) -> Result<()> {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let api = Api::<Pod>::namespaced(node.cluster.client(), &namespace);
    let key = ObjectRef::from_obj(pod);
    let mut pod = serde_json::to_value(pod)?;
    pod["spec"]["nodeName"] = json!(NODE);
    pod["status"]["podIP"] = json!(host.address);
    pod["status"]["hostIP"] = json!(BED_ADDRESS);
    let started = async {
        bind(node, &namespace, &name).await?;
        Container::start(node, &pod, &host).await
    };
    let mut container = match started.await {
        Ok(container) => container,
        Err(_) if api.get_opt(&name).await?.is_none() => return Ok(()),
        Err(error) => return Err(error),
    };

    let mut reported = None;
    loop {
        let Some(current) = node.pods.get(&key) else { return Ok(()) };
        if current.metadata.deletion_timestamp.is_some() {
            break;
        }
        let is_ready = match &mut container {
            Some(container) => {
                container.tend(node).await?;
                node.kubelet_logs.observe(&name, &container.process.log_path)?;
                passes(&container.spec["readinessProbe"], &host).await?
            }
            None => true,
        };
        if reported.replace(is_ready) != Some(is_ready) {
            let report = node.cluster.patch(&pod, &status(&host, is_ready).to_string()).await;
            if api.get_opt(&name).await?.is_some() {
                report?;
            }
        }
        sleep(PERIOD).await;
    }

    if let Some(container) = container.filter(|it| it.is_control_plane) {
        let pause = container.spec["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64();
        sleep(Duration::from_secs(pause.unwrap_or_default())).await;
        let exit = container.process.terminate().await?;
        ensure!(exit.success(), "it answered SIGTERM with {exit}");
    }
    node.cluster.delete(&pod).await
}

/// The scheduler's work.
async fn bind(node: &Node<'_>, namespace: &str, name: &str) -> Result<()> {
    let binding = json!({"metadata": {"name": name}, "target": {"kind": "Node", "name": NODE}});
    let request =
        ::http::Request::post(format!("/api/v1/namespaces/{namespace}/pods/{name}/binding"))
            .header("content-type", "application/json")
            .body(binding.to_string().into_bytes())?;
    Ok(node.cluster.client().request_text(request).await.map(drop)?)
}

async fn passes(probe: &Value, host: &Host) -> Result<bool> {
    if probe.is_null() {
        return Ok(true);
    }
    let request = &probe["httpGet"];
    let (path, port) = (request["path"].as_str(), request["port"].as_u64());
    let (path, port) = path.zip(port).context("only HTTP probes of a numbered port are played")?;
    Ok(http::get(&format!("http://{}:{port}{path}", host.address)).await.is_ok())
}

fn status(host: &Host, is_ready: bool) -> Value {
    let ready = if is_ready { "True" } else { "False" };
    json!({"status": {
        "phase": "Running",
        "hostIP": BED_ADDRESS,
        "podIP": host.address,
        "podIPs": [{"ip": host.address}],
        "conditions": [{"type": "Ready", "status": ready}],
    }})
}
