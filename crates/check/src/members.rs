//! Everything that a selector can pick, filed by label.

use std::collections::HashMap;

use mizzen_api::ObjectKey;
use mizzen_collections::{Labels, Text};

use crate::Name;
use crate::injection::Prospect;

/// A pod, the pods of a template or of a Gateway, or a WorkloadEntry.
pub(crate) struct Member {
    pub(crate) name: Name,
    /// The pod that stands for it in the graph.
    pub(crate) pod: Option<ObjectKey>,
    pub(crate) labels: Labels,
    pub(crate) mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Sidecar,
    Router,
    Waypoint,
    Ambient,
    Outside,
}

#[derive(Default)]
pub(crate) struct Members {
    pub(crate) all: Vec<Member>,
    /// For each of the survey's workloads, in its order.
    pub(crate) prospects: Vec<Prospect>,
    pub(crate) injects_by_default: bool,
    by_namespace: HashMap<Text, Vec<usize>>,
    by_label: HashMap<(Text, Text), Vec<usize>>,
    everywhere: Vec<usize>,
}

impl Members {
    pub(crate) fn add(&mut self, member: Member) {
        let position = self.all.len();
        self.by_namespace.entry(member.name.namespace.clone()).or_default().push(position);
        for pair in member.labels.pairs() {
            self.by_label.entry(pair.clone()).or_default().push(position);
        }
        self.everywhere.push(position);
        self.all.push(member);
    }

    /// With no namespace, those of all.
    pub(crate) fn selected<'a>(
        &'a self,
        namespace: Option<&'a Text>,
        selector: &'a Labels,
    ) -> impl Iterator<Item = &'a Member> + Clone {
        let lists = selector.pairs().iter().map(|pair| self.by_label.get(pair));
        let lists = lists.chain(namespace.map(|it| self.by_namespace.get(it)));
        let lists = lists.map(|list| list.map_or(&[][..], Vec::as_slice));
        let shortest = lists.min_by_key(|list| list.len()).unwrap_or(&self.everywhere);
        shortest.iter().map(|&position| &self.all[position]).filter(move |member| {
            namespace.is_none_or(|it| *it == member.name.namespace)
                && member.labels.includes(selector)
        })
    }
}

impl Mode {
    pub(crate) fn has_envoy(self) -> bool {
        matches!(self, Self::Sidecar | Self::Router | Self::Waypoint)
    }
}
