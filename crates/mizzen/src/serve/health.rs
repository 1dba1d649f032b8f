//! `/ready`, `/metrics` and `/version`.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{HeaderValue, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use mizzen_api::Severity;
use mizzen_translate::Pipeline;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::engine::Engine;
use super::listen::accept;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Gauges = Family<[(&'static str, &'static str); 1], Gauge>;

pub(super) struct Health {
    pub(super) registry: Mutex<Registry>,
    engine: Engine,
    ready: AtomicBool,
    stopping: CancellationToken,
    diagnostics: Gauges,
    entries: Gauges,
}

impl Health {
    pub(super) fn new(mut registry: Registry, engine: Engine, stopping: CancellationToken) -> Self {
        let (diagnostics, entries) = (Gauges::default(), Gauges::default());
        registry.register(
            "diagnostics",
            "Problems that stand with objects, files and watches",
            diagnostics.clone(),
        );
        registry.register(
            "collection_entries",
            "What each collection of the graph holds",
            entries.clone(),
        );
        Self {
            registry: Mutex::new(registry),
            engine,
            ready: AtomicBool::new(false),
            stopping,
            diagnostics,
            entries,
        }
    }

    pub(super) fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Error {
        loop {
            let (stream, health) = (accept(&listener).await, self.clone());
            let service = service_fn(move |request| health.clone().answer(request));
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<String>, Infallible> {
        let is_ready = self.ready.load(Ordering::Relaxed) && !self.stopping.is_cancelled();
        let plain = "text/plain; charset=utf-8";
        let (status, content_type, body) = match request.uri().path() {
            "/ready" if is_ready => (StatusCode::OK, plain, "ready\n".to_owned()),
            "/ready" => (StatusCode::SERVICE_UNAVAILABLE, plain, "not ready\n".to_owned()),
            "/version" => {
                (StatusCode::OK, plain, format!("{}-mizzen-Clean\n", env!("CARGO_PKG_VERSION")))
            }
            "/metrics" => (StatusCode::OK, OPENMETRICS, self.metrics().await),
            _ => (StatusCode::NOT_FOUND, plain, "not found\n".to_owned()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        Ok(response)
    }

    async fn metrics(self: Arc<Self>) -> String {
        let health = self.clone();
        self.engine.query(move |pipeline| health.measure(pipeline)).await;
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry.lock())
            .expect("writing to a string cannot fail");
        text
    }

    /// Done for each scrape, so that no commit pays for it.
    fn measure(&self, Pipeline { graph, .. }: &Pipeline) {
        for severity in Severity::ALL {
            let count =
                graph.diagnostics().filter(|diagnostic| diagnostic.severity == severity).count();
            self.diagnostics.get_or_create(&[("severity", severity.name())]).set(count as i64);
        }
        for (name, size) in graph.sizes() {
            self.entries.get_or_create(&[("collection", name)]).set(size as i64);
        }
    }
}
