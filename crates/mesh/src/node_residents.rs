//! Which service accounts have pods on which node, for a node proxy that asks for their certificates.

use mizzen_api::ObjectKey;
use mizzen_api::kubernetes::Phase;
use mizzen_collections::{Collection, Text};

use crate::{Builder, Context, Inputs, Objects};

#[derive(Clone, Copy)]
pub struct NodeResidents {
    inputs: Inputs,
    /// A service account's key, and a node.
    residents: Collection<(ObjectKey, Text), ()>,
}

impl NodeResidents {
    pub(crate) fn declare(builder: &mut Builder, inputs: Inputs, objects: Objects) -> Self {
        // A pod needs its certificate before it has an address, and may finish a request after it ends.
        let residents = builder.distinct("node residents", objects.pods, |key, pod| {
            (pod.phase != Phase::Failed && !pod.node.is_empty())
                .then(|| (key.sibling(&pod.service_account), pod.node.clone()))
        });
        Self { inputs, residents }
    }

    /// Whether the pod `proxy` runs as `proxy_account`, has `uid` if one is given, and shares its node
    /// with a pod of `account`. The proxy's own namespace need not be part of the mesh.
    pub fn shares_node(
        &self,
        context: &Context<'_>,
        proxy: &ObjectKey,
        proxy_account: &str,
        uid: Option<&Text>,
        account: &ObjectKey,
    ) -> bool {
        context.get(self.inputs.pods.collection(), proxy).is_some_and(|pod| {
            pod.service_account == proxy_account
                && uid.is_none_or(|uid| *uid == pod.metadata.uid)
                && context.get(self.residents, &(account.clone(), pod.node.clone())).is_some()
        })
    }
}
