//! The HTTPS port that the API server calls. Anyone who can reach it may call it, so what a request
//! can cost is bounded.

mod injection;
mod intake;
mod review;
#[cfg(test)]
mod tests;
mod validation;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::{Body as HttpBody, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mizzen_inject::Injector;
use prometheus_client::registry::Registry;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::injection::Injection;
use self::intake::{Intake, SMALL_BYTES};
use self::review::Refusal;
use self::validation::Validator;
use super::listen::accept;
use super::lobby::{Lobby, Seat, address_of};
use super::shards::Shards;
use super::tls::TlsStream;

const HANDSHAKE_WAIT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never sends on one that is closing.
const IDLE: Duration = Duration::from_secs(120);
const MOST_CONNECTIONS: usize = 2000;
const MOST_HEADER_BYTES: usize = 64 << 10;
const MAX_STREAMS: u32 = 100;
/// The connection has room for every stream's, so a body that waits its turn holds up no other.
const WINDOW_BYTES: u32 = 65_535;
/// Reviews that may take milliseconds run on threads of their own, so that xDS does not wait.
const SLOW_REVIEWS_AT_ONCE: usize = 4;

pub(super) struct Webhooks {
    injection: Injection,
    injects: bool,
    validator: Validator,
    intake: Intake,
    slow_reviews: Arc<Semaphore>,
    tls: Arc<ServerConfig>,
    stopping: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
enum Hook {
    Inject,
    Validate,
}

impl Hook {
    fn of_path(path: &str) -> Option<Self> {
        match path.split('/').nth(1)? {
            "inject" => Some(Self::Inject),
            "validate" => Some(Self::Validate),
            _ => None,
        }
    }
}

impl Webhooks {
    pub(super) fn new(
        injects: bool,
        injector: Arc<Injector>,
        tls: Arc<ServerConfig>,
        istiod_registry: &mut Registry,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            injection: Injection::new(injector, istiod_registry),
            injects,
            validator: Validator::new(istiod_registry),
            intake: Intake::default(),
            slow_reviews: Arc::new(Semaphore::new(SLOW_REVIEWS_AT_ONCE)),
            tls,
            stopping,
        }
    }

    pub(super) async fn serve(self, listener: TcpListener, shards: Shards) -> anyhow::Error {
        let (webhooks, lobby) = (Arc::new(self), Lobby::new(MOST_CONNECTIONS));
        while let Some(stream) = webhooks.stopping.run_until_cancelled(accept(&listener)).await {
            lobby.admit(address_of(&stream), |seat| {
                shards.adopt(stream, |stream| webhooks.clone().converse(stream, seat))
            });
        }
        drop(listener);
        std::future::pending().await
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, _seat: Seat) {
        let handshake = timeout(HANDSHAKE_WAIT, TlsStream::accept(self.tls.clone(), stream));
        let stream = match self.stopping.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => stream,
            Some(Ok(Err(error))) => {
                return tracing::warn!(%error, "a webhook's TLS handshake failed");
            }
            _ => return,
        };
        let is_http2 = stream.state().alpn_protocol() == Some(b"h2");
        let (stream, webhooks) = (TokioIo::new(stream), self.clone());
        let service = service_fn(move |request| webhooks.clone().respond(request));
        // The two kinds of connection share no trait.
        macro_rules! drive {
            ($connection:expr) => {{
                let mut connection = pin!($connection);
                if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                    connection.as_mut().graceful_shutdown();
                    drop(connection.await);
                }
            }};
        }
        if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new()).keep_alive_interval(IDLE);
            builder.initial_stream_window_size(WINDOW_BYTES);
            builder.initial_connection_window_size(MAX_STREAMS * WINDOW_BYTES);
            drive!(builder.max_concurrent_streams(MAX_STREAMS).serve_connection(stream, service));
        } else {
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE)
                .max_header_size(MOST_HEADER_BYTES)
                .max_buf_size(MOST_HEADER_BYTES);
            drive!(builder.serve_connection(stream, service));
        }
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let path = request.uri().path();
        let hook = Hook::of_path(path).filter(|hook| *hook != Hook::Inject || self.injects);
        let answer = match hook {
            Some(hook) => self.clone().answer(hook, request).await.inspect_err(|refusal| {
                tracing::warn!("a review was refused: {}", refusal.message);
                self.count_refusal(hook, refusal);
            }),
            // The port opens only once all is ready.
            None if path == "/ready" && !self.stopping.is_cancelled() => Ok(b"{}\n".into()),
            None if path == "/ready" => {
                Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "not ready"))
            }
            None => Err(Refusal::new(StatusCode::NOT_FOUND, "not found")),
        };
        let (status, content_type, body) = match answer {
            Ok(json) => (StatusCode::OK, "application/json", json),
            Err(Refusal { status, message }) => {
                (status, "text/plain; charset=utf-8", (message + "\n").into())
            }
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        Ok(response)
    }

    async fn answer(
        self: Arc<Self>,
        hook: Hook,
        request: Request<impl HttpBody<Data = Bytes, Error: ToString> + Unpin>,
    ) -> Result<Vec<u8>, Refusal> {
        let uri = request.uri().clone();
        let body = self.intake.read(request).await?;
        if hook == Hook::Inject && self.injection.is_quick() && body.len() <= SMALL_BYTES {
            return self.review(hook, uri.path(), &body);
        }
        let turn = self.slow_reviews.clone().acquire_owned().await;
        let reviewed = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            self.review(hook, uri.path(), &body)
        });
        reviewed.await.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
    }

    fn review(&self, hook: Hook, path: &str, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        match hook {
            Hook::Inject => self.injection.review(path, body),
            Hook::Validate => self.validator.review(body),
        }
    }

    fn count_refusal(&self, hook: Hook, refusal: &Refusal) {
        match hook {
            Hook::Inject => self.injection.count_refusal(),
            Hook::Validate => self.validator.count_refusal(refusal.status),
        }
    }
}
