//! Bounding the bytes in flight over all connections.
//!
//! A large response is copied into frames as it leaves, and the transport buffers a few of them. Only
//! so many streams may do that at once. One whose client stops reading loses its turn, so it keeps
//! nobody waiting, and queues again when its client resumes.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::timeout;

const TURNS_IN_A_LANE: usize = 32;
const LONGEST_STALL: Duration = Duration::from_millis(500);
/// So that a client cannot keep a turn by reading a trickle.
const LONGEST_TURN: Duration = Duration::from_secs(5);
const MOST_SPARE_FRAMES: usize = 4;

thread_local! {
    /// The frame that was sent last is still in the processor's cache, and a new one would not be.
    static SPARE_FRAMES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Changes of endpoints and policy, which a storm or a mesh-wide edit must not delay.
    Urgent,
    Bulk,
}

pub(crate) struct Lanes([Arc<Semaphore>; 2]);

impl Default for Lanes {
    fn default() -> Self {
        Self([(); 2].map(|()| Arc::new(Semaphore::new(TURNS_IN_A_LANE))))
    }
}

/// A place in a lane's queue, and then the right to send. It ends with its last clone.
#[derive(Clone)]
pub(crate) struct Turn {
    pub(crate) lane: Lane,
    granted: watch::Receiver<bool>,
    progress: mpsc::Sender<()>,
}

impl Lanes {
    pub(crate) fn request(&self, lane: Lane) -> Turn {
        let slots = self.0[lane as usize].clone();
        let free = slots.clone().try_acquire_owned().ok();
        let (grant, granted) = watch::channel(free.is_some());
        let (progress, mut reports) = mpsc::channel(1);
        // A stream is not polled while its client is stalled, so it could not give its slot back.
        tokio::spawn(async move {
            let _slot = match free {
                Some(slot) => Ok(slot),
                None => tokio::select! {
                    slot = slots.acquire_owned() => slot,
                    () = grant.closed() => return,
                },
            };
            grant.send_replace(true);
            let sending =
                async { while let Ok(Some(())) = timeout(LONGEST_STALL, reports.recv()).await {} };
            _ = timeout(LONGEST_TURN, sending).await;
        });
        Turn { lane, granted, progress }
    }
}

impl Turn {
    pub(crate) fn is_granted(&self) -> bool {
        *self.granted.borrow()
    }

    /// Whether a response is being sent with it.
    pub(crate) fn is_shared(&self) -> bool {
        self.progress.strong_count() > 1
    }

    pub(crate) fn is_over(&self) -> bool {
        self.progress.is_closed()
    }

    /// Safe to cancel.
    pub(crate) async fn granted(&mut self) {
        drop(self.granted.wait_for(|&is_granted| is_granted).await);
    }

    /// The turn lasts until the transport has let go of the frame, which counts as progress.
    pub(crate) fn frame(&self, fill: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Bytes {
        let bytes = fill(SPARE_FRAMES.with_borrow_mut(Vec::pop).unwrap_or_default());
        Bytes::from_owner(Frame { bytes, progress: self.progress.clone() })
    }
}

struct Frame {
    bytes: Vec<u8>,
    progress: mpsc::Sender<()>,
}

impl AsRef<[u8]> for Frame {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        _ = self.progress.try_send(());
        self.bytes.clear();
        _ = SPARE_FRAMES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            spares.truncate(MOST_SPARE_FRAMES - 1);
            spares.push(std::mem::take(&mut self.bytes));
        });
    }
}
