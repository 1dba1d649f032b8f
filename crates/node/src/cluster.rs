//! Requests to the API server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Namespace, Node, ServiceAccount};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config, ResourceExt};
use mizzen_api::names::annotation::AMBIENT_REDIRECTION;
use mizzen_api::names::label::DATAPLANE_MODE;
use serde_json::{Value, json};

use crate::call::PodName;
use crate::pod::{AMBIENT, Mark, Pod, Role};

const NOT_READY_TAINT: &str = "cni.istio.io/not-ready";
const LONGEST_REQUEST: Duration = Duration::from_secs(5);

pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) config: Config,
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(LONGEST_REQUEST, request).await;
    answer.context("the API server did not answer")?.map_err(|error| match error {
        kube::Error::Api(status) => anyhow!(status.message),
        error => error.into(),
    })
}

impl Cluster {
    /// With no file, as the pod's own account.
    pub(crate) async fn connect(kubeconfig: Option<&Path>) -> Result<Self> {
        let mut config = match kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path)?;
                Config::from_custom_kubeconfig(file, &Default::default()).await?
            }
            None => Config::incluster().context("not in a pod; give --kubeconfig")?,
        };
        // The plugin inherits the proxy that the container runtime pulls images through.
        config.proxy_url = None;
        Ok(Self { client: config.clone().try_into()?, config })
    }

    /// The pod as it is now. A watch may not yet have brought a label that was set before it started.
    pub(crate) async fn pod(&self, namespace: &str, name: &str) -> Result<Option<(Pod, Role)>> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let namespaces = self.all::<Namespace>();
        let (pod, namespace) =
            tokio::try_join!(in_time(pods.get_opt(name)), in_time(namespaces.get_opt(namespace)))?;
        Ok(pod.zip(namespace).map(|(pod, namespace)| {
            let mode = namespace.labels().get(DATAPLANE_MODE);
            let role = pod.role(mode.is_some_and(|mode| mode == AMBIENT));
            (pod, role)
        }))
    }

    /// Gives the pod as stored.
    pub(crate) async fn mark(&self, pod: &Pod, mark: Option<Mark>) -> Result<Pod> {
        // The UID keeps it off a new pod of the same name.
        let annotations = json!({AMBIENT_REDIRECTION: mark.map(Mark::as_str)});
        let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid, "annotations": annotations}}));
        let pods = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace);
        (in_time(pods.patch_status(&pod.name, &PatchParams::default(), &patch)).await)
            .with_context(|| format!("cannot write the annotation {AMBIENT_REDIRECTION}"))
    }

    /// Says whether the node had it.
    pub(crate) async fn remove_taint(&self, name: &str) -> Result<bool> {
        let nodes = self.all::<Node>();
        let node = in_time(nodes.get(name)).await?;
        let taints = node.data["spec"]["taints"].as_array().into_iter().flatten();
        let (ours, others): (Vec<_>, Vec<_>) = taints.partition(|it| it["key"] == NOT_READY_TAINT);
        if !ours.is_empty() {
            // The list is replaced whole, so it must not have changed.
            let metadata = json!({"resourceVersion": node.metadata.resource_version});
            let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"taints": others}}));
            in_time(nodes.patch(name, &PatchParams::default(), &patch)).await?;
        }
        Ok(!ours.is_empty())
    }

    /// A token that is bound to no pod.
    pub(crate) async fn token(&self, namespace: &str, account: &str, life: u64) -> Result<String> {
        let request = json!({"spec": {"expirationSeconds": life}});
        let (accounts, how) = (self.namespaced::<ServiceAccount>(namespace), Default::default());
        let granted: Value =
            in_time(accounts.create_subresource("token", account, &how, &request)).await?;
        Ok(granted["status"]["token"].as_str().context("no token was granted")?.to_owned())
    }

    /// The node selector of a DaemonSet, unless it or our right to read it is being deleted.
    pub(crate) async fn node_selector(&self, namespace: &str, name: &str) -> Result<Option<Value>> {
        let read = async {
            match self.namespaced::<DaemonSet>(namespace).get(name).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403 | 404) => Ok(None),
                outcome => outcome.map(Some),
            }
        };
        let staying = in_time(read).await?.filter(|it| it.metadata.deletion_timestamp.is_none());
        Ok(staying.map(|it| it.data["spec"]["template"]["spec"]["nodeSelector"].clone()))
    }

    pub(crate) async fn node_matches(&self, name: &str, selector: &Value) -> Result<bool> {
        let node = in_time(self.all::<Node>().get(name)).await?;
        let mut wanted = selector.as_object().into_iter().flatten();
        Ok(wanted.all(|(key, value)| node.labels().get(key).is_some_and(|label| value == label)))
    }

    pub(crate) fn all<K: kube::Resource<DynamicType = ()>>(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<K>(&()))
    }

    fn namespaced<K: kube::Resource<DynamicType = ()>>(&self, name: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), name, &ApiResource::erase::<K>(&()))
    }
}

/// Fails unless `found` is the very pod that the runtime named.
pub(crate) fn the_same(name: &PodName, found: Option<(Pod, Role)>) -> Result<(Pod, Role)> {
    let (pod, role) = found.context("the API server has no such pod")?;
    let is_same = name.uid.as_ref().is_none_or(|uid| *uid == pod.uid);
    ensure!(is_same, "another pod has taken its name");
    Ok((pod, role))
}
