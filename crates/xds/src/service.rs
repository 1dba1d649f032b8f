//! An ADS stream as an HTTP body.
//!
//! Responses bypass tonic's codec, which would copy each into a buffer that the stream then keeps.
//! The body is polled only while the client reads, so a slow one holds a cursor and nothing more.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::OptionFuture;
use http::{HeaderMap, HeaderValue, Response, header};
use http_body::{Body, Frame};
use http_body_util::StreamBody;
use mizzen_wire::envoy::config::core::v3::Node;
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use crate::requests::Requests;
use crate::session::Session;
use crate::{Extent, Hub, Protocol, Proxy, RequestBody};

const FIRST_REQUEST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_REASON: usize = 1000;

pub type ResponseBody = Pin<Box<dyn Body<Data = Bytes, Error = Status> + Send>>;

/// Serves one call of the aggregated discovery service. `admit` sees the node before anything is
/// looked up for it, and the stream ends with its error. The response's extensions hold the
/// [`Extent`] of the stream's state.
pub fn stream(
    hub: Arc<Hub>,
    protocol: Protocol,
    requests: impl RequestBody,
    admit: impl FnOnce(&Node) -> Result<Proxy, Status> + Send + 'static,
) -> Response<ResponseBody> {
    let requests = Requests::new(protocol, requests);
    let stream = Box::new(Stream { hub, requests, admit: Some(admit), session: None });
    let extent = Extent::of(&*stream);
    let frames = futures::stream::unfold(Some(stream), async |stream| {
        let mut stream = stream?;
        Some(match stream.next_chunk().await {
            Ok(chunk) => (Ok(Frame::data(chunk)), Some(stream)),
            Err(status) => (Ok(Frame::trailers(trailers(&status))), None),
        })
    });
    let mut response = Response::new(Box::pin(StreamBody::new(frames)) as ResponseBody);
    response.extensions_mut().insert(extent);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

fn trailers(status: &Status) -> HeaderMap {
    // It may quote the request.
    let status = Status::new(status.code(), format!("{:.LONGEST_REASON$}", status.message()));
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

fn ended() -> Status {
    Status::ok("")
}

struct Stream<A, B> {
    hub: Arc<Hub>,
    requests: Requests<B>,
    admit: Option<A>,
    session: Option<Session>,
}

impl<A: FnOnce(&Node) -> Result<Proxy, Status>, B: RequestBody> Stream<A, B> {
    /// The error says how the stream ends, which may be well.
    async fn next_chunk(&mut self) -> Result<Bytes, Status> {
        let Self { hub, requests, admit, session } = self;
        if let Some(admit) = admit.take() {
            *session = Some(Box::pin(open(hub, requests, admit)).await?);
        }
        let session = session.as_mut().ok_or_else(ended)?;
        loop {
            if let Some(chunk) = session.outbox.next_chunk().await {
                return Ok(chunk);
            }
            session.plan()?;
            if !session.outbox.is_empty() {
                continue;
            }
            let size = tokio::select! {
                biased;
                size = requests.next_size() => size?.ok_or_else(ended)?,
                () = session.stirred() => continue,
            };
            // Boxed, or every idle stream would keep room for a request.
            Box::pin(async {
                let (request, _share) = requests.read(size, &hub.request_budget).await?;
                session.handle(&request).await
            })
            .await?;
        }
    }
}

async fn open(
    hub: &Arc<Hub>,
    requests: &mut Requests<impl RequestBody>,
    admit: impl FnOnce(&Node) -> Result<Proxy, Status>,
) -> Result<Session, Status> {
    let deadline = Instant::now() + FIRST_REQUEST_WAIT;
    let (mut request, _share) = loop {
        let size = timeout_at(deadline, requests.next_size()).await;
        let size = size.map_err(|_| Status::deadline_exceeded("no request arrived"))??;
        let (request, share) = requests.read(size.ok_or_else(ended)?, &hub.request_budget).await?;
        // The agent may report on the workload's health before Envoy has said anything.
        if !request.is_health_report() {
            break (request, share);
        }
    };
    let lacks_node = || Status::invalid_argument("the first request must have a node");
    let mut proxy = admit(&*request.fields.node.take().ok_or_else(lacks_node)?)?;
    let on_health = OptionFuture::from(proxy.attend.take()).await.transpose()?;
    let mut session = Session::new(hub.clone(), requests.protocol, proxy, on_health);
    session.handle(&request).await?;
    Ok(session)
}
