//! A client that asks for anything at any time, and keeps track of what the protocol then owes it.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use bytes::{Buf, Bytes, BytesMut};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{FutureExt, StreamExt};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use mizzen_wire::google::rpc::Status;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE, SECRET};
use mizzen_xds::{Protocol, Register, Role, stream};
use prost::Message;
use tonic::body::Body;

use super::server::{Server, Thing};
use super::{NAMES, TYPES};
use crate::choices::Choices;

const WILDCARD: &str = "*";
/// No names means none of these, and they outlive their removal.
const NAMED: [&str; 3] = [ASSIGNMENT, ROUTE, SECRET];

pub(super) struct Client {
    protocol: Protocol,
    role: fn(Register) -> Role,
    requests: UnboundedSender<Bytes>,
    responses: Body,
    unread: BytesMut,
    watches: BTreeMap<&'static str, Watch>,
    has_sent_noise: bool,
}

#[derive(Default)]
struct Watch {
    names: BTreeSet<String>,
    /// The version and the body of each resource.
    held: BTreeMap<String, (String, Bytes)>,
    nonces: Vec<String>,
}

fn wants(names: &BTreeSet<String>, name: &str) -> bool {
    names.contains(WILDCARD) || names.contains(name)
}

fn open(
    server: &Server,
    protocol: Protocol,
    role: fn(Register) -> Role,
) -> (UnboundedSender<Bytes>, Body) {
    let ((sender, requests), proxy) = (unbounded(), server.proxy(role));
    let requests = StreamBody::new(requests.map(|bytes| Ok::<_, Infallible>(Frame::data(bytes))));
    (
        sender,
        Body::new(
            stream(server.hub.clone(), protocol, Body::new(requests), |_| Ok(proxy)).into_body(),
        ),
    )
}

impl Client {
    pub(super) fn new(choices: &mut Choices<'_>, server: &Server) -> Self {
        let protocol = *choices.pick(&[Protocol::Delta, Protocol::StateOfTheWorld]);
        let role = *choices.pick(&[Role::Envoy, Role::Gateway, Role::Grpc]);
        let (requests, responses) = open(server, protocol, role);
        let (unread, watches, has_sent_noise) = Default::default();
        let mut client =
            Self { protocol, role, requests, responses, unread, watches, has_sent_noise };
        client.ask_if_silent(choices);
        client
    }

    /// A stream that begins with no request is rightly ended.
    fn ask_if_silent(&mut self, choices: &mut Choices<'_>) {
        if self.watches.is_empty() {
            self.ask(choices);
        }
    }

    /// Adds and drops some names of one type.
    pub(super) fn ask(&mut self, choices: &mut Choices<'_>) {
        // What crosses a change of names on its way is beyond the protocol's promises.
        self.read();
        let url = *choices.pick(&TYPES);
        let [subscribe, unsubscribe] = [(); 2].map(|()| {
            let count = choices.below(3);
            let mut name = || match choices.one_in(5) && url != SECRET {
                true => WILDCARD.to_owned(),
                false => (*choices.pick(&NAMES)).to_owned(),
            };
            Vec::from_iter((0..count).map(|_| name()))
        });
        let is_legacy =
            !self.watches.contains_key(url) && subscribe.is_empty() && !NAMED.contains(&url);
        let is_delta = self.protocol == Protocol::Delta;
        let Watch { names, held, .. } = self.watches.entry(url).or_default();
        names.extend((is_legacy && is_delta).then(|| WILDCARD.to_owned()));
        for name in &unsubscribe {
            if names.remove(name) && is_delta {
                held.remove(name);
            }
        }
        let is_kept = |name: &&String| *name != WILDCARD || !unsubscribe.contains(name);
        names.extend(subscribe.iter().filter(is_kept).cloned());
        held.retain(|name, _| wants(names, name) || !is_delta);
        let request = DeltaDiscoveryRequest {
            resource_names_subscribe: subscribe,
            resource_names_unsubscribe: unsubscribe,
            ..Default::default()
        };
        self.send(url, request);
    }

    /// An ACK or a NACK, of any response or of none.
    pub(super) fn answer(&mut self, choices: &mut Choices<'_>) {
        let url = *choices.pick(&TYPES);
        let Some(watch) = self.watches.get(url) else { return };
        let sent = watch.nonces.iter().rev().nth(choices.below(3));
        let request = DeltaDiscoveryRequest {
            response_nonce: sent.cloned().unwrap_or_else(|| choices.damaged_text("1")),
            error_detail: (choices.one_in(3))
                .then(|| Status { message: choices.damaged_text("a: bad"), ..Status::default() }),
            ..Default::default()
        };
        self.send(url, request);
    }

    pub(super) fn send_noise(&mut self, choices: &mut Choices<'_>) {
        let type_url = (*choices.pick(&TYPES)).to_owned();
        let mut message = DeltaDiscoveryRequest { type_url, ..Default::default() }.encode_to_vec();
        choices.damage_bytes(&mut message, &["\x1a\x01a", "\x2a\0", "\x1b", "\x1c", "\x18\x01"]);
        self.has_sent_noise = true;
        self.send_message(&message);
    }

