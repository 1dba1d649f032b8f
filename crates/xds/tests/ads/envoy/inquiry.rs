//! When an Envoy counts as having accepted what was due.

use std::time::Duration;

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};
use mizzen_xds::{Lag, Protocol, Standing};
use tokio::time::advance;

use super::client::Envoy;
use super::mesh::{Mesh, in_both_protocols};
use crate::inquiry::{behind, inquire, standing};

fn reject(envoy: &mut Envoy, type_url: &str, reason: &str) {
    envoy.respond(type_url, &envoy.nonces[type_url], Some(reason));
    envoy.read();
}

/// Where it stands once it has acknowledged all that comes.
fn settled(mesh: &Mesh, envoy: &mut Envoy) -> Standing {
    let inquiry = inquire(&mesh.server);
    envoy.settle();
    standing(&inquiry)
}

#[tokio::test(start_paused = true)]
async fn a_change_in_steps_is_accepted_with_the_ack_of_the_last() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(CLUSTER, "old", "").set(CLUSTER, "new", "v1").set(ROUTE, "80", "to:new").commit();
        let inquiry = inquire(&mesh.server);
        for step in ["Cluster +new", "RouteConfiguration +80", "Cluster -old"] {
            assert_eq!(envoy.read()[0], step);
            assert!(matches!(standing(&inquiry), Standing::Behind(_)), "before the ACK of {step}");
            envoy.acknowledge();
        }
        envoy.settle();
        assert_eq!(standing(&inquiry), Standing::Accepted);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_push_that_is_held_back_is_not_accepted_though_all_that_was_sent_is() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(ROUTE, "80", "to:new").commit();
        assert_eq!(settled(mesh, envoy), behind(ROUTE, Lag::Unsent));
        advance(Duration::from_secs(2)).await;
        assert_eq!(settled(mesh, envoy), Standing::Accepted);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_routes_that_a_new_listener_names_count_too() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(LISTENER, "api", "rds:81").set(ROUTE, "81", "to:old").commit();
        let inquiry = inquire(&mesh.server);
        assert_eq!(envoy.read(), ["Listener +api", "RouteConfiguration +81"]);
        envoy.respond(LISTENER, &envoy.nonces[LISTENER], None);
        envoy.read();
        assert_eq!(standing(&inquiry), behind(ROUTE, Lag::Unanswered));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_ack_of_other_news_does_not_undo_a_rejection_and_that_of_its_mending_does() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(CLUSTER, "other", "v1").commit();
        envoy.settle();
        mesh.set(ASSIGNMENT, "old", "bad").commit();
        envoy.read();
        reject(envoy, ASSIGNMENT, "no such address");
        mesh.set(ASSIGNMENT, "other", "more").commit();
        let rejected = behind(ASSIGNMENT, Lag::Rejected("no such address".into()));
        assert_eq!(settled(mesh, envoy), rejected);

        mesh.set(ASSIGNMENT, "old", "good").commit();
        let inquiry = inquire(&mesh.server);
        envoy.read();
        assert_eq!(standing(&inquiry), behind(ASSIGNMENT, Lag::Unanswered));
        envoy.settle();
        assert_eq!(standing(&inquiry), Standing::Accepted);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn what_was_rejected_along_with_a_bad_resource_goes_again_once_that_is_mended() {
    for is_accepted in [true, false] {
        let mut mesh = Mesh::new();
        mesh.set(LISTENER, "api", "rds:81").set(ROUTE, "81", "to:old").commit();
        let mut envoy = mesh.started(Protocol::Delta);
        mesh.set(ROUTE, "80", "to:old bad").set(ROUTE, "81", "to:old new").commit();
        envoy.read();
        reject(&mut envoy, ROUTE, "bad regex");

        mesh.set(ROUTE, "80", "to:old good").commit();
        let inquiry = inquire(&mesh.server);
        assert_eq!(envoy.read(), ["RouteConfiguration +80"]);
        envoy.acknowledge();
        assert_eq!(envoy.read(), ["RouteConfiguration +81"]);
        assert_eq!(standing(&inquiry), behind(ROUTE, Lag::Unanswered));
        envoy.respond(ROUTE, &envoy.nonces[ROUTE], (!is_accepted).then_some("bad too"));
        assert!(envoy.read().is_empty());
        let rejected = behind(ROUTE, Lag::Rejected("bad too".into()));
        assert_eq!(standing(&inquiry), if is_accepted { Standing::Accepted } else { rejected });
    }
}

#[tokio::test(start_paused = true)]
async fn an_envoy_that_has_yet_to_ask_for_its_listeners_has_not_accepted_them() {
    let mesh = Mesh::new();
    let mut envoy = mesh.connect(Protocol::Delta);
    envoy.subscribe(CLUSTER, &[]);
    envoy.settle();
    assert_eq!(settled(&mesh, &mut envoy), behind(LISTENER, Lag::Unasked));
    envoy.subscribe(LISTENER, &[]);
    assert_eq!(settled(&mesh, &mut envoy), Standing::Accepted);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_cluster_that_goes_before_it_is_sent_again_is_removed() {
    let mut mesh = Mesh::new();
    mesh.set(CLUSTER, "a", "v1").set(CLUSTER, "b", "v1").commit();
    let mut envoy = mesh.started(Protocol::Delta);
    mesh.set(CLUSTER, "a", "bad").set(CLUSTER, "b", "v2").commit();
    envoy.read();
    reject(&mut envoy, CLUSTER, "invalid");
    mesh.set(CLUSTER, "a", "good").commit();
    envoy.read();
    mesh.set(CLUSTER, "b", "").commit();
    assert!(envoy.settle().contains(&"Cluster -b".to_owned()));
    assert_eq!(settled(&mesh, &mut envoy), Standing::Accepted);
}
