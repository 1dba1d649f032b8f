//! Staying in step with an API server whose kinds come and go, and which pages and restarts.

mod encodings;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use mizzen_testbed::{Bed, Cluster, Crds};
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};

use crate::support::{
    ads::{Ads, News},
    mizzen,
    objects::{authorization_policy, service, service_name},
    shop_cluster, shop_pod,
};

#[test]
fn crds_may_be_absent_arrive_and_go() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.create_namespace("shop").await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;
        ads.check(ADDRESS, &cart.uid(), "workload: {name: cart}")?;

        for name in ["first", "after-reinstalling"] {
            let resource = format!("shop/{name}");
            cluster.install_crds(Crds::Schemaless).await?;
            cluster.apply_object(authorization_policy("shop", name, "{}")?).await?;
            ads.expect(AUTHORIZATION, &resource, "scope: NAMESPACE").await?;

            cluster.remove_crds(Crds::Schemaless).await?;
            ads.expect_removal(&resource).await?;
        }

        let till = shop_pod(&cluster, "till", 2).await?;
        ads.expect(ADDRESS, &till.uid(), "workload: {name: till}").await
    })
}

#[test]
fn a_route_is_read_at_the_version_that_is_served_and_done_without_if_that_is_unknown() -> Result<()>
{
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        // Gateway API 1.6 serves TCPRoutes so.
        for (kind, version) in [("TCPRoute", "v1"), ("TLSRoute", "v9")] {
            let mut definitions = Crds::Chart.definitions()?;
            definitions.retain(|definition| definition["spec"]["names"]["kind"] == kind);
            let mut only = definitions[0]["spec"]["versions"][0].clone();
            only["name"] = version.into();
            definitions[0]["spec"]["versions"] = vec![only].into();
            cluster.apply_object(definitions.remove(0)).await?;
        }
        let plane = mizzen(&cluster)?.env("MIZZEN_LOG", "mizzen_source:debug").start(bed).await?;
        plane.process.logged(&["listed tcproutes"]).await?;
        let problem = "does not serve them at v1 or v1alpha3 or v1alpha2; none has any effect";
        plane.process.logged(&["tlsroutes", problem]).await.map(drop)
    })
}

#[test]
fn the_first_answer_holds_every_page_of_a_list() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let names: Vec<String> = (0..1100).map(|number| format!("service-{number}")).collect();
        let create = async |name: &String| cluster.apply_object(service(name, "None")?).await;
        let _: Vec<_> = stream::iter(&names).map(create).buffer_unordered(8).try_collect().await?;

        let lists_before = cluster.lists_served("services").await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let ads = Ads::ztunnel().await?;
        for name in &names {
            ads.check(ADDRESS, &service_name(name), "service: {}")?;
        }
        let pages = cluster.lists_served("services").await? - lists_before;
        // One more asks only for the version of the cache.
        assert!(pages > 2.0, "the list came in {pages} pages");
        Ok(())
    })
}

#[test]
fn either_encoding_gives_the_same_records() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        encodings::agree(&cluster, cluster.client(), "protobuf").await?;
        encodings::agree(&cluster, encodings::in_json(cluster.client()), "json").await
    })
}

#[test]
fn a_relist_sends_only_the_difference() -> Result<()> {
    Bed::run(async |bed| {
        let mut cluster = shop_cluster(bed).await?;
        shop_pod(&cluster, "unchanged", 1).await?;
        let edited = shop_pod(&cluster, "edited", 2).await?;
        let deleted = shop_pod(&cluster, "deleted", 3).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;

        // The first restart breaks the watches. The second forgets the changes' history, so
        // that the only way to learn of them is a new list.
        let missed = async {
            cluster.restart_api_server(bed).await?;
            cluster.patch(&edited.object(), "metadata: {labels: {version: v2}}").await?;
            cluster.delete(&deleted.object()).await?;
            shop_pod(&cluster, "added", 4).await?;
            cluster.restart_api_server(bed).await
        };
        plane.process.while_paused(missed).await?;

        ads.expect_removal(&deleted.uid()).await?;
        let added = "Kubernetes//Pod/shop/added";
        assert_eq!(ads.take_news(), News::of(&[added, &edited.uid()], &[&deleted.uid()]));

        let sentinel = shop_pod(&cluster, "sentinel", 5).await?.uid();
        ads.expect(ADDRESS, &sentinel, "workload: {}").await?;
        assert_eq!(ads.take_news(), News::of(&[&sentinel], &[]));
        Ok(())
    })
}
