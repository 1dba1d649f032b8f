//! Lets a node's proxy ask for the certificates of the pods on its node, and for no others.

use std::sync::Arc;

use mizzen_collections::Text;

use crate::identity::{self, Caller, Identity, Pod, ServiceAccount};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the caller is not a trusted node account")]
    Untrusted,
    #[error("the caller's credential is not bound to a pod")]
    NoPod,
    #[error("the requested identity is malformed: {0}")]
    Malformed(#[from] identity::Error),
    #[error("{0} is outside the mesh's trust domain")]
    ForeignTrustDomain(Identity),
    #[error("no pod of {requested} is known to share a node with the caller's pod {pod}")]
    NotOnNode { requested: Identity, pod: Text },
}

/// Knows which pods run where.
#[tonic::async_trait]
pub trait Placement: Send + Sync {
    /// Whether both of these hold in `cluster`, or without one in the local cluster:
    /// - `pod` exists in the namespace of `proxy`, runs as `proxy`, has the given UID if there is
    ///   one, and is assigned to a node;
    /// - some pod that has not failed runs as `workload` on that node.
    async fn shares_node(
        &self,
        cluster: Option<&Text>,
        proxy: &ServiceAccount,
        pod: &Pod,
        workload: &ServiceAccount,
    ) -> bool;
}

/// The proxies that serve whole nodes.
pub struct NodeProxies {
    /// istiod's `CA_TRUSTED_NODE_ACCOUNTS`. With none, nobody may impersonate.
    pub accounts: Vec<ServiceAccount>,
    pub placement: Arc<dyn Placement>,
}

impl NodeProxies {
    pub(crate) async fn authorize(
        &self,
        caller: &Caller,
        requested: &str,
        trust_domain: &Text,
    ) -> Result<Identity, Error> {
        let mut accounts = caller.identities.iter().map(Identity::account);
        let proxy = accounts.find(|own| self.accounts.contains(own)).ok_or(Error::Untrusted)?;
        let pod = caller.pod.as_ref().ok_or(Error::NoPod)?;
        let requested: Identity = requested.parse()?;
        // Meshes may share a root, and a pod here says nothing about its namesake in another.
        if requested.trust_domain() != trust_domain {
            return Err(Error::ForeignTrustDomain(requested));
        }
        let cluster = caller.cluster.as_ref();
        if !self.placement.shares_node(cluster, proxy, pod, requested.account()).await {
            return Err(Error::NotOnNode { requested, pod: pod.name.clone() });
        }
        Ok(requested)
    }
}
