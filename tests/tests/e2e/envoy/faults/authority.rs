//! A CA that rotates under the proxies, or whose creation is cut short.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use mizzen_testbed::{Bed, SYSTEM_NAMESPACE, controllers::Pod, wait};
use serde_json::Value;
use tokio::time::sleep;

use super::trial::{REPLICAS, REQUESTS_PER_CONNECTION, Trial};
use crate::{
    certificates::test_ca::TestCa,
    envoy::secrets::Secrets,
    support::{
        ca::{self, HOUR},
        dial::Dial,
        mizzen, number_from,
        objects::sidecar_pod,
        shop_cluster, shop_pod,
        stored::{self, until_config_map},
    },
};

/// The root under the CA that a trial starts with.
pub(super) struct PluggedIn(TestCa);

impl PluggedIn {
    pub(super) fn mount(bed: &Bed) -> Result<Self> {
        let root = TestCa::root("old")?;
        mount(bed, &root.intermediate("first")?, &root.certificate())?;
        Ok(Self(root))
    }
}

/// File by file, so the control plane may also meet a key beside another's certificate.
fn mount(bed: &Bed, signer: &TestCa, roots: &str) -> Result<()> {
    let certificate = signer.certificate();
    let files = [
        ("root-cert.pem", roots),
        ("ca-key.pem", &signer.key()),
        ("cert-chain.pem", &certificate),
        ("ca-cert.pem", &certificate),
    ];
    files.iter().try_for_each(|(name, pem)| bed.write(format!("etc/cacerts/{name}"), pem).map(drop))
}

/// To a new intermediate, and then in the three steps of the manual to a new root.
pub(super) async fn rotates(trial: &mut Trial<'_>) -> Result<()> {
    let (old, new) = (&trial.authority.0, TestCa::root("new")?);
    let (second, third) = (old.intermediate("second")?, new.intermediate("third")?);
    let both = old.certificate() + &new.certificate();
    let pod = pods(trial).remove(0);
    for (signer, roots) in [
        (&second, &old.certificate()),
        (&second, &both),
        (&third, &both),
        (&third, &new.certificate()),
    ] {
        mount(trial.mesh.bed, signer, roots)?;
        let (cluster, entry) = (trial.cluster(), "root-cert.pem");
        until_config_map(cluster, SYSTEM_NAMESPACE, "istio-ca-root-cert", entry, roots).await?;
        let dial = Dial::as_pod(cluster, &pod).await?;
        wait::until("the next signer", async || {
            ensure!(ca::request(&dial, HOUR, None).await?.chain[1] == signer.certificate());
            Ok(())
        })
        .await?;
        renew_all(trial).await?;
    }
    trial.edit().await?;
    trial.converge().await
}

/// One proxy at a time, with handshakes between, so that old certificates meet new ones.
pub(super) async fn renew_all(trial: &Trial<'_>) -> Result<()> {
    let mesh = &trial.mesh;
    for (sidecar, pod) in mesh.sidecars().zip(pods(trial)) {
        let issue = async || Secrets::issued_to(mesh.bed, &mesh.source, &pod).await;
        sidecar.envoy.renew(wait::until("a certificate", issue).await?).await?;
        for _ in 0..REQUESTS_PER_CONNECTION {
            trial.still_serves().await?;
        }
    }
    Ok(())
}

/// In the order of the mesh's sidecars.
fn pods(trial: &Trial<'_>) -> Vec<Pod> {
    let names = [("alice", "v1"), ("bob", "v2"), ("server", "v1"), ("server", "v2")];
    let sidecars = trial.mesh.sidecars().zip(names);
    sidecars.map(|(it, (app, version))| sidecar_pod(app, version, it.host.address).0).collect()
}

/// Two replicas race to create it and are killed. Whatever they stored must be the mesh's one root.
pub(super) async fn is_created_between_kills(bed: &Bed) -> Result<()> {
    let cluster = shop_cluster(bed).await?;
    let cart = shop_pod(&cluster, "cart", 1).await?;
    let launch = mizzen(&cluster)?;
    let launches =
        REPLICAS.map(|it| launch.clone().env("POD_NAME", it.to_string()).with_port_offset(it));
    let secret = stored::name("v1", "Secret", SYSTEM_NAMESPACE, "istio-ca-secret");
    let data = async || anyhow::Ok(cluster.get(&secret).await?.map(|it| it["data"].clone()));

    let began = Instant::now();
    drop(launches[0].start(bed).await?);
    let (start_time, first) = (began.elapsed(), number_from("MIZZEN_FIRST_SEED", 0)?);
    let (rounds, mut stored_before_the_kill) = (number_from("MIZZEN_KILLS", 20)?, 0);
    for seed in first..first + rounds {
        cluster.delete(&secret).await?;
        let mut random = fastrand::Rng::with_seed(seed);
        for doomed in [launches[0].spawn(bed)?, launches[1].spawn(bed)?] {
            sleep(start_time.mul_f64(0.75 * random.f64())).await;
            drop(doomed);
        }
        let left: Option<Value> = data().await?;
        stored_before_the_kill += u64::from(left.is_some());

        let mut planes = [launches[0].spawn(bed)?, launches[1].spawn(bed)?];
        for plane in &mut planes {
            plane.until_ready().await?;
        }
        let kept = data().await?.context("there is no CA")?;
        ensure!(left.is_none_or(|left| left == kept), "seed {seed}: the CA was replaced");
        let root = BASE64_STANDARD.decode(kept["ca-cert.pem"].as_str().context("no root")?)?;
        let root = String::from_utf8(root)?;
        until_config_map(&cluster, SYSTEM_NAMESPACE, "istio-ca-root-cert", "root-cert.pem", &root)
            .await?;
        let dial = Dial::as_pod(&cluster, &cart).await?;
        for replica in REPLICAS {
            let issued = ca::request(&dial.with_port_offset(replica), HOUR, None).await?;
            ensure!(issued.chain.last() == Some(&root), "seed {seed}: another root signed");
        }
    }
    println!("{stored_before_the_kill} of {rounds} roots were stored before the kill");
    Ok(())
}
