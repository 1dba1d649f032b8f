//! The certificate authority.

mod extra_roots;
mod outside_ca;
mod stored_ca;
pub(crate) mod test_ca;
pub(crate) mod webhook_roots;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use mizzen_testbed::{Bed, SYSTEM_NAMESPACE, controllers::Pod, wait};
use tonic::Code;
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem, time::ASN1Time};

use crate::support::{
    ca::{self, HOUR, Issued},
    dial::{Dial, refusal},
    mizzen,
    objects::mesh_config,
    shop_cluster, shop_pod,
    stored::{self, until_config_map},
};

/// Checks that `root` signed a leaf for our key and for `pod` alone. Gives its remaining seconds.
fn verify(issued: &Issued, root: &str, pod: &Pod) -> Result<i64> {
    assert_eq!(issued.chain.last().map(|last| last.trim()), Some(root.trim()));
    let (_, root) = parse_x509_pem(root.as_bytes())?;
    let (_, leaf) = parse_x509_pem(issued.leaf()?.as_bytes())?;
    let (root, leaf) = (root.parse_x509()?, leaf.parse_x509()?);

    leaf.verify_signature(Some(root.public_key()))?;
    assert_eq!(leaf.public_key().subject_public_key.data, issued.key.public_key_raw());
    let names = leaf.subject_alternative_name()?.context("no names")?;
    assert_eq!(names.value.general_names, [GeneralName::URI(&pod.spiffe_id())]);
    assert!(!leaf.is_ca());
    let usage = leaf.extended_key_usage()?.context("no extended key usage")?.value;
    assert!(usage.client_auth && usage.server_auth);
    assert!(leaf.validity().is_valid());
    Ok(leaf.validity().not_after.timestamp() - ASN1Time::now().timestamp())
}

#[test]
fn a_leaf_names_the_caller_and_lasts_as_asked_up_to_the_maximum() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let root = cluster.root_certificate(SYSTEM_NAMESPACE).await?;
        let dial = Dial::as_pod(&cluster, &cart).await?;

        let maximum = 90 * 24 * HOUR;
        for (asked, granted) in [(HOUR, HOUR), (0, 24 * HOUR), (maximum, maximum)] {
            let remaining = verify(&ca::request(&dial, asked, None).await?, &root, &cart)?;
            assert!((granted - 60..=granted).contains(&remaining), "{remaining} s for {asked} s");
        }
        assert_eq!(refusal(ca::request(&dial, maximum + 1, None).await)?, Code::InvalidArgument);
        Ok(())
    })
}

#[test]
fn only_a_trusted_node_proxy_impersonates_and_only_on_its_node() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let near = shop_pod(&cluster, "near", 1).await?;
        let untrusted = shop_pod(&cluster, "untrusted", 2).await?;
        let far = Pod::new("shop", "far", [10, 0, 0, 3]).on_node("node-2");
        let ztunnel = Pod::new(SYSTEM_NAMESPACE, "ztunnel", [10, 0, 0, 4]);
        let unknown = Pod::new("shop", "unknown", [10, 0, 0, 5]);
        cluster.apply_object(far.object()).await?;
        cluster.apply_object(ztunnel.object()).await?;
        let launch = mizzen(&cluster)?.env("CA_TRUSTED_NODE_ACCOUNTS", "istio-system/ztunnel");
        let _plane = launch.start(bed).await?;
        let root = cluster.root_certificate(SYSTEM_NAMESPACE).await?;
        let impersonate =
            async |dial: &Dial, pod: &Pod| ca::request(dial, HOUR, Some(&pod.spiffe_id())).await;

        let trusted = Dial::as_pod(&cluster, &ztunnel).await?;
        verify(&impersonate(&trusted, &near).await?, &root, &near)?;

        let untrusted = Dial::as_pod(&cluster, &untrusted).await?;
        let on_no_node =
            trusted.with_token(cluster.token(SYSTEM_NAMESPACE, "ztunnel", None).await?);
        for (dial, pod) in
            [(&trusted, &far), (&trusted, &unknown), (&untrusted, &near), (&on_no_node, &near)]
        {
            assert_eq!(refusal(impersonate(dial, pod).await)?, Code::Unauthenticated);
        }

        // A pod that starts before its node has given it an address needs its certificate too.
        let mut pending = unknown.object();
        pending["status"] = serde_json::json!({"phase": "Pending"});
        cluster.apply_object(pending).await?;
        let issued = wait::until("the new pod's certificate", async || {
            impersonate(&trusted, &unknown).await
        });
        verify(&issued.await?, &root, &unknown).map(drop)
    })
}

#[test]
fn the_root_is_kept_in_a_secret_and_reaches_every_namespace() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let launch = mizzen(&cluster)?;
        let plane = launch.start(bed).await?;
        let root = cluster.root_certificate(SYSTEM_NAMESPACE).await?;
        let dial = Dial::as_pod(&cluster, &cart).await?;
        let earlier = ca::request(&dial, HOUR, None).await?;

        let secrets = Api::<Secret>::namespaced(cluster.client(), SYSTEM_NAMESPACE);
        let data = secrets.get("istio-ca-secret").await?.data.context("an empty Secret")?;
        assert_eq!(str::from_utf8(&data["ca-cert.pem"].0)?.trim(), root.trim());
        let key_line = str::from_utf8(&data["ca-key.pem"].0)?.lines().nth(1).context("no key")?;
        assert!(!plane.process.log()?.contains(key_line), "the key is in the log");

        plane.terminate().await?;
        let config_maps = Api::<ConfigMap>::namespaced(cluster.client(), SYSTEM_NAMESPACE);
        config_maps.delete("istio-ca-root-cert", &Default::default()).await?;
        let plane = launch.start(bed).await?;
        let renewing = Dial::tls(&cluster).await?.with_certificate(earlier.identity()?);
        verify(&ca::request(&renewing, HOUR, None).await?, &root, &cart)?;

        cluster.create_namespace("later").await?;
        for namespace in [SYSTEM_NAMESPACE, "default", "kube-system", "shop", "later"] {
            assert_eq!(cluster.root_certificate(namespace).await?, root);
            until_config_map(&cluster, namespace, "istio-ca-crl", "ca-crl.pem", "").await?;
        }
        let root_map = |namespace| stored::name("v1", "ConfigMap", namespace, "istio-ca-root-cert");
        assert!(cluster.get(&root_map("kube-public")).await?.is_none());

        cluster.patch(&root_map("shop"), "data: {root-cert.pem: spoiled, note: kept}").await?;
        until_config_map(&cluster, "shop", "istio-ca-root-cert", "root-cert.pem", &root).await?;
        let mended = cluster.get(&root_map("shop")).await?.context("no ConfigMap")?;
        assert_eq!(mended["data"]["note"], "kept");
        assert_eq!(mended["metadata"]["labels"]["istio.io/config"], "true");

        // Namespaces are written in the order of their names.
        let selectors = "discoverySelectors: [{matchLabels: {mesh: ours}}]";
        cluster.apply_object(mesh_config("istio", selectors)).await?;
        plane.terminate().await?;
        cluster.create_namespace("a-stranger").await?;
        let member = cluster.create_namespace("b-member").await?;
        let _plane = launch.start(bed).await?;
        cluster.patch(&member, "metadata: {labels: {mesh: ours}}").await?;
        assert_eq!(cluster.root_certificate("b-member").await?, root);
        assert!(cluster.get(&root_map("a-stranger")).await?.is_none());
        Ok(())
    })
}
