//! The aggregated discovery service: subscriptions, acknowledgements, ordering and flow control.
//! This crate knows nothing of what resources mean.
//!
//! What is the same for every proxy, a [`Publisher`] puts into feeds. Each connection holds a cursor
//! into the feeds it subscribes to and sends the bytes that they share. What differs from proxy to
//! proxy goes through a [`Roster`]. One stream may carry both, in either protocol.

mod belfry;
mod census;
mod debug;
mod envoy;
mod extent;
mod feed;
mod follower;
mod framing;
mod hub;
mod inquiry;
mod lookup;
mod metrics;
mod on_demand;
mod outbox;
mod pacing;
mod proxy;
mod recent;
mod rejections;
mod repeats;
mod requests;
mod secrets;
mod service;
mod session;
mod subscription;
mod turns;

pub use census::{Connection, Profile, Progress};
pub use debug::{Answer, DEBUG_TYPE_URL, Debugger, Question};
pub use envoy::{Roster, Supply};
pub use extent::Extent;
pub use hub::{FeedId, Hub, Publisher, ResourceType};
pub use inquiry::{Inquiry, Lag, Standing};
pub use pacing::Pacer;
pub use proxy::{Attend, Interest, OnHealth, Proxy, Register, Role};
pub use rejections::{Rejected, Rejection};
pub use requests::{Protocol, RequestBody};
pub use secrets::{OpenSecrets, SecretShelf};
pub use service::{ResponseBody, stream};
