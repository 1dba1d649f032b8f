//! Objects that no webhook or schema has checked.

use anyhow::Result;
use mizzen_testbed::{Bed, Crds};
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};

use crate::support::{
    ads::{Ads, News},
    mizzen,
    objects::{authorization_policy, mesh_config, peer_authentication, service_entry},
    shop_cluster_with, shop_pod,
};

#[test]
fn a_malformed_object_is_named_and_costs_no_other() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster_with(bed, Crds::Schemaless).await?;
        let entry = async |name: &str, port: &str| {
            let ports = format!("[{{name: tcp, protocol: TCP, number: {port}}}]");
            let spec = format!("{{hosts: [{name}.example], ports: {ports}}}");
            cluster.apply_object(service_entry(name, &spec)?).await
        };
        entry("listed-badly", "eighty").await?;
        entry("listed-well", "80").await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;
        ads.check(ADDRESS, "shop/listed-well.example", "service: {ports: [{servicePort: 80}]}")?;
        plane.process.logged(&["shop/listed-badly", "ports[0].number"]).await?;

        entry("watched-badly", "[80]").await?;
        entry("watched-well", "80").await?;
        ads.expect(ADDRESS, "shop/watched-well.example", "service: {}").await?;
        plane.process.logged(&["shop/watched-badly", "ports[0].number"]).await?;

        entry("listed-badly", "81").await?;
        ads.expect(ADDRESS, "shop/listed-badly.example", "service: {ports: [{servicePort: 81}]}")
            .await
    })
}

#[test]
fn a_malformed_authorization_policy_denies_all_in_its_scope() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster_with(bed, Crds::Schemaless).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let till = shop_pod(&cluster, "till", 2).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;

        let spec =
            "{selector: {matchLabels: {app: cart}}, action: DENY, rules: [{from: everyone}]}";
        cluster.apply_object(authorization_policy("shop", "broken", spec)?).await?;
        ads.expect(ADDRESS, &cart.uid(), "workload: {authorizationPolicies: [shop/broken]}")
            .await?;
        // A group with no rules matches every connection.
        ads.check(AUTHORIZATION, "shop/broken", "{action: DENY, groups: [{rules: null}]}")?;
        ads.check(ADDRESS, &till.uid(), "workload: {authorizationPolicies: null}")?;
        plane.process.logged(&["shop/broken", "rules[0].from"]).await.map(drop)
    })
}

#[test]
fn a_malformed_peer_authentication_is_strict() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster_with(bed, Crds::Schemaless).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        cluster.apply_object(peer_authentication("shop", "broken", "mtls: {mode: LAX}")?).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let ads = Ads::ztunnel().await?;

        let strict = "istio-system/istio_converted_static_strict";
        ads.check(
            ADDRESS,
            &cart.uid(),
            &format!("workload: {{authorizationPolicies: [{strict}]}}"),
        )?;
        let no_peer = "[{rules: [{matches: [{notPrincipals: [{presence: {}}]}]}]}]";
        ads.check(AUTHORIZATION, strict, &format!("{{action: DENY, groups: {no_peer}}}"))?;
        plane.process.logged(&["shop/broken", "mtls.mode"]).await.map(drop)
    })
}

#[test]
fn a_broken_mesh_config_leaves_the_last_good_one_in_force() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster_with(bed, Crds::Schemaless).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        cluster.apply_object(mesh_config("istio", "trustDomain: good.example")).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;

        cluster.apply_object(mesh_config("istio", "trustDomain: [not, text]")).await?;
        plane.process.logged(&["istio-system/istio", "trustDomain"]).await?;
        let till = shop_pod(&cluster, "till", 2).await?;
        ads.expect(ADDRESS, &till.uid(), "workload: {trustDomain: good.example}").await?;
        assert_eq!(ads.take_news(), News::of(&[&till.uid()], &[]));

        cluster.apply_object(mesh_config("istio", "trustDomain: mended.example")).await?;
        ads.expect(ADDRESS, &cart.uid(), "workload: {trustDomain: mended.example}").await
    })
}
