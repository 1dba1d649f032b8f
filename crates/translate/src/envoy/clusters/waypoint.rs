//! Which clusters a waypoint has.

use std::collections::BTreeSet;

use mizzen_collections::{Collection, Labels, Shared, Text};
use mizzen_mesh::attachment::Subject;

use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::registry::Service;
use mizzen_mesh::waypoints::Post;
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::ResourceSet;

use super::destination::Target;
use super::fixed::{self, Tunnels};
use super::served::Served;
use super::settings::{ClusterSettings, ClusterTraits};

/// All of a waypoint that decides which services it has clusters for.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Outlook {
    post: Shared<Post>,

    key_servers: BTreeSet<Text>,
    called_by_patches: BTreeSet<Text>,
    /// Where an east-west gateway passes TLS through to.
    passed_to: BTreeSet<Text>,
    resolves_server_names: bool,
    is_east_west: bool,
}

impl Outlook {
    pub(super) fn of(
        context: &Context<'_>,
        mesh: &Mesh,
        settings: &Settings,
        id: &ProxyId,
        proxy: &Proxy,
    ) -> Option<Self> {
        let policies = mesh.policies.of(context, Subject::of(proxy, None));
        let is_east_west = proxy.traits.passage.is_east_west;
        let served = is_east_west.then(|| context.get(mesh.gateways.served, id)).flatten();
        let gateways = served.into_iter().flat_map(|served| &served.gateways);
        let sets = gateways.flat_map(|it| mesh.routes.bound.streams(context, it, &proxy.namespace));
        let shares = sets.flat_map(|set| &set.tls).flat_map(|route| &route.route);
        Some(Self {
            post: context.get(mesh.duties.posts, id)?.clone(),

            key_servers: policies.key_servers().cloned().collect(),
            called_by_patches: mesh.envoy_filters.services_for(context, proxy),
            passed_to: shares.map(|share| share.destination.host.clone()).collect(),
            resolves_server_names: settings.waypoints_resolve_server_names,
            is_east_west,
        })
    }

    /// The services that it stands before, and then the others that it may call.
    pub(super) fn targets(
        &self,
        context: &Context<'_>,
        mesh: &Mesh,
        labels: &Labels,
    ) -> Vec<Target> {
        let namespace = &self.post.namespace;
        let own = context.get(mesh.duties.services, &self.post).map_or(&[][..], |own| own);
        let as_client = mesh.destination_rules.outbound(context, namespace, labels);
        let as_server = mesh.destination_rules.inbound(context, namespace);
        let seen = |host: &Text| {
            let service = mesh.scopes.gateway_service(context, namespace, host)?;
            let rule = as_client.rule(host, &service.namespace).cloned();
            Some(Target { service, rule, served: None })
        };
        let served = |service: &Shared<Service>| {
            let seen = seen(&service.hostname);
            let rule = seen.as_ref().filter(|_| !self.is_east_west).and_then(|seen| {
                as_server.rule(&service.hostname, &seen.service.namespace).cloned()
            });
            let served = Served {
                seen,
                resolves_server_names: self.resolves_server_names,
                is_opaque: self.is_east_west,
            };
            Target { service: service.clone(), rule, served: Some(Shared::new(served)) }
        };

        let internal = own.iter().filter(|service| !service.is_mesh_external);
        let internal = BTreeSet::from_iter(internal.map(|service| &service.hostname));
        let routed = own.iter().flat_map(|it| mesh.routes.led_to_from(context, &it.hostname));
        let routed = routed.filter(|host| !internal.contains(host));
        let mut called =
            BTreeSet::from_iter(routed.chain(&self.key_servers).chain(&self.passed_to).cloned());
        let providers = context.one(mesh.config.extension_providers).iter();
        let providers = providers.filter_map(|provider| Some(provider.service()?.0));
        for written in providers.chain(&self.called_by_patches) {
            called.extend(match written.split_once('/') {
                Some((wanted, host)) => Some(Text::from(host))
                    .filter(|host| seen(host).is_some_and(|it| it.service.namespace == wanted)),
                None => Some(written.clone()),
            });
        }
        own.iter().map(served).chain(called.iter().filter_map(seen)).collect()
    }
}

/// Those that stand for no service.
pub(super) fn declare_fixed(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
) -> Collection<ProxyId, ResourceSet> {
    let settings = settings.clone();
    builder.map_shared(
        [
            "fixed waypoint cluster keys",
            "fixed waypoint cluster audiences",
            "fixed waypoint clusters",
            "waypoints' fixed clusters",
        ],
        mesh.proxies.waypoints,
        move |context, _, proxy| {
            Some(Shared::new((
                ClusterTraits::of(context, &settings, &mesh, &proxy.traits),
                proxy.traits.server_certificate.clone(),
                proxy.namespace.clone(),
            )))
        },
        move |context, key| {
            let (traits, certificate, namespace) = &**key;
            let tunnels = Tunnels {
                tls: context.one(mesh.policies.tls),
                certificate,
                idle_timeout: *context.one(mesh.config.hbone_idle_timeout),
            };
            let settings = ClusterSettings::read(context, mesh.config, traits);
            fixed::of_waypoint(&settings, &tunnels, namespace)
        },
    )
}
