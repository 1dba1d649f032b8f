//! A hub with two types, and a client for it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{FutureExt, StreamExt};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use mizzen_collections::{Change, Text};
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION, short_name};
use mizzen_wire::{Handles, Resource, json};
use mizzen_xds::{Hub, Protocol, Proxy, Publisher, ResourceType, Role, stream};
use prometheus_client::registry::Registry;
use prost::Message;
use tonic::Status;
use tonic::body::Body;

pub(crate) const TYPES: [&str; 2] = [ADDRESS, AUTHORIZATION];
pub(crate) const NOTHING: [&str; 0] = [];

/// A body is words, of which `alias:`, `parent:`, `node:` and `policy:` ones mean something.
pub(crate) fn tagged(body: &[u8], tag: &str) -> Vec<Text> {
    let words = str::from_utf8(body).unwrap().split(' ');
    words.filter_map(|word| word.strip_prefix(tag)).map(Text::from).collect()
}

thread_local! {
    /// How often a resource was decoded for its handles.
    pub(crate) static DESCRIBED: Cell<usize> = const { Cell::new(0) };
}

fn handles(resource: &Resource) -> Handles {
    DESCRIBED.set(DESCRIBED.get() + 1);
    let find = |tag| tagged(&resource.body(), tag);
    Handles { aliases: find("alias:"), parents: find("parent:"), node: find("node:").pop() }
}

pub(crate) struct Server {
    pub(crate) hub: Arc<Hub>,
    pub(crate) publisher: Publisher,
    pub(crate) now: Instant,
    registry: Registry,
    current: BTreeMap<(usize, Text), Resource>,
}

impl Server {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::default();
        let kind = |url| ResourceType { url, is_dependency: url == AUTHORIZATION, handles };
        let (hub, publisher) = Hub::new(TYPES.map(kind).into(), &mut registry);
        Self { hub, publisher, now: Instant::now(), registry, current: BTreeMap::new() }
    }

    /// An empty body removes the resource.
    pub(crate) fn stage(&mut self, type_url: &str, name: &str, body: &str) -> &mut Self {
        let key = (TYPES.iter().position(|url| *url == type_url).unwrap(), Text::from(name));
        let policies = tagged(body.as_bytes(), "policy:").into();
        let new = (!body.is_empty())
            .then(|| Resource::new(name.into(), body.to_owned().into(), policies));
        let old = self.current.remove(&key);
        self.publisher.stage(key.0, Change { key: &key.1, old: old.as_ref(), new: new.as_ref() });
        self.current.extend(new.map(|new| (key, new)));
        self
    }

    /// Releases what is staged, after a moment so quiet that nothing is paced.
    pub(crate) fn publish(&mut self) {
        self.now += Duration::from_secs(10);
        assert_eq!(self.publisher.release(self.now), None);
    }

    pub(crate) fn fill(&mut self, count: usize, body: &str) {
        for number in 0..count {
            self.stage(ADDRESS, &format!("pod-{number}"), body);
        }
        self.publish();
    }

    pub(crate) fn metrics(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        text
    }

    pub(crate) fn connect(&self) -> Client {
        self.connect_if(|_| {
            Ok(Proxy { node: Some("here".into()), ..Proxy::new("z".into(), Role::Ztunnel) })
        })
    }

    pub(crate) fn connect_if(&self, admit: fn(&Node) -> Result<Proxy, Status>) -> Client {
        self.connect_over(Protocol::Delta, admit)
    }

    pub(crate) fn connect_over(
        &self,
        protocol: Protocol,
        admit: impl FnOnce(&Node) -> Result<Proxy, Status> + Send + 'static,
    ) -> Client {
        let (sender, requests) = unbounded();
        let frames = requests.map(|bytes| Ok::<_, Infallible>(Frame::data(bytes)));
        let response =
            stream(self.hub.clone(), protocol, Body::new(StreamBody::new(frames)), admit);
        let (unread, nonces, held, ended) = Default::default();
        Client { sender, body: Body::new(response.into_body()), unread, nonces, held, ended }
    }

    /// A client that has asked for `addresses`, or for all with none, and for every policy.
    pub(crate) fn subscribed(&self, addresses: &[&str]) -> Client {
        let client = self.connect();
        client.send(request(ADDRESS, addresses));
        client.send(request(AUTHORIZATION, &[]));
        client
    }

    /// The same, once it has read and acknowledged its answers.
    pub(crate) fn settled(&self, addresses: &[&str]) -> Client {
        let mut client = self.subscribed(addresses);
        client.settle();
        client
    }
}

