//! Pods for the injection webhook.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use mizzen_testbed::control_plane::{SERVER_NAME, WEBHOOK_PORT};
use mizzen_testbed::{Cluster, istio_chart, json_patch};
use serde_json::{Value, json};

use super::{Load, Options};
use crate::manifest;
use crate::mesh::Mesh;
use crate::workload::Workload;

const BUILT_IN: &str = "with built-in templates";

pub(super) struct Injections {
    /// Each with its text.
    reviews: Vec<(Value, Bytes)>,
    /// As Istio's chart writes it.
    injector_config: Value,
}

impl Load for Injections {
    const UNIT: &str = "injections";
    const TARGET: f64 = 30.0;
    const PORT: u16 = WEBHOOK_PORT;
    const VARIANTS: &[&str] = &[BUILT_IN, "with Istio's templates"];

    async fn prepare(cluster: &Cluster, _: &Options) -> Result<Self> {
        let [mesh_config, injector_config] = istio_chart::config_maps(&json!({}))?;
        cluster.apply_object(mesh_config).await?;
        let mesh = Mesh::generate(Workload::Small.shape(), 1)?;
        let pods = mesh.pods.iter().filter(|pod| pod.app != mesh.node_proxy);
        let reviews = pods.map(|pod| manifest::review(&mesh, pod));
        let reviews = reviews.map(|review| (review.clone(), review.to_string().into())).collect();
        Ok(Self { reviews, injector_config })
    }

    async fn arrange(&self, cluster: &Cluster, variant: Option<&str>) -> Result<()> {
        let mut config_map = self.injector_config.clone();
        if variant == Some(BUILT_IN) {
            config_map["data"]["config"] = "policy: enabled".into();
        }
        cluster.apply_object(config_map).await.map(drop)
    }

    fn request(&self, number: usize) -> Result<http::Request<Bytes>> {
        let (_, text) = &self.reviews[number % self.reviews.len()];
        let request = http::Request::post(format!("https://{SERVER_NAME}/inject"));
        Ok(request.header(http::header::CONTENT_TYPE, "application/json").body(text.clone())?)
    }

    fn check(&self, number: usize, body: &[u8]) -> Result<()> {
        let request = &self.reviews[number % self.reviews.len()].0["request"];
        let response = &serde_json::from_slice::<Value>(body)?["response"];
        ensure!(response["uid"] == request["uid"] && response["allowed"] == true, "{response}");
        let patch = BASE64_STANDARD.decode(response["patch"].as_str().context("no patch")?)?;
        let mut pod = request["object"].clone();
        json_patch::apply(&mut pod, &patch)?;
        let spec = &pod["spec"];
        ensure!(
            spec["initContainers"][1]["name"] == "istio-proxy"
                && spec["containers"][0]["readinessProbe"]["httpGet"]["port"] == 15020,
            "the pod was not injected: {spec}"
        );
        Ok(())
    }
}
