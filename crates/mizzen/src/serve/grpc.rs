//! The gRPC ports: xDS on both, and on the TLS one authentication and the CA.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use http::{Request, Response};
use mizzen_identity::PeerCertificate;
use mizzen_xds::{Hub, Protocol, ResponseBody};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Service;

use super::admission::Admission;
use super::entrance::{Entrance, Place};
use super::http2::{self, Incoming, Keepalive};
use super::listen::accept;
use super::lobby::{Lobby, Seat, address_of};
use super::quota::Quota;
use super::security::Security;
use super::shards::Shards;
use super::socket::{AnyStream, Socket};
use super::tls::TlsStream;

const CA_PREFIX: &str = "/istio.v1.auth.IstioCertificateService/";
/// Every proxy of a replica may connect in the same instant.
const MOST_UNAUTHENTICATED: usize = 10_000;
/// Longer than the queues for a place and for a token's review together.
const LONGEST_UNAUTHENTICATED: Duration = Duration::from_secs(60);
/// At one time. Each may hold a token while it waits for a review.
const MOST_UNAUTHENTICATED_CALLS: u32 = 100;

pub(super) struct Grpc {
    pub(super) hub: Arc<Hub>,
    pub(super) admission: Admission,
    pub(super) max_age: Option<Duration>,
    pub(super) keepalive: Keepalive,
    pub(super) stopping: CancellationToken,
    pub(super) shards: Shards,
    pub(super) entrance: Entrance,
    pub(super) quota: Arc<Quota>,
}

/// What is known of one connection.
struct Peer {
    grpc: Arc<Grpc>,
    address: Option<SocketAddr>,
    /// Absent on the plaintext port.
    security: Option<Arc<Security>>,
    certificate: OnceLock<PeerCertificate>,
    /// Kept until a response has some content.
    place: Mutex<Option<Place>>,
    /// Kept until a call has been authenticated.
    seat: Mutex<Option<Seat>>,
    calls_while_seated: AtomicU32,
}

/// A call that has yet to be answered, on a connection that has not authenticated.
struct SeatedCall(Arc<Peer>);

impl Drop for SeatedCall {
    fn drop(&mut self) {
        self.0.calls_while_seated.fetch_sub(1, Relaxed);
    }
}

/// For ever has `start` give each connection a task, and ends those that keep their seat too long.
async fn receive(listener: &TcpListener, start: impl Fn(TcpStream, Seat) -> Option<AbortHandle>) {
    let lobby = Lobby::new(MOST_UNAUTHENTICATED);
    let accepting = async {
        loop {
            let stream = accept(listener).await;
            lobby.admit(address_of(&stream), |seat| start(stream, seat));
        }
    };
    tokio::select! {
        () = lobby.expel_after(LONGEST_UNAUTHENTICATED) => {}
        () = accepting => {}
    }
}

impl Grpc {
    pub(super) async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        security: Option<Arc<Security>>,
    ) -> anyhow::Error {
        let start = |stream: TcpStream, seat: Seat| {
            self.shards.adopt(stream, |stream| self.converse(stream, security.clone(), seat))
        };
        self.stopping.run_until_cancelled(receive(&listener, start)).await;
        drop(listener);
        std::future::pending().await
    }

    fn converse(
        self: &Arc<Self>,
        stream: TcpStream,
        security: Option<Arc<Security>>,
        seat: Seat,
    ) -> impl Future<Output = ()> + use<> {
        let peer = Arc::new(Peer {
            grpc: self.clone(),
            address: stream.peer_addr().ok(),
            security,
            certificate: OnceLock::new(),
            place: Mutex::default(),
            seat: Mutex::new(Some(seat)),
            calls_while_seated: AtomicU32::new(0),
        });
        let socket = Socket::Opening(peer.clone().open(stream).boxed());
        // Proxies that connected together must not all return together.
        let age =
            self.max_age.map_or(Duration::MAX, |age| age.mul_f64(0.9 + fastrand::f64() / 5.0));
        let retirement = self.stopping.clone().run_until_cancelled_owned(sleep(age));
        http2::serve(socket, self.keepalive, retirement, peer)
    }
}

