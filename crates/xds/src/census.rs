//! Who is connected, and how far each has got.
//!
//! A stream keeps its entry up to date itself, because one whose client has stopped reading is never
//! run, and is the very one that an operator looks for.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use mizzen_collections::Text;
use mizzen_wire::Resource;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::belfry::Belfry;
use crate::envoy::Kind;
use crate::{Extent, Hub, Supply};

/// What tools show of a proxy.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub namespace: Text,
    /// Whether a credential has proved its namespace.
    pub is_verified: bool,
    pub cluster: Text,
    pub version: Text,
    /// As in its node's ID.
    pub kind: &'static str,
    pub address: Option<SocketAddr>,
}

/// One stream that has subscribed to something.
pub struct Connection {
    /// Counts up from one, over the life of the process.
    pub number: u64,
    pub name: Text,
    pub profile: Profile,
    pub since: SystemTime,
    /// Tells the stream that it may have something to send.
    pub(crate) bell: Arc<Notify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    progress: Vec<Progress>,
    supply: Option<Supply>,
}

/// Where one type stands on one stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub type_url: &'static str,
    /// The last nonce, and when it was queued.
    pub sent: Option<(u64, SystemTime)>,
    pub acknowledged: Option<u64>,
    /// Why a response was rejected, until the latest one is accepted.
    pub rejection: Option<Arc<str>>,
}

#[derive(Default)]
pub(crate) struct Census {
    last_number: u64,
    connections: HashMap<u64, Arc<Connection>>,
    /// Those that follow a feed.
    pub(crate) followers: Belfry,
}

impl Census {
    pub(crate) fn enter(&mut self, name: Text, profile: Profile) -> Arc<Connection> {
        self.last_number += 1;
        let (number, since) = (self.last_number, SystemTime::now());
        let (bell, state) = Default::default();
        let connection = Arc::new(Connection { number, name, profile, since, bell, state });
        self.connections.insert(number, connection.clone());
        connection
    }

    pub(crate) fn leave(&mut self, connection: &Connection) {
        self.connections.remove(&connection.number);
        self.followers.take_down(connection.number);
    }

    pub(crate) fn has(&self, connection: &Connection) -> bool {
        self.connections.contains_key(&connection.number)
    }

    pub(crate) fn ring_all(&self) {
        self.connections.values().for_each(|connection| connection.bell.notify_one());
    }
}

impl Hub {
    /// The streams that have subscribed to something, by name and then the oldest first.
    pub fn connections(&self) -> Vec<Arc<Connection>> {
        let mut all = Vec::from_iter(self.census.lock().connections.values().cloned());
        all.retain(|connection| !connection.state.lock().progress.is_empty());
        all.sort_by(|left, right| (&left.name, left.number).cmp(&(&right.name, right.number)));
        all
    }

    /// What a feed holds, in order of name. Empty if there is none of this type.
    pub fn published(&self, type_url: &str) -> Vec<Resource> {
        let feeds = self.feeds.read();
        let feed = feeds.iter().filter(|feed| feed.kind.url == type_url);
        let mut resources = Vec::from_iter(feed.flat_map(|feed| feed.resources()).cloned());
        drop(feeds);
        resources.sort_by(|left, right| left.name().cmp(right.name()));
        resources
    }

    /// What a proxy is to have of a type that it has subscribed to, in order of name.
    pub fn intended_for(&self, connection: &Connection, type_url: &str) -> Vec<Resource> {
        let state = connection.state.lock();
        let is_subscribed = state.progress.iter().any(|progress| progress.type_url == type_url);
        let supply = state.supply.clone();
        drop(state);
        match (Kind::of(type_url), supply) {
            _ if !is_subscribed => Vec::new(),
            (Some(kind), supply) => supply.map(|supply| supply.resources(kind)).unwrap_or_default(),
            (None, _) => self.published(type_url),
        }
    }
}

impl Connection {
    /// In order of type URL.
    pub fn progress(&self) -> Vec<Progress> {
        let mut progress = self.state.lock().progress.clone();
        progress.sort_by_key(|progress| progress.type_url);
        progress
    }

    pub(crate) fn prefetch(&self) {
        Extent::of(&self.state.lock().progress[..]).prefetch();
    }

    pub(crate) fn note_request(&self, url: &'static str, nonce: &str, rejection: Option<&str>) {
        let mut state = self.state.lock();
        let progress = state.progress_of(url);
        let (latest, answered) = (progress.sent.map(|(sent, _)| sent), nonce.parse().ok());
        if rejection.is_some() {
            progress.rejection = rejection.map(Arc::from);
        } else if answered.is_some() && answered <= latest {
            progress.acknowledged = progress.acknowledged.max(answered);
            progress.rejection.take_if(|_| answered == latest);
        }
    }

    pub(crate) fn note_response(&self, url: &'static str, nonce: u64) {
        self.state.lock().progress_of(url).sent = Some((nonce, SystemTime::now()));
    }

    pub(crate) fn note_supply(&self, supply: Supply) {
        self.state.lock().supply = Some(supply);
    }
}

impl State {
    fn progress_of(&mut self, type_url: &'static str) -> &mut Progress {
        let position = self.progress.iter().position(|progress| progress.type_url == type_url);
        let position = position.unwrap_or_else(|| {
            self.progress.reserve_exact(1);
            self.progress.push(Progress {
                type_url,
                sent: None,
                acknowledged: None,
                rejection: None,
            });
            self.progress.len() - 1
        });
        &mut self.progress[position]
    }
}
