//! The threads that connections run on, each with a runtime of its own.
//!
//! A connection wakes itself several times for each response. On a work-stealing runtime each of
//! those also wakes an idle worker, which costs more than the response does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;
use tokio_util::task::TaskTracker;

use super::tasks::{Tasks, spawn_thread};

/// On a large node with no CPU limit, more would only cost memory.
const MOST_SHARDS: usize = 8;

#[derive(Clone)]
pub(super) struct Shards {
    runtimes: Arc<[Handle]>,
    next: Arc<AtomicUsize>,
    connections: TaskTracker,
}

impl Shards {
    pub(super) fn start(tasks: &mut Tasks, connections: TaskTracker) -> Result<Self> {
        // The graph and the watches need cores too, and a round costs more for each thread it wakes.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let count = cores.div_ceil(2).min(MOST_SHARDS);
        let start = |_| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            spawn_thread(tasks, "connections", move || runtime.block_on(std::future::pending()))?;
            Ok(handle)
        };
        let runtimes = (0..count).map(start).collect::<Result<_>>()?;
        Ok(Self { runtimes, next: Arc::default(), connections })
    }

    /// Moves `stream` to the next thread, and runs there the future that `converse` gives.
    pub(super) fn adopt<F: Future<Output = ()> + Send + 'static>(
        &self,
        stream: TcpStream,
        converse: impl FnOnce(TcpStream) -> F,
    ) -> Option<AbortHandle> {
        let position = self.next.fetch_add(1, Ordering::Relaxed) % self.runtimes.len();
        let _within = self.runtimes[position].enter();
        let stream = stream.into_std().and_then(TcpStream::from_std);
        let stream =
            stream.inspect_err(|error| tracing::warn!(%error, "cannot take on a connection"));
        Some(self.connections.spawn(converse(stream.ok()?)).abort_handle())
    }
}
