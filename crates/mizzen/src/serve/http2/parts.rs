//! A fixed number of futures on one task, each polled only when it has been woken.
//!
//! `FuturesUnordered` does the same, but reads a dozen scattered places for each wake, and queues the
//! task again when one of its futures wakes another.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::{Context, Poll, Wake, Waker};

use mizzen_xds::Extent;

/// Parts that keep waking each other then let other tasks run.
const ROUNDS: usize = 2;
const WOKEN: u8 = 1;
const TASK_IS_RUNNING: u8 = 2;

/// They belong to the task that made them.
pub(super) struct Parts<const N: usize>([Arc<Part>; N]);

struct Part {
    state: AtomicU8,
    task: Waker,
}

impl Wake for Part {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(WOKEN, AcqRel) == 0 {
            self.task.wake_by_ref();
        }
    }
}

impl<const N: usize> Parts<N> {
    pub(super) async fn new() -> Self {
        let task = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let part = || Part { state: WOKEN.into(), task: task.clone() };
        Self(std::array::from_fn(|_| Arc::new(part())))
    }

    pub(super) fn is_woken(&self, position: usize) -> bool {
        self.0[position].state.load(Acquire) & WOKEN != 0
    }

    pub(super) fn prefetch(&self) {
        self.0.iter().for_each(|part| Extent::of(&**part).prefetch());
    }

    /// `poll` is given the position of a part. After one is ready all count as woken, and the
    /// caller is to poll again.
    pub(super) fn poll<T>(
        &self,
        mut poll: impl FnMut(usize, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.0.iter().for_each(|part| _ = part.state.fetch_or(TASK_IS_RUNNING, AcqRel));
        for (position, part) in (0..ROUNDS).flat_map(|_| self.0.iter().enumerate()) {
            if !self.is_woken(position) {
                continue;
            }
            part.state.swap(TASK_IS_RUNNING, AcqRel);
            let progress = poll(position, &mut Context::from_waker(&part.clone().into()));
            if progress.is_ready() {
                self.0.iter().for_each(|part| _ = part.state.fetch_or(WOKEN, AcqRel));
                return progress;
            }
        }
        for part in &self.0 {
            if part.state.fetch_and(WOKEN, AcqRel) & WOKEN != 0 {
                part.task.wake_by_ref();
            }
        }
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::mpsc;
    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_woken_part_is_polled_and_one_that_keeps_waking_lets_others_run() {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let (parts, mut polls) = (Parts::<3>::new().await, [0; 3]);
            let mut poll = |position, context: &mut Context<'_>| {
                polls[position] += 1;
                match position {
                    0 => return receiver.poll_recv(context),
                    1 if polls[1] < 10 * ROUNDS => context.waker().wake_by_ref(),
                    _ => {}
                }
                Poll::Pending
            };
            let mut turns = 0;
            poll_fn(|_| {
                turns += 1;
                parts.poll(&mut poll)
            })
            .await;
            (polls, turns)
        });
        sleep(Duration::from_secs(1)).await;
        sender.send(()).unwrap();
        let counts = timeout(Duration::from_secs(1), task).await.unwrap().unwrap();
        assert_eq!(counts, ([2, 10 * ROUNDS, 1], 11));
    }
}
