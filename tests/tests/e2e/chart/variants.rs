//! Installations other than the default one.

use anyhow::Result;
use mizzen_testbed::{Node, SYSTEM_NAMESPACE, controllers::Pod};
use mizzen_wire::type_url::ADDRESS;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::{
    admitted_pod, bad_routes_refused, deploy, documented, get, had_enough_rights, items, named,
    sidecar, with_mizzen,
};
use crate::support::{ads::Ads, dial::Dial};

async fn install(node: &Node<'_>, release: &str, namespace: &str, values: Value) -> Result<()> {
    let values = node.bed.write("values.json", values.to_string())?;
    let install = "helm upgrade --install --create-namespace --wait";
    let one = "--set autoscaleEnabled=false --set replicaCount=1";
    node.shell(&format!("{install} {release} charts/mizzen -n {namespace} -f {values:?} {one}"))
        .await
        .map(drop)
}

#[test]
fn a_tagged_revision_serves_sidecars_and_ztunnel_from_a_private_registry() -> Result<()> {
    with_mizzen(async |node| {
        let digest = format!("sha256:{}", "ab".repeat(32));
        let global = json!({
            "hub": "registry.example.com/mesh",
            "tag": "1.29.4",
            "imagePullSecrets": ["registry"],
            "proxy": {"digest": digest, "resources": null},
            "sds": {"token": {"aud": "blue-ca"}},
        });
        let tags = ["default", "stable"];
        let values = json!({"revision": "blue", "revisionTags": tags, "profile": "ambient", "global": global});
        install(node, "blue", "mesh", values).await?;

        let image = format!("registry.example.com/mesh/proxyv2:1.29.4-distroless@{digest}");
        for (namespace, label, is_injected) in [
            ("shop", "istio-injection=enabled", true),
            ("by-name", "istio.io/rev=blue", true),
            ("by-tag", "istio.io/rev=stable", true),
            ("other", "istio.io/rev=green", false),
        ] {
            let label = format!("kubectl label namespace {namespace} {label}");
            node.shell(&format!("kubectl create namespace {namespace}; {label}")).await?;
            let pod = admitted_pod(node, namespace).await?;
            assert_eq!(sidecar(&pod).is_object(), is_injected, "{pod}");
            if is_injected {
                assert!(
                    items(&pod["spec"]["initContainers"]).all(|it| it["image"] == image),
                    "{pod}"
                );
                assert!(sidecar(&pod)["resources"]["limits"].is_null(), "{pod}");
                assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "registry"}]));
                let config = named(&sidecar(&pod)["env"], "PROXY_CONFIG")["value"].to_string();
                assert!(config.contains("istiod-blue.mesh.svc:15012"), "{config}");
            }
        }
        bad_routes_refused(node).await?;

        let pod = deploy(node, "other").await?;
        let _tunnel = node.port_forward("mesh", "istiod-blue", 15012).await?;
        let token = node.cluster.token_for_audience("blue-ca", "mesh", "ztunnel", None).await?;
        let root = node.cluster.root_certificate("mesh").await?;
        let dial = Dial::trusting_as(&root, "istiod-blue.mesh.svc").with_token(token);
        let mut ztunnel = Ads::open(&dial, "mesh", "ztunnel").await?.synced().await?;
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        ztunnel
            .expect(
                ADDRESS,
                &Pod::new("other", name, [0; 4]).uid(),
                "workload: {workloadName: cart}",
            )
            .await?;
        had_enough_rights(node, "mesh", "istiod-blue")?;

        let green = json!({"revision": "green", "crds": {"install": false}});
        install(node, "green", "mesh", green).await?;
        node.shell(&documented("install.md", "Moving a tag")?.replace(SYSTEM_NAMESPACE, "mesh"))
            .await?;
        let pod = admitted_pod(node, "by-tag").await?;
        assert_eq!(pod["metadata"]["annotations"]["istio.io/rev"], "green", "{pod}");
        Ok(())
    })
}

#[test]
fn with_an_outside_ca_and_when_read_only_it_writes_no_key_and_no_root() -> Result<()> {
    with_mizzen(async |node| {
        let root = play_the_outside_ca(node).await?;
        let address = "istio-csr.cert-manager.svc:443";
        let values = json!({"env": {"ENABLE_CA_SERVER": false}, "global": {"caAddress": address}});
        install(node, "istiod", SYSTEM_NAMESPACE, values).await?;
        install(node, "observer", SYSTEM_NAMESPACE, json!({"readOnly": true})).await?;
        node.shell(
            "kubectl create namespace shop; kubectl label namespace shop istio-injection=enabled",
        )
        .await?;

        // The API server trusts the webhook by the outside root.
        let pod = admitted_pod(node, "shop").await?;
        assert_eq!(named(&sidecar(&pod)["env"], "CA_ADDR")["value"], address);
        assert_eq!(node.cluster.root_certificate(SYSTEM_NAMESPACE).await?, root);
        let slices = get(node, "-n istio-system endpointslices").await?;
        let endpoints = items(&slices["items"]).flat_map(|slice| items(&slice["endpoints"]));
        assert_eq!(endpoints.count(), 1, "the observer is behind a Service: {slices}");

        had_enough_rights(node, SYSTEM_NAMESPACE, "istiod")?;
        for call in node.api_calls(SYSTEM_NAMESPACE, "istiod")? {
            let is_of_keys = call.uri.contains("secrets") && !call.uri.contains("multiCluster");
            assert!(!is_of_keys && !call.uri.contains("/shop/"), "{call:?}");
        }
        had_enough_rights(node, SYSTEM_NAMESPACE, "mizzen-read-only")?;
        for call in node.api_calls(SYSTEM_NAMESPACE, "mizzen-read-only")? {
            assert!(["get", "list", "watch"].contains(&call.verb.as_str()), "{call:?}");
        }
        Ok(())
    })
}

/// Stores what istio-csr does for a control plane, and gives the root.
async fn play_the_outside_ca(node: &Node<'_>) -> Result<String> {
    let mut root = CertificateParams::default();
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    root.distinguished_name.push(DnType::CommonName, "outside");
    let root = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let leaf =
        CertificateParams::new(["istiod.istio-system.svc".to_owned()])?.signed_by(&key, &root)?;

    let metadata = |name| json!({"name": name, "namespace": SYSTEM_NAMESPACE});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata("istiod-tls"),
        "stringData": {"tls.crt": leaf.pem(), "tls.key": key.serialize_pem(), "ca.crt": root.pem()},
    });
    let config_map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata("istio-ca-root-cert"),
        "data": {"root-cert.pem": root.pem()},
    });
    node.cluster.apply_object(secret).await?;
    node.cluster.apply_object(config_map).await?;
    Ok(root.pem())
}
