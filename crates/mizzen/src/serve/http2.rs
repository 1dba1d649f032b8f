//! One HTTP/2 connection and its calls, on one task.
//!
//! hyper gives each call a task of its own. Every response then crosses from that task to the
//! connection's and every ACK crosses back, and each proxy costs some kilobytes more.

#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use futures::stream::{self, FuturesUnordered, StreamExt};
use h2::server::{Builder, Connection, SendResponse};
use h2::{Ping, PingPong, Reason, RecvStream, SendStream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tonic::body::Body;

use super::cork::Corked;
use super::socket::Socket;

/// From being accepted, so it covers the queue for a place and the TLS handshake.
const PREFACE_WAIT: Duration = Duration::from_secs(30);
/// How long calls may go on after their connection was asked to close.
const GRACE: Duration = Duration::from_secs(10);
/// What a client may send ahead, and so what a request that waits its turn costs.
const WINDOW_BYTES: u32 = 65_535;
/// What a client that stops reading leaves queued on its stream.
const SEND_BUFFER_BYTES: usize = 64 << 10;
/// A piece of this size is most often followed by another.
const BULK_BYTES: usize = 32 << 10;
/// Asking for room wakes the call that asks, so this much is queued without.
const UNASKED_BYTES: usize = 4 << 10;
const MAX_STREAMS: u32 = 1000;
const MAX_HEADER_BYTES: u32 = 16 << 10;

#[derive(Clone, Copy)]
pub(super) struct Keepalive {
    pub(super) interval: Duration,
    pub(super) wait: Duration,
}

enum Event {
    /// Nothing once the connection has ended.
    Call(Option<Box<(Request<RecvStream>, SendResponse<Bytes>)>>),
    Answered,
    Retire,
    Close,
}

pub(super) trait Handler: Send + Sync + 'static {
    fn answer(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> impl Future<Output = Response<Body>> + Send;

    /// The first content of a response is about to be sent.
    fn note_content(&self);
}

/// Serves until the client leaves or falls silent, or until shortly after `retirement`.
///
/// The buffers are allocated by the caller's thread. Most of their pages are never written, and cost
/// nothing unless the memory was used before, as it would have been on a thread that sends.
pub(super) fn serve<H: Handler>(
    socket: Socket,
    keepalive: Keepalive,
    retirement: impl Future + Send + 'static,
    handler: Arc<H>,
) -> impl Future<Output = ()> {
    let mut builder = Builder::new();
    builder
        .initial_window_size(WINDOW_BYTES)
        .initial_connection_window_size(2 * WINDOW_BYTES)
        .max_send_buffer_size(SEND_BUFFER_BYTES)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEADER_BYTES);
    let socket = Corked::new(socket);
    // Boxed at once, or each future that they pass through would keep room for them.
    let handshake = builder.handshake(socket.clone()).map_ok(Box::new);
    let handshake = Box::pin(timeout(PREFACE_WAIT, handshake));
    let retirement = retirement.map(|_| Event::Retire).boxed();
    async move {
        let mut conversation = pin!(async {
            let Ok(Ok(connection)) = handshake.await else { return };
            converse(connection, keepalive, retirement, handler).await;
        });
        poll_fn(|context| {
            let progress = conversation.as_mut().poll(context);
            socket.release(context).map_or(Poll::Ready(()), |()| progress)
        })
        .await;
    }
}

