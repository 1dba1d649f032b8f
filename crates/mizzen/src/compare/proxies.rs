//! Which proxies are compared.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use mizzen_api::kubernetes::{Phase, Pod, ProxyRole};
use mizzen_api::names::annotation;
use mizzen_wire::envoy::config::core::v3::Node;

use crate::offline::{Evaluation, ProxyChoice};

#[derive(Args)]
pub(super) struct Proxies {
    /// The proxy or gRPC client of this pod. Repeat it for more
    #[arg(long, value_name = "NAMESPACE/POD")]
    proxy: Vec<String>,
    /// Those of every running pod that has been injected, or is a gateway
    #[arg(long, conflicts_with = "proxy")]
    all_proxies: bool,
    /// The proxy that sends the xDS Node in this file, in proto-JSON. Repeat it for more
    #[arg(long, value_name = "FILE")]
    node: Vec<PathBuf>,
    /// The ztunnel of this node [default, if no proxy is named: one on no node]
    #[arg(long, value_name = "NODE")]
    ztunnel: Option<String>,
}

pub(super) struct Chosen {
    pub(super) node: Node,
    /// Whether the node was worked out from a pod, so that the real one may say more.
    pub(super) is_inferred: bool,
}

impl Proxies {
    /// Whether proxies that the peer does not know are passed over.
    pub(super) fn are_all(&self) -> bool {
        self.all_proxies
    }

    pub(super) fn choose(&self, evaluation: &Evaluation) -> Result<Vec<Chosen>> {
        let pods = if self.all_proxies { injected_pods(evaluation) } else { self.proxy.clone() };
        let has_any = !pods.is_empty() || !self.node.is_empty() || self.ztunnel.is_some();
        ensure!(has_any || !self.all_proxies, "no running pod has been injected");
        let by_pod =
            pods.into_iter().map(|pod| ProxyChoice { proxy: Some(pod), ..Default::default() });
        let by_file =
            |path: &PathBuf| ProxyChoice { node: Some(path.clone()), ..Default::default() };
        let mut choices = Vec::from_iter(by_pod.chain(self.node.iter().map(by_file)));
        if choices.is_empty() || self.ztunnel.is_some() {
            choices.push(ProxyChoice { ztunnel: self.ztunnel.clone(), ..Default::default() });
        }
        let chosen = |choice: ProxyChoice| {
            Ok(Chosen { node: choice.node(evaluation)?, is_inferred: choice.proxy.is_some() })
        };
        choices.into_iter().map(chosen).collect()
    }
}

/// The local cluster's, as `namespace/pod`.
pub(crate) fn injected_pods(Evaluation { pipeline, settings, .. }: &Evaluation) -> Vec<String> {
    let pods = pipeline.graph.view().all(pipeline.mesh.objects.pods).into_iter();
    let injected = pods.filter(|(key, pod)| {
        settings.installation.is_local(key) && is_running(pod) && has_proxy(pod)
    });
    injected.map(|(key, _)| key.to_string()).collect()
}

fn is_running(pod: &Pod) -> bool {
    !pod.addresses.is_empty() && pod.phase == Phase::Live
}

fn has_proxy(pod: &Pod) -> bool {
    pod.metadata.annotations.get(annotation::INJECTION_STATUS).is_some()
        || pod.proxy_role != ProxyRole::Sidecar
}
