//! Whether a service account may list the Secrets of its namespace, which only the API server can judge.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::ServiceAccount;

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_AT_ONCE: usize = 4;
/// A Role is often applied just after its pod, so a refusal is reviewed sooner at first.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);
/// How long a right outlives its RoleBinding.
const INTERVAL: Duration = Duration::from_secs(30);

/// Absent until the API server has answered. While it cannot, its last answer stands.
pub type Access = watch::Receiver<Option<bool>>;

/// Those of one cluster.
pub struct AccessReviews {
    /// Gives the present client, or none once the cluster has left the mesh.
    client: Box<dyn Fn() -> Option<kube::Client> + Send + Sync>,
    slots: Semaphore,
    followed: Mutex<HashMap<ServiceAccount, watch::Sender<Option<bool>>>>,
}

impl AccessReviews {
    pub fn new(client: impl Fn() -> Option<kube::Client> + Send + Sync + 'static) -> Arc<Self> {
        let client = Box::new(client);
        Arc::new(Self { client, slots: Semaphore::new(MOST_AT_ONCE), followed: Mutex::default() })
    }

    /// The account is reviewed again and again, once for all who follow it, while any does.
    pub fn follow(self: &Arc<Self>, account: &ServiceAccount) -> Access {
        let mut followed = self.followed.lock();
        if let Some(access) = followed.get(account) {
            return access.subscribe();
        }
        let (sender, access) = watch::channel(None);
        followed.insert(account.clone(), sender.clone());
        tokio::spawn(self.clone().keep_reviewing(account.clone(), sender));
        access
    }

    async fn keep_reviewing(
        self: Arc<Self>,
        account: ServiceAccount,
        access: watch::Sender<Option<bool>>,
    ) {
        let (mut interval, mut is_failing) = (FIRST_INTERVAL, false);
        loop {
            let outcome = self.review(&account).await;
            match &outcome {
                Ok(allowed) => {
                    access.send_if_modified(|last| last.replace(*allowed) != Some(*allowed));
                }
                Err(error) if !is_failing => {
                    tracing::warn!(error, "cannot ask whether {account} may list Secrets");
                }
                Err(_) => {}
            }
            is_failing = outcome.is_err();
            let pause = if outcome == Ok(true) { INTERVAL } else { interval };
            interval =
                if outcome == Ok(true) { FIRST_INTERVAL } else { INTERVAL.min(2 * interval) };
            drop(timeout(pause, access.closed()).await);
            let mut followed = self.followed.lock();
            if access.is_closed() {
                followed.remove(&account);
                return;
            }
        }
    }

    async fn review(&self, account: &ServiceAccount) -> Result<bool, String> {
        let _slot = self.slots.acquire().await;
        let Some(client) = (self.client)() else { return Ok(false) };
        // With no groups, as istiod asks: a right of every account in a namespace does not count.
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{}:{}", account.namespace(), account.name())),
            resource_attributes: Some(ResourceAttributes {
                namespace: Some(account.namespace().into()),
                verb: Some("list".into()),
                resource: Some("secrets".into()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let request = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let api = Api::<SubjectAccessReview>::all(client);
        let answer = timeout(TIMEOUT, api.create(&PostParams::default(), &request))
            .await
            .map_err(|_| format!("no answer in {TIMEOUT:?}"))?
            .map_err(|error| error.to_string())?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