    pub(super) fn reconnect(&mut self, choices: &mut Choices<'_>, server: &Server) {
        (self.requests, self.responses) = open(server, self.protocol, self.role);
        self.unread.clear();
        // To ask anew for no names would be to ask for all.
        self.watches.retain(|_, watch| !watch.names.is_empty());
        self.watches.values_mut().for_each(|watch| watch.nonces.clear());
        for (url, Watch { names, held, .. }) in &self.watches {
            let versions = held.iter().map(|(name, (version, _))| (name.clone(), version.clone()));
            let request = DeltaDiscoveryRequest {
                resource_names_subscribe: names.iter().cloned().collect(),
                initial_resource_versions: versions.collect(),
                ..Default::default()
            };
            self.send(url, request);
        }
        self.ask_if_silent(choices);
    }

    pub(super) fn acknowledge_all(&mut self) {
        self.read();
        for (url, watch) in &self.watches {
            let response_nonce = watch.nonces.last().cloned().unwrap_or_default();
            self.send(url, DeltaDiscoveryRequest { response_nonce, ..Default::default() });
        }
        self.read();
    }

    pub(super) fn read(&mut self) {
        while let Some(frame) = tokio::task::unconstrained(self.responses.frame()).now_or_never() {
            let Some(data) = frame.and_then(|frame| frame.ok()?.into_data().ok()) else {
                assert!(self.has_sent_noise, "the stream has ended");
                self.responses = Body::empty();
                break;
            };
            self.unread.extend_from_slice(&data);
        }
        while !self.unread.is_empty() {
            let size = self.unread.split_to(5).split_off(1).get_u32();
            let message = self.unread.split_to(size as usize).freeze();
            self.apply(message).expect("a response is well formed");
        }
    }

    pub(super) fn check(&self, server: &Server) {
        for (&url, watch) in self.watches.iter().filter(|_| !self.has_sent_noise) {
            for name in NAMES.into_iter().filter(|name| wants(&watch.names, name)) {
                let present = server.resources.get(&(url, name)).map(|resource| resource.body());
                let is_removable = !NAMED.contains(&url)
                    && (self.protocol == Protocol::Delta || [CLUSTER, LISTENER].contains(&url));
                if present.is_some() || is_removable {
                    let held = watch.held.get(name).map(|(_, body)| body.clone());
                    assert_eq!(held, present, "{:?}: {url} {name}", self.protocol);
                }
            }
        }
    }

    fn apply(&mut self, message: Bytes) -> Result<(), prost::DecodeError> {
        let is_delta = self.protocol == Protocol::Delta;
        let (url, nonce, sent, removed) = if is_delta {
            let response = DeltaDiscoveryResponse::decode(message)?;
            let sent = response.resources.into_iter();
            let sent = sent.map(|it| (it.version, it.resource.unwrap_or_default().value));
            (response.type_url, response.nonce, Vec::from_iter(sent), response.removed_resources)
        } else {
            let response = DiscoveryResponse::decode(message)?;
            let sent = response.resources.into_iter().map(|any| (String::new(), any.value));
            (response.type_url, response.nonce, Vec::from_iter(sent), Vec::new())
        };
        let Some(Watch { names, held, nonces }) = self.watches.get_mut(&*url) else {
            assert!(self.has_sent_noise, "{url} was not asked for");
            return Ok(());
        };
        assert!(!nonces.contains(&nonce));
        nonces.push(nonce);
        let is_whole = !is_delta && [CLUSTER, LISTENER].contains(&&*url);
        held.retain(|name, _| !is_whole && !removed.contains(name));
        let mut seen = BTreeSet::from_iter(removed);
        for (version, body) in sent {
            let name = Thing::decode(&body[..])?.name;
            assert!(seen.insert(name.clone()), "{url} {name} is named twice");
            held.extend((wants(names, &name) || !is_delta).then_some((name, (version, body))));
        }
        Ok(())
    }

    fn send(&self, url: &str, request: DeltaDiscoveryRequest) {
        let (node, type_url, watch) = (Some(Node::default()), url.to_owned(), &self.watches[url]);
        self.send_message(&match self.protocol {
            Protocol::Delta => DeltaDiscoveryRequest { node, type_url, ..request }.encode_to_vec(),
            Protocol::StateOfTheWorld => DiscoveryRequest {
                node,
                type_url,
                resource_names: watch.names.iter().cloned().collect(),
                response_nonce: match request.response_nonce.is_empty() {
                    true => watch.nonces.last().cloned().unwrap_or_default(),
                    false => request.response_nonce,
                },
                error_detail: request.error_detail,
                ..Default::default()
            }
            .encode_to_vec(),
        });
    }

    fn send_message(&self, message: &[u8]) {
        let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
        drop(self.requests.unbounded_send(framed.into()));
    }
}
