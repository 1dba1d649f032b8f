//! Which pods share a node, for the CA's check of node proxies.

use mizzen_api::{Installation, ObjectKey};
use mizzen_collections::Text;
use mizzen_identity::{Placement, Pod, ServiceAccount};

use crate::serve::engine::Engine;

pub(super) struct PodPlacement {
    pub(super) engine: Engine,
    pub(super) installation: Installation,
}

#[tonic::async_trait]
impl Placement for PodPlacement {
    async fn shares_node(
        &self,
        cluster: Option<&Text>,
        proxy: &ServiceAccount,
        pod: &Pod,
        workload: &ServiceAccount,
    ) -> bool {
        let key = |namespace: &Text, name: &Text| ObjectKey {
            cluster: cluster.unwrap_or(&self.installation.cluster).clone(),
            namespace: namespace.clone(),
            name: name.clone(),
        };
        let proxy_pod = key(proxy.namespace(), &pod.name);
        let account = key(workload.namespace(), workload.name());
        let (proxy_account, uid) = (proxy.name().clone(), pod.uid.clone());
        let answer = self.engine.query(move |pipeline| {
            pipeline.mesh.node_residents.shares_node(
                &pipeline.graph.view(),
                &proxy_pod,
                &proxy_account,
                uid.as_ref(),
                &account,
            )
        });
        answer.await == Some(true)
    }
}
