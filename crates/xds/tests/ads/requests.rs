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
        (vec![0, 4, 0, 0, 1], Code::ResourceExhausted),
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
        advance(Duration::from_secs(29)).await;
        assert_eq!(client.read(), NOTHING);
        assert!(client.ended.is_none(), "after {sent} bytes");
        advance(Duration::from_secs(2)).await;
        assert_eq!(refusal(client), Code::DeadlineExceeded);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_has_four_seconds_more_for_each_mebibyte() {
    let mut client = Server::new().connect();
    client.send_bytes(&[&[0][..], &(5_u32 << 20).to_be_bytes()].concat());
    assert_eq!(client.read(), NOTHING);
    advance(Duration::from_secs(49)).await;
    assert_eq!(client.read(), NOTHING);
    assert!(client.ended.is_none());
    advance(Duration::from_secs(2)).await;
    assert_eq!(refusal(client), Code::DeadlineExceeded);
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

#[tokio::test(start_paused = true)]
async fn what_would_be_huge_once_decoded_is_refused_before() {
    // An empty name takes two bytes, and so does an empty detail of an error.
    let details = [&[0x3a, 0x80, 0x80, 0x80, 0x02][..], &[0x1a, 0].repeat(2 << 20)].concat();
    for (message, reason) in [([0x2a, 0].repeat(1_000_001), "1000000 names"), (details, "apart")] {
        let mut client = Server::new().connect();
        client.send_bytes(&[&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat());
        assert_eq!(client.read(), NOTHING);
        let status = client.ended.unwrap();
        assert!(status.code() == Code::ResourceExhausted && status.message().contains(reason));
    }
}

#[tokio::test(start_paused = true)]
async fn the_names_of_many_requests_count_together() {
    let mut client = Server::new().settled(&["pod"]);
    for letter in ["a", "b"] {
        assert!(client.ended.is_none());
        client.send(request(ADDRESS, &[&letter.repeat(33 << 20)]));
        while client.message().is_some() {}
    }
    assert_eq!(refusal(client), Code::ResourceExhausted);
}

#[tokio::test(start_paused = true)]
async fn a_large_request_waits_ten_seconds_behind_eight_mebibytes_of_others() {
    for (being_read, waits) in [(7_u32 << 20, false), (8 << 20, true)] {
        let server = Server::new();
        let (mut slow, mut client) = (server.connect(), server.connect());
        slow.send_bytes(&[&[0][..], &being_read.to_be_bytes()].concat());
        assert_eq!(slow.read(), NOTHING);
        let initial_resource_versions =
            std::iter::once(("x".repeat(16 << 10), String::new())).collect();
        client.send(DeltaDiscoveryRequest {
            initial_resource_versions,
            ..request(AUTHORIZATION, &[])
        });
        assert_eq!(client.response().is_none(), waits);
        advance(Duration::from_secs(9)).await;
        assert!(client.response().is_none());
        advance(Duration::from_secs(2)).await;
        assert_eq!(client.response().is_some(), waits);
    }
}

#[tokio::test(start_paused = true)]
async fn only_so_many_huge_requests_are_read_at_once_and_small_ones_pass_them() {
    let server = Server::new();
    let mut slow = [(); 6].map(|()| server.connect());
    for client in &mut slow {
        client.send_bytes(&[0, 4, 0, 0, 0]);
        assert_eq!(client.read(), NOTHING);
    }
    advance(Duration::from_secs(11)).await;
    let ends = slow.each_mut().map(|client| (client.read(), client.ended.take()).1);
    assert!(ends[..5].iter().all(Option::is_none));
    assert_eq!(ends[5].as_ref().map(Status::code), Some(Code::Unavailable));
    assert_eq!(server.subscribed(&[]).read(), ["Authorization", "Address"]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_quotes_little_of_its_request() {
    let mut client = Server::new().connect();
    client.send(request(&"x".repeat(100_000), &[]));
    assert_eq!(client.read(), NOTHING);
    assert_eq!(client.ended.unwrap().message().len(), 1000);
}
