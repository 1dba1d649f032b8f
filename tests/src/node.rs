//! A cluster in which manifests come to life. The real controller manager turns Deployments into
//! Pods, and the test bed does the rest: the work of the scheduler, the kubelet, kube-proxy
//! and a load balancer.

mod audit;
mod container;
mod kubelet;
mod logs;
mod proxy_image;
mod routing;
mod shell;
mod volumes;

use std::{fs, path::PathBuf};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::reflector::{self, Store};
use serde_json::json;

pub use self::audit::ApiCall;
use self::routing::Router;
pub use self::routing::Tunnel;
use crate::{Bed, Cluster, Network, Process, Program, cluster, controllers::NODE, locate};

const CONTROLLERS: [&str; 9] = [
    "deployment",
    "disruption",
    "endpointslice",
    "garbagecollector",
    "horizontalpodautoscaling",
    "namespace",
    "replicaset",
    "root-ca-cert-publisher",
    "serviceaccount",
];

pub struct Node<'bed> {
    pub bed: &'bed Bed,
    pub cluster: Cluster,
    /// Every pod of the cluster, kept current.
    pub pods: Store<Pod>,
    programs: Vec<(&'static str, PathBuf)>,
    router: Router,
    kubelet_logs: logs::Logs,
}

impl Node<'_> {
    /// Runs `body` in a new bed. `programs` gives the one that stands for each image, by the image's
    /// last name, such as `pilot`. A pod of any other image runs nothing and is reported ready.
    /// `proxyv2` is for pilot-agent, which gets a stock Envoy. A program that ends unasked fails the test.
    pub fn run(
        programs: Vec<(&'static str, PathBuf)>,
        body: impl AsyncFnOnce(&Node<'_>) -> Result<()> + Send,
    ) -> Result<()> {
        Bed::run(async |bed| {
            let network = Network::new(bed)?;
            let cluster =
                Cluster::launch(bed, audit::enable(cluster::api_server(bed)?, bed)?).await?;
            let _controllers = controller_manager(bed, &cluster)?;
            let status = json!({
                "nodeInfo": {"kubeletVersion": "v1.34.3"},
                "addresses": [{"type": "InternalIP", "address": logs::ADDRESS.0}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": logs::ADDRESS.1}},
                "conditions": [{"type": "Ready", "status": "True"}],
            });
            let metadata = json!({"name": NODE});
            let object =
                json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status});
            cluster.apply_object(object).await?;

            let (pods, store) = reflector::store();
            let (router, kubelet_logs) = (Router::new(cluster.client())?, Default::default());
            let node = Node { bed, router, kubelet_logs, cluster, pods, programs };
            node.furnish_shell()?;
            tokio::select! {
                failure = kubelet::run(&node, store, network) => failure,
                failure = node.router.run() => failure,
                failure = node.kubelet_logs.serve() => failure,
                outcome = Box::pin(body(&node)) => outcome,
            }
        })
    }

    /// What the pods whose names hold `part` have printed, those that are gone included.
    pub fn logs(&self, part: &str) -> Result<String> {
        let mut text = String::new();
        for log in fs::read_dir(self.bed.path("logs"))? {
            let log = log?;
            if log.file_name().to_string_lossy().contains(part) {
                text += &String::from_utf8_lossy(&fs::read(log.path())?);
            }
        }
        Ok(text)
    }

    /// Does what `kubectl port-forward service/NAME PORT` asks of a kubelet, until it is dropped.
    pub async fn port_forward(&self, namespace: &str, service: &str, port: u16) -> Result<Tunnel> {
        self.router.port_forward(namespace, service, port).await
    }
}

fn controller_manager(bed: &Bed, cluster: &Cluster) -> Result<Process> {
    Program::new(locate::tool("kube-controller-manager")?)
        .flag("--kubeconfig", cluster.kubeconfig())
        .flag("--root-ca-file", bed.path(cluster::CERTIFICATE))
        .flag("--controllers", CONTROLLERS.join(","))
        .args(["--secure-port=0", "--leader-elect=false"])
        .args(["--horizontal-pod-autoscaler-sync-period=2s"])
        // This etcd cannot stream lists.
        .args(["--feature-gates=WatchListClient=false"])
        .spawn(bed)
}
