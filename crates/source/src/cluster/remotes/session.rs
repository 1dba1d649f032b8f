//! The watches of one remote cluster under one credential.

use std::future::pending;
use std::time::Duration;

use kube::Client;
use mizzen_api::{Installation, Kind, Severity};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::relay::Relay;
use crate::Sink;
use crate::cluster::kind_watch::KindWatch;
use crate::cluster::{LARGE_KINDS, Reader, Wanted, definitions};

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) installation: Installation,
    pub(super) starts_from_cache: bool,
    pub(super) timeout: Duration,
}

impl Session {
    /// It ends only if a watch panics.
    pub(super) async fn run(self, wanted: watch::Receiver<Wanted>, relay: Relay<impl Sink>) {
        let Self { client, installation, starts_from_cache, timeout } = self;
        let (sink, mut tasks) = (relay.sink(), JoinSet::new());
        let (defined, keep_definitions) = definitions::watch(client.clone(), sink.clone());
        tasks.spawn(keep_definitions);
        for kind in Kind::REMOTE {
            // The reader's role of an older Istio, or a narrowed one, may lack these.
            let is_optional =
                matches!(kind, Kind::MeshConfig | Kind::WorkloadEntry | Kind::Gateway);
            let watch =
                KindWatch::new(client.clone(), installation.clone(), kind, relay.sink_of(kind))
                    .in_remote_cluster()
                    .doing_without(is_optional.then_some(Severity::Warning))
                    .starting_from_cache(starts_from_cache && LARGE_KINDS.contains(&kind));
            tasks.spawn(watch.run(defined.clone()));
        }
        tasks.spawn(async move {
            let deadline = async {
                tokio::time::sleep(timeout).await;
                relay.stop_waiting(timeout);
            };
            tokio::join!(deadline, Reader { client, installation }.follow(wanted, sink, ()));
            pending().await
        });
        tasks.join_next().await;
    }
}
