//! Access logs reach a file and a collector, and spans reach the tracer that Telemetry chooses.

use std::{collections::BTreeMap, fs, sync::Arc};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use mizzen_testbed::{Bed, Host, parse_yaml, wait};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    mesh::{Mesh, call},
    web,
};

const HOST: &str = "collector.example.com";
const HTTP_PORT: u16 = 9411;
const GRPC_PORT: u16 = 4317;

const ZIPKIN_SPANS: &str = "/api/v2/spans";
const OTEL_SPANS: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const OTEL_LOGS: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";
const ENVOY_LOGS: &str = "/envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs";

const TELEMETRY: &str = "
metadata: {namespace: istio-system, name: mesh}
spec:
  tracing: [{providers: [{name: zipkin}], randomSamplingPercentage: 100, customTags: {team: {literal: {value: red}}}}]
  accessLogging: [{providers: [{name: file}], match: {mode: SERVER}, filter: {expression: response.code >= 500}}]
---
metadata: {namespace: shop, name: alice}
spec:
  selector: {matchLabels: {app: alice}}
  tracing: [{providers: [{name: otel}], customTags: {user: {header: {name: x-user}}}}]
  accessLogging: [{providers: [{name: otel-log}, {name: envoy-log}]}]";

#[test]
fn logs_are_written_and_spans_are_sent() -> Result<()> {
    Bed::run(async |bed| {
        let mesh = Mesh::on_files(bed).await?;
        let collector = Collector::start(&mesh.outsider)?;
        let log = bed.path("access.log");
        configure(&mesh, &log.to_string_lossy()).await?;

        let traffic = async || {
            for (client, user) in mesh.clients.iter().zip(["user-a", "user-b"]) {
                for path in ["/fine", "/fail-on/v1"] {
                    call(&client.host, path, &[("x-user", user)]).await?;
                }
            }
            anyhow::Ok(())
        };
        wait::until("a line in the file", async || {
            traffic().await?;
            ensure!(!fs::read_to_string(&log)?.is_empty());
            Ok(())
        })
        .await?;
        for (path, expected) in [
            (ZIPKIN_SPANS, r#""team":"red""#),
            (OTEL_SPANS, "user-a"),
            (OTEL_LOGS, "user-a asked for /fine"),
            (ENVOY_LOGS, "user-a"),
        ] {
            wait::until(&format!("{expected} at {path}"), async || {
                traffic().await?;
                ensure!(collector.received(path).await.contains(expected));
                Ok(())
            })
            .await?;
        }

        // Neither the clients nor the requests that succeeded are in the file.
        let written = fs::read_to_string(&log)?;
        for line in written.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            assert_eq!(line, "/fail-on/v1 500 inbound|8080||\n");
        }
        for path in [OTEL_SPANS, OTEL_LOGS, ENVOY_LOGS] {
            assert!(!collector.received(path).await.contains("user-b"), "{path}");
        }
        mesh.rejected_nothing().await
    })
}

async fn configure(mesh: &Mesh<'_>, log: &str) -> Result<()> {
    let line = "%REQ(:PATH)% %RESPONSE_CODE% %UPSTREAM_CLUSTER_RAW%";
    let record = json!({"text": "%REQ(X-USER)% asked for %REQ(:PATH)%"});
    let providers = json!({"extensionProviders": [
        {"name": "file", "envoyFileAccessLog": {"path": log, "logFormat": {"text": line}}},
        {"name": "zipkin", "zipkin": {"service": HOST, "port": HTTP_PORT}},
        {"name": "otel", "opentelemetry": {"service": HOST, "port": GRPC_PORT}},
        {"name": "otel-log", "envoyOtelAls": {"service": HOST, "port": GRPC_PORT, "logFormat": record}},
        {"name": "envoy-log", "envoyHttpAls":
            {"service": HOST, "port": GRPC_PORT, "additionalRequestHeadersToLog": ["x-user"]}},
    ]});
    let port = |number, protocol| json!({"number": number, "name": protocol, "protocol": protocol});
    let mut objects = vec![
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": "istio-system", "name": "istio"},
            "data": {"mesh": providers.to_string()},
        }),
        json!({
            "apiVersion": "networking.istio.io/v1",
            "kind": "ServiceEntry",
            "metadata": {"namespace": "shop", "name": "collector"},
            "spec": {
                "hosts": [HOST],
                "ports": [port(HTTP_PORT, "http"), port(GRPC_PORT, "grpc")],
                "resolution": "STATIC",
                "endpoints": [{"address": mesh.outsider.address}],
            },
        }),
    ];
    objects.extend(parse_yaml(TELEMETRY)?.into_iter().map(|mut object: Value| {
        object["apiVersion"] = "telemetry.istio.io/v1".into();
        object["kind"] = "Telemetry".into();
        object
    }));
    for object in &objects {
        mesh.put(object).await?;
    }
    Ok(())
}

/// Keeps the bodies that it is sent over HTTP/1.1 and gRPC, by path. Their texts are readable as they are.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Collector {
    fn start(host: &Host) -> Result<Self> {
        let collector = Self::default();
        let serving = collector.clone();
        let answer = move |request| serving.clone().take(request);
        web::serve(host.listen(HTTP_PORT)?, answer.clone());
        let listener = host.listen(GRPC_PORT)?;
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let builder = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(
                    builder.serve_connection(TokioIo::new(stream), service_fn(answer.clone())),
                );
            }
        });
        Ok(collector)
    }

    async fn take(self, request: Request<Incoming>) -> Result<Response<Empty<Bytes>>> {
        let (head, mut body) = request.into_parts();
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            self.0.lock().await.entry(head.uri.path().into()).or_default().extend_from_slice(&data);
        }
        Ok(Response::builder().status(202).body(Empty::new())?)
    }

    async fn received(&self, path: &str) -> String {
        let bodies = self.0.lock().await;
        String::from_utf8_lossy(bodies.get(path).map_or(&[], Vec::as_slice)).into_owned()
    }
}
