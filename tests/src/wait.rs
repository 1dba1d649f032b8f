//! Waiting on conditions, with a deadline.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// For anything that should happen at once. It is long because only a failing test waits it out.
pub const DEADLINE: Duration = Duration::from_secs(60);
/// For a program to start on a busy machine.
pub const START_UP: Duration = Duration::from_secs(180);

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Retries `attempt` until it succeeds. At the deadline, its last error is the cause.
pub async fn until<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    until_within(DEADLINE, what, attempt).await
}

pub async fn until_within<T>(
    limit: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut last_error = anyhow!("the first attempt never finished");
    while Instant::now() < deadline {
        match timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last_error = error,
            Err(_) => break,
        }
        sleep(POLL_INTERVAL).await;
    }
    Err(last_error.context(format!("waited {limit:?} for {what}")))
}

/// Awaits `future` once, up to the deadline.
pub async fn once<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    timeout(DEADLINE, future).await.with_context(|| format!("waited {DEADLINE:?} for {what}"))
}
