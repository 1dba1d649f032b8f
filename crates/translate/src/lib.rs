//! The mesh model as the resources that proxies are sent, each encoded once. This crate does no I/O
//! and knows nothing of connections.

pub mod envoy;
pub mod memo;
mod pieces;
mod pipeline;
mod shards;
pub mod ztunnel;

use mizzen_collections::{Collection, Text};
use mizzen_wire::Resource;

pub use self::pipeline::{Pipeline, ProxyChange, Requested, SecretChange};

/// The resources of one type, by name.
pub type Resources = Collection<Text, Resource>;
