//! What tools are told of a stream, and how they ask.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::google::rpc;
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use mizzen_xds::{Answer, DEBUG_TYPE_URL, Debugger, Proxy, Question, Role};
use tonic::{Code, Status};

use crate::support::{Server, request};

/// Whether the last addresses were acknowledged, and why any were rejected.
fn standing(server: &Server) -> (bool, Option<String>) {
    let all = server.hub.connections()[0].progress();
    let progress = all.iter().find(|progress| progress.type_url == ADDRESS).unwrap();
    let is_synced = progress.sent.map(|(nonce, _)| nonce) == progress.acknowledged;
    (is_synced, progress.rejection.as_deref().map(str::to_owned))
}

#[tokio::test(start_paused = true)]
async fn an_entry_follows_responses_and_their_answers_and_goes_with_its_stream() {
    let mut server = Server::new();
    let mut client = server.settled(&[]);
    assert_eq!(standing(&server), (true, None));

    server.stage(ADDRESS, "pod", "one").publish();
    client.read();
    assert_eq!(standing(&server), (false, None));
    client.send(DeltaDiscoveryRequest {
        response_nonce: client.nonces[ADDRESS].clone(),
        error_detail: Some(rpc::Status { message: "bad".into(), ..Default::default() }),
        ..request(ADDRESS, &[])
    });
    client.read();
    assert_eq!(standing(&server), (false, Some("bad".into())));

    server.stage(ADDRESS, "pod", "two").publish();
    client.settle();
    assert_eq!(standing(&server), (true, None));
    let connection = &server.hub.connections()[0];
    let counts = [ADDRESS, AUTHORIZATION].map(|url| server.hub.intended_for(connection, url).len());
    assert_eq!(counts, [1, 0]);

    drop(client);
    assert!(server.hub.connections().is_empty());
}

struct Echo;

impl Debugger for Echo {
    fn answer(
        &self,
        Question { type_url, name, .. }: Question,
    ) -> BoxFuture<'_, Result<Answer, Status>> {
        let resources = vec![Any { type_url, value: name.unwrap_or_default().into() }];
        std::future::ready(Ok(Answer { identifier: String::new(), resources })).boxed()
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_is_answered_once_and_only_for_a_verified_caller() {
    let server = Server::new();
    let mut tool = server.connect_if(|_| {
        Ok(Proxy { debugger: Some(Arc::new(Echo)), ..Proxy::new("tool".into(), Role::Ztunnel) })
    });
    tool.send(request(DEBUG_TYPE_URL, &["syncz"]));
    assert_eq!(tool.settle(), ["debug +syncz"]);
    assert!(server.hub.connections().is_empty(), "a tool is no proxy");
    tool.send(request(DEBUG_TYPE_URL, &["syncz", "mesh"]));
    tool.read();
    assert_eq!(tool.ended.unwrap().code(), Code::InvalidArgument);

    let mut stranger = server.connect();
    stranger.send(request(DEBUG_TYPE_URL, &["syncz"]));
    stranger.read();
    assert_eq!(stranger.ended.unwrap().code(), Code::Unauthenticated);
}
