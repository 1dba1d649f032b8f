//! A client that warms, subscribes and acknowledges as Envoy does.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::google::rpc::Status;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE, SECRET, short_name};
use mizzen_xds::Protocol;
use prost::Message;

use super::mesh::{Mesh, Thing};
use crate::support::{Client, framed, tagged};

/// The words of each resource, by name.
pub(super) type Held = BTreeMap<String, String>;

pub(super) struct Envoy {
    pub(super) protocol: Protocol,
    pub(super) stream: Client,
    /// Whether it asks for the endpoints and routes that its clusters and listeners name.
    pub(super) follows_names: bool,
    pub(super) held: BTreeMap<String, Held>,
    versions: BTreeMap<(String, String), String>,
    names: BTreeMap<String, BTreeSet<String>>,
    pub(super) nonces: BTreeMap<String, String>,
    unacknowledged: BTreeSet<String>,
    pub(super) warming: BTreeSet<String>,
    /// The clusters that can take traffic.
    active: BTreeSet<String>,
}

impl Envoy {
    pub(super) fn new(protocol: Protocol, stream: Client) -> Self {
        let (held, versions, names, nonces, unacknowledged, warming, active) = Default::default();
        let follows_names = true;
        Self {
            protocol,
            stream,
            follows_names,
            held,
            versions,
            names,
            nonces,
            unacknowledged,
            warming,
            active,
        }
    }

    /// Asks for exactly these names from now on.
    pub(super) fn subscribe(&mut self, type_url: &str, names: &[&str]) {
        self.ask(type_url, names.iter().map(|&name| name.to_owned()).collect());
    }

    /// A request in this client's protocol that changes no names.
    pub(super) fn respond(&self, type_url: &str, nonce: &str, error: Option<&str>) {
        let error_detail = error.map(|text| Status { message: text.into(), ..Default::default() });
        let (type_url, response_nonce) = (type_url.into(), nonce.into());
        self.send(DeltaDiscoveryRequest {
            type_url,
            response_nonce,
            error_detail,
            ..Default::default()
        });
    }

    /// Applies one response, and describes it like `Cluster +sent -removed`. Of a list of all
    /// clusters or listeners, only the difference is described.
    pub(super) fn step(&mut self) -> Option<String> {
        let message = self.stream.message()?;
        let thing = |any: &Any| Thing::decode(&any.value[..]).unwrap();
        let (type_url, nonce, things, removed) = if self.protocol == Protocol::Delta {
            let response = DeltaDiscoveryResponse::decode(message).unwrap();
            let things = Vec::from_iter(response.resources.into_iter().map(|resource| {
                self.versions.insert((response.type_url.clone(), resource.name), resource.version);
                thing(&resource.resource.unwrap())
            }));
            (response.type_url, response.nonce, things, response.removed_resources)
        } else {
            let response = DiscoveryResponse::decode(message).unwrap();
            assert!(response.resources.iter().all(|any| any.type_url == response.type_url));
            let (mut things, mut gone) =
                (Vec::from_iter(response.resources.iter().map(thing)), Held::new());
            if ![ASSIGNMENT, ROUTE, SECRET].contains(&&*response.type_url) {
                gone = self.of(&response.type_url).clone();
                things.retain(|thing| gone.remove(&thing.name).as_ref() != Some(&thing.words));
            }
            (response.type_url, response.nonce, things, gone.into_keys().collect())
        };
        let sent = things.iter().map(|thing| format!(" +{}", thing.name));
        let entries = String::from_iter(sent.chain(removed.iter().map(|name| format!(" -{name}"))));
        self.nonces.insert(type_url.clone(), nonce);
        self.unacknowledged.insert(type_url.clone());
        self.apply(&type_url, things, &removed);
        Some(short_name(&type_url).to_owned() + &entries)
    }

