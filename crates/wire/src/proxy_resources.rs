//! Everything that one Envoy or gRPC client may be sent, as handles to what its audiences share.

use std::ops::Deref;
use std::sync::Arc;

use mizzen_collections::Text;

use crate::Resource;

/// The sets of one type are disjoint.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxyResources {
    pub clusters: Vec<ResourceSet>,
    pub listeners: Vec<ResourceSet>,
    /// Listeners of its audience that this proxy must not get, such as one for its own address.
    pub omitted_listeners: Vec<Text>,
    /// Those that its listeners name.
    pub routes: Vec<ResourceSet>,
    /// For those of its clusters that take endpoints by EDS. Endpoints change far more often than the
    /// rest, so they are published on their own and only referred to here.
    pub assignments: Vec<AssignmentTable>,
    pub name_table: Option<Resource>,
}

/// The answer to one stream's request for secrets, or for extension configs, which may hold some.
/// A name in neither part has yet to be decided.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxySecrets {
    pub granted: ResourceSet,
    /// Those that are refused, missing or unusable, in order.
    pub withheld: Vec<Text>,
}

/// Resources of one type in order of name, each name once. Cloning copies a pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceSet(Arc<Vec<Resource>>);

/// Of two resources with one name, the first is kept.
impl FromIterator<Resource> for ResourceSet {
    fn from_iter<I: IntoIterator<Item = Resource>>(resources: I) -> Self {
        Self(sorted_by_name(resources, Resource::name))
    }
}

impl ResourceSet {
    pub fn get(&self, name: &str) -> Option<&Resource> {
        self.binary_search_by(|resource| resource.name().as_str().cmp(name))
            .ok()
            .map(|position| &self[position])
    }
}

impl Deref for ResourceSet {
    type Target = [Resource];

    fn deref(&self) -> &[Resource] {
        &self.0
    }
}

/// Names one view of one cluster's endpoints. It means something only within one commit's state.
pub type AssignmentId = usize;

/// Which load assignment is meant by each name, in order of name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AssignmentTable(Arc<Vec<(Text, AssignmentId)>>);

impl FromIterator<(Text, AssignmentId)> for AssignmentTable {
    fn from_iter<I: IntoIterator<Item = (Text, AssignmentId)>>(entries: I) -> Self {
        Self(sorted_by_name(entries, |(name, _)| name))
    }
}

impl Deref for AssignmentTable {
    type Target = [(Text, AssignmentId)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

fn sorted_by_name<T>(items: impl IntoIterator<Item = T>, name: fn(&T) -> &Text) -> Arc<Vec<T>> {
    let mut items = Vec::from_iter(items);
    items.sort_by(|left, right| name(left).cmp(name(right)));
    items.dedup_by(|next, kept| name(next) == name(kept));
    items.shrink_to_fit();
    Arc::new(items)
}
