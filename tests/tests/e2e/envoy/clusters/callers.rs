//! Each cluster vouches for its own callers, and for no others.

use anyhow::Result;
use mizzen_testbed::{SYSTEM_NAMESPACE, controllers::Pod, wait};
use mizzen_wire::type_url::SECRET;
use tonic::Code;

use super::{Clusters, EAST};
use crate::{
    certificates::test_ca::TestCa,
    secrets::{BINDING, OWN, ROLE, expect_key},
    support::{
        ads::Ads,
        ca::{self, HOUR},
        dial::{Dial, refusal},
        tls::Leaf,
    },
};

const LOCAL: &str = "Kubernetes";

pub(super) async fn check(clusters: &Clusters<'_>) -> Result<()> {
    let (local, east, tls) = (clusters.local(), &clusters.east, Dial::tls(clusters.local()).await?);
    let near = tls.with_token(local.token("shop", "edge", None).await?);
    let far = tls.with_token(east.token("shop", "edge", None).await?).in_cluster(EAST);

    // Each token is accepted first, so that a shared memory of verdicts would show.
    for dial in [&near, &far, &far.in_cluster("orient")] {
        ca::request(dial, HOUR, None).await?;
    }
    for dial in [near.in_cluster(EAST), far.in_cluster(LOCAL), far.in_cluster("north")] {
        assert_eq!(refusal(ca::request(&dial, HOUR, None).await)?, Code::Unauthenticated);
    }
    // It would turn ready with none of its own cluster's pods.
    let ztunnel = Ads::open(&far, "shop", "edge").await?.synced().await;
    let complaint = ztunnel.err().map(|error| format!("{error:#}")).unwrap_or_default();
    assert!(complaint.contains("a control plane of its own in east"), "{complaint}");
    impersonation(clusters, &tls).await?;
    secrets(clusters, &near, &far).await
}

/// Both clusters have a node of the same name, and `alice` runs only on the local one.
async fn impersonation(clusters: &Clusters<'_>, tls: &Dial) -> Result<()> {
    let ztunnel = Pod::new(SYSTEM_NAMESPACE, "ztunnel", [10, 0, 9, 1]);
    clusters.east.apply_object(ztunnel.object()).await?;
    let token = clusters.east.token(SYSTEM_NAMESPACE, "ztunnel", Some("ztunnel")).await?;
    let dial = tls.with_token(token).in_cluster(EAST);
    let ask = async |account: &str| {
        ca::request(&dial, HOUR, Some(&Pod::new("shop", account, [0; 4]).spiffe_id())).await
    };
    wait::until("a certificate for a neighbour", async || ask("server").await).await?;
    assert_eq!(refusal(ask("alice").await)?, Code::Unauthenticated);
    Ok(())
}

/// Each router claims to be in the other's cluster.
async fn secrets(clusters: &Clusters<'_>, near: &Dial, far: &Dial) -> Result<()> {
    let (local, east, ca) = (clusters.local(), &clusters.east, TestCa::root("public")?);
    let (near_leaf, far_leaf) = (Leaf::of(&ca, "near")?, Leaf::of(&ca, "far")?);
    local.apply_object(near_leaf.secret("shop", "site")).await?;
    east.apply_object(far_leaf.secret("shop", "site")).await?;
    let rights = format!("{ROLE}\n---\n{BINDING}");
    east.apply(&rights).await?;
    let router = async |dial: &Dial, claim: &str| {
        let mut ads = Ads::open(dial, "shop", "edge").await?.of_kind("router").claiming(claim);
        ads.subscribe(SECRET, &[OWN], &[])?;
        anyhow::Ok(ads)
    };

    let mut far = router(far, LOCAL).await?;
    expect_key(&mut far, OWN, &far_leaf).await?;
    let mut near = router(near, EAST).await?;
    near.expect_removal(OWN).await?;
    local.apply(&rights).await?;
    expect_key(&mut near, OWN, &near_leaf).await?;

    east.delete(&far_leaf.secret("shop", "site")).await?;
    expect_key(&mut far, OWN, &near_leaf).await
}
