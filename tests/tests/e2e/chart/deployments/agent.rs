//! A Gateway's pod as it is deployed, running the real pilot-agent and a stock Envoy.

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{Crds, Node, SYSTEM_NAMESPACE, http, locate, wait};
use tokio::net::TcpStream;

use super::super::had_enough_rights;
use super::{gateway, install, until_running};
use crate::certificates::test_ca::TestCa;
use crate::support::tls::{Leaf, handshake};

const HOST: &str = "shop.example";
const LISTENERS: &str = "listeners: [{name: http, port: 80, protocol: HTTP},
    {name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: site}]}}]";

/// The same pod can be selected by Istio's Gateway, whose Secret it needs a right for.
const ISTIO_GATEWAY: &str = "
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: classic, namespace: shop}
spec:
  selector: {gateway.networking.k8s.io/gateway-name: edge}
  servers:
  - {port: {name: https, number: 443, protocol: HTTPS}, hosts: [classic.example], tls: {mode: SIMPLE, credentialName: classic}}
";

const ROUTE: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: moved, namespace: shop}
spec:
  parentRefs: [{name: edge}]
  rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: new.example, statusCode: 301}}]}]
";

#[test]
fn serves_its_routes_and_certificates_at_the_address_in_its_status() -> Result<()> {
    let programs = vec![("mizzen", locate::mizzen()?), ("proxyv2", locate::pilot_agent()?)];
    Node::run(programs, async |node| {
        node.cluster.install_crds(Crds::best()).await?;
        node.cluster.create_namespace("shop").await?;
        install(node, "--set crds.install=false").await?;
        let edge = gateway(node, "edge", "", LISTENERS).await?;
        node.cluster.apply(ROUTE).await?;
        until_running(node, "edge-istio").await?;
        let address = wait::until("the route's redirect", async || {
            let stored = node.cluster.get(&edge).await?.context("it is gone")?;
            let address =
                stored["status"]["addresses"][0]["value"].as_str().context("no address")?;
            let (status, _) = http::get_as(None, &format!("http://{address}/")).await?;
            ensure!(status == 301, "{status}");
            Ok(address.to_owned())
        })
        .await?;

        let ca = TestCa::root("public")?;
        let until_presented = async |host: &str, leaf: &Leaf| {
            wait::until(&format!("the certificate of {host}"), async || {
                let stream = TcpStream::connect((address.as_str(), 443)).await?;
                ensure!(
                    handshake(stream, host, &ca, None).await?.1 == leaf.der()?,
                    "it is another"
                );
                Ok(())
            })
            .await
        };
        let rotate = async |host: &str, secret: &str| {
            for _ in 0..2 {
                let leaf = Leaf::of(&ca, host)?;
                node.cluster.apply_object(leaf.secret("shop", secret)).await?;
                until_presented(host, &leaf).await?;
            }
            anyhow::Ok(())
        };
        rotate(HOST, "site").await?;
        node.shell(
            "kubectl -n shop create role sds --verb=list --resource=secrets
             kubectl -n shop create rolebinding sds --role=sds --serviceaccount=shop:edge-istio",
        )
        .await?;
        node.cluster.apply(ISTIO_GATEWAY).await?;
        rotate("classic.example", "classic").await?;
        had_enough_rights(node, SYSTEM_NAMESPACE, "istiod")
    })
}
