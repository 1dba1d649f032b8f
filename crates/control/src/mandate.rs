//! Whether a remote cluster has asked this control plane to write in it.

use kube::api::Api;
use kube::{Client, ResourceExt};
use mizzen_collections::Text;

use crate::mirror::{self, Mirror};
use crate::request::resource;

/// On a remote cluster's system namespace: the IDs of its control planes' clusters, or `*`.
pub const ANNOTATION: &str = "topology.istio.io/controlPlaneClusters";

pub struct Mandate(Mirror<bool>);

impl Mandate {
    /// `own_cluster` is the ID of the cluster that this control plane reads its config from.
    pub fn follow(remote: Client, namespace: &str, own_cluster: Text) -> Self {
        let api = Api::all_with(remote, &resource("", "Namespace"));
        Self(Mirror::start(api, mirror::named(namespace), move |namespace| {
            let listed = namespace.annotations().get(ANNOTATION).map_or("", String::as_str);
            listed.split(',').map(str::trim).any(|id| id == "*" || own_cluster == id)
        }))
    }

    pub async fn granted(&mut self) {
        self.until(true).await;
    }

    pub async fn withdrawn(&mut self) {
        self.until(false).await;
    }

    async fn until(&mut self, is_granted: bool) {
        while self.0.read(|found| found.values().any(|&names_us| names_us)) != Some(is_granted) {
            self.0.changed().await;
        }
    }
}
