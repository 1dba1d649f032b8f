//! `--read-only`, for a trial beside the control plane that runs the mesh.

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{ConfigMap, Secret},
};
use kube::{Api, api::ListParams};
use mizzen_testbed::{Bed, ControlPlane, SYSTEM_NAMESPACE, locate};
use mizzen_wire::type_url::ADDRESS;

use crate::{
    certificates::webhook_roots::injector,
    support::{
        ads::Ads,
        ca::{self, HOUR},
        dial::Dial,
        mizzen,
        objects::{authorization_policy, service_entry, yaml},
        shop_cluster, shop_pod,
    },
};

const GATEWAY: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}
";
const READER: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
  - apiGroups: ['']
    resources: [configmaps, namespaces, nodes, pods, services]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io, discovery.k8s.io, gateway.networking.k8s.io,
                networking.k8s.io, networking.istio.io, security.istio.io, extensions.istio.io,
                telemetry.istio.io]
    resources: ['*']
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: reader}]
";

#[test]
fn it_serves_with_or_without_rights_and_writes_nothing() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        cluster.apply(READER).await?;
        let mut tempting = Vec::new();
        for object in [
            service_entry("outside", "{hosts: [outside.example], resolution: DNS}")?,
            authorization_policy("shop", "open", "rules: [{}]")?,
            injector("istio-sidecar-injector", "default"),
            yaml(GATEWAY)?,
        ] {
            tempting.push(cluster.apply_object(object).await?);
        }

        let reader = cluster.kubeconfig_as(bed, "reader")?;
        for launch in [ControlPlane::discovery_with(locate::mizzen()?, &reader), mizzen(&cluster)?]
        {
            let plane = launch.args(["--read-only"]).start(bed).await?;
            Ads::ztunnel().await?.expect(ADDRESS, "shop/outside.example", "service: {}").await?;
            assert!(!plane.process.log()?.contains("forbidden"));
            plane.terminate().await?;
        }
        for object in &tempting {
            assert_eq!(cluster.get(object).await?.as_ref(), Some(object));
        }
        let (client, all) = (|| cluster.client(), ListParams::default());
        assert_eq!(Api::<Deployment>::all(client()).list(&all).await?.items, []);
        assert_eq!(
            Api::<Secret>::namespaced(client(), SYSTEM_NAMESPACE).list(&all).await?.items,
            []
        );
        assert_eq!(
            Api::<ConfigMap>::namespaced(client(), SYSTEM_NAMESPACE).list(&all).await?.items,
            []
        );
        assert_eq!(
            Api::<Lease>::namespaced(client(), SYSTEM_NAMESPACE).list(&all).await?.items,
            []
        );

        // Once the mesh has a CA that it may read, real proxies can use it.
        let writer = mizzen(&cluster)?.start(bed).await?;
        let dial = Dial::as_pod(&cluster, &cart).await?;
        writer.terminate().await?;
        let _plane = mizzen(&cluster)?.args(["--read-only"]).start(bed).await?;
        ca::request(&dial, HOUR, None).await.map(drop)
    })
}
