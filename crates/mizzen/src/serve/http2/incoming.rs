//! What a client sends in one call, as a body.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;
use hyper::body::{Body, Frame};
use tonic::Status;

pub(in crate::serve) struct Incoming {
    pub(super) data: RecvStream,
    pub(super) is_active: Arc<AtomicBool>,
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        Poll::Ready(ready!(self.data.poll_data(context)).map(|data| {
            let data = data.map_err(|error| Status::cancelled(error.to_string()))?;
            self.is_active.store(true, Relaxed);
            drop(self.data.flow_control().release_capacity(data.len()));
            Ok(Frame::data(data))
        }))
    }
}
