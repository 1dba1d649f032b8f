//! Finding the replicas of a control plane, and reaching their debug pages.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use clap::Args;
use http::uri::Authority;
use http::{HeaderValue, Method, StatusCode};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};
use mizzen_api::names::label;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::cli::MeshArguments;
use crate::debug_client;

const MONITORING_PORT: u16 = 15014;
const CONTAINER: &str = "discovery";
const MOST_LOG_LINES: i64 = 20_000;
const PORT_ANNOTATION: &str = "prometheus.io/port";
/// Beyond the time that a page is asked to take.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
#[group(id = "replicas")]
pub(super) struct Arguments {
    /// A replica's monitoring port. Repeat it for each [default: the control plane's pods, through port-forwards]
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "kubeconfig")]
    at: Vec<Authority>,
    /// A token of the control plane's namespace, for an address that is not local
    #[arg(long, value_name = "FILE", requires = "at")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    mesh: MeshArguments,
}

pub(super) enum Replicas {
    Given(Vec<Replica>),
    Pods { api: Arc<Api<Pod>>, namespace: String, selector: String },
}

#[derive(Clone)]
pub(super) struct Replica {
    pub(super) name: String,
    /// It may stop answering at any moment, and its proxies then move to the others.
    pub(super) is_terminating: bool,
    way: Way,
}

#[derive(Clone)]
enum Way {
    Direct(Option<HeaderValue>),
    Forward(Arc<Api<Pod>>, u16),
}

impl Arguments {
    pub(super) async fn replicas(&self) -> Result<Replicas> {
        if self.at.is_empty() {
            let client = self.mesh.client_or("--at and a replica's address").await?;
            let (revision, namespace) =
                (self.mesh.installation().revision, self.mesh.namespace.clone());
            let revision = revision.as_ref().map_or("default", |name| name.as_str());
            let selector = format!("app=istiod,{}={revision}", label::REVISION);
            let api = Arc::new(Api::namespaced(client, &namespace));
            return Ok(Replicas::Pods { api, namespace, selector });
        }
        let authorization = debug_client::bearer(self.token_file.as_deref())?;
        let replica = |at: &Authority| Replica {
            name: format!("{}:{}", at.host(), at.port_u16().unwrap_or(MONITORING_PORT)),
            is_terminating: false,
            way: Way::Direct(authorization.clone()),
        };
        Ok(Replicas::Given(self.at.iter().map(replica).collect()))
    }
}

impl Replicas {
    /// As they are now. A pod that has not started, or has ended, has no proxies.
    pub(super) async fn list(&self) -> Result<Vec<Replica>> {
        let (api, namespace, selector) = match self {
            Self::Given(replicas) => return Ok(replicas.clone()),
            Self::Pods { api, namespace, selector } => (api, namespace, selector),
        };
        let phases = "status.phase!=Pending,status.phase!=Succeeded,status.phase!=Failed";
        let wanted = ListParams::default().labels(selector).fields(phases);
        let listed = async { timeout(PATIENCE, api.list_metadata(&wanted)).await?.map_err(plain) };
        let pods = listed.await.with_context(|| format!("listing the pods of {namespace}"))?;
        ensure!(
            !pods.items.is_empty(),
            "no pod in {namespace} runs with the labels {selector}; see --namespace, --revision and --at"
        );
        let replicas = pods.into_iter().map(|pod| {
            let port = pod.annotations().get(PORT_ANNOTATION).and_then(|port| port.parse().ok());
            Replica {
                name: pod.name_any(),
                is_terminating: pod.metadata.deletion_timestamp.is_some(),
                way: Way::Forward(api.clone(), port.unwrap_or(MONITORING_PORT)),
            }
        });
        Ok(replicas.collect())
    }
}

impl Replica {
    /// Absent if it is still starting. `takes` is how long the page may hold its answer back.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        path: &str,
        takes: Duration,
    ) -> Result<Option<T>> {
        let body = self.send(Method::GET, path, takes).await?;
        body.map(|body| serde_json::from_slice(&body).context("reading its answer")).transpose()
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        takes: Duration,
    ) -> Result<Option<Bytes>> {
        let answer = timeout(takes + PATIENCE, self.request(method, path)).await;
        let (status, body) = answer.map_err(|_| anyhow!("it did not answer"))??;
        match status {
            StatusCode::OK => Ok(Some(body)),
            StatusCode::SERVICE_UNAVAILABLE => Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                bail!("it answered {status}; give --token-file, for the control plane's namespace")
            }
            StatusCode::NOT_FOUND => {
                bail!("it is istiod or an older Mizzen, or has ENABLE_DEBUG_ON_HTTP=false")
            }
            _ => bail!("it answered {status}"),
        }
    }

    /// Absent for a replica that was given by its address.
    pub(super) fn pod(&self) -> Option<ReplicaPod<'_>> {
        let Way::Forward(api, _) = &self.way else { return None };
        Some(ReplicaPod { api, name: &self.name })
    }

    async fn request(&self, method: Method, path: &str) -> Result<(StatusCode, Bytes)> {
        let (api, port) = match &self.way {
            Way::Direct(authorization) => {
                let stream = TcpStream::connect(&self.name).await?;
                let request = (method, &*self.name, path);
                return debug_client::send(stream, request, authorization.clone()).await;
            }
            Way::Forward(api, port) => (api, *port),
        };
        let forward = api.portforward(&self.name, &[port]).await.map_err(plain);
        let mut forward = forward.context("asking for a port-forward")?;
        let (stream, failure) = (forward.take_stream(port), forward.take_error(port));
        let (stream, failure) = stream.zip(failure).context("the port was not forwarded")?;
        let answer = tokio::select! {
            biased;
            Some(failure) = failure => Err(anyhow!(failure)),
            answer = debug_client::send(stream, (method, "localhost", path), None) => answer,
        };
        forward.abort();
        answer
    }
}

pub(super) struct ReplicaPod<'a> {
    api: &'a Api<Pod>,
    name: &'a str,
}

impl ReplicaPod<'_> {
    pub(super) async fn object(&self) -> Result<serde_json::Value> {
        let pod = timeout(PATIENCE, self.api.get(self.name)).await?.map_err(plain)?;
        Ok(serde_json::to_value(pod)?)
    }

    /// The end of it. The `previous` one is from before the last restart.
    pub(super) async fn log(&self, previous: bool) -> Result<String> {
        let (container, tail_lines) = (Some(CONTAINER.into()), Some(MOST_LOG_LINES));
        let wanted = LogParams { container, tail_lines, previous, ..LogParams::default() };
        timeout(3 * PATIENCE, self.api.logs(self.name, &wanted)).await?.map_err(plain)
    }
}

/// The API server's own sentence, without the dump of its whole answer.
fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        other => anyhow!("{other}"),
    }
}
