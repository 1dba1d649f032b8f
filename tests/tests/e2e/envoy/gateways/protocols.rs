//! HTTP, HTTPS, passthrough and TCP, from each API.

use anyhow::{Result, ensure};
use mizzen_testbed::{parse_yaml, wait};
use serde_json::json;

use super::{BACKEND_HOST, Rig};
use crate::support::source::Source;

pub(super) async fn of_istio_gateway(rig: &Rig<'_>) -> Result<()> {
    // The roots of the second Secret are missing for now, which must cost only its own host.
    let leaf = rig.certify("istio", "istio.example").await?;
    rig.certify("mutual", "mutual.example").await?;
    rig.apply(include_str!("istio.yaml")).await?;
    rig.until_http(8080, "istio.example", "/", 200).await?;
    rig.until_http(8080, "other.example", "/", 404).await?;
    rig.until_https(8443, "istio.example", &leaf).await?;
    rig.until_https(8443, BACKEND_HOST, &rig.backend_leaf).await?;
    rig.until_http(9000, "anything", "/", 200).await
}

pub(super) async fn of_gateway_api(rig: &Rig<'_>) -> Result<()> {
    rig.apply(include_str!("gateway_api.yaml")).await?;
    rig.until_http(8081, "api.example", "/", 200).await?;
    rig.until_http(8081, "other.example", "/", 404).await?;
    let leaf = rig.certify("api", "api.example").await?;
    rig.until_https(8444, "api.example", &leaf).await?;
    rig.until_https(8444, BACKEND_HOST, &rig.backend_leaf).await?;
    rig.until_http(9001, "anything", "/", 200).await
}

pub(super) async fn of_ingress(rig: &Rig<'_>) -> Result<()> {
    let (objects, host) = (include_str!("ingress.yaml"), "ingress.example");
    let leaf = rig.certify("ingress", host).await?;
    rig.apply(objects).await?;
    rig.until_https(8443, host, &leaf).await?;
    for (path, status) in [("/cart", 200), ("/cart/1", 200), ("/carton", 404)] {
        rig.until_http(8080, host, path, status).await?;
    }
    let Source::Cluster(cluster) = &rig.source else { return Ok(()) };
    let ingress = &parse_yaml(objects)?[1];
    wait::until("the Ingress's address", async || {
        let status = &cluster.get(ingress).await?.unwrap_or_default()["status"];
        ensure!(status["loadBalancer"]["ingress"] == json!([{"ip": "203.0.113.10"}]), "{status}");
        Ok(())
    })
    .await
}
