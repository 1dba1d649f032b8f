//! Joining what a connection writes in one go into few records and system calls.
//!
//! h2 writes and flushes each frame of data on its own, and those are at most 16 KiB.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use mizzen_xds::Extent;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::tls::BATCH_BYTES;

thread_local! {
    /// Lent to whichever connection is writing, so that it stays in the processor's cache.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Flushing it does nothing: what is written leaves when there is much of it, or at
/// [`release`](Self::release). Clones are of one stream.
pub(super) struct Corked<S>(Arc<Mutex<State<S>>>);

struct State<S> {
    stream: S,
    held: Vec<u8>,
    /// Whether `held` is the thread's buffer.
    is_borrowing: bool,
    needs_flush: bool,
    /// Whether the writer is waiting for room. The stream wakes only whoever asked last.
    is_blocked: bool,
}

impl<S> Clone for Corked<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: AsyncWrite + Unpin> Corked<S> {
    pub(super) fn new(stream: S) -> Self {
        let (held, is_borrowing, needs_flush, is_blocked) = Default::default();
        Self(Arc::new(Mutex::new(State { stream, held, is_borrowing, needs_flush, is_blocked })))
    }

    pub(super) fn extents(&self, of_stream: impl FnOnce(&S) -> Extent) -> [Extent; 2] {
        [Extent::of(&*self.0), of_stream(&self.0.lock().stream)]
    }

    /// Sends what has been written. If the stream has no room, `context` is woken to call again.
    pub(super) fn release(&self, context: &mut Context<'_>) -> io::Result<()> {
        let mut state = self.0.lock();
        if !state.is_blocked {
            _ = state.poll_send(context)?;
        }
        if std::mem::take(&mut state.is_borrowing) {
            let unsent = state.held.clone();
            BUFFER.set(std::mem::replace(&mut state.held, unsent));
        } else if state.held.is_empty() {
            state.held = Vec::new();
        }
        Ok(())
    }
}

impl<S: AsyncWrite + Unpin> State<S> {
    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.held.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.held))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => drop(self.held.drain(..sent)),
            }
            self.needs_flush = true;
        }
        if self.needs_flush {
            let flushed = Pin::new(&mut self.stream).poll_flush(context)?;
            self.needs_flush = flushed.is_pending();
            if self.needs_flush {
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.lock();
        if state.held.len() == BATCH_BYTES || state.needs_flush || state.is_blocked {
            state.is_blocked = state.poll_send(context)?.is_pending();
            if state.is_blocked {
                return Poll::Pending;
            }
        }
        if !std::mem::replace(&mut state.is_borrowing, true) {
            let unsent = std::mem::replace(&mut state.held, BUFFER.take());
            state.held.clear();
            state.held.reserve_exact(BATCH_BYTES);
            state.held.extend(unsent);
        }
        let held = &mut state.held;
        let before = held.len();
        for slice in slices {
            held.extend_from_slice(&slice[..slice.len().min(BATCH_BYTES - held.len())]);
        }
        Poll::Ready(Ok(held.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        state.is_blocked = true;
        ready!(state.poll_send(context))?;
        Pin::new(&mut state.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn small_writes_wait_for_release_and_large_ones_reach_a_slow_reader_whole() {
        let (near, mut far) = duplex(1000);
        let (mut corked, mut received) = (Corked::new(near), vec![0; 2]);
        corked.write_all(b"ab").await.unwrap();
        corked.flush().await.unwrap();
        assert!(far.read_exact(&mut received).now_or_never().is_none());
        poll_fn(|context| Poll::Ready(corked.release(context))).await.unwrap();
        far.read_exact(&mut received).await.unwrap();
        assert_eq!(corked.0.lock().held.capacity(), 0);

        let sent = Vec::from_iter((0..5 * BATCH_BYTES + 7).map(|number| (number % 251) as u8));
        let writing = async { corked.write_all(&sent).await.and(corked.shutdown().await) };
        tokio::try_join!(writing, far.read_to_end(&mut received)).unwrap();
        assert!(received == [b"ab", &sent[..]].concat());
    }
}
