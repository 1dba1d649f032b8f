//! The listeners of sidecars, routers and waypoints.
//!
//! Which outbound listeners a sidecar has depends only on its scope. Those that speak HTTP also
//! name the workload in their spans, so each is spliced from parts that the whole mesh shares and an
//! end that all of one workload's listeners share.

mod condition;
mod connection_manager;
mod draft;
mod gateway;
mod hbone;
mod inbound;
mod inbound_ports;
mod lanes;
mod options;
mod outbound;
mod outbound_sets;
mod plan;
mod planner;
pub(super) mod socket;
mod splice;
mod stream_routes;
mod tcp_proxy;
mod waypoint;

use std::sync::Arc;

use mizzen_api::extensions::Mode;
use mizzen_collections::{Collection, Shared, Singleton, Text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::{Builder, Mesh, Settings};
use mizzen_wire::{ProxyResources, Resource, ResourceSet};

pub(super) use self::gateway::declare as of_routers;
use self::hbone::Interior;
use self::inbound::Inbound;
use self::options::{MeshOptions, Options};
use self::outbound_sets::OutboundSets;
pub(super) use self::waypoint::of_waypoints;
use super::filters::istio::Direction;
use super::plugins::Plugins;
use super::shares::Share;
use super::telemetry::reporting::Reporters;
use super::telemetry::tracing::{Spans, Tracers};
use crate::pieces::Pieces;

pub(super) struct Listeners {
    pub(super) shares: Share,
    /// The route configurations that a proxy's listeners name, in order.
    pub(super) route_names: Collection<ProxyId, Shared<Vec<Text>>>,
}

/// What mesh config means for the listeners of every kind of proxy.
#[derive(Clone, Copy)]
pub(super) struct Common {
    mesh_options: Singleton<Shared<MeshOptions>>,
    reporters: Singleton<Reporters>,
    tracers: Tracers,
}

impl Common {
    pub(super) fn declare(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Self {
        let mesh_options = MeshOptions::declare(builder, settings, mesh);
        Self {
            mesh_options,
            reporters: Reporters::declare(builder, settings, mesh),
            tracers: Tracers::declare(builder, settings, mesh),
        }
    }
}

/// A sidecar, with what all its listeners depend on.
#[derive(Clone, Debug, PartialEq)]
struct Profile {
    proxy: Arc<Proxy>,
    /// For its outbound listeners.
    options: Shared<Options>,
    inbound_options: Shared<Options>,
    inbound_spans: Option<Shared<Spans>>,
    outbound_spans: Option<Shared<Spans>>,
}

impl Listeners {
    pub(super) fn of_sidecars(builder: &mut Builder, mesh: Mesh, common: Common) -> Self {
        let Common { mesh_options, reporters, tracers } = common;
        let profiles =
            builder.map("listener profiles", mesh.proxies.sidecars, move |context, _, proxy| {
                let reporting = |direction| {
                    context.one(reporters).of(context, &mesh, Subject::of(proxy, None), direction)
                };
                let plugins = |mode| Plugins::of(context, &mesh, Subject::of(proxy, None), mode);
                let options = Options::new(
                    context,
                    context.one(mesh_options),
                    mesh.config.default_config,
                    &proxy.traits,
                    reporting(Direction::Outbound),
                    plugins(Mode::Client),
                );
                let spans =
                    |direction| tracers.spans(context, &mesh, proxy, &options.config, direction);
                Some(Profile {
                    proxy: proxy.clone(),
                    inbound_spans: spans(Direction::Inbound),
                    outbound_spans: spans(Direction::Outbound),
                    inbound_options: options
                        .turned(reporting(Direction::Inbound), plugins(Mode::Server)),
                    options: Shared::new(options),
                })
            });
        let OutboundSets { of_scope, of_workload } = OutboundSets::declare(builder, mesh, profiles);
        let inbound = declare_inbound(builder, mesh, profiles);
        let route_names = builder.map("route names", profiles, move |context, id, profile| {
            let shared = context.get(of_scope, id)?;
            let has_ingress =
                profile.proxy.sidecar.as_ref().is_some_and(|it| !it.ingress.is_empty());
            if has_ingress
                && let Some(names) =
                    shared.route_names_beside(&profile.proxy, context.get(inbound, id)?)
            {
                return Some(names);
            }
            let all = &shared.route_names;
            Some(match shared.omission(&profile.proxy).map(|omission| &omission.route_names[..]) {
                None | Some([]) => all.clone(),
                Some(unused) => {
                    Shared::new(all.iter().filter(|name| !unused.contains(name)).cloned().collect())
                }
            })
        });
        let shares: Share = Box::new(move |context, id| {
            let (profile, shared) = (context.get(profiles, id)?, context.get(of_scope, id)?);
            let omitted =
                shared.omission(&profile.proxy).map(|omission| omission.listeners.clone());
            let outbound = [&shared.set, context.get(of_workload, id)?];
            Some(combine(context.get(inbound, id)?, outbound, omitted.unwrap_or_default()))
        });
        Self { shares, route_names }
    }
}

fn declare_inbound(
    builder: &mut Builder,
    mesh: Mesh,
    profiles: Collection<ProxyId, Profile>,
) -> Collection<ProxyId, Vec<ResourceSet>> {
    // These are large, and differ from one workload to the next in little but a few names.
    let pieces = Pieces::new();
    let of_workload = builder.map_shared(
        [
            "inbound listener keys",
            "inbound listener audiences",
            "inbound listeners",
            "inbound listeners by proxy",
        ],
        profiles,
        move |context, _, Profile { proxy, inbound_options: options, inbound_spans, .. }| {
            let mtls = mesh.mtls.of_workload(context, &proxy.namespace, &proxy.labels);
            Some(Shared::new(Inbound {
                options: options.clone(),
                spans: inbound_spans.clone(),
                ports: inbound_ports::of_proxy(context, options, proxy, mtls),
                policies: mesh.policies.of_workload(context, &proxy.namespace, &proxy.labels),
                tls: context.one(mesh.policies.tls).clone(),
            }))
        },
        move |_, inbound| {
            let accepts_hbone = inbound.options.accepts_hbone();
            let terminating = accepts_hbone
                .then(|| hbone::terminating(&inbound.options, &inbound.tls, Vec::new(), None));
            let listeners = inbound.listeners().into_iter().chain(terminating);
            let set = ResourceSet::from_iter(listeners.map(|listener| pieces.share(&listener)));
            (set, accepts_hbone.then(|| Arc::new(Interior::new(inbound))))
        },
    );
    builder.map("inbound listeners of pods", profiles, move |context, id, profile| {
        let (set, interior) = context.get(of_workload, id)?;
        let own = interior
            .iter()
            .map(|interior| ResourceSet::from_iter([interior.at(&profile.proxy.claims.addresses)]));
        Some([set.clone()].into_iter().chain(own).collect())
    })
}

/// Where a Sidecar binds an inbound port at the address of an outbound listener, the inbound one
/// stays. That is rare, so such a proxy may have sets of its own.
fn combine(
    inbound: &[ResourceSet],
    outbound: [&ResourceSet; 2],
    mut omitted_listeners: Vec<Text>,
) -> ProxyResources {
    let taken = Vec::from_iter(inbound.iter().flat_map(|set| set.iter().map(Resource::name)));
    let outbound = outbound.map(|set| match taken.iter().any(|name| set.get(name).is_some()) {
        true => set.iter().filter(|listener| !taken.contains(&listener.name())).cloned().collect(),
        false => set.clone(),
    });
    omitted_listeners.retain(|name| !taken.contains(&name));
    ProxyResources {
        listeners: [inbound, &outbound].concat(),
        omitted_listeners,
        ..ProxyResources::default()
    }
}
