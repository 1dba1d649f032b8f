//! When a client of the feeds counts as having accepted what was due.

use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use mizzen_wire::google::rpc;
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use mizzen_xds::{Inquiry, Lag, Standing};

use crate::support::Server;

pub(crate) fn inquire(server: &Server) -> Inquiry {
    server.hub.inquire(server.hub.connections())
}

/// Of its only connection.
pub(crate) fn standing(inquiry: &Inquiry) -> Standing {
    inquiry.standings().remove(0).1
}

pub(crate) fn behind(type_url: &'static str, lag: Lag) -> Standing {
    Standing::Behind(vec![(type_url, lag)])
}

#[tokio::test(start_paused = true)]
async fn the_ack_that_counts_is_that_of_what_was_due_and_later_changes_do_not_put_it_off() {
    let mut server = Server::new();
    let mut client = server.settled(&[]);
    server.stage(ADDRESS, "pod", "one").publish();
    client.read();
    server.stage(ADDRESS, "pod", "two").publish();
    let inquiry = inquire(&server);
    assert_eq!(standing(&inquiry), Standing::Stalled);
    client.read();
    assert_eq!(standing(&inquiry), behind(ADDRESS, Lag::Unsent));

    client.acknowledge();
    assert_eq!(client.read(), ["Address +pod"]);
    assert_eq!(standing(&inquiry), behind(ADDRESS, Lag::Unanswered));
    server.stage(ADDRESS, "pod", "three").publish();
    client.acknowledge();
    assert_eq!(client.read(), ["Address +pod"]);
    assert_eq!(standing(&inquiry), Standing::Accepted);

    let later = inquire(&server);
    drop(client);
    assert_eq!([&inquiry, &later].map(standing), [Standing::Accepted, Standing::Left]);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_stands_until_the_resource_that_it_names_is_replaced() {
    let mut server = Server::new();
    let mut client = server.settled(&[]);
    server.stage(AUTHORIZATION, "shop/bad", "one").publish();
    client.read();
    let message = "shop/bad: no such action";
    client.send(DeltaDiscoveryRequest {
        type_url: AUTHORIZATION.into(),
        response_nonce: client.nonces[AUTHORIZATION].clone(),
        error_detail: Some(rpc::Status { message: message.into(), ..Default::default() }),
        ..Default::default()
    });
    client.read();
    for (name, expected) in [
        ("shop/other", behind(AUTHORIZATION, Lag::Rejected(message.into()))),
        ("shop/bad", Standing::Accepted),
    ] {
        server.stage(AUTHORIZATION, name, "two").publish();
        let inquiry = inquire(&server);
        client.settle();
        assert_eq!(standing(&inquiry), expected);
    }
}
