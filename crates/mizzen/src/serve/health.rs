//! The plain HTTP ports: `/ready`, `/metrics`, `/version`, `/debug` and `/ui`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use mizzen_identity::Authenticator;
use mizzen_xds::Hub;
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::debug::{self, DebugPages, Refusal, WebPage};
use super::engine::Engine;
use super::listen::accept;
use super::lobby::{Lobby, address_of};
use super::metrics::Sampled;
use crate::environment;

const MOST_CONNECTIONS: usize = 1000;
const MOST_HEADER_BYTES: usize = 64 << 10;
const PLAIN: &str = "text/plain; charset=utf-8";
/// istioctl reads it as a version, a revision and a build status.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "-mizzen-Clean");

pub(super) struct Options {
    has_private_metrics: bool,
    serves_debug: bool,
}

impl Options {
    pub(super) fn read() -> anyhow::Result<Self> {
        Ok(Self {
            has_private_metrics: environment::flag("METRICS_LOCALHOST_ACCESS_ONLY", false)?,
            serves_debug: environment::flag("ENABLE_DEBUG_ON_HTTP", true)?,
        })
    }
}

pub(super) struct Health {
    /// Its names get the prefix `mizzen_`.
    pub(super) registry: Mutex<Registry>,
    /// For the metrics that keep istiod's names.
    pub(super) istiod_registry: Mutex<Registry>,
    sampled: Sampled,
    options: Options,
    debug: OnceLock<(Arc<DebugPages>, Arc<WebPage>, Arc<Authenticator>)>,
    engine: Engine,
    ready: AtomicBool,
    stopping: CancellationToken,
}

impl Health {
    pub(super) fn new(
        options: Options,
        mut registry: Registry,
        engine: Engine,
        hub: Arc<Hub>,
        stopping: CancellationToken,
    ) -> Self {
        let mut istiod_registry = Registry::default();
        hub.register_istiod_metrics(&mut istiod_registry);
        engine.events.register(&mut istiod_registry);
        Self {
            sampled: Sampled::register(hub, &mut registry, &mut istiod_registry),
            registry: Mutex::new(registry),
            istiod_registry: Mutex::new(istiod_registry),
            options,
            debug: OnceLock::new(),
            engine,
            ready: AtomicBool::new(false),
            stopping,
        }
    }

    pub(super) fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub(super) fn serve_debug(
        &self,
        pages: Arc<DebugPages>,
        web: WebPage,
        authenticator: Arc<Authenticator>,
    ) {
        if self.options.serves_debug {
            self.debug.get_or_init(|| (pages, Arc::new(web), authenticator));
        }
    }

    pub(super) fn serves_debug(&self) -> bool {
        self.debug.get().is_some()
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Error {
        let lobby = Lobby::new(MOST_CONNECTIONS);
        loop {
            let (stream, health) = (accept(&listener).await, self.clone());
            let peer = stream.peer_addr().ok();
            let service = service_fn(move |request| health.clone().answer(request, peer));
            lobby.admit(address_of(&stream), |seat| {
                let mut builder = http1::Builder::new();
                builder
                    .timer(TokioTimer::new())
                    .max_header_size(MOST_HEADER_BYTES)
                    .max_buf_size(MOST_HEADER_BYTES);
                let connection = builder.serve_connection(TokioIo::new(stream), service);
                Some(tokio::spawn(async move { drop((connection.await, seat)) }).abort_handle())
            });
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Option<SocketAddr>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let (status, content_type, body) = match self.content(&request.into_parts().0, peer).await {
            Ok((content_type, body)) => (StatusCode::OK, content_type, body),
            Err(Refusal(status, reason)) => (status, PLAIN, format!("{reason}\n").into()),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, mizzen_web::CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        response
            .headers_mut()
            .extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
        Ok(response)
    }

    async fn content(
        &self,
        request: &Parts,
        peer: Option<SocketAddr>,
    ) -> Result<(&'static str, Bytes), Refusal> {
        let (is_ready, is_local) =
            (self.ready.load(Ordering::Relaxed), debug::is_local(request, peer));
        match request.uri.path() {
            "/ready" if is_ready && !self.stopping.is_cancelled() => Ok((PLAIN, "ready\n".into())),
            "/ready" => Err(Refusal::NOT_READY),
            "/version" => Ok((PLAIN, VERSION.into())),
            "/metrics" if self.options.has_private_metrics && !is_local => Err(Refusal::FORBIDDEN),
            "/metrics" => Ok((prometheus_text::CONTENT_TYPE, self.metrics().await.into())),
            path => {
                let page = path.strip_prefix("/debug/").or((path == "/debug").then_some("list"));
                if page.is_none() && path.split('/').nth(1) != Some("ui") {
                    return Err(Refusal::NO_PAGE);
                }
                let absence = if is_ready { Refusal::NO_PAGE } else { Refusal::NOT_READY };
                let (pages, web, authenticator) = self.debug.get().ok_or(absence)?;
                let viewer = pages.access.over_http(request, is_local, authenticator).await?;
                let query = request.uri.query().unwrap_or_default();
                match page {
                    Some(page) if request.method == Method::PUT => {
                        Ok(("application/json", debug::put(&viewer, page, query)?))
                    }
                    Some(page) => Ok(("application/json", pages.page(viewer, page, query).await?)),
                    None => web.clone().content(viewer, request).await,
                }
            }
        }
    }

    async fn metrics(&self) -> String {
        let sampled = self.sampled.clone();
        let stale = self.engine.query(move |pipeline| sampled.measure_graph(pipeline)).await;
        let stale = stale.unwrap_or_default();
        self.sampled.text(stale, &mut self.registry.lock(), &mut self.istiod_registry.lock())
    }
}