async fn converse<H: Handler>(
    mut connection: Box<Connection<Corked<Socket>, Bytes>>,
    keepalive: Keepalive,
    retirement: BoxFuture<'static, Event>,
    handler: Arc<H>,
) {
    // Set whenever the client sends a request or makes room for more of a response.
    let is_active = Arc::new(AtomicBool::new(false));
    let silence = silence(connection.ping_pong(), keepalive, is_active.clone());
    let silence = silence.map(|()| Event::Close).boxed();
    let connection = Mutex::new(connection);
    // Waiting for a call is also what reads and writes the frames of the others.
    let next_call = || {
        let accepted = poll_fn(|context| connection.lock().poll_accept(context));
        accepted.map(|call| call?.ok().map(Box::new)).map(Event::Call).boxed()
    };
    // In one set, so that each is polled only when it has something to do.
    let mut events = FuturesUnordered::from_iter([next_call(), silence, retirement]);
    while let Some(event) = events.next().await {
        match event {
            Event::Call(Some(call)) => {
                let (request, respond) = *call;
                let request = request.map(|requests| incoming(requests, is_active.clone()));
                let response = Box::pin(handler.clone().answer(request));
                let answer = answer(response, respond, &is_active, &*handler);
                events.extend([answer.map(|_| Event::Answered).boxed(), next_call()]);
            }
            Event::Answered => {}
            Event::Retire => {
                connection.lock().graceful_shutdown();
                // That wakes nobody, so the notice needs a new wait to send it.
                events.extend([next_call(), sleep(GRACE).map(|()| Event::Close).boxed()]);
            }
            Event::Call(None) | Event::Close => return,
        }
    }
}

async fn silence(
    mut pings: Option<PingPong>,
    Keepalive { interval, wait }: Keepalive,
    is_active: Arc<AtomicBool>,
) {
    while let Some(pings) = &mut pings {
        sleep(interval).await;
        let mut pong = Box::pin(pings.ping(Ping::opaque()));
        loop {
            is_active.store(false, Relaxed);
            match Box::pin(timeout(wait, &mut pong)).await {
                Ok(Ok(_)) => break,
                // On a slow link the ping waits behind a large response.
                Err(_) if is_active.load(Relaxed) => {}
                _ => return,
            }
        }
    }
}

fn incoming(mut requests: RecvStream, is_active: Arc<AtomicBool>) -> Body {
    Body::new(StreamBody::new(stream::poll_fn(move |context| {
        let frame = ready!(requests.poll_data(context)).map(|data| {
            let data = data.map_err(|error| Status::cancelled(error.to_string()))?;
            is_active.store(true, Relaxed);
            drop(requests.flow_control().release_capacity(data.len()));
            Ok::<_, Status>(Frame::data(data))
        });
        frame.into()
    })))
}

/// Gives nothing if the call was cut short.
async fn answer(
    response: impl Future<Output = Response<Body>> + Unpin,
    mut respond: SendResponse<Bytes>,
    is_active: &AtomicBool,
    handler: &impl Handler,
) -> Option<()> {
    let (mut stream, mut body) = {
        let (mut head, body) = tokio::select! {
            biased;
            _ = poll_fn(|context| respond.poll_reset(context)) => return None,
            response = response => response.into_parts(),
        };
        // That keeps them out of the compression table, which each connection would then hold.
        head.headers.values_mut().for_each(|value| value.set_sensitive(true));
        let stream = respond.send_response(Response::from_parts(head, ()), body.is_end_stream());
        (stream.ok().filter(|_| !body.is_end_stream())?, body)
    };
    let (mut handler, mut unasked_bytes) = (Some(handler), 0);
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            _ = poll_fn(|context| stream.poll_reset(context)) => return None,
        };
        let data = match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => data,
            Some(Ok(Err(last))) => return stream.send_trailers(last.into_trailers().ok()?).ok(),
            None => return stream.send_data(Bytes::new(), true).ok(),
            Some(Err(_)) => {
                stream.send_reset(Reason::INTERNAL_ERROR);
                return None;
            }
        };
        handler.take().inspect(|handler| handler.note_content());
        // The body is polled only as the client reads.
        let size = data.len();
        unasked_bytes += size;
        if unasked_bytes > UNASKED_BYTES {
            room(&mut stream, size, is_active).await?;
            unasked_bytes = 0;
        }
        stream.send_data(data, false).ok()?;
        // A piece that was made now would have left the processor's cache by the time it could be sent.
        if size >= BULK_BYTES {
            room(&mut stream, 1, is_active).await?;
        }
    }
}

/// Asks for room for `size` bytes, and waits until there is some.
async fn room(stream: &mut SendStream<Bytes>, size: usize, is_active: &AtomicBool) -> Option<()> {
    stream.reserve_capacity(size);
    while stream.capacity() == 0 && size > 0 {
        poll_fn(|context| stream.poll_capacity(context)).await?.ok()?;
        is_active.store(true, Relaxed);
    }
    Some(())
}
