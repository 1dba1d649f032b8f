//! Coalescing, sharing, and clients that are slow or unhappy.

use std::time::Duration;

use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use mizzen_wire::google::rpc::Status;
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use tokio::time::advance;
use tonic::Code;

use crate::support::{Client, NOTHING, Server, request};

/// The client has been sent `a` and has not acknowledged it.
fn awaiting_acknowledgement() -> (Server, Client) {
    let mut server = Server::new();
    let mut client = server.settled(&[]);
    server.stage(ADDRESS, "a", "v1").publish();
    assert_eq!(client.read(), ["Address +a"]);
    (server, client)
}

#[tokio::test(start_paused = true)]
async fn changes_coalesce_until_the_last_response_is_acknowledged() {
    let (mut server, mut client) = awaiting_acknowledgement();
    for (name, body) in [("b", "v1"), ("b", "v2"), ("a", "")] {
        server.stage(ADDRESS, name, body).publish();
        client.send(DeltaDiscoveryRequest { response_nonce: "1".into(), ..request(ADDRESS, &[]) });
        assert_eq!(client.read(), NOTHING);
    }
    assert_eq!(client.settle(), ["Address +b -a"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_acknowledgement_does_not_freeze_a_client() {
    let (mut server, mut client) = awaiting_acknowledgement();
    server.stage(ADDRESS, "b", "v1").publish();
    assert_eq!(client.read(), NOTHING);
    advance(Duration::from_secs(2)).await;
    assert_eq!(client.read(), ["Address +b"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_is_undone_sends_nothing() {
    let (mut server, mut client) = awaiting_acknowledgement();
    server.stage(ADDRESS, "a", "v2").stage(ADDRESS, "b", "v1").publish();
    server.stage(ADDRESS, "a", "v1").stage(ADDRESS, "b", "").publish();
    assert_eq!(client.settle(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_counted_and_not_retried_and_what_follows_is_sent() {
    let (mut server, mut client) = awaiting_acknowledgement();
    client.send(DeltaDiscoveryRequest {
        response_nonce: client.nonces[ADDRESS].clone(),
        error_detail: Some(Status { message: "€".repeat(1000), ..Default::default() }),
        ..request(ADDRESS, &[])
    });
    assert_eq!(client.read(), NOTHING);
    assert!(server.metrics().contains(r#"xds_rejections_total{type="Address"} 1"#));
    server.stage(ADDRESS, "a", "v2").publish();
    assert_eq!(client.read(), ["Address +a"]);
}

#[tokio::test(start_paused = true)]
async fn churn_is_paced_and_policy_is_not() {
    let (mut server, _client) = awaiting_acknowledgement();
    let mut release = |type_url, body: &str| {
        server.stage(type_url, "a", body);
        server.publisher.release(server.now)
    };
    assert!((2..10).any(|version| release(ADDRESS, &format!("v{version}")).is_some()));
    assert_eq!(release(ADDRESS, "policy:a"), None);
    assert_eq!(release(AUTHORIZATION, "deny"), None);
}

#[tokio::test(start_paused = true)]
async fn connections_share_the_bytes_of_full_responses_and_of_changes() {
    let mut server = Server::new();
    server.fill(1000, "v1");
    let mut clients = [(); 2].map(|()| server.subscribed(&[]));
    for next in ["v2", "v3"] {
        let [first, second] =
            clients.each_mut().map(|client| Vec::from_iter(std::iter::from_fn(|| client.chunk())));
        let own = first.iter().zip(&second).filter(|(one, other)| one.as_ptr() != other.as_ptr());
        assert!(own.map(|(chunk, _)| chunk.len()).sum::<usize>() < 200, "only heads are copies");
        assert!((3..20).contains(&first.len()), "small resources are joined into a few chunks");
        clients.iter_mut().for_each(|client| drop(client.settle()));
        server.fill(500, next);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_queued_for_a_client_that_does_not_read() {
    let mut server = Server::new();
    let mut stalled = server.settled(&[]);
    (0..100).for_each(|version| server.fill(2, &format!("v{version}")));
    assert!(server.metrics().contains(r#"xds_responses_total{type="Address"} 1"#));
    assert_eq!(stalled.settle(), ["Address +pod-0 +pod-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_too_far_behind_is_told_to_reconnect_and_delays_nobody() {
    let mut server = Server::new();
    let (mut stalled, mut prompt) = (server.settled(&[]), server.settled(&[]));
    for version in 0..20 {
        server.fill(1000, &format!("v{version}"));
        assert_eq!(prompt.settle().len(), 1);
    }
    assert_eq!(stalled.read(), NOTHING);
    assert_eq!(stalled.ended.unwrap().code(), Code::Unavailable);
    assert!(server.metrics().contains("xds_streams 1"));
}

#[tokio::test(start_paused = true)]
async fn closing_the_hub_ends_streams_cleanly() {
    let (server, mut client) = awaiting_acknowledgement();
    server.hub.close();
    assert_eq!(client.read(), NOTHING);
    assert_eq!(client.ended.unwrap().code(), Code::Ok);
}
