//! A connection that can be handed to HTTP/2 before it has been let in or secured.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use mizzen_xds::Extent;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

pub(super) type AnyStream = Pin<Box<dyn Stream>>;

/// The first read or write drives the opening.
pub(super) enum Socket {
    Opening(BoxFuture<'static, io::Result<AnyStream>>),
    Open(AnyStream),
    Failed,
}

impl Socket {
    pub(super) fn extent(&self) -> Extent {
        match self {
            Self::Open(stream) => Extent::of(&**stream),
            _ => Extent::default(),
        }
    }

    fn when_open<T>(
        &mut self,
        context: &mut Context<'_>,
        act: impl FnOnce(Pin<&mut dyn Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let Self::Opening(opening) = self {
            let opened = ready!(opening.as_mut().poll(context));
            *self = Self::Failed;
            *self = Self::Open(opened?);
        }
        match self {
            Self::Open(stream) => act(stream.as_mut(), context),
            _ => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.when_open(context, |stream, context| stream.poll_read(context, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.when_open(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.when_open(context, |stream, context| stream.poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.when_open(context, |stream, context| stream.poll_shutdown(context))
    }
}
