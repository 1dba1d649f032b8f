//! A Gateway's pod as it is deployed, running the real pilot-agent and a stock Envoy.

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{Crds, Node, SYSTEM_NAMESPACE, http, locate, wait};

use super::super::had_enough_rights;
use super::{HTTP, gateway, install, until_running};

const ROUTE: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: moved, namespace: shop}
spec:
  parentRefs: [{name: edge}]
  rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: new.example, statusCode: 301}}]}]
";

#[test]
fn serves_its_routes_at_the_address_in_its_status() -> Result<()> {
    let programs = vec![("mizzen", locate::mizzen()?), ("proxyv2", locate::pilot_agent()?)];
    Node::run(programs, async |node| {
        node.cluster.install_crds(Crds::best()).await?;
        node.cluster.create_namespace("shop").await?;
        install(node, "--set crds.install=false").await?;
        let edge = gateway(node, "edge", "", HTTP).await?;
        node.cluster.apply(ROUTE).await?;
        until_running(node, "edge-istio").await?;
        wait::until("the route's redirect", async || {
            let stored = node.cluster.get(&edge).await?.context("it is gone")?;
            let address =
                stored["status"]["addresses"][0]["value"].as_str().context("no address")?;
            let (status, _) = http::get_as(None, &format!("http://{address}/")).await?;
            ensure!(status == 301, "{status}");
            Ok(())
        })
        .await?;
        had_enough_rights(node, SYSTEM_NAMESPACE, "istiod")
    })
}
