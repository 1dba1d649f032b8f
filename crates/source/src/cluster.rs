//! Objects from a Kubernetes API server.

mod by_name;
mod definitions;
mod encoded;
mod endpoint;
mod kind_watch;
mod mesh_config;
mod patience;
mod protobuf;
pub mod remotes;
mod route_guard;
mod stored;

use std::collections::BTreeSet;
use std::time::Duration;

use kube::Client;
use mizzen_api::{Installation, Kind, Severity, Update};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use self::by_name::{Reader, Wanted};
use self::kind_watch::KindWatch;
pub use self::patience::connect;
use self::route_guard::RouteGuard;
use crate::Sink;

/// Their first lists may be a moment old, which the watches make up for. Policy is never listed so.
const LARGE_KINDS: &[Kind] =
    &[Kind::Pod, Kind::EndpointSlice, Kind::Service, Kind::Node, Kind::HttpRoute];

/// Lists and watches every kind until the future is dropped. Secrets and ConfigMaps are left to a
/// [`Reader`].
pub async fn watch(client: Client, installation: Installation, sink: impl Sink) {
    watch_with(client, installation, Purpose::Serving, sink).await;
}

async fn watch_with(client: Client, installation: Installation, purpose: Purpose, sink: impl Sink) {
    let guard = RouteGuard::default();
    let sink = guard.before(sink);
    let (definitions, keep_definitions) = definitions::watch(client.clone(), sink.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(keep_definitions);
    tasks.spawn(mesh_config::watch(
        client.clone(),
        installation.clone(),
        sink.clone(),
        definitions.clone(),
    ));
    for &kind in Kind::ALL.iter().filter(|&&kind| kind != Kind::MeshConfig) {
        if kind.is_read_by_name() {
            let cluster = installation.cluster.clone();
            sink(vec![Update::Listed { cluster, kind, records: Vec::new() }]);
            continue;
        }
        let watch = KindWatch::new(client.clone(), installation.clone(), kind, sink.clone())
            .doing_without(purpose.of_refusal(kind))
            .closing((kind == Kind::BackendTlsPolicy).then(|| guard.clone()));
        let is_cached = purpose == Purpose::Serving && LARGE_KINDS.contains(&kind);
        tasks.spawn(watch.starting_from_cache(is_cached).run(definitions.clone()));
    }
    // A watch ends only by panicking, and carrying on without it would serve stale config.
    tasks.join_next().await;
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Serving,
    Reporting,
}

impl Purpose {
    /// How to report doing without a kind that may not be listed. With nothing, it is waited for.
    fn of_refusal(self, kind: Kind) -> Option<Severity> {
        match (kind, self) {
            (Kind::Gateway | Kind::GatewayClass, _) => None,
            // Without it, proxies would send plaintext where it demands TLS.
            (Kind::BackendTlsPolicy, Self::Serving) => None,
            (Kind::BackendTlsPolicy, Self::Reporting) => Some(Severity::Warning),
            // A mesh of sidecars and ztunnels needs none of the routes, and loses no guard with them.
            _ if !kind.info().group.ends_with("networking.k8s.io") => None,
            (_, Self::Serving) => Some(Severity::Warning),
            (_, Self::Reporting) => Some(Severity::Note),
        }
    }
}

/// Zero unless the API server answered.
fn status_of(error: &kube::Error) -> u16 {
    if let kube::Error::Api(status) = error { status.code } else { 0 }
}

/// The API server's own sentence, without the dump of its whole answer that the client appends.
/// Of a failure to reach it, only the first cause says anything.
fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::Service(error) => {
            let causes = std::iter::successors(error.source(), |cause| cause.source());
            causes.last().map_or_else(|| error.to_string(), ToString::to_string)
        }
        other => other.to_string(),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("could not list {} within {} s{}", .missing.join(", "), .waited.as_secs(), .cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default())]
pub struct SnapshotError {
    missing: Vec<&'static str>,
    waited: Duration,
    cause: Option<String>,
}

/// The watches behind a snapshot. Dropping it ends them.
pub struct Sequel {
    receiver: mpsc::UnboundedReceiver<Vec<Update>>,
    _watching: JoinSet<()>,
}

impl Sequel {
    /// What has changed since the snapshot, or the last call.
    pub fn take(&mut self) -> Vec<Update> {
        std::iter::from_fn(|| self.receiver.try_recv().ok()).flatten().collect()
    }
}

/// Lists every kind once. Gives up when `patience` passes with no kind completed.
pub async fn snapshot(
    client: Client,
    installation: Installation,
    patience: Duration,
) -> Result<(Vec<Update>, Sequel), SnapshotError> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let mut watching = JoinSet::new();
    let sink = move |updates| sender.send(updates).is_ok();
    watching.spawn(watch_with(client, installation, Purpose::Reporting, sink));
    let mut missing = BTreeSet::from_iter(Kind::ALL.iter().copied());
    let (mut updates, mut cause) = (Vec::new(), None);
    let mut deadline = tokio::time::Instant::now() + patience;
    while !missing.is_empty() {
        let Ok(Some(batch)) = tokio::time::timeout_at(deadline, receiver.recv()).await else {
            let missing = missing.iter().map(|kind| kind.info().plural).collect();
            return Err(SnapshotError { missing, waited: patience, cause });
        };
        for update in batch {
            match &update {
                Update::Listed { kind, .. } if missing.remove(kind) => {
                    deadline = tokio::time::Instant::now() + patience
                }
                Update::Health { diagnostics, .. } => {
                    cause = diagnostics.first().map(ToString::to_string).or(cause)
                }
                _ => {}
            }
            updates.push(update);
        }
    }
    Ok((updates, Sequel { receiver, _watching: watching }))
}
