//! The clusters of Envoys: outbound, inbound, and those that stand for no service.

mod audience;
mod balancing;
mod client_tls;
mod destination;
mod discovery;
mod draft;
mod exposure;
mod fixed;
mod http;
mod inbound;
mod outbound;
mod outbound_spec;
mod served;
mod settings;
mod transport;
mod waypoint;

use mizzen_collections::{Collection, Shared};
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::{Builder, Mesh, Settings};
use mizzen_wire::{ProxyResources, ResourceSet};

pub use self::audience::{Audiences, View};
pub(crate) use self::balancing::{hashing, session_host_statuses};
pub use self::destination::{Destination, Target};
use self::fixed::{FixedSpec, Tunnels};
use self::inbound::InboundSpec;
use self::outbound_spec::OutboundSpec;
use self::settings::ClusterSettings;
pub use self::settings::ClusterTraits;
use super::shares::Share;
use crate::memo::Memo;

type Sets = Collection<ProxyId, ResourceSet>;

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
    audiences: Audiences,
) -> Share {
    let inbound = declare_inbound(builder, settings, mesh);
    let fixed = declare_fixed(builder, settings, mesh);
    let of_waypoints = waypoint::declare_fixed(builder, settings, mesh);
    let views =
        builder.distinct("cluster views", audiences.cluster_views, |_, views| views.to_vec());
    let memo = Memo::new(outbound::build);
    let outbound =
        builder.map("outbound clusters", views, move |context, View { group, viewer }, ()| {
            let settings = ClusterSettings::read(context, mesh.config, &group.traits);
            let mut clusters = Vec::new();
            for target in &group.targets {
                let spec = OutboundSpec::read(context, &mesh, &settings, target, viewer);
                clusters.extend_from_slice(&memo.get(spec).0);
            }
            Some(ResourceSet::from_iter(clusters))
        });
    Box::new(move |context, id| {
        let views = context.get(audiences.cluster_views, id)?;
        let outbound = views.iter().map(|view| context.get(outbound, view).cloned());
        let inbound = context.get(mesh.proxies.sidecars, id).map(|_| inbound);
        let fixed = context.get(mesh.proxies.waypoints, id).map_or(fixed, |_| of_waypoints);
        let others = inbound.into_iter().chain([fixed]).map(|sets| context.get(sets, id).cloned());
        let clusters = outbound.chain(others).collect::<Option<_>>()?;
        Some(ProxyResources { clusters, ..ProxyResources::default() })
    })
}

fn declare_inbound(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Sets {
    let (settings, memo) = (settings.clone(), Memo::new(inbound::build));
    builder.map_shared(
        [
            "inbound cluster keys",
            "inbound cluster audiences",
            "inbound clusters",
            "proxies' inbound clusters",
        ],
        mesh.proxies.sidecars,
        move |context, _, proxy| {
            let traits = ClusterTraits::of(context, &settings, &mesh, &proxy.traits);
            let inlets = inbound::inlets(proxy, *context.one(mesh.config.inbound_mode));
            Some(Shared::new((proxy.scope.clone(), traits, inlets)))
        },
        move |context, key| {
            let (scope, traits, inlets) = &**key;
            let settings = ClusterSettings::read(context, mesh.config, traits);
            let specs = inlets
                .iter()
                .map(|inlet| InboundSpec::read(context, &mesh, &settings, scope, inlet));
            specs.map(|spec| memo.get(spec)).collect()
        },
    )
}

fn declare_fixed(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Sets {
    let settings = settings.clone();
    builder.map_shared(
        [
            "fixed cluster keys",
            "fixed cluster audiences",
            "fixed clusters",
            "proxies' fixed clusters",
        ],
        mesh.proxies.all,
        move |context, _, proxy| {
            let traits = Some(&proxy.traits).filter(|traits| traits.is_sidecar_or_router())?;
            let opens_tunnels = settings.ambient && !traits.never_sends_hbone;
            Some(Shared::new((
                ClusterTraits::of(context, &settings, &mesh, traits),
                settings.ambient && traits.accepts_hbone && traits.is_sidecar(),
                opens_tunnels.then(|| traits.server_certificate.clone()),
            )))
        },
        move |context, key| {
            let (traits, accepts_hbone, certificate) = &**key;
            fixed::build(&FixedSpec {
                settings: &ClusterSettings::read(context, mesh.config, traits),
                accepts_hbone: *accepts_hbone,
                tunnels: certificate.as_ref().map(|certificate| Tunnels {
                    tls: context.one(mesh.policies.tls),
                    certificate,
                    idle_timeout: *context.one(mesh.config.hbone_idle_timeout),
                }),
            })
        },
    )
}
