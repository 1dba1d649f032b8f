//! Which requests are answered, and with what.

use std::time::Duration;

use mizzen_wire::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DiscoveryRequest, DiscoveryResponse,
};
use mizzen_wire::type_url::{ADDRESS, ASSIGNMENT, CLUSTER, LISTENER, NAME_TABLE, ROUTE};
use mizzen_xds::{Protocol, Role};
use prost::Message;
use tokio::time::advance;
use tonic::Code;

use super::mesh::{Mesh, PROTOCOLS, in_both_protocols};
use crate::support::{NOTHING, framed};

const HEALTH: &str = "type.googleapis.com/istio.v1.HealthInformation";

#[tokio::test(start_paused = true)]
async fn an_envoy_starts_with_one_response_of_each_type() {
    for protocol in PROTOCOLS {
        let mut mesh = Mesh::new();
        mesh.set(LISTENER, "omitted", "v1").set(NAME_TABLE, "", "hosts").commit();
        let mut envoy = mesh.connect(protocol);
        envoy.subscribe(CLUSTER, &[]);
        assert_eq!(envoy.settle(), ["Cluster +old", "ClusterLoadAssignment +old"]);
        envoy.subscribe(LISTENER, &["*"]);
        envoy.subscribe(NAME_TABLE, &[]);
        let rest = ["Listener +inbound +web", "NameTable +", "RouteConfiguration +80"];
        assert_eq!(envoy.settle(), rest);
        mesh.commit();
        assert_eq!(envoy.settle(), NOTHING);
        mesh.set(NAME_TABLE, "", "more hosts").commit();
        assert_eq!(envoy.settle(), ["NameTable +"]);
    }
}

