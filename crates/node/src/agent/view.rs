//! The node's pods and the ambient namespaces, as watches have brought them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use mizzen_api::names::label::DATAPLANE_MODE;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::cluster::Cluster;
use crate::pod::{AMBIENT, Pod};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// `None` until the first list.
type Watched<T> = RefCell<Option<HashMap<String, T>>>;

#[derive(Default)]
pub(super) struct View {
    /// By UID.
    pods: Watched<Rc<Pod>>,
    ambient_namespaces: Watched<()>,
}

impl View {
    pub(super) fn is_listed(&self) -> bool {
        self.pods.borrow().is_some() && self.ambient_namespaces.borrow().is_some()
    }

    pub(super) fn pod(&self, uid: &str) -> Option<Rc<Pod>> {
        self.pods.borrow().as_ref()?.get(uid).cloned()
    }

    pub(super) fn pods(&self) -> Vec<Rc<Pod>> {
        self.pods.borrow().iter().flat_map(HashMap::values).cloned().collect()
    }

    pub(super) fn is_ambient(&self, namespace: &str) -> bool {
        self.ambient_namespaces.borrow().as_ref().is_some_and(|all| all.contains_key(namespace))
    }

    pub(super) async fn follow(&self, cluster: &Cluster, node: &str, told: &Notify) -> Infallible {
        // Only the API server's cache has an index by node. etcd would read every pod of the cluster.
        let everything = watcher::Config::default().any_semantic();
        let ours = everything.clone().fields(&format!("spec.nodeName={node}"));
        let ambient = everything.labels(&format!("{DATAPLANE_MODE}={AMBIENT}"));
        let (pods, namespaces) = (Api::all(cluster.client.clone()), cluster.all::<Namespace>());
        let by_uid = |pod: Pod| (pod.uid.clone(), Rc::new(pod));
        let pods = follow(pods, ours, by_uid, &self.pods, told);
        let namespaces =
            follow(namespaces, ambient, |it| (it.name_any(), ()), &self.ambient_namespaces, told);
        tokio::join!(pods, namespaces).0
    }
}

async fn follow<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static, T>(
    api: Api<K>,
    selection: watcher::Config,
    slim: impl Fn(K) -> (String, T),
    watched: &Watched<T>,
    told: &Notify,
) -> Infallible {
    let url = api.resource_url().to_owned();
    let mut events = pin!(watcher::watcher(api, selection));
    let (mut listed, mut delay) = (HashMap::new(), FIRST_DELAY);
    loop {
        match events.next().await.expect("a watcher never ends") {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend([slim(object)]),
            Ok(Event::InitDone) => {
                watched.replace(Some(std::mem::take(&mut listed)));
                delay = FIRST_DELAY;
            }
            Ok(Event::Apply(object)) => {
                watched.borrow_mut().get_or_insert_default().extend([slim(object)]);
                delay = FIRST_DELAY;
            }
            Ok(Event::Delete(object)) => {
                watched.borrow_mut().get_or_insert_default().remove(&slim(object).0);
            }
            // The version has expired, and a new list follows.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error) => {
                tracing::warn!(%error, "cannot watch {url}");
                tokio::time::sleep(delay).await;
                delay = LONGEST_DELAY.min(delay * 2);
            }
        }
        told.notify_one();
    }
}
