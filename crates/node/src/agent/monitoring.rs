//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::future::abortable;
use futures::stream::FuturesUnordered;
use http::{Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::Agent;

/// Any pod can reach the port. The oldest connection makes way, so idle ones cannot keep probes out.
const MOST_CONNECTIONS: usize = 64;
const PLAIN: &str = "text/plain; charset=utf-8";

pub(super) struct Metrics {
    pub(super) enrolments: Counter,
    pub(super) removals: Counter,
    pub(super) repairs: Counter,
    pub(super) failures: Counter,
    pub(super) failing: Gauge,
    pub(super) add_seconds: Histogram,
    pods: Gauge,
    ztunnels: Gauge,
    installed: Gauge,
    registry: Registry,
}

fn named<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("mizzen_node");
        let all = &mut registry;
        let add_seconds = Histogram::new(exponential_buckets(0.005, 2.0, 11));
        all.register("add_seconds", "Time taken to capture a new pod", add_seconds.clone());
        Self {
            enrolments: named(all, "enrolments", "Pods put in the ambient mesh"),
            removals: named(all, "removals", "Running pods taken out of the ambient mesh"),
            repairs: named(all, "repairs", "Pods with sidecars that were captured late"),
            failures: named(all, "failures", "Refused calls of the plugin, and failed changes"),
            failing: named(all, "failing_pods", "Pods whose last change failed"),
            pods: named(all, "ambient_pods", "Ambient pods whose network namespaces are held"),
            ztunnels: named(all, "ztunnels", "Connected ztunnels"),
            installed: named(all, "plugin_installed", "1 if the plugin is in the CNI config"),
            add_seconds,
            registry,
        }
    }
}

impl Agent {
    pub(super) async fn serve_http(&self) -> Result<Infallible> {
        let address = SocketAddr::new(self.settings.http_address, self.settings.http_port);
        let listener = (TcpListener::bind(address).await)
            .with_context(|| format!("cannot listen on {address}"))?;
        let service = service_fn(|request| std::future::ready(self.page(request.uri().path())));
        let (mut connections, mut latest) = (FuturesUnordered::new(), VecDeque::new());
        loop {
            tokio::select! {
                accepted = listener.accept() => {
                    let Ok((stream, _)) = accepted else {
                        sleep(Duration::from_millis(100)).await;
                        continue;
                    };
                    let connection = (http1::Builder::new().keep_alive(false))
                        .serve_connection(TokioIo::new(stream), service);
                    let (connection, handle) = abortable(connection);
                    connections.push(connection);
                    latest.push_back(handle);
                    if latest.len() > MOST_CONNECTIONS && let Some(oldest) = latest.pop_front() {
                        oldest.abort();
                    }
                }
                Some(_) = connections.next() => {}
            }
        }
    }

    fn page(&self, path: &str) -> http::Result<Response<String>> {
        let waiting = self.awaited.get().map(|what| format!("waiting for {what}"));
        let obstacle = self.obstacle.borrow().clone();
        let is_installed = obstacle.is_none();
        let (status, kind, body) = match (path, waiting.or(obstacle)) {
            ("/healthz", _) | ("/readyz", None) => (StatusCode::OK, PLAIN, "ok\n".into()),
            ("/readyz", Some(why)) => (StatusCode::SERVICE_UNAVAILABLE, PLAIN, format!("{why}\n")),
            ("/metrics", _) => {
                let Metrics { pods, ztunnels, installed, registry, .. } = &self.metrics;
                pods.set(self.members.borrow().len() as i64);
                ztunnels.set(self.ztunnels.count() as i64);
                installed.set(is_installed.into());
                let mut text = String::new();
                prometheus_text::encode(&mut text, registry).expect("a String takes any text");
                (StatusCode::OK, prometheus_text::CONTENT_TYPE, text)
            }
            _ => (StatusCode::NOT_FOUND, PLAIN, "no such page\n".into()),
        };
        Response::builder().status(status).header(header::CONTENT_TYPE, kind).body(body)
    }
}
