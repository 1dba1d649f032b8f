//! Coalescing, large responses and clients that stall.

use std::collections::BTreeSet;
use std::time::Duration;

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, ROUTE};
use mizzen_xds::Protocol;
use tokio::task::yield_now;
use tokio::time::{advance, sleep};
use tonic::Code;

use super::client::Envoy;
use super::mesh::{Mesh, in_both_protocols};
use crate::support::NOTHING;

fn large_route(version: u8) -> String {
    format!("to:old {version} {}", "x".repeat(200_000))
}

#[tokio::test(start_paused = true)]
async fn endpoints_coalesce_behind_their_own_acknowledgement_only() {
    in_both_protocols(async |mesh, envoy| {
        mesh.set(CLUSTER, "new", "v1").commit();
        envoy.read();
        envoy.respond(ASSIGNMENT, &envoy.nonces[ASSIGNMENT], None);
        mesh.set(ASSIGNMENT, "old", "v2").commit();
        assert_eq!(envoy.read(), ["ClusterLoadAssignment +old"]);
        for words in ["v3", "v2"] {
            mesh.set(ASSIGNMENT, "old", words).set(ASSIGNMENT, "new", words).commit();
            assert_eq!(envoy.read(), NOTHING);
        }
        advance(Duration::from_millis(1100)).await;
        assert_eq!(envoy.read(), ["ClusterLoadAssignment +new"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_large_response_leaves_whole_in_frames_of_bounded_size() {
    in_both_protocols(async |mesh, envoy| {
        for number in 0..3000 {
            mesh.set(CLUSTER, &format!("cluster-{number}"), "v1");
        }
        mesh.set(ROUTE, "80", &large_route(1)).commit();
        let sizes = Vec::from_iter(std::iter::from_fn(|| envoy.stream.chunk()).map(|it| it.len()));
        assert!(sizes.iter().all(|&size| size < 34_000) && sizes.len() < 25, "{sizes:?}");
        envoy.settle();
        assert_eq!(envoy.of(ASSIGNMENT).len(), 3001);
        assert_eq!(envoy.of(ROUTE)["80"], large_route(1));
    })
    .await;
}

/// Envoys that have each been offered a large route, and how many have begun to get it.
fn crowd(mesh: &mut Mesh, count: usize) -> (Vec<Envoy>, usize) {
    let mut envoys = Vec::from_iter((0..count).map(|_| mesh.started(Protocol::Delta)));
    mesh.set(ROUTE, "80", &large_route(1)).commit();
    let begun = envoys.iter_mut().filter_map(|envoy| envoy.stream.chunk()).count();
    (envoys, begun)
}

#[tokio::test(start_paused = true)]
async fn only_some_streams_send_large_responses_at_once_and_endpoints_pass_those_that_wait() {
    let mut mesh = Mesh::new();
    let (mut envoys, begun) = crowd(&mut mesh, 40);
    assert_eq!(begun, 32);
    mesh.set(ASSIGNMENT, "old", &"x".repeat(100_000)).set(ROUTE, "80", &large_route(2)).commit();
    assert_eq!(envoys[39].read(), ["ClusterLoadAssignment +old"]);

    let mut last = envoys.pop().unwrap();
    drop(envoys);
    for _ in 0..10 {
        yield_now().await;
    }
    assert_eq!(last.read(), ["RouteConfiguration +80"]);
    assert_eq!(last.of(ROUTE)["80"], large_route(2), "what waited is worked out afresh");
}

#[tokio::test(start_paused = true)]
async fn streams_that_are_sent_the_same_response_share_its_bytes_and_need_no_turn() {
    let mut mesh = Mesh::new();
    let protocols = [Protocol::Delta, Protocol::StateOfTheWorld].into_iter().cycle();
    let mut envoys = Vec::from_iter(protocols.take(80).map(|protocol| mesh.started(protocol)));
    let words = "x".repeat(20_000);
    mesh.set(ASSIGNMENT, "old", &words).commit();
    let last_chunk =
        |envoy: &mut Envoy| std::iter::from_fn(|| envoy.stream.chunk()).last().unwrap();
    let unread = Vec::from_iter(envoys[..40].iter_mut().map(last_chunk));
    let bodies = BTreeSet::from_iter(unread.iter().map(|chunk| chunk.as_ptr()));
    assert_eq!(bodies.len(), 4, "the first stream of each protocol, and then the others");
    for envoy in &mut envoys[40..] {
        assert_eq!(envoy.read(), ["ClusterLoadAssignment +old"]);
        assert_eq!(envoy.of(ASSIGNMENT)["old"], words);
    }
}

#[tokio::test(start_paused = true)]
async fn stalled_clients_lose_their_turns_and_resume_later() {
    let mut mesh = Mesh::new();
    let (mut envoys, _) = crowd(&mut mesh, 33);
    sleep(Duration::from_millis(600)).await;
    for position in [32, 0] {
        assert_eq!(envoys[position].read(), ["RouteConfiguration +80"]);
    }
}

#[tokio::test(start_paused = true)]
async fn closing_the_hub_ends_an_envoys_stream_cleanly() {
    in_both_protocols(async |mesh, envoy| {
        mesh.server.hub.close();
        assert_eq!(envoy.read(), NOTHING);
        assert_eq!(envoy.stream.ended.take().unwrap().code(), Code::Ok);
    })
    .await;
}
