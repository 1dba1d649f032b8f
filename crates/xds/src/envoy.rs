//! Clusters, endpoints, listeners, routes and the name table, which differ from proxy to proxy.
//!
//! The [`Roster`] turns each commit into a snapshot for each proxy. A stream compares the snapshot
//! with what it has sent, holds back what would break traffic if it went now, and sends the rest.
//! Both are interned sets, so a connection owns a few pointers and nothing for each resource.

mod audiences;
mod clock;
mod delivery;
mod holds;
mod kind;
mod names;
mod offer;
mod roster;
mod set;
mod supply;
mod watch;

pub(crate) use self::delivery::Delivery;
pub(crate) use self::kind::Kind;
pub(crate) use self::offer::Offer;
pub use self::roster::Roster;
pub(crate) use self::set::digest;
pub use self::supply::Supply;
