//! Services of one name in several clusters, which clients see as one.

use std::sync::Arc;

use mizzen_api::{ObjectKey, kubernetes};
use mizzen_collections::{Collection, Index, Shared, Text};

use super::{Service, Sources};
use crate::{Builder, Context, Settings};

#[derive(Clone, Copy)]
pub(super) struct Twins {
    sources: Sources,
    /// By namespace and name. A mesh of one cluster files nothing.
    remote: Index<(Text, Text), ObjectKey, Arc<kubernetes::Service>>,
}

impl Twins {
    pub(super) fn declare(builder: &mut Builder, settings: &Settings, sources: Sources) -> Self {
        let local = settings.installation.cluster.clone();
        let services = sources.objects.everywhere.services;
        let remote = builder.index("remote Services by name", services, move |key, _| {
            (key.cluster != local).then(|| name_of(key))
        });
        Self { sources, remote }
    }

    /// Whether its ports and settings hold for all: it is the local cluster's, or else that of the
    /// first cluster by name.
    pub(super) fn leads(&self, context: &Context<'_>, key: &ObjectKey) -> bool {
        let cluster = context.one(self.sources.networks.local_cluster);
        let local = || ObjectKey { cluster: cluster.clone(), ..key.clone() };
        key.cluster == *cluster
            || (context.get(self.sources.objects.services, &local()).is_none()
                && context.lookup(self.remote, &name_of(key)).first().is_some_and(|it| it.0 == key))
    }

    /// The one that leads, with the addresses and the declared identities of the others.
    pub(super) fn merged(
        &self,
        context: &Context<'_>,
        all: Collection<ObjectKey, Shared<Service>>,
        leader: &Shared<Service>,
    ) -> Shared<Service> {
        let key = &leader.origin.key;
        let remote = context.lookup(self.remote, &name_of(key)).into_iter();
        let others = remote.filter(|(other, _)| *other != key);
        let others = Vec::from_iter(others.filter_map(|(other, _)| context.get(all, other)));
        if others.is_empty() {
            return leader.clone();
        }
        let declared = [leader].into_iter().chain(others.iter().copied());
        let mut names = Vec::from_iter(declared.flat_map(|it| &it.subject_alt_names).cloned());
        names.sort();
        names.dedup();
        let addresses =
            others.iter().map(|it| (it.origin.key.cluster.clone(), it.cluster_addresses.clone()));
        Shared::new(Service {
            other_addresses: addresses.collect(),
            subject_alt_names: names.into(),
            ..Service::clone(leader)
        })
    }
}

fn name_of(key: &ObjectKey) -> (Text, Text) {
    (key.namespace.clone(), key.name.clone())
}
