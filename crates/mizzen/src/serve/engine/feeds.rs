//! The resources that are the same for every proxy, and their way from the graph to the hub.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mizzen_api::Diagnostic;
use mizzen_collections::{Change, Commit};
use mizzen_translate::Resources;
use mizzen_translate::ztunnel::{Ztunnel, address_handles, workload_handles};
use mizzen_wire::{Handles, Resource, type_url};
use mizzen_xds::{FeedId, Hub, Publisher, ResourceType};
use prometheus_client::registry::Registry;

const AUTHORIZATIONS: ResourceType = ResourceType {
    url: type_url::AUTHORIZATION,
    is_dependency: true,
    handles: |_| Handles::default(),
};
const ADDRESSES: ResourceType =
    ResourceType { url: type_url::ADDRESS, is_dependency: false, handles: address_handles };
const WORKLOADS: ResourceType =
    ResourceType { url: type_url::WORKLOAD, is_dependency: false, handles: workload_handles };
const ROOTS: ResourceType = ResourceType {
    url: type_url::PROXY_CONFIG,
    is_dependency: true,
    handles: |_| Handles::default(),
};

pub(super) struct Feeds {
    publisher: Publisher,
    /// What the graph fills feeds from, by [`FeedId`].
    outputs: Vec<Resources>,
    /// Those of the outputs that a ztunnel asks for.
    subscribed: [Resources; 2],
    /// The roots come from the CA, not from the graph.
    roots: Option<FeedId>,
}

impl Feeds {
    pub(super) fn new(
        ztunnel: Ztunnel,
        sends_roots: bool,
        registry: &mut Registry,
    ) -> (Self, Arc<Hub>) {
        let table = [
            (AUTHORIZATIONS, ztunnel.authorizations),
            (ADDRESSES, ztunnel.addresses),
            (WORKLOADS, ztunnel.workloads),
        ];
        let (mut types, outputs): (Vec<_>, _) = table.into_iter().unzip();
        let roots = sends_roots.then(|| {
            types.push(ROOTS);
            types.len() - 1
        });
        let (hub, publisher) = Hub::new(types, registry);
        let subscribed = ztunnel.subscribed().map(|(_, output)| output);
        (Self { publisher, outputs, subscribed, roots }, hub)
    }

    pub(super) fn outputs(&self) -> &[Resources] {
        &self.outputs
    }

    pub(super) fn sends_roots(&self) -> bool {
        self.roots.is_some()
    }

    pub(super) fn stage(&mut self, commit: &Commit<'_, Diagnostic>) {
        for (feed, &output) in self.outputs.iter().enumerate() {
            commit.changes(output).for_each(|change| self.publisher.stage(feed, change));
        }
    }

    pub(super) fn stage_roots(&mut self, roots: &Resource) {
        if let Some(feed) = self.roots {
            self.publisher.stage(feed, Change { key: roots.name(), old: None, new: Some(roots) });
        }
    }

    /// Starts a round if one is due. Gives how long until the next, if anything waits for it.
    pub(super) fn release(&mut self, now: Instant) -> Option<Duration> {
        self.publisher.release(now)
    }

    pub(super) fn changes_for_ztunnel(&self, commit: &Commit<'_, Diagnostic>) -> usize {
        self.subscribed.iter().map(|&output| commit.changes(output).count()).sum()
    }
}
