//! The nodes and namespaces of one cluster.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mizzen_api::kubernetes::Namespace;
use mizzen_api::{Kind, Object, Record};
use mizzen_collections::Text;

/// The first release of Kubernetes in which native sidecars are stable.
const NATIVE_SINCE_MINOR: u32 = 33;
const OPENSHIFT_USERS: &str = "openshift.io/sa.scc.uid-range";
const OPENSHIFT_GROUPS: &str = "openshift.io/sa.scc.supplemental-groups";

#[derive(Default)]
pub(crate) struct Site {
    /// Absent until a remote cluster's have been listed.
    nodes: Option<Nodes>,
    pub(super) namespaces: HashMap<Text, Arc<Namespace>>,
}

#[derive(Default)]
struct Nodes {
    new: HashSet<Text>,
    old: HashSet<Text>,
}

impl Site {
    /// With no nodes at all, as where files name none, sidecars are native.
    pub(super) fn without_nodes() -> Self {
        Self { nodes: Some(Nodes::default()), ..Self::default() }
    }

    pub(super) fn clear(&mut self, kind: Kind) {
        match kind {
            Kind::Node => self.nodes = Some(Nodes::default()),
            Kind::Namespace => self.namespaces.clear(),
            _ => {}
        }
    }

    pub(super) fn set(&mut self, record: &Record) {
        let name = record.name.key.name.clone();
        match (record.name.kind, &record.object, &mut self.nodes) {
            (Kind::Node, object, Some(Nodes { new, old })) => {
                new.remove(&name);
                old.remove(&name);
                if let Some(Object::Node(node)) = object {
                    let is_new = node.kubelet_minor_version() >= Some(NATIVE_SINCE_MINOR);
                    if is_new { new } else { old }.insert(name);
                }
            }
            (_, Some(Object::Namespace(it)), _) => drop(self.namespaces.insert(name, it.clone())),
            (Kind::Namespace, _, _) => drop(self.namespaces.remove(&name)),
            _ => {}
        }
    }

    /// A pod that is not on a known node may land on any.
    pub(crate) fn runs_native_sidecars(&self, node: &str) -> bool {
        let nodes = self.nodes.as_ref();
        nodes.is_some_and(|nodes| nodes.old.is_empty() || nodes.new.contains(&Text::from(node)))
    }

    /// The last user and the last group that OpenShift gave the namespace. Applications get the first.
    pub(crate) fn reserved_ids(&self, namespace: &Text) -> [Option<u32>; 2] {
        let annotations = self.namespaces.get(namespace).map(|object| &object.metadata.annotations);
        let range = |name| annotations?.get(name);
        let users = range(OPENSHIFT_USERS);
        [users, range(OPENSHIFT_GROUPS).or(users)].map(|ranges| last_id(ranges?.split(',').next()?))
    }
}

/// Of `FIRST/COUNT` or `FIRST-LAST`.
fn last_id(range: &str) -> Option<u32> {
    match range.split_once('/') {
        Some((first, count)) => {
            first.parse::<u32>().ok()?.checked_add(count.parse::<u32>().ok()?.checked_sub(1)?)
        }
        None => range.split_once('-')?.1.parse().ok(),
    }
}
