//! Which pods share a node, for the CA's check of node proxies.

use mizzen_api::Installation;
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
        proxy: &ServiceAccount,
        pod: &Pod,
        workload: &ServiceAccount,
    ) -> bool {
        let proxy_pod = self.installation.key(proxy.namespace().clone(), pod.name.clone());
        let account = self.installation.key(workload.namespace().clone(), workload.name().clone());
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
