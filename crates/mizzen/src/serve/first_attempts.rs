//! Holding start-up until what the graph wants from outside has been tried once.

use std::time::Duration;

use super::engine::Engine;

/// Returns once the engine has what the attempts brought. Those that outlast `deadline` go on in
/// the background.
pub(super) async fn wait(
    engine: &Engine,
    attempted: impl Future,
    deadline: Duration,
    on_late: impl FnOnce(),
) {
    if tokio::time::timeout(deadline, attempted).await.is_err() {
        on_late();
    }
    engine.caught_up().await;
}
