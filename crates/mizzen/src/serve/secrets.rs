//! Carrying streams' requests for secrets into the graph, and Secrets from the cluster after them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::OptionFuture;
use mizzen_api::{Diagnostic, Installation};
use mizzen_collections::{Commit, Text};
use mizzen_identity::{Access, AccessReviews, ServiceAccount};
use mizzen_mesh::proxies::ProxyClaims;
use mizzen_source::cluster::{Reader, Wanted};
use mizzen_translate::SecretChange;
use mizzen_translate::envoy::sds::{RequestId, Sds, SecretRequest, needs_access_review};
use mizzen_xds::{OpenSecrets, SecretShelf};
use tokio::sync::{mpsc, watch};

use super::arrivals::Arrivals;
use super::engine::Engine;
use super::security::Keys;
use super::{Tasks, spawn_endless};

/// A slow API server must not keep the rest of the mesh from being served.
const FIRST_READINGS_DEADLINE: Duration = Duration::from_secs(30);

/// What one stream asks for now.
pub(super) struct Asking {
    claims: Arc<ProxyClaims>,
    account: ServiceAccount,
    may_list_secrets: Option<bool>,
    names: Vec<Text>,
    shelf: SecretShelf,
}

/// The side of the streams.
pub(super) struct SecretService {
    engine: Engine,
    /// Files have no RBAC, so there every account may list the Secrets of its namespace.
    reviews: Option<Arc<AccessReviews>>,
    last_id: AtomicU64,
}

impl SecretService {
    /// Returns once all that the mesh refers to has been tried, so that first statuses are true.
    pub(super) async fn start(
        keys: &Keys,
        installation: &Installation,
        engine: &Engine,
        tasks: &mut Tasks,
    ) -> Arc<Self> {
        let mut reviews = None;
        if let Keys::Cluster(client) = keys {
            reviews = Some(AccessReviews::new(client.clone()));
            let reader = Reader { client: client.clone(), installation: installation.clone() };
            let (untried, mut tried) = mpsc::channel::<()>(1);
            let following = reader.follow(engine.wanted_secrets.clone(), engine.sink(), untried);
            spawn_endless(tasks, "the reading of Secrets", following);
            if tokio::time::timeout(FIRST_READINGS_DEADLINE, tried.recv()).await.is_err() {
                tracing::warn!("some Secrets have not been read yet");
            }
            engine.query(|_| ()).await;
        }
        Arc::new(Self { engine: engine.clone(), reviews, last_id: AtomicU64::new(0) })
    }

    /// `account` is that of the stream's verified credential.
    pub(super) fn opener(
        self: &Arc<Self>,
        claims: Arc<ProxyClaims>,
        account: ServiceAccount,
    ) -> OpenSecrets {
        let service = self.clone();
        Box::new(move |names, shelf| {
            drop(tokio::spawn(service.relay(claims, account, names, shelf)))
        })
    }

    async fn relay(
        self: Arc<Self>,
        claims: Arc<ProxyClaims>,
        account: ServiceAccount,
        mut asked: watch::Receiver<Vec<Text>>,
        shelf: SecretShelf,
    ) {
        // It keeps the proxy, and so its Gateways' references, in the graph.
        let Ok(_supply) = self.engine.connect(claims.clone()).await else { return };
        let (id, mut access) = (self.last_id.fetch_add(1, Ordering::Relaxed), None::<Access>);
        loop {
            let names = asked.borrow_and_update().clone();
            let reviews = self.reviews.as_ref();
            let needed = reviews.filter(|_| names.iter().any(|name| needs_access_review(name)));
            access =
                needed.map(|reviews| access.take().unwrap_or_else(|| reviews.follow(&account)));
            let may_list_secrets = match reviews {
                Some(_) => access.as_mut().and_then(|access| *access.borrow_and_update()),
                None => Some(true),
            };
            let (claims, account, shelf) = (claims.clone(), account.clone(), shelf.clone());
            let asking = Asking { claims, account, may_list_secrets, names, shelf };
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
        let request =
            asking.and_then(|Asking { claims, account, may_list_secrets, names, shelf }| {
                let proxy = arrivals.id_of(&claims)?;
                self.shelves.insert(id, shelf);
                let (namespace, service_account) =
                    (account.namespace().clone(), account.name().clone());
                Some(Arc::new(SecretRequest {
                    proxy,
                    namespace,
                    service_account,
                    may_list_secrets,
                    names,
                }))
            });
        self.changes.push((id, request));
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>, sds: Sds) {
        for change in commit.changes(sds.answers) {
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
