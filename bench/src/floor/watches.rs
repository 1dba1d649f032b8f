//! The floor's reading of the API server.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use http::Request;
use http::header::ACCEPT;
use http_body_util::{BodyDataStream, BodyExt};
use kube::client::Body;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::Value;

const JSON: &str = "application/json";
const COMPACT: &str = "application/vnd.kubernetes.protobuf, application/json";

/// The kinds of a generated mesh that a control plane has to read from every cluster.
pub(super) const OF_WORKLOADS: [&str; 5] = [
    "/api/v1/namespaces",
    "/api/v1/nodes",
    "/api/v1/pods",
    "/api/v1/services",
    "/apis/discovery.k8s.io/v1/endpointslices",
];
/// Those that it reads from its own.
pub(super) const OF_CONFIG: [&str; 6] = [
    "/apis/gateway.networking.k8s.io/v1/httproutes",
    "/apis/networking.istio.io/v1/destinationrules",
    "/apis/networking.istio.io/v1/sidecars",
    "/apis/networking.istio.io/v1/virtualservices",
    "/apis/security.istio.io/v1/authorizationpolicies",
    "/apis/security.istio.io/v1/peerauthentications",
];

pub(super) async fn client(kubeconfig: &Path) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    Ok(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?.try_into()?)
}

/// Reads the list in the cheapest way: as protobuf where there is that, whole and from the API server's cache. The version
/// to watch from comes from a list of one, so that the large one need not be parsed.
pub(super) async fn list_then_watch(client: &Client, path: &str) -> Result<BodyDataStream<Body>> {
    let first = get(client, format!("{path}?limit=1"), JSON).await?.collect().await?;
    let first: Value = serde_json::from_slice(&first.to_bytes())?;
    let version = first["metadata"]["resourceVersion"].as_str().context("a list has no version")?;

    let mut list = get(client, format!("{path}?resourceVersion=0"), COMPACT).await?;
    while list.frame().await.transpose()?.is_some() {}

    let watch =
        get(client, format!("{path}?watch=true&resourceVersion={version}"), COMPACT).await?;
    Ok(watch.into_data_stream())
}

async fn get(client: &Client, target: String, accepted: &str) -> Result<Body> {
    let response =
        client.send(Request::get(&target).header(ACCEPT, accepted).body(Body::empty())?).await?;
    ensure!(response.status().is_success(), "{target} answered {}", response.status());
    Ok(response.into_body())
}
