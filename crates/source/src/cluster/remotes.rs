//! Remote clusters, named by Istio's remote secrets, as more sources of the same graph.

mod kubeconfig;
mod relay;
mod roster;
mod secrets;
mod session;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use mizzen_api::{Installation, Update};
use mizzen_collections::Text;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::roster::Roster;
pub use self::secrets::{LABEL, refusals};
use super::{Purpose, Sequel, Wanted};
use crate::Sink;

/// A client of a remote cluster, under one credential.
pub struct Remote {
    pub id: Text,
    pub client: Client,
    retired: CancellationToken,
}

impl Remote {
    /// Cancelled when its secret is rotated or removed.
    pub fn retired(&self) -> CancellationToken {
        self.retired.child_token()
    }
}

/// How the reading of one remote cluster goes. `istioctl remote-clusters` reads it in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub id: String,
    /// As `namespace/name`.
    #[serde(rename = "secretName")]
    pub secret: String,
    #[serde(rename = "syncStatus")]
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Syncing,
    Synced,
    /// It has never been listed, and the mesh is served without it.
    Timeout,
    /// It cannot be read, and its last known objects stay in force.
    Stale,
    /// No kubeconfig for it has ever been usable.
    Refused,
}

impl State {
    pub const ALL: [Self; 5] =
        [Self::Syncing, Self::Synced, Self::Timeout, Self::Stale, Self::Refused];

    pub fn name(self) -> &'static str {
        match self {
            Self::Syncing => "syncing",
            Self::Synced => "synced",
            Self::Timeout => "timeout",
            Self::Stale => "stale",
            Self::Refused => "refused",
        }
    }
}

/// Where the secrets are, and how long their clusters are waited for.
#[derive(Clone)]
pub struct Options {
    /// Of the cluster that holds the secrets.
    pub client: Client,
    pub installation: Installation,
    /// [`Duration::MAX`] is for ever.
    pub timeout: Duration,
}

/// What is known of the remote clusters. It is empty until it is [followed](Self::follow).
#[derive(Clone, Default)]
pub struct Remotes {
    clients: watch::Sender<BTreeMap<Text, Arc<Remote>>>,
    board: watch::Sender<Board>,
}

#[derive(Default)]
struct Board {
    /// Whether the secrets have been listed, or could not be.
    has_secrets: bool,
    standings: BTreeMap<Text, Standing>,
}

impl Remotes {
    /// Keeps `sink` supplied until the future is dropped. It ends only if a watch panics.
    /// Of `wanted`, each cluster is asked for its own.
    pub async fn follow(self, options: Options, wanted: watch::Receiver<Wanted>, sink: impl Sink) {
        Roster::new(self, options, Purpose::Serving, wanted, sink).run().await;
    }

    /// Lists each remote cluster once. One that fails is not waited for.
    pub async fn snapshot(options: Options) -> (Vec<Update>, Sequel) {
        let (remotes, (sender, receiver)) = (Self::default(), mpsc::unbounded_channel());
        let (timeout, wanted) = (options.timeout, watch::channel(Wanted::new()).1);
        let sink = move |updates| sender.send(updates).is_ok();
        let mut watching = JoinSet::new();
        let roster = Roster::new(remotes.clone(), options, Purpose::Reporting, wanted, sink);
        watching.spawn(roster.run());
        remotes.until_none(timeout, |it| it.state == State::Syncing && it.problem.is_none()).await;
        let mut sequel = Sequel { receiver, _watching: watching };
        (sequel.take(), sequel)
    }

    /// Waits until the sink has been given every cluster's objects, or that cluster's time is up.
    /// `timeout` is for the list of secrets.
    pub async fn synced(&self, timeout: Duration) {
        self.until_none(timeout, |standing| standing.state == State::Syncing).await;
    }

    async fn until_none(&self, timeout: Duration, is_awaited: fn(&Standing) -> bool) {
        let mut board = self.board.subscribe();
        drop(tokio::time::timeout(timeout, board.wait_for(|board| board.has_secrets)).await);
        drop(board.wait_for(|board| !board.standings.values().any(is_awaited)).await);
    }

    /// By ID.
    pub fn standings(&self) -> Vec<Standing> {
        self.board.borrow().standings.values().cloned().collect()
    }

    pub fn get(&self, id: &str) -> Option<Arc<Remote>> {
        self.clients.borrow().values().find(|remote| remote.id == id).cloned()
    }

    /// Spawns `attend` once for each client, present or future. It must end itself when its client
    /// is [retired](Remote::retired). This returns only if one panics.
    pub async fn for_each<F>(&self, attend: impl Fn(Arc<Remote>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut clients, mut tasks) = (self.clients.subscribe(), JoinSet::new());
        let mut attended = BTreeMap::<Text, Arc<Remote>>::new();
        loop {
            let present = clients.borrow_and_update().clone();
            for (id, remote) in &present {
                if attended.get(id).is_none_or(|before| !Arc::ptr_eq(before, remote)) {
                    tasks.spawn(attend(remote.clone()));
                }
            }
            attended = present;
            tokio::select! {
                _ = clients.changed() => {}
                Some(ended) = tasks.join_next() => if ended.is_err() { return },
            }
        }
    }

    fn post(&self, id: &Text, standing: Option<Standing>) {
        self.board.send_modify(|board| {
            board.standings.remove(id);
            board.standings.extend(standing.map(|standing| (id.clone(), standing)));
        });
    }
}
