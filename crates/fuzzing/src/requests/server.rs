//! A hub and a roster of one proxy, with resources that say only what version they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use mizzen_collections::Change;
use mizzen_wire::type_url::{ADDRESS, ASSIGNMENT, AUTHORIZATION, CLUSTER, LISTENER, ROUTE, SECRET};
use mizzen_wire::{Handles, ProxyResources, ProxySecrets, Resource, ResourceSet};
use mizzen_xds::{Hub, Proxy, Publisher, Register, ResourceType, Role, Roster, SecretShelf};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use prost::Message;
use tokio::time::Instant;

use super::{NAMES, TYPES};
use crate::choices::Choices;

const FEEDS: [&str; 2] = [ADDRESS, AUTHORIZATION];

/// Stands for a resource of any type.
#[derive(Message)]
pub(super) struct Thing {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(int32, tag = "16")]
    traffic_direction: i32,
    #[prost(uint32, tag = "1000")]
    edition: u32,
}

pub(super) struct Server {
    pub(super) hub: Arc<Hub>,
    pub(super) resources: BTreeMap<(&'static str, &'static str), Resource>,
    publisher: Publisher,
    roster: Arc<Mutex<Roster<()>>>,
    own: Option<Arc<ProxyResources>>,
    secrets: Arc<Mutex<(Arc<ProxySecrets>, Vec<SecretShelf>)>>,
}

impl Server {
    pub(super) fn new() -> Self {
        let handles = |_: &Resource| Handles::default();
        let feed = |url| ResourceType { url, is_dependency: url == AUTHORIZATION, handles };
        let (hub, publisher) = Hub::new(FEEDS.map(feed).into(), &mut Registry::default());
        let (resources, roster, own, secrets) = Default::default();
        let mut server = Self { hub, resources, publisher, roster, own, secrets };
        server.commit(None);
        server
    }

    pub(super) fn proxy(&self, role: fn(Register) -> Role) -> Proxy {
        let (roster, secrets) = (self.roster.clone(), self.secrets.clone());
        let register: Register = Box::new(move |_| {
            std::future::ready(Ok(roster.lock().supply(&()).expect("it was committed"))).boxed()
        });
        let mut proxy = Proxy::new("pod.namespace".into(), role(register));
        proxy.secrets = Some(Box::new(move |_, shelf| {
            let (present, shelves) = &mut *secrets.lock();
            shelf.put(present.clone());
            shelves.push(shelf);
        }));
        proxy
    }

    pub(super) fn edit(&mut self, choices: &mut Choices<'_>) {
        let (url, position) = (*choices.pick(&TYPES), choices.below(NAMES.len()));
        let (name, edition) = (NAMES[position], choices.below(NAMES.len()));
        let traffic_direction = if position == 0 { 1 } else { 2 };
        let thing = Thing { name: name.into(), traffic_direction, edition: edition as u32 };
        let named = if url == CLUSTER { name } else { NAMES[edition] };
        let named = [CLUSTER, LISTENER, ROUTE, ADDRESS].contains(&url).then(|| named.into());
        let new = (!choices.one_in(4)).then(|| {
            Resource::new(name.into(), thing.encode_to_vec().into(), named.into_iter().collect())
        });
        let old = self.resources.remove(&(url, name));
        self.resources.extend(new.clone().map(|new| ((url, name), new)));
        let (old, new) = (old.as_ref(), new.as_ref());
        if old == new {
            return;
        }
        match FEEDS.iter().position(|feed| *feed == url) {
            Some(feed) => self.publisher.stage(feed, Change { key: &name.into(), old, new }),
            None => self.commit((url == ASSIGNMENT).then_some(Change { key: &position, old, new })),
        }
    }

    pub(super) fn release(&mut self) {
        let now = Instant::now().into_std();
        self.publisher.release(now);
        self.roster.lock().release(now);
    }

    fn commit(&mut self, assignment: Option<Change<'_, usize, Resource>>) {
        let get = |url, name| self.resources.get(&(url, name)).cloned();
        let all = |url| ResourceSet::from_iter(NAMES.into_iter().filter_map(|name| get(url, name)));
        let assigned =
            NAMES.into_iter().zip(0..).filter(|(name, _)| get(ASSIGNMENT, name).is_some());
        let own = Arc::new(ProxyResources {
            clusters: vec![all(CLUSTER)],
            listeners: vec![all(LISTENER)],
            routes: vec![all(ROUTE)],
            assignments: vec![assigned.map(|(name, id)| (name.into(), id)).collect()],
            ..ProxyResources::default()
        });
        let change = Some(Change { key: &(), old: self.own.as_ref(), new: Some(&own) });
        self.roster
            .lock()
            .commit(assignment.into_iter(), change.into_iter().filter(|it| it.old != it.new));

        let missing = NAMES.into_iter().filter(|name| get(SECRET, name).is_none());
        let (present, shelves) = &mut *self.secrets.lock();
        let withheld = missing.map(Into::into).collect();
        *present = Arc::new(ProxySecrets { granted: all(SECRET), withheld });
        shelves.iter().for_each(|shelf| shelf.put(present.clone()));
        self.own = Some(own);
    }
}
