//! A roster, and the resources that its proxies are to have.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use mizzen_collections::{Change, Text};
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, NAME_TABLE, ROUTE};
use mizzen_wire::{AssignmentId, ProxyResources, Resource, ResourceSet};
use mizzen_xds::{Interest, Protocol, Proxy, Register, Role, Roster};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::Instant;

use super::client::Envoy;
use crate::support::{Server, tagged};

pub(super) const PROTOCOLS: [Protocol; 2] = [Protocol::Delta, Protocol::StateOfTheWorld];

/// Stands for a resource of any type. Among its words, `to:CLUSTER` and `rds:ROUTE` name others.
#[derive(Message)]
pub(super) struct Thing {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(int32, tag = "16")]
    traffic_direction: i32,
    #[prost(string, tag = "1000")]
    pub(super) words: String,
}

pub(super) fn resource(type_url: &str, name: &str, words: &str) -> Resource {
    let traffic_direction = if name == "inbound" { 1 } else { 2 };
    let thing = Thing { name: name.into(), traffic_direction, words: words.into() };
    let dependencies =
        if type_url == CLUSTER { vec![name.into()] } else { tagged(words.as_bytes(), "to:") };
    if type_url == ROUTE {
        let part = Resource::new(name.into(), thing.encode_to_vec().into(), dependencies.into());
        return Resource::assemble(name.into(), &Thing::default(), [part].into());
    }
    Resource::new(name.into(), thing.encode_to_vec().into(), dependencies.into())
}

pub(super) struct Mesh {
    pub(super) server: Server,
    pub(super) roster: Arc<Mutex<Roster<u8>>>,
    /// What clients have registered with, in order.
    pub(super) interests: Arc<Mutex<Vec<Interest>>>,
    things: BTreeMap<(&'static str, String), String>,
    ids: BTreeMap<Text, AssignmentId>,
    assignments: BTreeMap<AssignmentId, Resource>,
    resources: Option<Arc<ProxyResources>>,
}

impl Mesh {
    /// One outbound listener whose route leads to the cluster `old`, and an inbound listener.
    pub(super) fn new() -> Self {
        let (roster, interests, things, ids, assignments, resources) = Default::default();
        let server = Server::new();
        let mut mesh = Self { server, roster, interests, things, ids, assignments, resources };
        mesh.set(CLUSTER, "old", "v1").set(ROUTE, "80", "to:old");
        mesh.set(LISTENER, "web", "rds:80").set(LISTENER, "inbound", "allow").commit();
        mesh
    }

    /// No words remove the resource. Every cluster has an assignment.
    pub(super) fn set(&mut self, type_url: &'static str, name: &str, words: &str) -> &mut Self {
        self.things.insert((type_url, name.to_owned()), words.to_owned());
        self.things.retain(|_, words| !words.is_empty());
        self
    }

    /// Gives proxy 0 what has been set, and releases endpoints whether or not their time has come.
    pub(super) fn commit(&mut self) {
        self.stage();
        let (mut roster, now) = (self.roster.lock(), Instant::now().into_std());
        let mut waited = now;
        while let Some(delay) = roster.release(waited) {
            waited += delay;
        }
    }

    pub(super) fn stage(&mut self) {
        let clusters = self.all(CLUSTER);
        let mut assignments = BTreeMap::new();
        for name in clusters.iter().map(Resource::name) {
            let next = self.ids.len();
            let words = self.things.get(&(ASSIGNMENT, name.into())).map_or("some", String::as_str);
            let id = *self.ids.entry(name.clone()).or_insert(next);
            assignments.insert(id, resource(ASSIGNMENT, name, words));
        }
        let (inbound, outbound): (Vec<_>, Vec<_>) =
            self.all(LISTENER).iter().cloned().partition(|listener| *listener.name() == "inbound");
        let resources = Arc::new(ProxyResources {
            clusters: vec![clusters],
            listeners: [inbound, outbound].map(ResourceSet::from_iter).into(),
            omitted_listeners: vec!["omitted".into()],
            routes: vec![self.all(ROUTE)],
            assignments: vec![
                assignments.iter().map(|(id, it)| (it.name().clone(), *id)).collect(),
            ],
            name_table: self.all(NAME_TABLE).first().cloned(),
        });
        let changes = self.ids.values().map(|key| Change {
            key,
            old: self.assignments.get(key),
            new: assignments.get(key),
        });
        let own = Change { key: &0, old: self.resources.as_ref(), new: Some(&resources) };
        self.roster.lock().commit(
            changes.filter(|change| change.old != change.new),
            [own].into_iter().filter(|change| change.old != change.new),
        );
        (self.assignments, self.resources) = (assignments, Some(resources));
    }

    pub(super) fn connect_as(&self, protocol: Protocol, role: fn(Register) -> Role) -> Envoy {
        let (roster, interests) = (self.roster.clone(), self.interests.clone());
        let register: Register = Box::new(move |interest| {
            interests.lock().push(interest);
            std::future::ready(Ok(roster.lock().supply(&0).unwrap())).boxed()
        });
        let proxy = Proxy::new("pod.namespace".into(), role(register));
        Envoy::new(protocol, self.server.connect_over(protocol, |_| Ok(proxy)))
    }

    /// A client that has asked for nothing.
    pub(super) fn connect(&self, protocol: Protocol) -> Envoy {
        self.connect_as(protocol, Role::Envoy)
    }

    /// An Envoy that has started as a real one does, and has acknowledged everything.
    pub(super) fn started(&self, protocol: Protocol) -> Envoy {
        let mut envoy = self.connect(protocol);
        for type_url in [CLUSTER, LISTENER] {
            envoy.subscribe(type_url, &[]);
            envoy.settle();
        }
        envoy
    }

    fn all(&self, type_url: &str) -> ResourceSet {
        let things = self.things.iter().filter(|((of_type, _), _)| *of_type == type_url);
        things.map(|((_, name), words)| resource(type_url, name, words)).collect()
    }
}

/// Runs a test on a new mesh and a started Envoy, once in each protocol.
pub(super) async fn in_both_protocols(test: impl AsyncFn(&mut Mesh, &mut Envoy)) {
    for protocol in PROTOCOLS {
        println!("in {protocol:?}");
        let mut mesh = Mesh::new();
        let mut envoy = mesh.started(protocol);
        test(&mut mesh, &mut envoy).await;
    }
}
