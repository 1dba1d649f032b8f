//! Which objects a control plane takes as its own.

use anyhow::Result;
use mizzen_testbed::{Bed, controllers::Pod};
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use serde_json::json;

use crate::support::{
    ads::Ads,
    mizzen,
    objects::{authorization_policy, mesh_config},
    shop_cluster, shop_pod,
};

#[test]
fn discovery_selectors_follow_namespace_labels_and_mesh_config() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        cluster.apply_object(authorization_policy("shop", "closed", "{}")?).await?;
        let system = "{matchLabels: {kubernetes.io/metadata.name: istio-system}}";
        let selecting = |team: &str| {
            let selectors =
                format!("discoverySelectors: [{system}, {{matchLabels: {{team: {team}}}}}]");
            mesh_config("istio", &selectors)
        };
        cluster.apply_object(selecting("sales")).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;
        assert_eq!(ads.names(ADDRESS), [""; 0]);
        assert_eq!(ads.names(AUTHORIZATION), [""; 0]);

        let shop = cluster.create_namespace("shop").await?;
        cluster.patch(&shop, "metadata: {labels: {team: sales}}").await?;
        ads.expect(ADDRESS, &cart.uid(), "workload: {name: cart}").await?;
        ads.expect(AUTHORIZATION, "shop/closed", "name: closed").await?;

        let depot = cluster.create_namespace("depot").await?;
        cluster.patch(&depot, "metadata: {labels: {team: stock}}").await?;
        let crane = Pod::new("depot", "crane", [10, 0, 0, 2]);
        cluster.apply_object(crane.object()).await?;
        cluster.apply_object(selecting("stock")).await?;
        ads.expect(ADDRESS, &crane.uid(), "workload: {name: crane}").await?;
        ads.expect_removal(&cart.uid()).await?;
        ads.expect_removal("shop/closed").await?;

        cluster.patch(&depot, "metadata: {labels: {team: null}}").await?;
        ads.expect(ADDRESS, &crane.uid(), "null").await
    })
}

#[test]
fn a_revision_reads_its_own_config_and_what_is_unlabelled() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        cluster.apply_object(mesh_config("istio", "trustDomain: stable.example")).await?;
        cluster.apply_object(mesh_config("istio-canary", "trustDomain: canary.example")).await?;
        let policy = |name| authorization_policy("shop", name, "{}");
        cluster.apply_object(policy("unlabelled")?).await?;
        for revision in ["canary", "stable"] {
            let mut labelled = policy(revision)?;
            labelled["metadata"]["labels"] = json!({"istio.io/rev": revision});
            cluster.apply_object(labelled).await?;
        }

        let _plane = mizzen(&cluster)?.env("REVISION", "canary").start(bed).await?;
        let mut ads = Ads::ztunnel().await?;
        assert_eq!(ads.names(AUTHORIZATION), ["shop/canary", "shop/unlabelled"]);
        ads.check(ADDRESS, &cart.uid(), "workload: {trustDomain: canary.example}")?;

        cluster.patch(&policy("stable")?, "metadata: {labels: {istio.io/rev: canary}}").await?;
        ads.expect(AUTHORIZATION, "shop/stable", "name: stable").await?;
        cluster.patch(&policy("canary")?, "metadata: {labels: {istio.io/rev: stable}}").await?;
        ads.expect_removal("shop/canary").await
    })
}
