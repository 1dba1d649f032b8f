//! Clients that ask for addresses one at a time.

use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};

use crate::support::{Client, DESCRIBED, NOTHING, Server, request};

fn unsubscribing(name: &str, subscribe: &[&str]) -> DeltaDiscoveryRequest {
    DeltaDiscoveryRequest {
        resource_names_unsubscribe: vec![name.into()],
        ..request(ADDRESS, subscribe)
    }
}

fn shop() -> (Server, Client) {
    let mut server = Server::new();
    server.stage(ADDRESS, "service", "alias:/vip").stage(ADDRESS, "local", "node:here");
    server.stage(ADDRESS, "backend", "alias:/ip parent:service");
    server.stage(ADDRESS, "stranger", "node:there").publish();
    let mut client = server.connect();
    client.send(unsubscribing("*", &["*"]));
    client.send(request(AUTHORIZATION, &[]));
    assert_eq!(client.settle(), ["Authorization", "Address +local"]);
    (server, client)
}

fn ask(client: &mut Client, name: &str) -> Vec<String> {
    client.send(request(ADDRESS, &[name]));
    client.settle()
}

#[tokio::test(start_paused = true)]
async fn resources_are_indexed_only_once_a_client_asks_by_name() {
    let mut server = Server::new();
    server.stage(ADDRESS, "service", "alias:/vip").publish();
    let mut client = server.settled(&[]);
    server.stage(ADDRESS, "backend", "parent:service").publish();
    assert_eq!(client.settle(), ["Address +backend"]);
    assert_eq!(DESCRIBED.get(), 0);
    ask(&mut client, "/vip");
    assert_eq!(DESCRIBED.get(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_service_brings_its_workloads_by_name_or_by_alias() {
    for name in ["service", "/vip"] {
        let (mut server, mut client) = shop();
        assert_eq!(ask(&mut client, name), ["Address +backend +service"]);
        server.stage(ADDRESS, "later", "parent:service").stage(ADDRESS, "stranger", "v2").publish();
        assert_eq!(client.settle(), ["Address +later"]);
    }
}

#[tokio::test(start_paused = true)]
async fn every_question_is_answered_and_the_answer_names_its_alias() {
    let (_server, mut client) = shop();
    for _ in 0..2 {
        client.send(request(ADDRESS, &["/ip"]));
        let [resource] = &client.response().unwrap().resources[..] else { panic!("not one") };
        assert_eq!((&*resource.name, &*resource.aliases), ("backend", &["/ip".to_owned()][..]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_is_a_removal_and_is_made_good_later() {
    let (mut server, mut client) = shop();
    assert_eq!(ask(&mut client, "/new"), ["Address -/new"]);
    server.stage(ADDRESS, "late", "alias:/new").publish();
    assert_eq!(client.settle(), ["Address +late"]);
}

#[tokio::test(start_paused = true)]
async fn what_a_client_holds_is_followed_after_its_reason_has_gone() {
    let (mut server, mut client) = shop();
    server.stage(ADDRESS, "local", "node:there").publish();
    assert_eq!(client.settle(), ["Address +local"]);
    server.stage(ADDRESS, "local", "").stage(ADDRESS, "stranger", "").publish();
    assert_eq!(client.settle(), ["Address -local"]);
}

#[tokio::test(start_paused = true)]
async fn unsubscribing_stops_a_service_and_its_workloads() {
    let (mut server, mut client) = shop();
    ask(&mut client, "/vip");
    client.send(unsubscribing("/vip", &[]));
    assert_eq!(client.settle(), NOTHING);
    server.stage(ADDRESS, "service", "v2").stage(ADDRESS, "backend", "parent:service").publish();
    assert_eq!(client.settle(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn the_wildcard_may_come_and_go_and_names_outlast_it() {
    let (mut server, mut client) = shop();
    assert_eq!(ask(&mut client, "*"), ["Address +backend +local +service +stranger"]);
    for (name, answer) in [("stranger", "Address +stranger"), ("absent", "Address -absent")] {
        assert_eq!(ask(&mut client, name), [answer]);
        client.send(unsubscribing(name, &[]));
        assert_eq!(client.settle(), [answer], "whether the wildcard covers it");
    }
    ask(&mut client, "backend");
    client.send(unsubscribing("*", &[]));
    assert_eq!(client.settle(), ["Address +backend +local"]);
    server.stage(ADDRESS, "backend", "v2").stage(ADDRESS, "stranger", "v2").publish();
    assert_eq!(client.settle(), ["Address +backend"]);
}
