//! Carrying streams' requests for secrets into the graph, and Secrets from their source after them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::OptionFuture;
use mizzen_api::Diagnostic;
use mizzen_collections::{Commit, Text};
use mizzen_identity::{Access, AccessReviews, ServiceAccount};
use mizzen_mesh::proxies::ProxyClaims;
use mizzen_source::cluster::Wanted;
use mizzen_source::files;
use mizzen_source::remotes::Remotes;
use mizzen_translate::envoy::ecds::{Ecds, ExtensionRequest};
use mizzen_translate::envoy::sds::{RequestId, Sds, SecretRequest, needs_access_review};
use mizzen_translate::{Requested, SecretChange};
use mizzen_xds::{OpenSecrets, SecretShelf};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::arrivals::Arrivals;
use super::engine::Engine;
use super::first_attempts;
use super::sources::Sources;
use super::tasks::{Tasks, spawn_endless};

/// A slow API server must not keep the rest of the mesh from being served.
const FIRST_READINGS_DEADLINE: Duration = Duration::from_secs(30);

/// What one stream asks for now.
pub(super) struct Asking {
    claims: Arc<ProxyClaims>,
    standing: Standing,
    names: Vec<Text>,
    shelf: SecretShelf,
}

/// Which type it asks for, and on what grounds.
enum Standing {
    Secrets {
        account: ServiceAccount,
        remote_cluster: Option<Text>,
        may_list_secrets: Option<bool>,
    },
    Extensions {
        is_verified: bool,
    },
}

/// The side of the streams.
pub(super) struct SecretService {
    engine: Engine,
    /// Files have no RBAC, so there every account may list the Secrets of its namespace.
    reviews: Option<Arc<AccessReviews>>,
    remotes: Remotes,
    remote_reviews: Mutex<HashMap<Text, Arc<AccessReviews>>>,
    last_id: AtomicU64,
}

impl SecretService {
    /// Returns once all that the mesh refers to has been tried, so that first statuses are true.
    pub(super) async fn start(sources: &Sources, engine: &Engine, tasks: &mut Tasks) -> Arc<Self> {
        let (untried, mut tried) = mpsc::channel::<()>(1);
        let (wanted, sink) = (engine.wanted_secrets.clone(), engine.sink());
        let activity = "the reading of Secrets";
        if let Some(reader) = sources.reader() {
            spawn_endless(tasks, activity, reader.follow(wanted, sink, untried));
        } else if let Some(files) = sources.files.clone() {
            spawn_endless(tasks, activity, files::follow(files, wanted, sink, untried));
        }
        first_attempts::wait(engine, tried.recv(), FIRST_READINGS_DEADLINE, || {
            tracing::warn!("some Secrets have not been read yet");
        })
        .await;
        let reviews =
            sources.client().cloned().map(|own| AccessReviews::new(move || Some(own.clone())));
        let (engine, remotes) = (engine.clone(), sources.remotes.clone());
        let (remote_reviews, last_id) = Default::default();
        Arc::new(Self { engine, reviews, remotes, remote_reviews, last_id })
    }

    /// An account's rights are those that its own cluster gives it.
    fn reviews_in(&self, remote_cluster: Option<&Text>) -> Option<Arc<AccessReviews>> {
        let Some(id) = remote_cluster else { return self.reviews.clone() };
        let mut all = self.remote_reviews.lock();
        let reviews = all.entry(id.clone()).or_insert_with(|| {
            let (remotes, id) = (self.remotes.clone(), id.clone());
            AccessReviews::new(move || Some(remotes.get(&id)?.client.clone()))
        });
        Some(reviews.clone())
    }

    /// `account` and `remote_cluster` are those of the stream's verified credential.
    pub(super) fn opener(
        self: &Arc<Self>,
        claims: Arc<ProxyClaims>,
        account: ServiceAccount,
        remote_cluster: Option<Text>,
    ) -> OpenSecrets {
        let service = self.clone();
        Box::new(move |names, shelf| {
            drop(tokio::spawn(service.relay(claims, account, remote_cluster, names, shelf)))
        })
    }

    /// `is_verified` is whether the stream's credential is one of the namespace that it claims.
    pub(super) fn extension_opener(
        self: &Arc<Self>,
        claims: Arc<ProxyClaims>,
        is_verified: bool,
    ) -> OpenSecrets {
        let service = self.clone();
        Box::new(move |names, shelf| {
            drop(tokio::spawn(service.relay_extensions(claims, is_verified, names, shelf)))
        })
    }

