//! Requests that are split, large, malformed or unwelcome.

use std::time::Duration;

use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use tokio::time::advance;
use tonic::{Code, Status};

use crate::support::{Client, NOTHING, Server, TYPES, framed, request};

fn refusal(mut client: Client) -> Code {
    assert_eq!(client.read(), NOTHING);
    client.ended.unwrap().code()
}

#[tokio::test(start_paused = true)]
async fn requests_may_be_split_at_any_byte_while_rounds_go_by() {
    let mut server = Server::new();
    let bytes = TYPES.map(|url| framed(&request(url, &[]))).concat();
    for cut in 0..bytes.len() {
        let mut client = server.connect();
        client.send_bytes(&bytes[..cut]);
        assert_eq!(client.read(), NOTHING);
        server.stage(AUTHORIZATION, "rule", &format!("v{cut}")).publish();
        assert_eq!(client.read(), NOTHING);
        client.send_bytes(&bytes[cut..]);
        assert_eq!(client.read(), ["Authorization +rule", "Address"], "cut at {cut}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_that_lists_more_than_four_mebibytes_of_names_is_accepted() {
    let mut client = Server::new().connect();
    let names = (0..45_000).map(|number| (format!("{number:0100}"), String::new()));
    let initial_resource_versions = names.collect();
    client.send(DeltaDiscoveryRequest { initial_resource_versions, ..request(AUTHORIZATION, &[]) });
    assert_eq!(client.response().unwrap().removed_resources.len(), 45_000);
}

#[tokio::test(start_paused = true)]
async fn a_bad_first_request_ends_the_stream_with_its_cause() {
    for (bytes, code) in [
        (vec![0, 0x10, 0, 0, 0], Code::ResourceExhausted),
        (vec![1, 0, 0, 0, 0], Code::Unimplemented),
        (vec![0, 0, 0, 0, 1, 0xff], Code::InvalidArgument),
        (framed(&DeltaDiscoveryRequest::default()), Code::InvalidArgument),
        (framed(&request("example.com/Unknown", &[])), Code::Unimplemented),
    ] {
        let client = Server::new().connect();
        client.send_bytes(&bytes);
        assert_eq!(refusal(client), code, "{bytes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_never_comes_or_never_ends_times_out() {
    for sent in [0, 3, 20] {
        let mut client = Server::new().connect();
        client.send_bytes(&framed(&request(ADDRESS, &[]))[..sent]);
        assert_eq!(client.read(), NOTHING);
        advance(Duration::from_secs(60)).await;
        assert_eq!(refusal(client), Code::DeadlineExceeded);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_cut_within_a_request_is_an_error() {
    let client = Server::new().connect();
    client.send_bytes(&framed(&request(ADDRESS, &[]))[..20]);
    client.sender.close_channel();
    assert_eq!(refusal(client), Code::InvalidArgument);
}

#[tokio::test(start_paused = true)]
async fn a_proxy_that_is_not_admitted_gets_nothing() {
    let mut server = Server::new();
    server.stage(AUTHORIZATION, "rule", "deny").publish();
    let client = server.connect_if(|_| Err(Status::permission_denied("no")));
    client.send(request(AUTHORIZATION, &[]));
    assert_eq!(refusal(client), Code::PermissionDenied);
}
