//! Which services a router gets clusters for.

use std::collections::BTreeSet;

use mizzen_collections::{Shared, Text};

use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::registry::Service;
use mizzen_mesh::{Context, Mesh};

/// The default is every service in scope, and no relays.
#[derive(Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Exposure {
    /// Whether each service in the mesh has a second cluster, for TLS that passes through.
    pub(super) relays: bool,
    only: Option<Needed>,
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Needed {
    by_routes: Shared<BTreeSet<Text>>,
    /// Extension providers, key servers and what patches call, each a host or `namespace/host`.
    by_filters: Vec<Text>,
}

impl Exposure {
    pub(super) fn of(context: &Context<'_>, mesh: &Mesh, id: &ProxyId, proxy: &Proxy) -> Self {
        let gateways = mesh.gateways;
        let post = proxy.traits.is_router().then(|| context.get(gateways.posts, id)).flatten();
        let Some(post) = post else { return Self::default() };
        let only = context.get(gateways.destinations, post).map(|by_routes| {
            let providers = context.one(mesh.config.extension_providers).iter();
            let mut by_filters =
                Vec::from_iter(providers.filter_map(|it| Some(it.service()?.0.clone())));
            let policies = mesh.policies.of_workload(context, &proxy.namespace, &proxy.labels);
            by_filters.extend(policies.key_servers().cloned());
            by_filters.extend(mesh.envoy_filters.services_for(context, proxy));
            Needed { by_routes: by_routes.clone(), by_filters }
        });
        Self { relays: context.get(gateways.at_post, post).is_some_and(|it| it.relays), only }
    }

    pub(super) fn includes(&self, service: &Service) -> bool {
        let names_it = |written: &Text| match written.split_once('/') {
            Some((namespace, host)) => service.namespace == namespace && service.hostname == host,
            None => service.hostname == *written,
        };
        self.only.as_ref().is_none_or(|only| {
            only.by_routes.contains(&service.hostname) || only.by_filters.iter().any(names_it)
        })
    }
}
