//! Letting connections in a few at a time.
//!
//! Until its first answer a connection holds a handshake, a token review and a decoded Node. In a
//! storm, thousands of those at once would set the peak of memory and queue ahead of every update.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

const PLACES: usize = 16;
/// A client that is slow or far away loses its place, but not its connection.
const LONGEST_STAY: Duration = Duration::from_millis(250);
/// After this a connection goes ahead without a place, so that others cannot shut it out.
const LONGEST_QUEUE: Duration = Duration::from_secs(10);

pub(super) struct Entrance(Arc<Semaphore>);

/// Dropping it lets the next connection in.
pub(super) struct Place {
    _leaving: oneshot::Sender<()>,
}

impl Default for Entrance {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(PLACES)))
    }
}

impl Entrance {
    pub(super) async fn enter(&self) -> Place {
        let permit = timeout(LONGEST_QUEUE, self.0.clone().acquire_owned()).await;
        let (leaving, left) = oneshot::channel();
        tokio::spawn(async move {
            let _permit = permit;
            drop(timeout(LONGEST_STAY, left).await);
        });
        Place { _leaving: leaving }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_place_passes_on_when_it_is_left_or_overstayed_and_nobody_waits_for_ever() {
        let (entrance, began) = (Entrance::default(), Instant::now());
        let mut places = join_all((0..PLACES).map(|_| entrance.enter())).await;
        places.pop();
        places.push(entrance.enter().await);
        assert_eq!(began.elapsed(), Duration::ZERO);
        places.push(entrance.enter().await);
        assert_eq!(began.elapsed(), LONGEST_STAY);

        let began = Instant::now();
        join_all((0..100 * PLACES).map(|_| entrance.enter())).await;
        assert_eq!(began.elapsed(), LONGEST_QUEUE);
    }
}
