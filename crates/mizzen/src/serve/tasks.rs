//! The tasks and threads whose end stops the process.

use anyhow::{Context, Result, anyhow};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

pub(super) type Tasks = JoinSet<anyhow::Error>;

/// Every task runs for ever. Without one, proxies would be served stale config or none.
pub(super) async fn first_failure<T>(tasks: &mut Tasks) -> Result<T> {
    Err(tasks.join_next().await.context("nothing is running")??)
}

pub(super) fn spawn_endless(
    tasks: &mut Tasks,
    activity: &'static str,
    work: impl Future<Output = ()> + Send + 'static,
) {
    tasks.spawn(async move {
        work.await;
        anyhow!("{activity} stopped")
    });
}

pub(super) fn spawn_thread(
    tasks: &mut Tasks,
    name: &'static str,
    work: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<()> {
    let (sender, ended) = oneshot::channel();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || sender.send(work()))?;
    tasks.spawn(async move {
        ended
            .await
            .ok()
            .and_then(Result::err)
            .unwrap_or_else(|| anyhow!("it panicked"))
            .context(format!("the {name} thread stopped"))
    });
    Ok(())
}
