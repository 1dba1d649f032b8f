//! The gRPC ports: xDS on both, and on the TLS one authentication and the CA.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mizzen_identity::PeerCertificate;
use mizzen_xds::{Hub, Protocol};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Service;

use super::admission::Admission;
use super::listen::accept;
use super::security::Security;

const CA_PREFIX: &str = "/istio.v1.auth.IstioCertificateService/";

const HANDSHAKE_WAIT: Duration = Duration::from_secs(30);
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_WAIT: Duration = Duration::from_secs(10);
/// How long streams may go on after their connection was asked to close.
const GRACE: Duration = Duration::from_secs(10);
/// What a client may send ahead, and so what a request that waits its turn costs.
const WINDOW_BYTES: u32 = 65_535;
/// What a client that stops reading leaves queued on its stream.
const SEND_BUFFER_BYTES: usize = 64 << 10;
const MAX_STREAMS: u32 = 1000;

pub(super) struct Grpc {
    pub(super) hub: Arc<Hub>,
    pub(super) admission: Admission,
    pub(super) max_age: Option<Duration>,
    pub(super) stopping: CancellationToken,
    pub(super) connections: TaskTracker,
}

/// What the TLS port knows of one connection.
#[derive(Clone)]
struct Secured {
    security: Arc<Security>,
    certificate: Option<PeerCertificate>,
}

impl Grpc {
    pub(super) async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        security: Option<Arc<Security>>,
    ) -> anyhow::Error {
        while let Some(stream) = self.stopping.run_until_cancelled(accept(&listener)).await {
            self.connections.spawn(self.clone().connect(stream, security.clone()));
        }
        drop(listener);
        std::future::pending().await
    }

    async fn connect(self: Arc<Self>, stream: TcpStream, security: Option<Arc<Security>>) {
        let Some(security) = security else { return Box::pin(self.converse(stream, None)).await };
        let handshake = Box::pin(timeout(HANDSHAKE_WAIT, security.tls.accept(stream)));
        match self.stopping.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => {
                let certificate = PeerCertificate::of(stream.get_ref().1);
                Box::pin(self.converse(stream, Some(Secured { security, certificate }))).await;
            }
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            _ => {}
        }
    }

    async fn converse(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        secured: Option<Secured>,
    ) {
        let grpc = self.clone();
        let service = service_fn(move |request| {
            let routed = Box::pin(grpc.clone().route(request, secured.clone()));
            async { Ok::<_, Infallible>(routed.await.unwrap_or_else(Status::into_http)) }
        });
        let mut connection = pin!(
            http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(PING_INTERVAL)
                .keep_alive_timeout(PING_WAIT)
                .initial_stream_window_size(WINDOW_BYTES)
                .initial_connection_window_size(2 * WINDOW_BYTES)
                .max_send_buf_size(SEND_BUFFER_BYTES)
                .max_concurrent_streams(MAX_STREAMS)
                .auto_date_header(false)
                .serve_connection(TokioIo::new(stream), service)
        );
        // Proxies that connected together must not all return together.
        let age =
            self.max_age.map_or(Duration::MAX, |age| age.mul_f64(0.9 + fastrand::f64() / 5.0));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            _ = self.stopping.run_until_cancelled(sleep(age)) => {}
        }
        connection.as_mut().graceful_shutdown();
        drop(timeout(GRACE, connection).await);
    }

    async fn route(
        self: Arc<Self>,
        request: Request<Incoming>,
        secured: Option<Secured>,
    ) -> Result<Response<Body>, Status> {
        let mut request = request.map(Body::new);
        let path = request.uri().path();
        match (Protocol::of_path(path), secured) {
            (Some(protocol), secured) => {
                let caller = match &secured {
                    Some(Secured { security, certificate }) => {
                        let certificate = certificate.as_ref().map(|certificate| &*certificate.0);
                        Some(
                            security
                                .authenticator
                                .authenticate(request.headers(), certificate)
                                .await?,
                        )
                    }
                    None => None,
                };
                Ok(mizzen_xds::stream(
                    self.hub.clone(),
                    protocol,
                    request.into_body(),
                    move |node| self.admission.admit(caller.as_ref(), node),
                ))
            }
            (None, Some(Secured { security, certificate })) if path.starts_with(CA_PREFIX) => {
                if let Some(certificate) = certificate {
                    request.extensions_mut().insert(certificate);
                }
                let Ok(response) = security.certificates.clone().call(request).await;
                Ok(response)
            }
            _ => Err(Status::unimplemented(format!("{path} is not served on this port"))),
        }
    }
}
