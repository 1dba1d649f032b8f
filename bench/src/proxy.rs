//! Simulated proxies, and the check that they hold what the mesh says they should.

mod client;
mod conversation;
mod envoy;
mod framing;
mod keeper;
mod ledger;
mod node;
mod reader;
mod ztunnel;

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use mizzen_wire::envoy::config::core::v3::Node;

pub(crate) use self::client::{Client, INDEX_HEADER};
pub(crate) use self::conversation::Subscription;
pub(crate) use self::envoy::Envoy;
pub(crate) use self::framing::{empty_response, responses};
pub(crate) use self::keeper::{Holdings, Keeper};
pub(crate) use self::ledger::{Ledger, Slot};
pub(crate) use self::ztunnel::Ztunnel;
use crate::mesh::{Mesh, Pod, Subject};

/// What differs from one kind of proxy to another.
pub(crate) trait ProxyKind: Sync {
    /// The pods in which such a proxy runs.
    fn pods<'m>(&self, mesh: &'m Mesh) -> Vec<&'m Pod>;

    fn node(&self, mesh: &Mesh, pod: &Pod) -> Node;

    /// The types that it asks for, in order.
    fn types(&self) -> &'static [Subscription];

    /// Whether it says, when it reconnects, which version of each resource it holds.
    fn reports_versions(&self) -> bool;

    /// Every resource that `subjects` have a bearing on, as it should now be.
    fn expected(&self, mesh: &Mesh, subjects: &[Subject]) -> Vec<Expected>;

    fn read(&self, type_url: &str, name: &str, body: Bytes) -> Result<Reading>;
}

/// What a proxy makes of a resource.
#[derive(Default)]
pub(crate) struct Reading {
    /// What is checked of it, encoded so that equal content has equal bytes, whoever sent it. Absent
    /// if nothing is, as for what stems from objects that every cluster has.
    pub gist: Option<Bytes>,
    /// The resources that it makes the proxy ask for, with their types.
    pub dependencies: Vec<(&'static str, String)>,
}

#[derive(Clone)]
pub(crate) struct Expected {
    pub type_url: &'static str,
    pub name: String,
    /// Its gist. Absent if the resource must not exist.
    pub body: Option<Bytes>,
    /// The proxies that this is expected of, unless it is all of them.
    pub holders: Option<Arc<[usize]>>,
}
