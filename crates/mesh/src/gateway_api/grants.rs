//! Whether a ReferenceGrant lets an object refer into another namespace.

use std::sync::Arc;

use mizzen_api::gateway::ReferenceGrant;
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::{Index, Text};

use crate::{Builder, Context, Objects};

#[derive(Clone, Copy)]
pub struct Grants {
    /// By the namespace that grants, and the kind and the namespace of what may refer.
    all: Index<(ObjectKey, Kind, Text), ObjectKey, Arc<ReferenceGrant>>,
}

impl Grants {
    pub(super) fn declare(builder: &mut Builder, objects: Objects) -> Self {
        let all = builder.index("reference grants", objects.reference_grants, |key, grant| {
            let filed = |(kind, from): (Kind, &Text)| (key.namespace_key(), kind, from.clone());
            Vec::from_iter(grant.grantees().map(filed))
        });
        Self { all }
    }

    /// `to_kind` is one of Kubernetes' core kinds. Within a namespace no grant is needed.
    pub fn allows(
        &self,
        context: &Context<'_>,
        from: Kind,
        from_namespace: &Text,
        to_kind: &str,
        to: &ObjectKey,
    ) -> bool {
        *from_namespace == to.namespace
            || (context.lookup(self.all, &(to.namespace_key(), from, from_namespace.clone())))
                .iter()
                .any(|(_, grant)| grant.covers(to_kind, &to.name))
    }
}
