//! A CA that is there before the control plane starts, and that changes while it runs.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use mizzen_testbed::{Bed, Cluster, SYSTEM_NAMESPACE, control_plane::Launch, http, wait};
use serde_json::{Value, json};

use super::{test_ca::TestCa, verify};
use crate::support::{
    ca::{self, HOUR},
    dial::Dial,
    mizzen, shop_cluster, shop_pod,
    stored::{self, mizzen_with_least_rights, until_config_map},
};

fn secret(name: &str, entries: &[(&str, String)]) -> Value {
    let mut secret = stored::name("v1", "Secret", SYSTEM_NAMESPACE, name);
    for (name, content) in entries {
        secret["data"][name] = json!(BASE64_STANDARD.encode(content));
    }
    secret
}

pub(super) async fn refuses_to_start(bed: &Bed, launch: &Launch, words: &[&str]) -> Result<()> {
    let mut plane = launch.spawn(bed)?;
    ensure!(plane.until_ready().await.is_err(), "it started");
    plane.process.logged(words).await.map(drop)
}

async fn until_roots(cluster: &Cluster, roots: &str) -> Result<()> {
    until_config_map(cluster, "shop", "istio-ca-root-cert", "root-cert.pem", roots).await
}

/// Waits until a leaf comes with `rest` after it.
async fn until_chain(dial: &Dial, rest: &[String]) -> Result<()> {
    wait::until("the chain", async || {
        let issued = ca::request(dial, HOUR, None).await?;
        ensure!(issued.chain[1..] == *rest, "another chain");
        Ok(())
    })
    .await
}

#[test]
fn a_stored_key_is_never_replaced_but_its_root_is_renewed() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let launch = mizzen_with_least_rights(bed, &cluster).await?;
        let old = TestCa::expired_root()?;
        let with_key = |key| {
            secret("istio-ca-secret", &[("ca-cert.pem", old.certificate()), ("ca-key.pem", key)])
        };

        let damaged = cluster.apply_object(with_key(old.key()[..60].to_owned())).await?;
        refuses_to_start(bed, &launch, &["istio-system/istio-ca-secret", "ca-key.pem"]).await?;
        assert_eq!(cluster.get(&damaged).await?.as_ref(), Some(&damaged));

        let whole = cluster.apply_object(with_key(old.key())).await?;
        let _plane = launch.start(bed).await?;
        let root = cluster.root_certificate("shop").await?;
        assert_ne!(root, old.certificate());
        let renewed = cluster.get(&whole).await?.context("no Secret")?;
        assert_eq!(renewed["data"]["ca-key.pem"], whole["data"]["ca-key.pem"]);
        assert_eq!(renewed["data"]["ca-cert.pem"], BASE64_STANDARD.encode(&root));
        let dial = Dial::as_pod(&cluster, &cart).await?;
        verify(&ca::request(&dial, HOUR, None).await?, &root, &cart)?;

        let restored = TestCa::root("restored")?;
        let parts = [("ca-cert.pem", restored.certificate()), ("ca-key.pem", restored.key())];
        cluster.apply_object(secret("istio-ca-secret", &parts)).await?;
        until_roots(&cluster, &restored.certificate()).await
    })
}

#[test]
fn a_plugged_in_ca_moves_to_a_new_root_without_a_restart() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let token = cluster.token("shop", &cart.account, Some("cart")).await?;
        let trusting =
            |root: &TestCa| Dial::trusting(&root.certificate()).with_token(token.clone());
        let (old_root, new_root) = (TestCa::root("old")?, TestCa::root("new")?);
        let (old, new) = (old_root.intermediate("first")?, new_root.intermediate("second")?);
        let both_roots = old_root.certificate() + &new_root.certificate();
        let write = |name: &str, content: String| bed.write(format!("etc/cacerts/{name}"), content);
        let sign_with = |signer: &TestCa| {
            write("ca-key.pem", signer.key())?;
            write("cert-chain.pem", signer.certificate())?;
            write("ca-cert.pem", signer.certificate())
        };

        let launch = mizzen(&cluster)?;
        sign_with(&old)?;
        refuses_to_start(bed, &launch, &["etc/cacerts", "root-cert.pem is missing"]).await?;
        write("root-cert.pem", old_root.certificate())?;
        let plane = launch.start(bed).await?;
        until_roots(&cluster, &old_root.certificate()).await?;
        until_chain(&trusting(&old_root), &[old.certificate(), old_root.certificate()]).await?;
        let expiry = "citadel_server_cert_chain_expiry_seconds";
        assert!(http::metric(&plane.metrics().await?, expiry, &[]) > 0.0);

        // In one step, this would cut off every proxy.
        sign_with(&new)?;
        write("root-cert.pem", both_roots.clone())?;
        plane.process.logged(&["keeping the present CA", "no proxy trusts"]).await?;
        sign_with(&old)?;
        until_roots(&cluster, &both_roots).await?;
        until_chain(&trusting(&old_root), &[old.certificate(), both_roots]).await?;

        let crl = new_root.empty_crl()? + &new.empty_crl()?;
        sign_with(&new)?;
        write("root-cert.pem", new_root.certificate())?;
        write("ca-crl.pem", crl.clone())?;
        until_config_map(&cluster, "shop", "istio-ca-crl", "ca-crl.pem", &crl).await?;
        until_roots(&cluster, &new_root.certificate()).await?;
        until_chain(&trusting(&new_root), &[new.certificate(), new_root.certificate()]).await?;
        plane.terminate().await?;

        // A replica with no mount finds the Secret, here as cert-manager writes it.
        let parts = [
            ("tls.crt", old.certificate()),
            ("tls.key", old.key()),
            ("ca.crt", old_root.certificate()),
        ];
        cluster.apply_object(secret("cacerts", &parts)).await?;
        let plane = launch.env("ROOT_CA_DIR", "absent").start(bed).await?;
        until_chain(&trusting(&old_root), &[old.certificate(), old_root.certificate()]).await?;
        assert_eq!(cluster.get(&secret("istio-ca-secret", &[])).await?, None);

        let early = old_root.intermediate_from(SystemTime::now() + Duration::from_secs(10))?;
        let [_, _, roots] = parts;
        let parts = [("tls.crt", early.certificate()), ("tls.key", early.key()), roots];
        cluster.apply_object(secret("cacerts", &parts)).await?;
        plane.process.logged(&["keeping the present CA until"]).await?;
        until_chain(&trusting(&old_root), &[early.certificate(), old_root.certificate()]).await
    })
}
