//! How long to wait for the API server, and when to ask again.

use std::time::Duration;

use kube::{Client, Config};
use tokio::time::{Instant, sleep, timeout};

/// For the head of the answer to a watch. The server queues a request for at most 15 s.
pub(super) const LONGEST_OPENING: Duration = Duration::from_secs(20);
/// The server ends each watch on time and gives a list a minute, so a longer silence is a fault.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(75);
/// For any other request. kube's own watchers stay quiet for up to 290 s.
const LONGEST_READ: Duration = Duration::from_secs(300);

/// Its end is a quiet watch's only sign of life. They vary, so that all do not end together.
pub(super) fn watch_seconds() -> u32 {
    fastrand::u32(50..70)
}

/// A client none of whose requests waits for ever, as by default they do on a hung server.
pub fn connect(mut config: Config) -> kube::Result<Client> {
    (config.read_timeout, config.reset_reader_on_write) = (Some(LONGEST_READ), true);
    config.try_into()
}

pub(super) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> kube::Result<T> {
    timeout(limit, request).await.unwrap_or_else(|_| Err(silence(limit)))
}

pub(super) fn silence(waited: Duration) -> kube::Error {
    kube::Error::Service(format!("the API server has sent nothing for {waited:?}").into())
}

/// Spaces retries out, with jitter so that replicas do not return together. It starts over only after
/// a calm, since a request that succeeds between two that fail shows nothing.
pub(crate) struct Backoff {
    next: Duration,
    waited_until: Instant,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(50);
    const LONGEST: Duration = Duration::from_secs(5);
    const CALM: Duration = Duration::from_secs(10);
    const SHORTEST_WATCH: Duration = Duration::from_secs(1);

    pub(crate) fn new() -> Self {
        Self { next: Self::SHORTEST, waited_until: Instant::now() }
    }

    pub(crate) async fn wait(&mut self) {
        if self.waited_until.elapsed() > Self::CALM {
            self.next = Self::SHORTEST;
        }
        sleep(self.next.mul_f64(0.5 + fastrand::f64())).await;
        (self.next, self.waited_until) = ((self.next * 2).min(Self::LONGEST), Instant::now());
    }

    /// A server that is stopping, or a proxy in front of it, may end each watch as it begins.
    /// That is waited out, and is an error if it goes on.
    pub(super) async fn after_watch(&mut self, began: Instant) -> kube::Result<()> {
        if began.elapsed() < Self::SHORTEST_WATCH {
            if self.is_prolonged() {
                return Err(kube::Error::Service("each watch is ended as it begins".into()));
            }
            self.wait().await;
        }
        Ok(())
    }

    /// Whether several attempts in a row have failed.
    pub(super) fn is_prolonged(&self) -> bool {
        self.next >= Self::SHORTEST * 16 && self.waited_until.elapsed() <= Self::CALM
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn watches_that_end_at_once_are_spaced_out_and_then_fail_until_there_is_a_calm() {
        let (mut backoff, began) = (Backoff::new(), Instant::now());
        for _ in 0..4 {
            backoff.after_watch(Instant::now()).await.unwrap();
        }
        assert!(began.elapsed() > 7 * Backoff::SHORTEST);
        assert!(backoff.after_watch(Instant::now()).await.is_err());

        let began = Instant::now();
        sleep(2 * Backoff::CALM).await;
        backoff.after_watch(began).await.unwrap();
        assert!(began.elapsed() == 2 * Backoff::CALM && !backoff.is_prolonged());
        backoff.wait().await;
        assert!(began.elapsed() < 2 * Backoff::CALM + 2 * Backoff::SHORTEST);
    }
}