    async fn relay_extensions(
        self: Arc<Self>,
        claims: Arc<ProxyClaims>,
        is_verified: bool,
        mut asked: watch::Receiver<Vec<Text>>,
        shelf: SecretShelf,
    ) {
        let Ok(_supply) = self.engine.connect(claims.clone()).await else { return };
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        while asked.changed().await.is_ok() {
            let (claims, shelf) = (claims.clone(), shelf.clone());
            let (standing, names) =
                (Standing::Extensions { is_verified }, asked.borrow_and_update().clone());
            self.engine.ask_for_secrets(id, Some(Asking { claims, standing, names, shelf }));
        }
        self.engine.ask_for_secrets(id, None);
    }

    async fn relay(
        self: Arc<Self>,
        claims: Arc<ProxyClaims>,
        account: ServiceAccount,
        remote_cluster: Option<Text>,
        mut asked: watch::Receiver<Vec<Text>>,
        shelf: SecretShelf,
    ) {
        // It keeps the proxy, and so its Gateways' references, in the graph.
        let Ok(_supply) = self.engine.connect(claims.clone()).await else { return };
        let (id, mut access) = (self.last_id.fetch_add(1, Ordering::Relaxed), None::<Access>);
        let reviews = self.reviews_in(remote_cluster.as_ref());
        loop {
            let names = asked.borrow_and_update().clone();
            let reviews = reviews.as_ref();
            let needed = reviews.filter(|_| names.iter().any(|name| needs_access_review(name)));
            access =
                needed.map(|reviews| access.take().unwrap_or_else(|| reviews.follow(&account)));
            let may_list_secrets = match reviews {
                Some(_) => access.as_mut().and_then(|access| *access.borrow_and_update()),
                None => Some(true),
            };
            let (claims, account, shelf) = (claims.clone(), account.clone(), shelf.clone());
            let remote_cluster = remote_cluster.clone();
            let standing = Standing::Secrets { account, remote_cluster, may_list_secrets };
            let asking = Asking { claims, standing, names, shelf };
            self.engine.ask_for_secrets(id, Some(asking));
            tokio::select! {
                changed = asked.changed() => if changed.is_err() { break },
                Some(Ok(())) = OptionFuture::from(access.as_mut().map(Access::changed)) => {}
            }
        }
        self.engine.ask_for_secrets(id, None);
    }
}

/// The side of the engine's thread.
#[derive(Default)]
pub(super) struct SecretDesk {
    shelves: HashMap<RequestId, SecretShelf>,
    /// For the next commit.
    pub(super) changes: Vec<SecretChange>,
    pub(super) wanted: watch::Sender<Wanted>,
}

impl SecretDesk {
    pub(super) fn push(&mut self, id: RequestId, asking: Option<Asking>, arrivals: &Arrivals) {
        self.shelves.remove(&id);
        let request = asking.and_then(|Asking { claims, standing, names, shelf }| {
            let proxy = arrivals.id_of(&claims)?;
            self.shelves.insert(id, shelf);
            Some(match standing {
                Standing::Secrets { account, remote_cluster, may_list_secrets } => {
                    Requested::Secrets(SecretRequest {
                        proxy,
                        namespace: account.namespace().clone(),
                        service_account: account.name().clone(),
                        remote_cluster,
                        may_list_secrets,
                        names,
                    })
                }
                Standing::Extensions { is_verified } => {
                    Requested::Extensions(ExtensionRequest { proxy, is_verified, names })
                }
            })
        });
        self.changes.push((id, request));
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>, sds: Sds, ecds: Ecds) {
        for change in commit.changes(sds.answers).chain(commit.changes(ecds.answers)) {
            if let Some(shelf) = self.shelves.get(change.key) {
                shelf.put(change.new.cloned().unwrap_or_default());
            }
        }
        self.wanted.send_if_modified(|wanted| {
            let changes = commit.changes(sds.wanted).map(|change| match change.new {
                Some(()) => wanted.insert(change.key.clone()),
                None => wanted.remove(change.key),
            });
            changes.filter(|&changed| changed).count() > 0
        });
    }
}
