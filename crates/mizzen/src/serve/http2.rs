//! One HTTP/2 connection and its calls, on one task.
//!
//! hyper gives each call a task of its own. Every response then crosses from that task to the
//! connection's and every ACK crosses back, and each proxy costs some kilobytes more.

mod incoming;
mod parts;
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
use futures::stream::{FuturesUnordered, StreamExt};
use h2::server::{Builder, Connection, SendResponse};
use h2::{Ping, PingPong, Reason, RecvStream, SendStream};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Frame;
use mizzen_xds::{Extent, ResponseBody};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

pub(super) use self::incoming::Incoming;
use self::parts::Parts;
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
        request: Request<Incoming>,
    ) -> impl Future<Output = Response<ResponseBody>> + Send;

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
            converse(connection, socket.extents(Socket::extent), keepalive, retirement, handler)
                .await;
        });
        poll_fn(|context| {
            let progress = conversation.as_mut().poll(context);
            socket.release(context).map_or(Poll::Ready(()), |()| progress)
        })
        .await;
    }
}

/// `below` is where the socket's state lies.
async fn converse<H: Handler>(
    mut connection: Box<Connection<Corked<Socket>, Bytes>>,
    below: [Extent; 2],
    keepalive: Keepalive,
    retirement: BoxFuture<'static, Event>,
    handler: Arc<H>,
) {
    // The calls come before the connection, so that none that has ended waits behind new ones.
    const RARE: usize = 0;
    const MAIN_CALL: usize = 1;
    let parts = Parts::<3>::new().await;
    // Set whenever the client sends a request or makes room for more of a response.
    let is_active = Arc::new(AtomicBool::new(false));
    let silence = silence(connection.ping_pong(), keepalive, is_active.clone());
    let of_response = Mutex::new([Extent::default(); 2]);
    // A proxy has one call. Any others are with the timers.
    let mut main_call: Option<BoxFuture<'_, Event>> = None;
    let mut rare =
        FuturesUnordered::from_iter([silence.map(|()| Event::Close).boxed(), retirement]);
    loop {
        let event = poll_fn(|_| {
            if let Some(call) = main_call.as_ref().filter(|_| parts.is_woken(MAIN_CALL)) {
                parts.prefetch();
                let own = [Extent::of(&**call), Extent::of(&*connection)];
                [*of_response.lock(), own, below].into_iter().flatten().for_each(Extent::prefetch);
            }
            parts.poll(|part, context| match (part, &mut main_call) {
                (RARE, _) => rare.poll_next_unpin(context).map(|it| it.unwrap_or(Event::Close)),
                (MAIN_CALL, None) => Poll::Pending,
                (MAIN_CALL, Some(call)) => {
                    let event = ready!(call.poll_unpin(context));
                    main_call = None;
                    Poll::Ready(event)
                }
                // Waiting for a call is also what reads and writes the frames of the others.
                _ => {
                    let call = ready!(connection.poll_accept(context)).and_then(Result::ok);
                    Poll::Ready(Event::Call(call.map(Box::new)))
                }
            })
        });
        match event.await {
            Event::Call(Some(call)) => {
                let (request, respond) = *call;
                let request = request.map(|data| Incoming { data, is_active: is_active.clone() });
                let noted = main_call.is_none().then_some(&of_response);
                let response = Box::pin(handler.clone().answer(request).inspect(move |response| {
                    noted.inspect(|noted| *noted.lock() = extents_of(response));
                }));
                let answer = answer(response, respond, &is_active, &*handler);
                let answer = answer.map(|_| Event::Answered).boxed();
                match main_call {
                    None => main_call = Some(answer),
                    Some(_) => rare.push(answer),
                }
            }
            Event::Answered => {}
            Event::Retire => {
                connection.graceful_shutdown();
                rare.push(sleep(GRACE).map(|()| Event::Close).boxed());
            }
            Event::Call(None) | Event::Close => return,
        }
    }
}

fn extents_of(response: &Response<ResponseBody>) -> [Extent; 2] {
    [Extent::of(&**response.body()), response.extensions().get().copied().unwrap_or_default()]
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

/// Gives nothing if the call was cut short.
async fn answer(
    response: impl Future<Output = Response<ResponseBody>> + Unpin,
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
