//! `mizzen compare` for sidecars and gRPC clients.

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{
    Bed, Program,
    control_plane::{HTTP_PORT, PLAINTEXT_PORT},
    locate, wait,
};
use serde_json::json;

use super::{bookinfo_cluster, exits_with, istiod};
use crate::support::ads::Ads;

const BEYOND_GRPC: &str = "
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: pay, namespace: default}
spec:
  hosts: [pay.example]
  ports: [{name: grpc, number: 7000}]
  resolution: STATIC
  endpoints: [{address: 192.0.2.1, locality: r/a}, {address: 192.0.2.1, locality: r/b}]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: pay, namespace: default}
spec:
  host: pay.example
  trafficPolicy: {loadBalancer: {consistentHash: {httpHeaderName: x, maglev: {tableSize: 65537}}}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: pay, namespace: default}
spec:
  hosts: [pay.example]
  http: [{corsPolicy: {allowOrigins: [{exact: a}]}, route: [{destination: {host: pay.example}}]}]
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: default}
spec: {ports: [{name: grpc, port: 7000}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: cart, namespace: default}
spec:
  parentRefs: [{group: '', kind: Service, name: cart}]
  rules:
  - matches: [{method: {service: shop.Cart}, headers: [{name: X-Canary, value: a}]}]
    backendRefs: [{name: cart, port: 7000}]
";

#[test]
fn sidecars_and_grpc_clients_show_no_difference_by_either_way_in() -> Result<()> {
    Bed::run(async |bed| {
        let (cluster, pods) = bookinfo_cluster(bed).await?;
        let _istiod = istiod(&cluster)?.start(bed).await?;
        let text = |pod: usize, at| pods[pod].pointer(at).and_then(|it| it.as_str()).context(at);
        let (name, address) = (text(0, "/metadata/name")?, text(0, "/status/podIP")?);
        let [connected, absent] =
            [name, text(1, "/metadata/name")?].map(|it| format!("default/{it}"));
        let _sidecar = Ads::sidecar(name, address).await?;
        let compare = |port: u16| {
            anyhow::Ok(
                Program::new(locate::mizzen()?)
                    .env("PILOT_ENABLE_AMBIENT", "true")
                    .args(["compare", "--proxy", &connected])
                    .flag("--against", format!("127.0.0.1:{port}"))
                    .flag("--kubeconfig", cluster.kubeconfig()),
            )
        };

        exits_with(0, compare(HTTP_PORT)?.args(["--debug"]))?;
        let printed = exits_with(2, compare(HTTP_PORT)?.args(["--debug", "--proxy", &absent]))?;
        assert!(printed.contains("is not connected"), "{printed}");
        exits_with(0, compare(PLAINTEXT_PORT)?.args(["--proxy", &absent]))?;

        let client = json!({
            "id": "sidecar~10.0.9.9~client.default~default.svc.cluster.local",
            "metadata": { "NAMESPACE": "default", "GENERATOR": "grpc", "CLUSTER_ID": "Kubernetes" },
        });
        let client = bed.write("client.json", client.to_string())?;
        let of_client = || exits_with(0, compare(PLAINTEXT_PORT)?.flag("--node", &client));
        assert!(!of_client()?.contains("grpc-go"));

        cluster.apply(BEYOND_GRPC).await?;
        wait::until("what grpc-go cannot use to be all that differs", async || {
            let printed = of_client()?;
            let reasons = ["whole segments", "capitals", "CORS", "Maglev", "an address twice"];
            ensure!(reasons.iter().all(|reason| printed.contains(reason)), printed);
            Ok(())
        })
        .await
    })
}
