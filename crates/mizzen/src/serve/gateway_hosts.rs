//! Keeping the graph supplied with the addresses of the network gateways that have host names.

use std::time::Duration;

use mizzen_source::hosts;
use tokio::sync::oneshot;

use super::engine::Engine;
use super::first_attempts;
use super::tasks::{Tasks, spawn_endless};

/// A DNS server that is down must not keep the rest of the mesh from being served.
const FIRST_ATTEMPTS_DEADLINE: Duration = Duration::from_secs(10);

/// Returns once the first answers are committed. Proxies that came over from another replica would
/// otherwise lose their gateways for a moment.
pub(super) async fn start(engine: &Engine, tasks: &mut Tasks) {
    let (done, attempted) = oneshot::channel();
    let following = hosts::follow(engine.wanted_hosts.clone(), engine.sink(), done);
    spawn_endless(tasks, "the look-ups of network gateways", following);
    first_attempts::wait(engine, attempted, FIRST_ATTEMPTS_DEADLINE, || {
        tracing::warn!("the host names of some network gateways have not resolved yet");
    })
    .await;
}
