//! What is sent first, and what a client that reconnects is spared.

use std::time::Duration;

use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use tokio::time::advance;

use crate::support::{NOTHING, Server, request};

fn guarded_pod() -> Server {
    let mut server = Server::new();
    server.stage(ADDRESS, "pod", "policy:old").stage(AUTHORIZATION, "old", "deny").publish();
    server
}

fn replace_policy(server: &mut Server) {
    server.stage(AUTHORIZATION, "old", "").stage(ADDRESS, "pod", "policy:new");
    server.stage(AUTHORIZATION, "new", "deny").publish();
}

const MAKE_THEN_BREAK: [&str; 3] = ["Authorization +new", "Address +pod", "Authorization -old"];

#[tokio::test(start_paused = true)]
async fn an_empty_mesh_still_answers_each_type() {
    assert_eq!(Server::new().subscribed(&[]).settle(), ["Authorization", "Address"]);
}

#[tokio::test(start_paused = true)]
async fn first_addresses_wait_for_the_request_for_policies() {
    let mut client = guarded_pod().connect();
    client.send(request(ADDRESS, &[]));
    assert_eq!(client.read(), NOTHING);
    client.send(request(AUTHORIZATION, &[]));
    assert_eq!(client.read(), ["Authorization +old", "Address +pod"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_asks_for_policies_is_answered_anyway() {
    let mut client = guarded_pod().connect();
    client.send(request(ADDRESS, &[]));
    assert_eq!(client.read(), NOTHING);
    advance(Duration::from_secs(1)).await;
    assert_eq!(client.read(), ["Address +pod"]);
}

#[tokio::test(start_paused = true)]
async fn a_policy_comes_before_its_workload_and_goes_after() {
    let mut server = guarded_pod();
    let mut client = server.settled(&[]);
    replace_policy(&mut server);
    assert_eq!(client.settle(), MAKE_THEN_BREAK);
}

#[tokio::test(start_paused = true)]
async fn that_order_holds_across_a_reconnect() {
    let mut server = guarded_pod();
    let client = server.settled(&[]);
    replace_policy(&mut server);
    assert_eq!(client.reconnect(&server, &[]).settle(), MAKE_THEN_BREAK);
}

#[tokio::test(start_paused = true)]
async fn policy_does_not_wait_for_an_acknowledgement() {
    let mut server = guarded_pod();
    let mut client = server.subscribed(&[]);
    assert_eq!(client.read().len(), 2);
    replace_policy(&mut server);
    assert_eq!(client.read(), MAKE_THEN_BREAK);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_comes_to_list_a_policy_does_not_wait_either() {
    let mut server = guarded_pod();
    server.stage(ADDRESS, "other", "open").publish();
    let mut client = server.subscribed(&[]);
    assert_eq!(client.read().len(), 2);
    server.stage(ADDRESS, "other", "policy:old").publish();
    assert_eq!(client.read(), ["Address +other"]);
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_to_another_replica_gets_only_what_differs() {
    let (mut first, mut second) = (Server::new(), Server::new());
    first.fill(300, "v1");
    second.fill(301, "v1");
    second.stage(ADDRESS, "pod-7", "v2").stage(ADDRESS, "pod-8", "").publish();
    let mut client = first.settled(&[]).reconnect(&second, &[]);
    assert_eq!(client.settle(), ["Authorization", "Address +pod-300 +pod-7 -pod-8"]);
}

#[tokio::test(start_paused = true)]
async fn names_reported_without_versions_are_sent_again() {
    let server = guarded_pod();
    let mut client = server.settled(&[]);
    client.held.values_mut().for_each(|(version, _)| version.clear());
    assert_eq!(client.reconnect(&server, &[]).settle(), ["Authorization +old", "Address +pod"]);
}
