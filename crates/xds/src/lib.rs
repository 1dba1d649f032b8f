//! The aggregated discovery service: subscriptions, acknowledgements, ordering and flow control.
//! This crate knows nothing of what resources mean.
//!
//! A [`Publisher`] puts encoded resources into feeds. Each connection holds a cursor into the feeds
//! it subscribes to and sends the bytes that they share.

mod feed;
mod framing;
mod hub;
mod lookup;
mod metrics;
mod on_demand;
mod pacing;
mod proxy;
mod requests;
mod service;
mod session;
mod subscription;

pub use hub::{FeedId, Hub, Publisher, ResourceType};
pub use proxy::{Proxy, ProxyKind};
pub use service::{DELTA_PATH, stream_delta};
