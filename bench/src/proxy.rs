//! Simulated proxies, and the check that they hold what the mesh says they should.

mod client;
mod framing;
mod ledger;
mod reader;
mod ztunnel;

use anyhow::Result;
use bytes::Bytes;
use mizzen_wire::envoy::config::core::v3::Node;

pub(crate) use self::client::Client;
pub(crate) use self::framing::responses;
pub(crate) use self::ledger::{Ledger, Slot};
pub(crate) use self::ztunnel::Ztunnel;
use crate::mesh::{Mesh, Pod, Subject};

/// What differs from one kind of proxy to another.
pub(crate) trait ProxyKind: Sync {
    /// The pods in which such a proxy runs.
    fn pods<'m>(&self, mesh: &'m Mesh) -> Vec<&'m Pod>;

    fn node(&self, mesh: &Mesh, pod: &Pod) -> Node;

    /// The types that it asks for in full on connecting, in order.
    fn wildcard_types(&self) -> &'static [&'static str];

    /// Every resource that `subject` has a bearing on, as it should now be.
    fn expected(&self, mesh: &Mesh, subject: Subject) -> Vec<Expected>;

    /// Re-encodes a resource so that equal content has equal bytes, whoever sent it.
    fn canonical(&self, type_url: &str, body: Bytes) -> Result<Bytes>;

    /// Whether a resource stems from objects that every cluster has, and not from the mesh.
    fn is_foreign(&self, name: &str) -> bool;
}

#[derive(Clone)]
pub(crate) struct Expected {
    pub type_url: &'static str,
    pub name: String,
    /// In canonical form. Absent if the resource must not exist.
    pub body: Option<Bytes>,
}
