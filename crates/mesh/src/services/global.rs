//! Global services: those whose definitions in several clusters are one service.

use std::sync::Arc;

use ipnet::IpNet;
use mizzen_api::ObjectKey;
use mizzen_api::mesh_config::ServiceScopeConfig;
use mizzen_collections::{Collection, Labels, Singleton, Text};

use super::{DefinitionKey, Service, ServiceKey};
use crate::networks::Networks;
use crate::{Builder, Config, Context, Objects};

/// Each with its network.
pub type GlobalAddresses = Box<[(Text, IpNet)]>;

#[derive(Clone, Copy)]
pub(super) struct Scoping {
    rules: Singleton<Vec<ServiceScopeConfig>>,
    objects: Objects,
    networks: Networks,
}

impl Scoping {
    pub(super) fn declare(
        builder: &mut Builder,
        config: Config,
        objects: Objects,
        networks: Networks,
    ) -> Self {
        let rules = builder.singleton("service scopes", move |context| {
            context.one(config.whole).service_scope_configs.clone()
        });
        Self { rules, objects, networks }
    }

    pub(super) fn is_global(self, context: &Context<'_>, key: &ObjectKey, labels: &Labels) -> bool {
        context.get(self.objects.namespaces, &key.namespace_key()).is_some_and(|namespace| {
            let mut rules = context.one(self.rules).iter();
            rules.any(|rule| rule.makes_global(&namespace.metadata.labels, labels))
        })
    }

    /// The same service, open to the definitions of other clusters.
    pub(super) fn globalize(self, context: &Context<'_>, service: Service) -> Service {
        let network = self.networks.of_cluster(context, &service.origin.key.cluster);
        let addresses = service.addresses.iter().map(|&address| (network.clone(), address));
        Service { global: Some(addresses.collect()), ..service }
    }
}

/// The local definition speaks for all, or else that of the first cluster by name. The others add
/// only their addresses, and only if it is global.
pub(super) fn merge(
    builder: &mut Builder,
    local: Text,
    definitions: Collection<DefinitionKey, Arc<Service>>,
) -> Collection<ServiceKey, Arc<Service>> {
    let keys = builder.distinct("service keys", definitions, |(_, key), _| [key.clone()]);
    let by_key = builder.index("definitions by service", definitions, |(_, key), _| [key.clone()]);
    builder.map("services", keys, move |context, key, ()| {
        let found = context.lookup(by_key, key);
        let &(_, leader) = found.iter().min_by_key(|((cluster, _), _)| *cluster != local)?;
        if found.len() == 1 || !leader.is_global() {
            return Some(leader.clone());
        }
        let addresses = found.iter().flat_map(|(_, it)| it.global.iter().flatten().cloned());
        let mut addresses = Vec::from_iter(addresses);
        addresses.sort_by_cached_key(|(network, address)| format!("{network}/{address}"));
        addresses.dedup();
        Some(Arc::new(Service { global: Some(addresses.into()), ..Service::clone(leader) }))
    })
}
