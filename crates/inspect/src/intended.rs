//! Telling the differences that Mizzen makes on purpose from the rest.

mod consequences;
mod departure;
mod envoy;
mod marks;
mod patches;
mod proxyless;
mod routers;
mod surroundings;
mod waypoints;
mod ztunnel;

pub(crate) use self::envoy::mark_intended_for_envoy;
pub use self::ztunnel::mark_intended;
