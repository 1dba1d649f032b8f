//! Keeping the graph supplied with the keys that it wants.

use std::time::Duration;

use mizzen_source::keys::Fetcher;
use tokio::sync::oneshot;

use super::engine::Engine;
use super::first_attempts;
use super::tasks::{Tasks, spawn_endless};

/// An issuer that is down must not keep the rest of the mesh from being served.
const FIRST_ATTEMPTS_DEADLINE: Duration = Duration::from_secs(10);

/// Returns once the first attempts are committed. Proxies that came over from another replica would
/// otherwise reject valid tokens for a moment.
pub(super) async fn start(fetcher: Fetcher, engine: &Engine, tasks: &mut Tasks) {
    let (done, attempted) = oneshot::channel();
    let following = fetcher.follow(engine.wanted_keys.clone(), engine.sink(), done);
    spawn_endless(tasks, "the fetching of keys", following);
    first_attempts::wait(engine, attempted, FIRST_ATTEMPTS_DEADLINE, || {
        tracing::warn!("some keys have not come yet, and their tokens are rejected until they do");
    })
    .await;
}
