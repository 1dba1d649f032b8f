//! What the control plane holds back: for lack of a right, of a need or of sound parameters.

use anyhow::Result;
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Crds, Program, SYSTEM_NAMESPACE, control_plane::HTTP_PORT, http,
    locate,
};
use mizzen_wire::type_url::CLUSTER;
use serde_json::{Value, json};

use crate::support::{ads::Ads, mizzen, objects::yaml, shop_cluster, shop_pod, stored};

const VERSION: &str = "gateway.networking.k8s.io/v1";

const SECURED: &str = "
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: web, namespace: shop}
spec:
  targetRefs: [{group: '', kind: Service, name: web}]
  validation: {hostname: web.example, wellKnownCACertificates: System}";

const GATEWAY: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  gatewayClassName: istio
  infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: shape}}
  listeners: [{name: http, port: 80, protocol: HTTP}]";

const INGRESS: &str = "
apiVersion: v1
kind: Service
metadata: {name: istio-ingressgateway, namespace: istio-system}
spec: {type: LoadBalancer, ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{ip: 203.0.113.10}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: shop, annotations: {kubernetes.io/ingress.class: istio}}
spec: {rules: [{host: web.example}]}";

async fn grant(cluster: &Cluster, more: &str) -> Result<()> {
    cluster.apply(&include_str!("../secrets/rights.yaml").replace("$more", more)).await
}

#[test]
fn backend_policies_are_waited_for_if_they_are_defined_and_may_not_be_listed() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        cluster.apply(SECURED).await?;
        shop_pod(&cluster, "client", 1).await?;
        grant(&cluster, "nodes").await?;
        let kubeconfig = cluster.kubeconfig_as(bed, "control-plane")?;
        let launch = ControlPlane::discovery_with(locate::mizzen()?, &kubeconfig);
        let mut plane = launch.spawn(bed)?;
        plane.process.logged(&["backendtlspolicies", "nothing is served"]).await?;

        // What serves no traffic goes on, and says what its output lacks.
        let render = |proxy: [&str; 2]| {
            let render = Program::new(locate::mizzen()?).args(["render"]).args(proxy);
            let output = render.flag("--kubeconfig", &kubeconfig).output()?;
            let warns = String::from_utf8(output.stderr)?.contains("warning: watch of backendtls");
            anyhow::Ok((output.status.code(), warns))
        };
        assert_eq!(render(["--ztunnel", "any"])?, (Some(0), false));
        assert_eq!(render(["--proxy", "shop/client"])?, (Some(1), true));
        let probe = http::get(&format!("http://127.0.0.1:{HTTP_PORT}/ready")).await;
        assert!(probe.is_err_and(|error| error.to_string().contains("503")));

        grant(&cluster, "backendtlspolicies").await?;
        plane.until_ready().await?;
        let sidecar = Ads::sidecar("any", "10.0.0.2").await?;
        let web = sidecar.get(CLUSTER, "outbound|80||web.shop.svc.cluster.local").to_string();
        assert!(web.contains(r#""sni":"web.example""#) && !web.contains("raw_buffer"), "{web}");
        drop((sidecar, plane));

        grant(&cluster, "nodes").await?;
        let mut definitions = Crds::Chart.definitions()?;
        definitions.retain(|it| it["spec"]["names"]["kind"] == "BackendTLSPolicy");
        cluster.delete(&definitions[0]).await?;
        launch.start(bed).await.map(drop)
    })
}

#[test]
fn a_gateway_is_not_accepted_until_its_parameters_are_sound() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let gateway = cluster.apply_object(yaml(GATEWAY)?).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let accepted = |gateway: &Value| {
            let condition = &gateway["status"]["conditions"][0];
            json!(["type", "status", "reason"].map(|field| &condition[field]))
        };
        let refused = json!(["Accepted", "False", "InvalidParameters"]);
        stored::until(&cluster, &gateway, accepted, refused.clone()).await?;

        let mut map = stored::name("v1", "ConfigMap", "shop", "shape");
        map["data"] = json!({"deployment": "spec: {replicas: 2}"});
        cluster.apply_object(map.clone()).await?;
        stored::until(&cluster, &gateway, accepted, json!(["Accepted", "True", "Accepted"]))
            .await?;
        cluster.patch(&map, "data: {daemonSet: ''}").await?;
        stored::until(&cluster, &gateway, accepted, refused).await.map(drop)
    })
}

#[test]
fn no_lock_is_sought_for_what_is_turned_off_or_not_needed() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let gateway = cluster.apply_object(yaml(GATEWAY)?).await?;
        let launch = mizzen(&cluster)?.env("PILOT_ENABLE_GATEWAY_API", "false");
        let _plane = launch.start(bed).await?;
        // This is written under a lock that is sought after the others.
        cluster.root_certificate("shop").await?;
        let ingress_lock = stored::name("v1", "ConfigMap", SYSTEM_NAMESPACE, "istio-leader");
        assert_eq!(cluster.get(&ingress_lock).await?, None);

        cluster.apply(INGRESS).await?;
        let ingress = stored::name("networking.k8s.io/v1", "Ingress", "shop", "web");
        let address = |it: &Value| it["status"]["loadBalancer"]["ingress"][0]["ip"].clone();
        stored::until(&cluster, &ingress, address, json!("203.0.113.10")).await?;
        assert!(cluster.get(&ingress_lock).await?.is_some());

        let lease = |name| stored::name("coordination.k8s.io/v1", "Lease", SYSTEM_NAMESPACE, name);
        for unwritten in [
            lease("istio-gateway-status-leader-default"),
            lease("istio-gateway-deployment-default"),
            stored::name(VERSION, "GatewayClass", "", "istio"),
        ] {
            assert_eq!(cluster.get(&unwritten).await?, None);
        }
        assert_eq!(cluster.get(&gateway).await?, Some(gateway));
        Ok(())
    })
}
