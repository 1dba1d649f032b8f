//! The listeners of waypoints.
//!
//! One ends tunnels, one opens them, and between them `main_internal` has a filter chain for each
//! port of each service. Chains are built one service at a time, and replicas share their bytes.

mod chains;
mod dispatch;
mod matchers;
pub(super) mod nested;
mod networks;
mod streams;

use std::sync::Arc;

use mizzen_collections::{Collection, Contest, Shared, Text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::waypoints::{Passage, Post};
use mizzen_mesh::{Builder, Mesh, Settings};
use mizzen_wire::{ProxyResources, Resource, ResourceSet};

use self::chains::Chains;
use super::options::Options;
use super::{Common, hbone};
use crate::envoy::filters::istio::Direction;
use crate::envoy::naming::MAIN_INTERNAL;
use crate::envoy::security;

/// A waypoint, with what all its listeners depend on.
#[derive(Clone, Debug, PartialEq)]
struct Profile {
    proxy: Arc<Proxy>,
    post: Shared<Post>,
    options: Shared<Options>,
}

/// A proxy and the host name of a service. With none, its traffic to workloads' own addresses.
type Stop = (ProxyId, Option<Text>);

pub(in crate::envoy) fn of_waypoints(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
    Common { mesh_options, reporters, tracers }: Common,
) -> Collection<ProxyId, ProxyResources> {
    let profiles =
        builder.map("waypoint profiles", mesh.proxies.waypoints, move |context, id, proxy| {
            let (of_mesh, default_config) = (context.one(mesh_options), mesh.config.default_config);
            let subject = Subject::of(proxy, None);
            let reporting = context.one(reporters).of(context, &mesh, subject, Direction::Inbound);
            Some(Profile {
                proxy: proxy.clone(),
                post: context.get(mesh.duties.posts, id)?.clone(),
                options: Shared::new(Options::new(
                    context,
                    of_mesh,
                    default_config,
                    &proxy.traits,
                    reporting,
                    Default::default(),
                )),
            })
        });
    let stops_of = builder.map("waypoints' stops", profiles, move |context, &id, profile| {
        let services = context.get(mesh.duties.services, &profile.post)?.iter();
        let direct = (!profile.proxy.traits.passage.is_east_west).then_some(None);
        let hosts = services.map(|service| Some(service.hostname.clone())).chain(direct);
        Some(Arc::<[Stop]>::from_iter(hosts.map(|host| (id, host))))
    });
    let stops = builder.flat_map("waypoint stops", stops_of, Contest::default(), |_, _, stops| {
        stops.iter().map(|stop| (stop.clone(), ())).collect()
    });
    let maker = Chains::new(settings, mesh, reporters, tracers);
    let chains = builder.map("waypoint chains", stops, move |context, (id, host), ()| {
        let profile = context.get(profiles, id)?;
        let duty = match host {
            Some(host) => {
                Some(context.get(mesh.duties.all, &(profile.post.clone(), host.clone()))?)
            }
            None => None,
        };
        maker.of(context, profile, duty)
    });
    let dispatch = dispatch::declare(builder, settings, mesh, profiles);
    let tunnels = declare_tunnels(builder, settings, mesh, profiles);

    builder.map("waypoint listeners", stops_of, move |context, id, stops| {
        let mut parts = vec![context.get(dispatch, id)?.clone()?];
        for stop in stops.iter() {
            parts.extend_from_slice(context.get(chains, stop)?);
        }
        let main = Resource::assemble(MAIN_INTERNAL.into(), &(), parts.into());
        let listeners = vec![ResourceSet::from_iter([main]), context.get(tunnels, id)?.clone()];
        Some(ProxyResources { listeners, ..ProxyResources::default() })
    })
}

fn declare_tunnels(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
    profiles: Collection<ProxyId, Profile>,
) -> Collection<ProxyId, ResourceSet> {
    let guards_tunnels = settings.waypoints_guard_tunnels;
    builder.map_shared(
        [
            "waypoint tunnel keys",
            "waypoint tunnel audiences",
            "waypoint tunnels",
            "waypoints' tunnels",
        ],
        profiles,
        move |context, _, Profile { proxy, options, .. }| {
            let as_workload = Subject::workload(&proxy.namespace, &proxy.labels);
            let policies = guards_tunnels.then(|| mesh.policies.of(context, as_workload));
            Some(Shared::new((options.clone(), policies)))
        },
        move |context, key| {
            let (options, policies) = &**key;
            let Passage { nests_tunnels, is_east_west, .. } = options.traits.passage;
            let guards = policies.as_deref().map(security::tunnel_filters).unwrap_or_default();
            let tls = context.one(mesh.policies.tls);
            let source = is_east_west.then(|| networks::note_source(options));
            let terminating = hbone::terminating(options, tls, guards, source);
            let onward = if is_east_west {
                networks::forwarding(options)
            } else {
                hbone::originating(options)
            };
            let nested = nests_tunnels.then(|| nested::listeners(options)).into_iter().flatten();
            [terminating, onward].into_iter().chain(nested).collect()
        },
    )
}
