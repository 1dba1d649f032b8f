//! The types that are served to each proxy on its own, and the little that is known of their fields.

use std::ops::{Index, IndexMut};

use mizzen_collections::Text;
use mizzen_wire::envoy::config::core::v3::TrafficDirection;
use mizzen_wire::envoy::config::endpoint::v3::ClusterLoadAssignment;
use mizzen_wire::envoy::config::route::v3::RouteConfiguration;
use mizzen_wire::{Resource, type_url};
use prost::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Cluster,
    Assignment,
    Listener,
    Route,
    NameTable,
}

impl Kind {
    /// In the order in which they are sent.
    pub(crate) const ALL: [Self; 5] =
        [Self::Cluster, Self::Assignment, Self::Listener, Self::Route, Self::NameTable];

    pub(crate) fn of(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.url() == url)
    }

    pub(crate) fn url(self) -> &'static str {
        match self {
            Self::Cluster => type_url::CLUSTER,
            Self::Assignment => type_url::ASSIGNMENT,
            Self::Listener => type_url::LISTENER,
            Self::Route => type_url::ROUTE,
            Self::NameTable => type_url::NAME_TABLE,
        }
    }

    /// Whether clients ask for these by the names that other resources give. No names then means
    /// none, and a resource that a response leaves out is not removed.
    pub(crate) fn is_named(self) -> bool {
        matches!(self, Self::Assignment | Self::Route)
    }

    /// The answer for a name that nothing has. Without one, whatever gave the name warms for ever.
    pub(super) fn placeholder(self, name: &Text) -> Resource {
        if self == Self::Route {
            let validate_clusters = Some(false.into());
            let table =
                RouteConfiguration { name: name.into(), validate_clusters, ..Default::default() };
            return Resource::encode(name.clone(), &table);
        }
        let assignment = ClusterLoadAssignment { cluster_name: name.into(), ..Default::default() };
        Resource::encode(name.clone(), &assignment)
    }
}

/// One value for each kind.
#[derive(Clone, Default, PartialEq)]
pub(super) struct ByKind<T>([T; Kind::ALL.len()]);

impl<T> Index<Kind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<Kind> for ByKind<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        &mut self.0[kind as usize]
    }
}

#[derive(Message)]
struct ListenerDirection {
    #[prost(int32, tag = "16")]
    traffic_direction: i32,
}

/// Any other listener may carry policy.
pub(super) fn is_outbound(listener: &Resource) -> bool {
    let mut fields = ListenerDirection::default();
    // The direction is in the first piece, which may break off inside a later field.
    let first = listener.chunks().find(|chunk| !chunk.is_empty());
    let _ = first.map(|chunk| fields.merge(&chunk.bytes()[..]));
    fields.traffic_direction == TrafficDirection::Outbound as i32
}
