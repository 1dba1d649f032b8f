//! Roots and webhook bundles in the remote clusters that have no control plane of their own.

use std::sync::Arc;

use futures::future::OptionFuture;
use mizzen_api::Installation;
use mizzen_control::leadership::{Candidate, Lock};
use mizzen_control::mandate::{self, Mandate};
use mizzen_control::root_config_maps::Publication;
use mizzen_control::webhooks::{Hooks, Patcher};
use mizzen_identity::Trust;
use mizzen_source::remotes::Remote;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::namespaces::Served;
use super::{Writers, patcher, publish};
use crate::serve::security::Security;
use crate::serve::tasks::spawn_endless;

struct RemoteWriter {
    installation: Installation,
    /// This and the patcher are the config cluster's, and get each remote's client.
    candidate: Option<Candidate>,
    patcher: Option<Patcher>,
    /// None where something else is the mesh's CA.
    publications: Option<Vec<Publication>>,
    trust: watch::Receiver<Arc<Trust>>,
    namespaces: Served,
    stopping: CancellationToken,
    unfinished: TaskTracker,
}

impl Writers<'_> {
    pub(super) fn write_in_remotes(&mut self, namespaces: &Served, security: &Security) {
        if !self.options.writes_in_remotes {
            return;
        }
        let installation = self.settings.installation.clone();
        let writer = Arc::new(RemoteWriter {
            candidate: self.candidate(),
            patcher: patcher(self.client, &installation, Hooks::Injection),
            publications: self.publications(security),
            trust: security.trust.clone(),
            namespaces: namespaces.clone(),
            stopping: self.stopping.clone(),
            unfinished: self.unfinished.clone(),
            installation,
        });
        let remotes = self.remotes.clone();
        spawn_endless(self.tasks, "writing in remote clusters", async move {
            let attend =
                move |remote| writer.unfinished.track_future(writer.clone().attend(remote));
            remotes.for_each(attend).await;
        });
    }
}

impl RemoteWriter {
    /// Writes whenever the cluster asks for it, until its secret changes or the process stops.
    async fn attend(self: Arc<Self>, remote: Arc<Remote>) {
        let Installation { cluster, namespace, .. } = &self.installation;
        let mut mandate = Mandate::follow(remote.client.clone(), namespace, cluster.clone());
        let (retired, id) = (remote.retired(), &remote.id);
        let ended = async || {
            tokio::select! {
                () = retired.cancelled() => {}
                () = self.stopping.cancelled() => {}
            }
        };
        loop {
            tokio::select! {
                biased;
                () = ended() => return,
                () = mandate.granted() => {}
            }
            tracing::info!("writing in cluster {id}, whose {} asks for it", mandate::ANNOTATION);
            let over = CancellationToken::new();
            let watching = async {
                tokio::select! {
                    () = ended() => {}
                    () = mandate.withdrawn() => {}
                }
                over.cancel();
            };
            tokio::join!(watching, self.patch(&remote, &over), self.publish(&remote, &over));
            tracing::info!("no longer writing in cluster {id}");
        }
    }

    async fn patch(&self, remote: &Remote, over: &CancellationToken) {
        let patcher =
            self.patcher.clone().map(|it| Patcher { client: remote.client.clone(), ..it });
        let patching = patcher.map(|it| over.run_until_cancelled(it.keep(self.trust.clone())));
        OptionFuture::from(patching).await;
    }

    async fn publish(&self, remote: &Remote, over: &CancellationToken) {
        let Some(publications) = &self.publications else { return };
        let namespaces = self.namespaces.subscribe_to(&remote.id);
        let work = || publish(publications, &remote.client, &self.trust, &namespaces);
        match self.candidate.clone() {
            Some(own) => {
                let candidate = Candidate { client: remote.client.clone(), is_remote: true, ..own };
                candidate.lead(Lock::RootConfigMaps, over.cancelled(), work).await;
            }
            None => _ = over.run_until_cancelled(work()).await,
        }
    }
}
