//! A subscription to some of a feed's resources.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use mizzen_collections::Text;
use mizzen_wire::{Resource, Version};
use tonic::Status;

use crate::feed::Feed;
use crate::framing::{Entries, News};
use crate::lookup::Handle;
use crate::requests::DeltaRequest;

/// A client keeps what it was sent, so each such resource is followed until it is removed or
/// unsubscribed, whatever first brought it.
#[derive(Default)]
pub(crate) struct OnDemand {
    node: Option<Text>,
    /// Names and aliases, whether or not anything has them yet.
    asked: HashSet<Text>,
    asked_bytes: usize,
    held: HashMap<Text, Version>,
}

#[derive(Default)]
struct Reply<'a> {
    updated: Vec<&'a Resource>,
    removed: BTreeSet<Text>,
}

impl OnDemand {
    pub(crate) fn new(node: Option<Text>) -> Self {
        Self { node, ..Self::default() }
    }

    pub(crate) fn check_room(&self, request: &DeltaRequest) -> Result<(), Status> {
        request.check_room(self.asked.len(), self.asked_bytes)
    }

    pub(crate) fn has_asked(&self, name: &Text) -> bool {
        self.asked.contains(name)
    }

    /// Takes note of a name without answering.
    pub(crate) fn ask(&mut self, name: Text) {
        let size = name.len();
        self.asked_bytes += if self.asked.insert(name) { size } else { 0 };
    }

    /// Answers anew for every name, as if the client held nothing.
    pub(crate) fn restart(&mut self, feed: &Feed, more: impl Iterator<Item = Text>) -> News {
        let fresh = Self::new(self.node.take());
        let before = std::mem::replace(self, fresh);
        self.subscribe(feed, before.asked.into_iter().chain(more))
    }

    /// Answers for every one of `names`, held or not, since the client waits for each.
    pub(crate) fn subscribe(&mut self, feed: &Feed, names: impl Iterator<Item = Text>) -> News {
        let (mut reply, mut wanted) = (Reply::default(), BTreeSet::new());
        for name in names {
            let by_name = feed.get(&name).map(Resource::name);
            let mut found = by_name
                .into_iter()
                .chain(feed.lookup().find(Handle::Alias(name.clone())))
                .peekable();
            if found.peek().is_none() {
                reply.removed.insert(name.clone());
            }
            wanted.extend(found.chain(feed.lookup().find(Handle::Parent(name.clone()))));
            self.ask(name);
        }
        for name in &wanted {
            self.held.remove(*name);
        }
        wanted.extend(
            self.node.iter().flat_map(|node| feed.lookup().find(Handle::Node(node.clone()))),
        );
        wanted.into_iter().for_each(|name| self.offer(feed, name, &mut reply));
        reply.into_news(feed)
    }

    pub(crate) fn unsubscribe(&mut self, feed: &Feed, names: impl Iterator<Item = Text>) {
        // Only asked for with a name in hand, so that a wildcard client does not have it built.
        let find = |handle| feed.lookup().find(handle).cloned();
        let mut dropped = Vec::new();
        for name in names {
            self.asked_bytes -= if self.asked.remove(&name) { name.len() } else { 0 };
            dropped.extend(find(Handle::Alias(name.clone())).chain([name]));
        }
        let brought =
            Vec::from_iter(dropped.iter().flat_map(|name| find(Handle::Parent(name.clone()))));
        for name in dropped.iter().chain(&brought) {
            if !self.wants(feed, name) {
                self.held.remove(name);
            }
        }
    }

    pub(crate) fn follow<'a>(
        &mut self,
        feed: &Feed,
        changed: impl Iterator<Item = &'a Text>,
    ) -> News {
        let mut reply = Reply::default();
        for name in changed {
            if feed.get(name).is_none() {
                reply.removed.extend(self.held.remove_entry(name).map(|(name, _)| name));
            } else if self.held.contains_key(name) || self.wants(feed, name) {
                self.offer(feed, name, &mut reply);
            }
        }
        reply.into_news(feed)
    }

    fn wants(&self, feed: &Feed, name: &Text) -> bool {
        self.asked.contains(name)
            || feed.lookup().handles(name).is_some_and(|handles| {
                handles.aliases.iter().any(|alias| self.asked.contains(alias))
                    || handles
                        .parents
                        .iter()
                        .any(|parent| self.asked.contains(parent) || self.held.contains_key(parent))
                    || (self.node.is_some() && handles.node == self.node)
            })
    }

    /// Adds a resource that the client lacks, and with one that is new to it, all that it brings.
    fn offer<'a>(&mut self, feed: &'a Feed, name: &Text, reply: &mut Reply<'a>) {
        let Some(resource) = feed.get(name) else { return };
        let previous = self.held.insert(name.clone(), resource.version());
        if previous != Some(resource.version()) {
            reply.updated.push(resource);
        }
        if previous.is_none() {
            feed.lookup()
                .find(Handle::Parent(name.clone()))
                .for_each(|child| self.offer(feed, child, reply));
        }
    }
}

impl Reply<'_> {
    fn into_news(self, feed: &Feed) -> News {
        let aliases = |resource: &Resource| {
            feed.lookup().handles(resource.name()).map_or(&[][..], |handles| &handles.aliases)
        };
        News {
            updated: Entries::updating(
                feed.kind.url,
                self.updated.into_iter().map(|resource| (resource, aliases(resource))),
            ),
            removed: Entries::removing(self.removed.iter().map(|name| name.as_bytes())),
        }
    }
}
