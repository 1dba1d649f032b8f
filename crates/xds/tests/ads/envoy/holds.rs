//! Make before break.

use std::time::Duration;

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};
use mizzen_xds::{Protocol, Role};
use tokio::time::advance;

use super::client::Envoy;
use super::mesh::{Mesh, in_both_protocols};
use crate::support::NOTHING;

const NEW_CLUSTER: [&str; 2] = ["Cluster +new", "ClusterLoadAssignment +new"];
const NEW_ROUTE: &str = "RouteConfiguration +80";

fn replace_cluster(mesh: &mut Mesh) -> &mut Mesh {
    mesh.set(CLUSTER, "old", "").set(CLUSTER, "new", "v1")
}

/// Nothing comes until just before `millis` have passed. Gives what comes just after.
async fn after(millis: u64, envoy: &mut Envoy) -> Vec<String> {
    assert_eq!(envoy.read(), NOTHING);
    advance(Duration::from_millis(millis - 5)).await;
    assert_eq!(envoy.read(), NOTHING);
    advance(Duration::from_millis(10)).await;
    envoy.read()
}

#[tokio::test(start_paused = true)]
async fn a_move_to_a_new_cluster_takes_each_step_after_the_last_is_acknowledged() {
    in_both_protocols(async |mesh, envoy| {
        replace_cluster(mesh).set(ROUTE, "80", "to:new").commit();
        assert_eq!(envoy.read(), NEW_CLUSTER);
        envoy.acknowledge();
        assert_eq!(envoy.read(), [NEW_ROUTE]);
        envoy.acknowledge();
        assert_eq!(envoy.settle(), ["Cluster -old"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn each_step_waits_at_most_five_seconds() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(CLUSTER, "new", "v1").set(ROUTE, "80", "to:new").commit();
        assert_eq!(envoy.read(), NEW_CLUSTER);
        assert_eq!(after(5000, envoy).await, [NEW_ROUTE]);
        mesh.set(CLUSTER, "old", "").commit();
        assert_eq!(after(5000, envoy).await, ["Cluster -old"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_route_that_arrives_before_its_cluster_waits_for_it() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(ROUTE, "80", "to:new").commit();
        assert_eq!(after(900, envoy).await, NOTHING);
        replace_cluster(mesh).commit();
        assert_eq!(envoy.read(), NEW_CLUSTER);
        assert_eq!(after(900, envoy).await, NOTHING);
        assert_eq!(envoy.settle(), [NEW_ROUTE, "Cluster -old"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_goes_before_its_route_is_kept_with_its_endpoints() {
    in_both_protocols(async |mesh, envoy| {
        replace_cluster(mesh).commit();
        assert_eq!(envoy.settle(), NEW_CLUSTER);
        assert_eq!(after(900, envoy).await, NOTHING);
        mesh.set(ROUTE, "80", "to:new").commit();
        assert_eq!(envoy.read(), [NEW_ROUTE]);
        assert_eq!(after(900, envoy).await, NOTHING);
        assert_eq!(envoy.of(ASSIGNMENT)["old"], "some");
        assert_eq!(envoy.settle(), ["Cluster -old"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_half_whose_other_half_never_comes_goes_after_a_second() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(ROUTE, "80", "to:old to:never").commit();
        assert_eq!(after(1000, envoy).await, [NEW_ROUTE]);
        envoy.acknowledge();
        mesh.set(ROUTE, "80", "to:old to:never v2").commit();
        assert_eq!(envoy.settle(), [NEW_ROUTE], "what dangled before holds nothing up");
        mesh.set(CLUSTER, "old", "").commit();
        assert_eq!(after(1000, envoy).await, ["Cluster -old"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_nothing_uses_goes_at_once_and_delays_no_other_route() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(CLUSTER, "new", "v1").set(ROUTE, "80", "to:old v2").commit();
        assert_eq!(envoy.read(), ["Cluster +new", NEW_ROUTE, "ClusterLoadAssignment +new"]);
        envoy.settle();
        mesh.set(CLUSTER, "new", "").commit();
        assert_eq!(envoy.read(), ["Cluster -new"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_rejected_route_keeps_the_old_cluster_and_a_rejected_cluster_holds_no_route() {
    in_both_protocols(async |mesh, envoy| {
        replace_cluster(mesh).set(ROUTE, "80", "to:new").commit();
        assert_eq!(envoy.read(), NEW_CLUSTER);
        envoy.respond(CLUSTER, &envoy.nonces[CLUSTER], Some("bad"));
        assert_eq!(envoy.read(), [NEW_ROUTE]);
        envoy.respond(ROUTE, &envoy.nonces[ROUTE], Some("bad"));
        assert_eq!(after(5000, envoy).await, ["Cluster -old"]);
        assert!(mesh.server.metrics().contains(r#"rejections_total{type="RouteConfiguration"} 1"#));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn outbound_listeners_wait_for_clusters_and_are_spaced_while_inbound_ones_never_wait() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(CLUSTER, "new", "v1").set(LISTENER, "tcp", "to:new");
        mesh.set(LISTENER, "inbound", "deny to:new").commit();
        assert_eq!(envoy.read(), ["Cluster +new", "Listener +inbound", NEW_CLUSTER[1]]);
        mesh.set(CLUSTER, "own", "v1").set(LISTENER, "inbound", "audit to:own").commit();
        assert_eq!(envoy.read()[..2], ["Cluster +own", "Listener +inbound"]);
        assert_eq!(envoy.settle(), ["Listener +tcp"]);

        mesh.set(LISTENER, "tcp", "to:new v2").commit();
        assert_eq!(envoy.settle(), ["Listener +tcp"]);
        mesh.set(LISTENER, "tcp", "to:new v3").set(LISTENER, "inbound", "allow").commit();
        assert_eq!(envoy.settle(), ["Listener +inbound"]);
        mesh.set(LISTENER, "tcp", "to:new v4").commit();
        assert_eq!(after(500, envoy).await, ["Listener +tcp"]);
        assert_eq!(envoy.of(LISTENER)["tcp"], "to:new v4");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_listeners_of_a_gateway_never_wait_though_they_say_they_are_outbound() {
    let mut mesh = Mesh::new();
    let mut envoy = mesh.connect_as(Protocol::Delta, Role::Gateway);
    for type_url in [CLUSTER, LISTENER] {
        envoy.subscribe(type_url, &[]);
        envoy.settle();
    }
    mesh.set(CLUSTER, "new", "v1").set(LISTENER, "tcp", "to:new").commit();
    assert_eq!(envoy.read()[..2], ["Cluster +new", "Listener +tcp"]);
    for words in ["deny to:new", "allow to:new", "audit to:never"] {
        mesh.set(LISTENER, "tcp", words).commit();
        assert_eq!(envoy.read(), ["Listener +tcp"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_cluster_is_followed_by_its_unchanged_endpoints() {
    in_both_protocols(async |mesh, envoy| {
        for version in ["v2", "v3"] {
            mesh.set(CLUSTER, "old", version).commit();
            assert_eq!(envoy.read(), ["Cluster +old", "ClusterLoadAssignment +old"]);
            envoy.respond(CLUSTER, &envoy.nonces[CLUSTER], None);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_move_made_while_the_proxy_was_away_is_ordered_too() {
    let mut mesh = Mesh::new();
    let mut envoy = mesh.started(Protocol::Delta);
    replace_cluster(&mut mesh).set(ROUTE, "80", "to:new").commit();
    envoy.reconnect(&mesh, &[CLUSTER, ASSIGNMENT, LISTENER, ROUTE]);
    let steps = ["Cluster +new", "ClusterLoadAssignment", "Listener", NEW_CLUSTER[1]];
    assert_eq!(envoy.read(), steps);
    assert_eq!(envoy.settle(), [NEW_ROUTE, "Cluster -old"]);
}
