//! Parsing on every core.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// With less than this each, starting threads costs more than it saves.
const BYTES_A_THREAD: usize = 128 << 10;
/// Documents differ much in cost, so threads take a few at a time.
const SHARE: usize = 16;

/// Gives the results in order. `bytes` is the size of all the work.
pub(super) fn map<T: Sync, R: Send>(
    items: &[T],
    bytes: usize,
    work: impl Fn(&T) -> R + Sync,
) -> impl Iterator<Item = R> {
    let next = AtomicUsize::new(0);
    let run = || {
        Vec::from_iter(std::iter::from_fn(|| {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, Vec::from_iter(items.chunks(SHARE).nth(index)?.iter().map(&work))))
        }))
    };
    let threads = match bytes / BYTES_A_THREAD {
        0 | 1 => 1,
        useful => useful.min(thread::available_parallelism().map_or(1, usize::from)),
    };
    let mut shares = thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|_| scope.spawn(run)));
        let mut shares = run();
        for other in others {
            shares.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        shares
    });
    shares.sort_unstable_by_key(|(index, _)| *index);
    shares.into_iter().flat_map(|(_, results)| results)
}