#[tokio::test(start_paused = true)]
async fn added_names_are_answered_alone_and_unknown_ones_with_an_empty_resource() {
    in_both_protocols(async |mesh, envoy| {
        envoy.subscribe(ROUTE, &["80", "90"]);
        envoy.subscribe(ASSIGNMENT, &["old", "ghost"]);
        assert_eq!(envoy.settle(), ["RouteConfiguration +90", "ClusterLoadAssignment +ghost"]);
        assert_eq!(envoy.of(ROUTE)["90"], "");
        mesh.set(ROUTE, "90", "to:old").set(ROUTE, "100", "to:old").commit();
        assert_eq!(envoy.settle(), ["RouteConfiguration +90"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn dropped_names_get_no_answer_and_no_news_until_they_are_asked_for_again() {
    in_both_protocols(async |mesh, envoy| {
        for others in [&["90"][..], &[]] {
            envoy.subscribe(ROUTE, &["80", "90"]);
            envoy.settle();
            envoy.subscribe(ROUTE, others);
            assert_eq!(envoy.settle(), NOTHING);
            mesh.set(ROUTE, "80", &format!("to:old {}", others.len())).commit();
            assert_eq!(envoy.settle(), NOTHING);
        }
        envoy.subscribe(ROUTE, &["80"]);
        assert_eq!(envoy.settle(), ["RouteConfiguration +80"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_stale_nonce_is_ignored_and_an_empty_one_is_answered_in_state_of_the_world() {
    let mesh = Mesh::new();
    let mut envoy = mesh.started(Protocol::StateOfTheWorld);
    envoy.reconnect(&mesh, &[ROUTE]);
    assert_eq!(envoy.read(), ["RouteConfiguration +80"], "a first request, whatever its nonce");
    let nonce = envoy.nonces.insert(ROUTE.into(), "stale".into()).unwrap();
    envoy.subscribe(ROUTE, &["80", "90"]);
    assert_eq!(envoy.read(), NOTHING);
    envoy.respond(ROUTE, &nonce, None);
    assert_eq!(envoy.settle(), ["RouteConfiguration +90"]);
    envoy.nonces.clear();
    envoy.subscribe(ROUTE, &["80", "90"]);
    assert_eq!(envoy.settle(), ["RouteConfiguration +80 +90"]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_requests_with_no_nonce_gets_one_answer_until_that_is_acknowledged() {
    let mesh = Mesh::new();
    let mut envoy = mesh.started(Protocol::StateOfTheWorld);
    envoy.reconnect(&mesh, &[ROUTE]);
    assert_eq!(envoy.read(), ["RouteConfiguration +80"]);
    let nonce = envoy.nonces.remove(ROUTE).unwrap();
    envoy.subscribe(ROUTE, &["80", "90"]);
    envoy.subscribe(ROUTE, &["80", "90", "91"]);
    assert_eq!(envoy.read(), NOTHING);
    envoy.respond(ROUTE, &nonce, None);
    assert_eq!(envoy.settle(), ["RouteConfiguration +90 +91"]);
}

#[tokio::test(start_paused = true)]
async fn a_delta_envoy_that_reconnects_gets_only_what_differs() {
    let mut mesh = Mesh::new();
    let mut envoy = mesh.started(Protocol::Delta);
    let types = [CLUSTER, ASSIGNMENT, LISTENER, ROUTE];
    envoy.reconnect(&mesh, &types);
    assert_eq!(
        envoy.settle(),
        ["Cluster", "ClusterLoadAssignment", "Listener", "RouteConfiguration"]
    );
    advance(Duration::from_secs(10)).await;
    assert_eq!(envoy.read(), NOTHING);

    mesh.set(ASSIGNMENT, "old", "more").set(LISTENER, "inbound", "").commit();
    envoy.reconnect(&mesh, &types);
    let news = ["Cluster", "ClusterLoadAssignment +old", "Listener -inbound", "RouteConfiguration"];
    assert_eq!(envoy.settle(), news);

    mesh.set(CLUSTER, "old", "v2").commit();
    envoy.reconnect(&mesh, &types);
    assert_eq!(envoy.settle()[..2], ["Cluster +old", "ClusterLoadAssignment +old"]);
}

#[tokio::test(start_paused = true)]
async fn an_envoy_that_reconnects_while_warming_gets_the_endpoints_it_reports() {
    let mesh = Mesh::new();
    let mut envoy = mesh.started(Protocol::Delta);
    envoy.reconnect(&mesh, &[ASSIGNMENT]);
    assert_eq!(envoy.settle(), ["ClusterLoadAssignment"]);
    advance(Duration::from_secs(2)).await;
    assert_eq!(envoy.settle(), ["ClusterLoadAssignment +old"]);
}

#[tokio::test(start_paused = true)]
async fn health_reports_and_unserved_types_cost_an_envoy_nothing() {
    let unserved = [
        HEALTH,
        "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
        "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
        "type.googleapis.com/istio.mesh.v1alpha1.ProxyConfig",
    ];
    for protocol in PROTOCOLS {
        let mesh = Mesh::new();
        let mut envoy = mesh.connect(protocol);
        let type_url = HEALTH.to_owned();
        envoy.stream.send_bytes(&match protocol {
            Protocol::Delta => framed(&DeltaDiscoveryRequest { type_url, ..Default::default() }),
            Protocol::StateOfTheWorld => {
                framed(&DiscoveryRequest { type_url, ..Default::default() })
            }
        });
        unserved.iter().for_each(|type_url| envoy.subscribe(type_url, &["name"]));
        envoy.subscribe(ROUTE, &["80"]);
        assert_eq!(envoy.settle(), ["RouteConfiguration +80"]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_stream_carries_a_feed_beside_its_own_resources() {
    in_both_protocols(async |mesh, envoy| {
        envoy.subscribe(ADDRESS, &[]);
        assert_eq!(envoy.settle(), ["Address"]);
        mesh.server.stage(ADDRESS, "a", "\n\u{1}a").stage(ADDRESS, "b", "\n\u{1}b").publish();
        mesh.set(ASSIGNMENT, "old", "more").commit();
        assert_eq!(envoy.settle(), ["Address +a +b", "ClusterLoadAssignment +old"]);
        mesh.server.stage(ADDRESS, "a", "").publish();
        assert_eq!(envoy.settle(), ["Address -a"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_proxy_that_is_not_served_is_told_why() {
    let mut envoy = Mesh::new().connect_as(Protocol::Delta, |_| Role::Ztunnel);
    envoy.subscribe(CLUSTER, &[]);
    assert_eq!(envoy.read(), NOTHING);
    let ended = envoy.stream.ended.unwrap();
    assert!(ended.code() == Code::Unimplemented && ended.message().ends_with("not an Envoy"));
}

#[tokio::test(start_paused = true)]
async fn a_grpc_client_registers_its_names_and_is_answered_with_all_of_them() {
    let mut mesh = Mesh::new();
    mesh.set(ROUTE, "90", "to:old").commit();
    let mut client = mesh.connect_as(Protocol::StateOfTheWorld, Role::Grpc);
    client.follows_names = false;
    client.subscribe(LISTENER, &["web", "absent"]);
    client.subscribe(CLUSTER, &["old"]);
    client.subscribe(ROUTE, &["80"]);
    assert_eq!(client.settle(), ["Listener +web", "Cluster +old", "RouteConfiguration +80"]);
    client.subscribe(ROUTE, &["80", "90"]);
    assert_eq!(client.settle(), ["RouteConfiguration +80 +90"]);
    let interests = mesh.interests.lock().clone();
    assert_eq!(interests.len(), 4, "an ACK registers nothing");
    assert_eq!(interests[3].listeners, ["absent", "web"]);
    assert_eq!(interests[3].routes, ["80", "90"]);

    mesh.set(CLUSTER, "old", "").set(ROUTE, "80", "to:new").set(ROUTE, "90", "").commit();
    assert_eq!(client.settle(), ["Cluster -old", "RouteConfiguration +80 +90"]);
    client.subscribe(LISTENER, &[]);
    let answer = DiscoveryResponse::decode(client.stream.message().unwrap()).unwrap();
    assert_eq!(answer.resources, [], "no names after some is not a wildcard");
}

#[tokio::test(start_paused = true)]
async fn a_grpc_client_that_asks_for_too_much_is_not_registered() {
    let many = Vec::from_iter((0..20_001).map(|number| number.to_string()));
    for names in [many, vec!["a".repeat(3 << 20)]] {
        let mesh = Mesh::new();
        let mut client = mesh.connect_as(Protocol::StateOfTheWorld, Role::Grpc);
        client.subscribe(ROUTE, &Vec::from_iter(names.iter().map(String::as_str)));
        assert_eq!(client.read(), NOTHING);
        assert_eq!(client.stream.ended.unwrap().code(), Code::ResourceExhausted);
        assert!(mesh.interests.lock().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn versions_depend_on_content_alone() {
    let version = |mesh: &Mesh| {
        let mut envoy = mesh.connect(Protocol::StateOfTheWorld);
        envoy.subscribe(CLUSTER, &[]);
        DiscoveryResponse::decode(envoy.stream.message().unwrap()).unwrap().version_info
    };
    let mut mesh = Mesh::new();
    mesh.set(CLUSTER, "old", "v2").commit();
    assert_ne!(version(&mesh), version(&Mesh::new()));
    mesh.set(CLUSTER, "old", "v1").commit();
    assert_eq!(version(&mesh), version(&Mesh::new()));
}

#[tokio::test(start_paused = true)]
async fn the_wildcard_may_come_and_go_in_delta_and_names_outlast_it() {
    let mut mesh = Mesh::new();
    mesh.set(CLUSTER, "other", "v1").commit();
    let mut client = mesh.connect(Protocol::Delta);
    client.follows_names = false;
    for (names, answers) in [
        (&["old"][..], &["Cluster +old"][..]),
        (&["*", "old"], &["Cluster +other"]),
        (&["*", "old", "other", "absent"], &["Cluster +other", "Cluster -absent"]),
        (&["*", "old"], &["Cluster +other", "Cluster -absent"]),
        (&["old"], &[]),
    ] {
        client.subscribe(CLUSTER, names);
        let at_once = client.settle();
        // The removal of a cluster is held for a while.
        advance(Duration::from_secs(6)).await;
        assert_eq!([at_once, client.settle()].concat(), answers, "{names:?}");
    }
    mesh.set(CLUSTER, "old", "v2").set(CLUSTER, "other", "v2").commit();
    assert_eq!(client.settle(), ["Cluster +old"]);
}

#[tokio::test(start_paused = true)]
async fn the_names_of_many_requests_count_together() {
    let client = &mut Mesh::new().connect(Protocol::Delta).stream;
    for letter in ["a", "b"] {
        assert!(client.ended.is_none());
        client.send(crate::support::request(CLUSTER, &["*", &letter.repeat(33 << 20)]));
        while client.message().is_some() {}
    }
    assert_eq!(client.ended.take().unwrap().code(), Code::ResourceExhausted);
}
