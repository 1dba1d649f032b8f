//! The ways in which a delta client can ask: by type, on demand, and after a reconnect.

use anyhow::Result;
use mizzen_testbed::{Bed, controllers::Pod};
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION, WORKLOAD};

use crate::support::{
    ads::Ads,
    mizzen,
    objects::{authorization_policy, service, service_name},
    shop_cluster, shop_pod,
};

const NOT_READY: &str = "status: {conditions: [{type: Ready, status: 'False'}]}";

#[test]
fn the_workload_type_carries_workloads_and_no_services() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        cluster.apply_object(service("cart", "10.96.0.10")?).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;

        let mut ads = Ads::open_plaintext().await?;
        ads.watch_all(WORKLOAD, &[]).await?;
        assert_eq!(ads.names(WORKLOAD), [cart.uid()]);
        let member =
            format!("{{addresses: [10.0.0.1], services: {{{}: {{}}}}}}", service_name("cart"));
        ads.check(WORKLOAD, &cart.uid(), &member)?;

        cluster.patch(&cart.object(), NOT_READY).await?;
        ads.expect(WORKLOAD, &cart.uid(), "status: UNHEALTHY").await?;
        cluster.delete(&cart.object()).await?;
        ads.expect_removal(&cart.uid()).await
    })
}

#[test]
fn an_on_demand_client_gets_what_it_asks_for_and_its_own_node() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let local = shop_pod(&cluster, "local", 1).await?;
        let [named, aliased, backend, unasked, late] =
            [("named", 2), ("aliased", 3), ("backend", 4), ("unasked", 5), ("late", 6)]
                .map(|(name, number)| Pod::new("shop", name, [10, 0, 0, number]).on_node("far"));
        for pod in [&named, &aliased, &backend, &unasked] {
            cluster.apply_object(pod.object()).await?;
        }
        cluster.apply_object(service("backend", "10.96.0.10")?).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::open_plaintext().await?;

        ads.subscribe(ADDRESS, &["*"], &["*"])?;
        ads.expect(ADDRESS, &local.uid(), "workload: {name: local}").await?;
        ads.subscribe(ADDRESS, &[&named.uid()], &[])?;
        ads.expect(ADDRESS, &named.uid(), "workload: {name: named}").await?;
        ads.subscribe(ADDRESS, &["/10.0.0.3"], &[])?;
        ads.expect(ADDRESS, &aliased.uid(), "workload: {name: aliased}").await?;
        ads.subscribe(ADDRESS, &["/10.96.0.10"], &[])?;
        ads.expect(ADDRESS, &service_name("backend"), "service: {name: backend}").await?;
        ads.expect(ADDRESS, &backend.uid(), "workload: {name: backend}").await?;
        for miss in ["/10.0.0.99", &late.uid()] {
            ads.subscribe(ADDRESS, &[miss], &[])?;
            ads.expect_removal(miss).await?;
        }
        ads.check(ADDRESS, &unasked.uid(), "null")?;

        // Changes follow the subscription, and a miss is still a subscription.
        ads.take_news();
        cluster.patch(&unasked.object(), NOT_READY).await?;
        cluster.patch(&aliased.object(), NOT_READY).await?;
        cluster.apply_object(late.object()).await?;
        let neighbour = shop_pod(&cluster, "neighbour", 7).await?;
        ads.expect(ADDRESS, &aliased.uid(), "workload: {status: UNHEALTHY}").await?;
        ads.expect(ADDRESS, &late.uid(), "workload: {name: late}").await?;
        ads.expect(ADDRESS, &neighbour.uid(), "workload: {name: neighbour}").await?;
        let changed = [&aliased, &late, &neighbour].map(Pod::uid);
        assert_eq!(ads.take_news().sent, changed.into());
        Ok(())
    })
}

#[test]
fn a_client_that_reconnects_learns_what_went_away() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let kept = shop_pod(&cluster, "kept", 1).await?;
        let gone = shop_pod(&cluster, "gone", 2).await?;
        let policy = cluster.apply_object(authorization_policy("shop", "gone", "{}")?).await?;
        let launch = mizzen(&cluster)?;
        let plane = launch.start(bed).await?;
        let before = Ads::ztunnel().await?;

        drop(plane);
        cluster.delete(&gone.object()).await?;
        cluster.delete(&policy).await?;
        let _plane = launch.start(bed).await?;

        let mut ads = Ads::open_plaintext().await?;
        ads.watch_all(ADDRESS, &before.names(ADDRESS)).await?;
        ads.watch_all(AUTHORIZATION, &before.names(AUTHORIZATION)).await?;
        assert_eq!(ads.take_news().removed, [gone.uid(), "shop/gone".into()].into());
        assert_eq!(ads.get(ADDRESS, &kept.uid()), before.get(ADDRESS, &kept.uid()));
        Ok(())
    })
}

#[test]
fn a_reconnect_may_list_every_name_of_a_large_mesh() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;

        let name = |number| {
            format!("Kubernetes//Pod/order-fulfilment/warehouse-dispatcher-5d8f7c9b64-{number}")
        };
        let known: Vec<String> = (0..80_000).map(name).collect();
        assert!(known.concat().len() > 4 << 20, "the request must pass gRPC's usual limit");

        let mut ads = Ads::open_plaintext().await?;
        ads.watch_all(ADDRESS, &known).await?;
        ads.check(ADDRESS, &cart.uid(), "workload: {name: cart}")?;
        assert!(ads.take_news().removed == known.into_iter().collect(), "not all were removed");
        Ok(())
    })
}