/// A request of the ztunnel on the node `here`.
pub(crate) fn request(type_url: &str, names: &[&str]) -> DeltaDiscoveryRequest {
    let node = r#"{"id": "ztunnel~10.0.0.1~z.mesh~mesh.svc", "metadata": {"NODE_NAME": "here"}}"#;
    DeltaDiscoveryRequest {
        node: Some(json::parse(&node.parse().unwrap()).unwrap()),
        type_url: type_url.into(),
        resource_names_subscribe: names.iter().map(|&name| name.into()).collect(),
        ..Default::default()
    }
}

pub(crate) fn framed(request: &impl Message) -> Vec<u8> {
    [&[0][..], &(request.encoded_len() as u32).to_be_bytes(), &request.encode_to_vec()].concat()
}

pub(crate) struct Client {
    pub(crate) sender: UnboundedSender<Bytes>,
    body: Body,
    unread: BytesMut,
    pub(crate) nonces: BTreeMap<String, String>,
    /// The version and body of each resource, by type URL and name.
    pub(crate) held: BTreeMap<(String, String), (String, Vec<u8>)>,
    pub(crate) ended: Option<Status>,
}

impl Client {
    pub(crate) fn send(&self, request: DeltaDiscoveryRequest) {
        self.send_bytes(&framed(&request));
    }

    pub(crate) fn send_bytes(&self, bytes: &[u8]) {
        self.sender.unbounded_send(Bytes::copy_from_slice(bytes)).unwrap();
    }

    /// The next piece of the response body, if one is ready without time passing.
    pub(crate) fn chunk(&mut self) -> Option<Bytes> {
        let frame = tokio::task::unconstrained(self.body.frame()).now_or_never()??.unwrap();
        if let Some(trailers) = frame.trailers_ref() {
            self.ended = Status::from_header_map(trailers);
        }
        frame.into_data().ok().inspect(|chunk| self.unread.extend_from_slice(chunk))
    }

    /// The next response, encoded.
    pub(crate) fn message(&mut self) -> Option<Bytes> {
        let size = |unread: &[u8]| unread.get(1..5).map(|mut size| 5 + size.get_u32() as usize);
        while size(&self.unread).is_none_or(|size| self.unread.len() < size) {
            self.chunk()?;
        }
        Some(self.unread.split_to(size(&self.unread)?).freeze().slice(5..))
    }

    /// Reads and applies one response.
    pub(crate) fn response(&mut self) -> Option<DeltaDiscoveryResponse> {
        let response = DeltaDiscoveryResponse::decode(self.message()?).unwrap();
        let key = |name: &String| (response.type_url.clone(), name.clone());
        for resource in &response.resources {
            let any = resource.resource.as_ref().unwrap();
            assert_eq!(any.type_url, response.type_url);
            self.held.insert(key(&resource.name), (resource.version.clone(), any.value.to_vec()));
        }
        response.removed_resources.iter().for_each(|name| drop(self.held.remove(&key(name))));
        self.nonces.insert(response.type_url.clone(), response.nonce.clone());
        Some(response)
    }

    /// Each response that is ready, written like `Address +sent -removed`.
    pub(crate) fn read(&mut self) -> Vec<String> {
        let describe = |response: DeltaDiscoveryResponse| {
            let sent = response.resources.iter().map(|resource| format!(" +{}", resource.name));
            let removed = response.removed_resources.iter().map(|name| format!(" -{name}"));
            let mut entries = Vec::from_iter(sent.chain(removed));
            entries.sort();
            short_name(&response.type_url).to_owned() + &entries.concat()
        };
        std::iter::from_fn(|| self.response()).map(describe).collect()
    }

    pub(crate) fn acknowledge(&mut self) {
        for (type_url, response_nonce) in std::mem::take(&mut self.nonces) {
            self.send(DeltaDiscoveryRequest { type_url, response_nonce, ..Default::default() });
        }
    }

    /// Reads and acknowledges until nothing more comes.
    pub(crate) fn settle(&mut self) -> Vec<String> {
        let mut all = self.read();
        while !self.nonces.is_empty() {
            self.acknowledge();
            all.extend(self.read());
        }
        all
    }

    /// A new stream that reports the versions which this one holds.
    pub(crate) fn reconnect(self, server: &Server, addresses: &[&str]) -> Client {
        let client = Client { held: self.held, ..server.connect() };
        for (url, names) in [(ADDRESS, addresses), (AUTHORIZATION, &[])] {
            let held = client.held.iter().filter(|((of_type, _), _)| of_type == url);
            let versions = held.map(|((_, name), (version, _))| (name.clone(), version.clone()));
            client.send(DeltaDiscoveryRequest {
                initial_resource_versions: versions.collect(),
                ..request(url, names)
            });
        }
        client
    }
}