impl http2::Handler for Peer {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<ResponseBody> {
        self.route(request).await.unwrap_or_else(|status| boxed(status.into_http()))
    }

    fn note_content(&self) {
        self.place.lock().take();
    }
}

fn boxed(response: Response<Body>) -> Response<ResponseBody> {
    response.map(|body| Box::pin(body) as ResponseBody)
}

impl Peer {
    async fn open(self: Arc<Self>, stream: TcpStream) -> io::Result<AnyStream> {
        let opening = async {
            // A connection that says nothing takes no place.
            stream.readable().await?;
            *self.place.lock() = Some(self.grpc.entrance.enter().await);
            let Some(security) = &self.security else { return Ok(Box::pin(stream) as AnyStream) };
            // Boxed, so that those who wait for a place do not each hold room for it.
            let stream = Box::pin(TlsStream::accept(security.tls.config(), stream)).await;
            let stream =
                stream.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed"))?;
            if let Some(certificate) = PeerCertificate::of(stream.state()) {
                self.certificate.get_or_init(|| certificate);
            }
            Ok(Box::pin(stream))
        };
        let opened = self.grpc.stopping.run_until_cancelled(opening).await;
        opened.unwrap_or_else(|| Err(io::ErrorKind::ConnectionAborted.into()))
    }

    fn count_if_seated(self: &Arc<Self>) -> Result<Option<SeatedCall>, Status> {
        if self.seat.lock().is_none() {
            return Ok(None);
        }
        let (others, call) =
            (self.calls_while_seated.fetch_add(1, Relaxed), SeatedCall(self.clone()));
        if others >= MOST_UNAUTHENTICATED_CALLS {
            return Err(Status::resource_exhausted("too many calls before one is authenticated"));
        }
        Ok(Some(call))
    }

    async fn route(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<Response<ResponseBody>, Status> {
        let _waiting = self.count_if_seated()?;
        let (path, certificate) = (request.uri().path(), self.certificate.get());
        match (Protocol::of_path(path), &self.security) {
            (Some(protocol), security) => {
                let mut caller = None;
                if let Some(Security { authenticator, .. }) = security.as_deref() {
                    let certificate = certificate.map(|certificate| &*certificate.0);
                    caller =
                        Some(authenticator.authenticate(request.headers(), certificate).await?);
                }
                let (hub, host) = (self.grpc.hub.clone(), self.address.map(|it| it.ip()));
                let requests =
                    self.grpc.quota.charge(caller.as_ref(), host, request.into_body())?;
                self.seat.lock().take();
                Ok(mizzen_xds::stream(hub, protocol, requests, move |node| {
                    self.grpc.admission.admit(caller.as_ref(), self.address, node)
                }))
            }
            (None, Some(security)) if path.starts_with(CA_PREFIX) => {
                if let Some(certificate) = certificate {
                    request.extensions_mut().insert(certificate.clone());
                }
                let Some(mut certificates) = security.certificates.clone() else {
                    return Err(Status::unimplemented("this control plane is not the mesh's CA"));
                };
                let Ok(response) = certificates.call(request).await;
                // Only a refusal has its status among the headers.
                if !response.headers().contains_key(Status::GRPC_STATUS) {
                    self.seat.lock().take();
                }
                Ok(boxed(response))
            }
            _ => Err(Status::unimplemented(format!("{path} is not served on this port"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_has_a_minute_to_authenticate() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (sender, mut tasks) = mpsc::unbounded_channel();
        let start = move |stream: TcpStream, seat: Seat| {
            let task = tokio::spawn(async move {
                let _held = (stream, seat);
                std::future::pending::<()>().await;
            });
            sender.send(task.abort_handle()).unwrap();
            Some(task.abort_handle())
        };
        tokio::spawn(async move { receive(&listener, start).await });
        let task = tasks.recv().await.unwrap();
        sleep(Duration::from_secs(59)).await;
        assert!(!task.is_finished());
        // The lobby is swept every five seconds.
        sleep(Duration::from_secs(7)).await;
        assert!(task.is_finished());
    }
}
