//! Replicas and revisions that share a cluster.

mod beside_istiod;

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{Bed, Cluster, SYSTEM_NAMESPACE, control_plane::Launch, wait};
use serde_json::Value;

use crate::{
    certificates::webhook_roots::injector,
    statuses::{until_addresses, until_conditions},
    support::{
        ca::{self, HOUR},
        dial::Dial,
        objects::{authorization_policy, service_entry},
        shop_cluster, shop_pod,
        stored::{self, mizzen_with_least_rights},
    },
};

const SECOND_REPLICA: u16 = 100;

fn replica(launch: &Launch, name: &str) -> Launch {
    launch.clone().env("POD_NAME", name).env("MIZZEN_LOCK_DURATION", "4s")
}

/// The record of each lock, in the form of a Lease's spec.
async fn locks(cluster: &Cluster) -> Result<Vec<Value>> {
    let get = async |version, kind, name| {
        let lock = cluster.get(&stored::name(version, kind, SYSTEM_NAMESPACE, name)).await?;
        lock.with_context(|| format!("there is no {name}"))
    };
    let mut records = Vec::new();
    for name in ["istio-namespace-controller-election", "istio-ip-autoallocate"] {
        let annotations = &get("v1", "ConfigMap", name).await?["metadata"]["annotations"];
        let record = annotations["control-plane.alpha.kubernetes.io/leader"].as_str();
        records.push(serde_json::from_str(record.context("no record")?)?);
    }
    records
        .push(get("coordination.k8s.io/v1", "Lease", "istio-status-leader").await?["spec"].take());
    Ok(records)
}

async fn until_all_held_by(cluster: &Cluster, holder: &str) -> Result<Vec<Value>> {
    wait::until(&format!("{holder:?} to hold every lock"), async || {
        let locks = locks(cluster).await?;
        ensure!(locks.iter().all(|lock| lock["holderIdentity"] == holder), "{locks:?}");
        Ok(locks)
    })
    .await
}

/// Gives each lock's holder something to write. The `number`th call expects the `number`th address.
async fn every_writer_works(cluster: &Cluster, number: u8) -> Result<()> {
    let name = format!("work-{number}");
    cluster.create_namespace(&name).await?;
    let entry = service_entry(&name, &format!("{{hosts: [{name}.example], resolution: DNS}}"))?;
    let entry = cluster.apply_object(entry).await?;
    let policy = cluster.apply_object(authorization_policy("shop", &name, "rules: [{}]")?).await?;

    assert_eq!(cluster.root_certificate(&name).await?, cluster.root_certificate("shop").await?);
    let [v4, v6] =
        ["240.240.0.", "2001:2::"].map(|range| format!("{name}.example={range}{number}"));
    until_addresses(cluster, &entry, &[&v4, &v6]).await?;
    until_conditions(cluster, &policy, &["ZtunnelAccepted True Accepted 1"]).await.map(drop)
}

#[test]
fn two_replicas_agree_on_one_ca_and_one_takes_over_from_the_other() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let launch = mizzen_with_least_rights(bed, &cluster).await?;
        let launches =
            [replica(&launch, "a"), replica(&launch, "b").with_port_offset(SECOND_REPLICA)];
        let mut planes = [launches[0].spawn(bed)?, launches[1].spawn(bed)?];
        for plane in &mut planes {
            plane.until_ready().await?;
        }

        let root = cluster.root_certificate("shop").await?;
        let dial = Dial::as_pod(&cluster, &cart).await?;
        for dial in [dial.with_port_offset(SECOND_REPLICA), dial] {
            assert_eq!(ca::request(&dial, HOUR, None).await?.chain.last(), Some(&root));
        }
        every_writer_works(&cluster, 1).await?;

        let leader = locks(&cluster).await?.remove(0)["holderIdentity"].take();
        let [a, b] = planes;
        let (mut killed, survivor, name) = if leader == "a" { (a, b, "b") } else { (b, a, "a") };
        let leads = "leading istio-namespace-controller-election";
        assert!(killed.process.log()?.contains(leads) && !survivor.process.log()?.contains(leads));
        killed.process.kill();
        every_writer_works(&cluster, 2).await?;
        until_all_held_by(&cluster, name).await?;

        assert!(!survivor.process.log()?.contains("forbidden"));
        survivor.terminate().await?;
        assert!(locks(&cluster).await?.iter().all(|lock| lock["holderIdentity"] == ""));
        Ok(())
    })
}

#[test]
fn the_default_revision_takes_the_locks_from_another() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let launch = mizzen_with_least_rights(bed, &cluster).await?;
        let canary = replica(&launch, "canary").env("REVISION", "canary").start(bed).await?;
        until_all_held_by(&cluster, "canary").await?;
        cluster.apply_object(injector("istio-revision-tag-default", "default")).await?;
        let _stable =
            replica(&launch, "stable").with_port_offset(SECOND_REPLICA).start(bed).await?;
        until_all_held_by(&cluster, "stable").await?;
        canary.process.logged(&["no longer leading istio-status-leader"]).await.map(drop)
    })
}