    pub(super) fn read(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.step()).collect()
    }

    /// Acknowledges what has been read, but not clusters while any is warming.
    pub(super) fn acknowledge(&mut self) -> bool {
        let is_due = |type_url: &String| type_url != CLUSTER || self.warming.is_empty();
        let due = Vec::from_iter(self.unacknowledged.extract_if(.., is_due));
        due.iter().for_each(|type_url| self.respond(type_url, &self.nonces[type_url], None));
        !due.is_empty()
    }

    pub(super) fn settle(&mut self) -> Vec<String> {
        let mut all = self.read();
        while self.acknowledge() {
            all.extend(self.read());
        }
        all
    }

    /// Moves to a new stream, and asks again for these types.
    pub(super) fn reconnect(&mut self, mesh: &Mesh, type_urls: &[&str]) {
        self.stream = mesh.connect(self.protocol).stream;
        self.unacknowledged.clear();
        for &type_url in type_urls {
            let names = self.of(type_url).clone().into_keys();
            let version =
                |name: &String| self.versions.get(&(type_url.into(), name.clone())).cloned();
            let versions = names.filter_map(|name| Some((name.clone(), version(&name)?)));
            self.send(DeltaDiscoveryRequest {
                type_url: type_url.into(),
                resource_names_subscribe: self.names[type_url].iter().cloned().collect(),
                initial_resource_versions: versions.collect(),
                ..Default::default()
            });
        }
        self.nonces.clear();
    }

    pub(super) fn of(&mut self, type_url: &str) -> &mut Held {
        self.held.entry(type_url.to_owned()).or_default()
    }

    /// The clusters that its routes and listeners lead to and that cannot take traffic.
    pub(super) fn broken(&mut self) -> Vec<String> {
        let named = [LISTENER, ROUTE].map(|type_url| self.named_by(type_url, "to:"));
        named.into_iter().flatten().filter(|cluster| !self.active.contains(cluster)).collect()
    }

    fn named_by(&mut self, type_url: &str, tag: &str) -> BTreeSet<String> {
        let names = self.of(type_url).values().flat_map(|words| tagged(words.as_bytes(), tag));
        names.map(|name| name.to_string()).collect()
    }

    fn apply(&mut self, type_url: &str, things: Vec<Thing>, removed: &[String]) {
        for Thing { name, words, .. } in things {
            let is_named = [ASSIGNMENT, ROUTE].contains(&type_url);
            if is_named && !self.names[type_url].contains(&name) {
                continue;
            }
            if type_url == CLUSTER && self.follows_names {
                self.warming.insert(name.clone());
            } else if type_url == ASSIGNMENT && self.warming.remove(&name) {
                self.active.insert(name.clone());
            }
            self.of(type_url).insert(name, words);
        }
        self.of(type_url).retain(|name, _| !removed.contains(name));
        let (dependant, names) = match type_url {
            CLUSTER => {
                self.warming.retain(|name| !removed.contains(name));
                self.active.retain(|name| !removed.contains(name));
                (ASSIGNMENT, self.of(CLUSTER).keys().cloned().collect())
            }
            LISTENER => (ROUTE, self.named_by(LISTENER, "rds:")),
            _ => return,
        };
        if self.follows_names && self.names.get(dependant) != Some(&names) {
            self.ask(dependant, names);
        }
    }

    fn ask(&mut self, type_url: &str, names: BTreeSet<String>) {
        let before = self.names.insert(type_url.to_owned(), names.clone()).unwrap_or_default();
        let dropped = Vec::from_iter(before.difference(&names).cloned());
        self.of(type_url).retain(|name, _| !dropped.contains(name));
        self.send(DeltaDiscoveryRequest {
            type_url: type_url.into(),
            resource_names_subscribe: names.difference(&before).cloned().collect(),
            resource_names_unsubscribe: dropped,
            ..Default::default()
        });
    }

    fn send(&self, request: DeltaDiscoveryRequest) {
        let node = Some(Node::default());
        if self.protocol == Protocol::Delta {
            return self.stream.send(DeltaDiscoveryRequest { node, ..request });
        }
        let mut resource_names =
            Vec::from_iter(self.names.get(&request.type_url).into_iter().flatten().cloned());
        fastrand::shuffle(&mut resource_names);
        let last_nonce = self.nonces.get(&request.type_url).cloned().unwrap_or_default();
        let response_nonce = Some(request.response_nonce).filter(|nonce| !nonce.is_empty());
        self.stream.send_bytes(&framed(&DiscoveryRequest {
            node,
            resource_names,
            response_nonce: response_nonce.unwrap_or(last_nonce),
            type_url: request.type_url,
            error_detail: request.error_detail,
            ..Default::default()
        }));
    }
}
