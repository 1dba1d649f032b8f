//! The gRPC ports: xDS on both, and on the TLS one authentication and the CA.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use http::{Request, Response};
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
use super::http2::{self, Keepalive};
use super::listen::accept;
use super::security::Security;

const CA_PREFIX: &str = "/istio.v1.auth.IstioCertificateService/";

const HANDSHAKE_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Grpc {
    pub(super) hub: Arc<Hub>,
    pub(super) admission: Admission,
    pub(super) max_age: Option<Duration>,
    pub(super) keepalive: Keepalive,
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
        let peer = stream.peer_addr().ok();
        let Some(security) = security else {
            return Box::pin(self.converse(stream, peer, None)).await;
        };
        // Boxed at once, or each future that it passes through would keep room for it.
        let handshake =
            Box::pin(timeout(HANDSHAKE_WAIT, security.tls.accept(stream).map_ok(Box::new)));
        match self.stopping.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => {
                let certificate = PeerCertificate::of(stream.get_ref().1);
                Box::pin(self.converse(stream, peer, Some(Secured { security, certificate })))
                    .await;
            }
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            _ => {}
        }
    }

    fn converse(
        self: &Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: Option<SocketAddr>,
        secured: Option<Secured>,
    ) -> impl Future<Output = ()> {
        // Proxies that connected together must not all return together.
        let age =
            self.max_age.map_or(Duration::MAX, |age| age.mul_f64(0.9 + fastrand::f64() / 5.0));
        let retirement = Box::pin(self.stopping.run_until_cancelled(sleep(age)));
        http2::serve(stream, self.keepalive, retirement, move |request| {
            self.clone().route(request, peer, secured.clone()).unwrap_or_else(Status::into_http)
        })
    }

    async fn route(
        self: Arc<Self>,
        mut request: Request<Body>,
        peer: Option<SocketAddr>,
        secured: Option<Secured>,
    ) -> Result<Response<Body>, Status> {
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
                    move |node| self.admission.admit(caller.as_ref(), peer, node),
                ))
            }
            (None, Some(Secured { security, certificate })) if path.starts_with(CA_PREFIX) => {
                if let Some(certificate) = certificate {
                    request.extensions_mut().insert(certificate);
                }
                let Some(mut certificates) = security.certificates.clone() else {
                    return Err(Status::unimplemented("this control plane is not the mesh's CA"));
                };
                let Ok(response) = certificates.call(request).await;
                Ok(response)
            }
            _ => Err(Status::unimplemented(format!("{path} is not served on this port"))),
        }
    }
}
