//! The delta stream as an HTTP body.
//!
//! Responses bypass tonic's codec, which would copy each into a buffer that the stream then keeps.
//! The body is polled only while the client reads, so a slow one holds a cursor and nothing more.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tonic::Status;
use tonic::body::Body;

use crate::requests::{DeltaRequest, Requests};
use crate::session::Session;
use crate::{Hub, Proxy};

pub const DELTA_PATH: &str =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";

const FIRST_REQUEST_WAIT: Duration = Duration::from_secs(30);
const KEPT_OUTBOX_CAPACITY: usize = 4;

/// Serves one call of `DeltaAggregatedResources`. `admit` sees the proxy before anything is looked up
/// for it, and the stream ends with its error.
pub fn stream_delta(
    hub: Arc<Hub>,
    requests: Body,
    admit: impl FnOnce(&Proxy) -> Result<(), Status> + Send + 'static,
) -> Response<Body> {
    let stream = Stream {
        rounds: hub.rounds.subscribe(),
        hub,
        requests: Requests::new(requests),
        admit: Some(admit),
        session: None,
    };
    let frames = futures::stream::unfold(Some(Box::new(stream)), async |stream| {
        let mut stream = stream?;
        Some(match stream.next_chunk().await {
            Ok(chunk) => (Ok::<_, Infallible>(Frame::data(chunk)), Some(stream)),
            Err(status) => (Ok(Frame::trailers(trailers(&status))), None),
        })
    });
    let mut response = Response::new(Body::new(StreamBody::new(frames)));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

fn trailers(status: &Status) -> HeaderMap {
    if !matches!(
        status.code(),
        tonic::Code::Ok | tonic::Code::Cancelled | tonic::Code::Unknown | tonic::Code::Internal
    ) {
        tracing::warn!(code = ?status.code(), reason = status.message(), "ending a stream");
    }
    let mut trailers = HeaderMap::new();
    drop(status.add_header(&mut trailers));
    trailers
}

struct Stream<A> {
    hub: Arc<Hub>,
    rounds: watch::Receiver<bool>,
    requests: Requests,
    admit: Option<A>,
    session: Option<Session>,
}

impl<A: FnOnce(&Proxy) -> Result<(), Status>> Stream<A> {
    /// The error says how the stream ends, which may be well.
    async fn next_chunk(&mut self) -> Result<Bytes, Status> {
        let Self { hub, rounds, requests, admit, session } = self;
        let ended = || Status::ok("");
        if let Some(admit) = admit.take() {
            let size = timeout(FIRST_REQUEST_WAIT, requests.next_size()).await;
            let size = size
                .map_err(|_| Status::deadline_exceeded("no request arrived"))??
                .ok_or_else(ended)?;
            *session = Some(
                requests
                    .read(size, &hub.request_budget, |request| open(hub, &request, admit))
                    .await?,
            );
        }
        let session = session.as_mut().ok_or_else(ended)?;
        loop {
            if let Some(chunk) = session.outbox.pop_front() {
                return Ok(chunk);
            }
            session.outbox.shrink_to(KEPT_OUTBOX_CAPACITY);
            if *rounds.borrow_and_update() {
                return Err(ended());
            }
            let held_until = session.plan()?;
            if session.outbox.is_empty() {
                tokio::select! {
                    biased;
                    size = requests.next_size() => {
                        let size = size?.ok_or_else(ended)?;
                        requests.read(size, &hub.request_budget, |request| session.handle(&request)).await?;
                    }
                    _ = rounds.changed() => {}
                    () = wait_until(held_until) => {}
                }
            }
        }
    }
}

fn open(
    hub: &Arc<Hub>,
    request: &DeltaRequest,
    admit: impl FnOnce(&Proxy) -> Result<(), Status>,
) -> Result<Session, Status> {
    let node = request
        .node
        .as_deref()
        .ok_or_else(|| Status::invalid_argument("the first request must have a node"))?;
    let proxy =
        Proxy::try_from(node).map_err(|error| Status::invalid_argument(error.to_string()))?;
    admit(&proxy)?;
    let mut session = Session::new(hub.clone(), proxy);
    session.handle(request)?;
    Ok(session)
}

async fn wait_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
