//! One proxy's connection: TLS, a token and a delta stream.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mizzen_testbed::control_plane::{SERVER_NAME, TLS_PORT};
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::conversation::Conversation;
use super::framing::frame;
use super::reader::Reader;
use super::{Ledger, ProxyKind};

const METHOD: &str =
    "envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";
/// Tells the floor, which reads no Node, whose stream it is.
pub(crate) const INDEX_HEADER: &str = "x-proxy-index";
/// Less than any first response, so that the control plane is left holding the rest.
const STALLED_WINDOW_BYTES: u32 = 4096;
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Client {
    /// Its place in the ledger.
    pub index: usize,
    pub kind: &'static dyn ProxyKind,
    pub node: Node,
    /// The ID of the cluster that issued its token.
    pub cluster: String,
    pub token: String,
    pub tls: TlsConnector,
}

impl Client {
    /// Stays connected until it is dropped.
    pub(crate) async fn run(self, ledger: Arc<Mutex<Ledger>>) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let Err(error) = self.stream(&ledger).await;
            ledger.lock().last_failure = Some(format!("{error:#}"));
            tokio::time::sleep(backoff).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
    }

    /// Asks for everything that can be had by wildcard, and reads none of it. It answers pings.
    pub(crate) async fn stall(self) -> Result<Infallible> {
        let (requests, outgoing) = mpsc::unbounded();
        let mut node = Some(self.node.clone());
        for subscription in self.kind.types().iter().filter(|it| it.named_by.is_none()) {
            let (type_url, node) = (subscription.type_url.into(), node.take());
            let request = DeltaDiscoveryRequest { type_url, node, ..Default::default() };
            requests.unbounded_send(frame(&request, &[]))?;
        }
        let _unread = self.open(outgoing, Some(STALLED_WINDOW_BYTES)).await?;
        std::future::pending().await
    }

    async fn stream(&self, ledger: &Mutex<Ledger>) -> Result<Infallible> {
        let (requests, outgoing) = mpsc::unbounded();
        let send =
            |frames: Vec<_>| frames.into_iter().try_for_each(|it| requests.unbounded_send(it));
        let mut conversation = Conversation::new(self.index, self.node.clone(), self.kind.types());
        send(conversation.open(&mut ledger.lock()))?;
        let mut incoming = self.open(outgoing, None).await?;
        let mut reader = Reader::default();
        while let Some(part) = incoming.frame().await {
            let part = part?;
            part.trailers_ref().map(check_status).transpose()?;
            let Some(chunk) = part.data_ref() else { continue };
            let mut ledger = ledger.lock();
            for response in reader.read(chunk, &mut ledger, self.index)? {
                send(conversation.answer(&mut ledger, response))?;
            }
        }
        bail!("the control plane ended the stream")
    }

    pub(super) async fn open(
        &self,
        outgoing: mpsc::UnboundedReceiver<Bytes>,
        window: Option<u32>,
    ) -> Result<Incoming> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, TLS_PORT)).await?;
        socket.set_nodelay(true)?;
        let socket = self.tls.connect(SERVER_NAME.try_into()?, socket).await?;
        // ztunnel leaves windows and frame sizes at hyper's defaults too.
        let (mut sender, connection) =
            hyper::client::conn::http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .initial_stream_window_size(window)
                .keep_alive_interval(Duration::from_secs(30))
                .keep_alive_timeout(Duration::from_secs(10))
                .handshake(TokioIo::new(socket))
                .await?;
        tokio::spawn(connection);

        let body = StreamBody::new(outgoing.map(|bytes| Ok::<_, Infallible>(Frame::data(bytes))));
        let request = Request::post(format!("https://{SERVER_NAME}:{TLS_PORT}/{METHOD}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("authorization", format!("Bearer {}", self.token))
            .header("clusterid", &self.cluster)
            .header(INDEX_HEADER, self.index)
            .body(body)?;
        let response = sender.send_request(request).await?;
        check_status(response.headers())?;
        Ok(response.into_body())
    }
}

pub(super) fn check_status(headers: &HeaderMap) -> Result<()> {
    if let Some(status) = tonic::Status::from_header_map(headers) {
        bail!("{:?}: {}", status.code(), status.message());
    }
    Ok(())
}
