//! Sorts the services that a proxy can reach into groups that many proxies have in common.
//!
//! A group names no namespace, so scopes that see the same services under the same rules share it.
//! Services whose endpoints look different from different places go in groups of their own, and only
//! those are built again for each place. A router's scope is the whole mesh, so its groups are also
//! cut into shards, and a service that changes costs only its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_collections::{Collection, Labels, Shared};
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::registry::Service;
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Builder, Context, Mesh, Settings};

use super::destination::{Destination, Target};
use super::exposure::Exposure;
use super::settings::ClusterTraits;
use super::waypoint::Outlook;
use crate::envoy::assignments::{AssignmentSpec, Needs, Viewer};
use crate::shards::shard_of;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Group {
    pub traits: Shared<ClusterTraits>,
    pub targets: Vec<Target>,
    needs: Needs,
}

/// A group as it looks from one place.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct View {
    pub group: Shared<Group>,
    pub viewer: Viewer,
}

#[derive(Clone, Copy)]
pub struct Audiences {
    pub(super) cluster_views: Collection<ProxyId, Shared<Vec<View>>>,
    pub assignment_views: Collection<ProxyId, Shared<Vec<View>>>,
}

#[derive(Debug, PartialEq)]
struct Audience {
    clusters: Groups,
    assignments: Groups,
}

type Groups = Vec<Shared<Group>>;

type AudienceKey = (ScopeKey, Labels, Shared<ClusterTraits>, Exposure, Option<Outlook>);

impl Audiences {
    pub(crate) fn declare(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Self {
        let settings = settings.clone();
        let audiences = builder.map_shared(
            [
                "cluster audience keys",
                "cluster audiences",
                "cluster groups",
                "proxies' cluster groups",
            ],
            mesh.proxies.all,
            move |context, id, proxy| {
                let outlook = match proxy.traits.is_waypoint() {
                    true => Some(Outlook::of(context, &mesh, &settings, id, proxy)?),
                    false => None,
                };
                proxy.traits.takes_endpoints().then(|| {
                    let rules = mesh.destination_rules;
                    Shared::new((
                        proxy.scope.clone(),
                        rules.relevant_labels(context, &proxy.namespace, &proxy.labels),
                        ClusterTraits::of(context, &settings, &mesh, &proxy.traits),
                        Exposure::of(context, &mesh, id, proxy),
                        outlook,
                    ))
                })
            },
            move |context, key| Arc::new(audience(context, &mesh, key)),
        );
        let mut views = |name, groups: for<'a> fn(&'a Audience, &Proxy) -> Option<&'a Groups>| {
            builder.map(name, mesh.proxies.all, move |context, id, proxy| {
                let view = |group: &Shared<Group>| View {
                    viewer: group.needs.viewer(proxy),
                    group: group.clone(),
                };
                let groups = groups(context.get(audiences, id)?, proxy)?;
                Some(Shared::new(groups.iter().map(view).collect()))
            })
        };
        Self {
            cluster_views: views("proxies' cluster views", |all, proxy| {
                (!proxy.traits.is_grpc).then_some(&all.clusters)
            }),
            assignment_views: views("proxies' assignment views", |all, _| Some(&all.assignments)),
        }
    }
}

fn audience(context: &Context<'_>, mesh: &Mesh, key: &AudienceKey) -> Audience {
    let (scope, labels, traits, exposure, outlook) = key;
    let rules = mesh.destination_rules.outbound(context, &scope.namespace, labels);
    let targets = |is_wanted: &dyn Fn(&Service) -> bool| {
        let services = mesh.scopes.get(context, scope).services.iter();
        Vec::from_iter(services.filter(|service| is_wanted(service)).map(|service| Target {
            service: service.clone(),
            rule: rules.rule(&service.hostname, &service.namespace).cloned(),
            served: None,
        }))
    };
    let ordinary = match outlook {
        Some(outlook) => outlook.targets(context, mesh, labels),
        None => targets(&|service| exposure.includes(service)),
    };
    let mut kinds = vec![(traits.clone(), ordinary)];
    if exposure.relays {
        kinds.push((traits.for_relays(), targets(&|service| !service.is_mesh_external)));
    }
    let balancing = context.one(mesh.config.locality_lb_setting);
    let group_by = |has_endpoints: fn(&Destination<'_>, &ClusterTraits) -> bool| {
        let mut groups = BTreeMap::<(usize, u8, Needs), Vec<Target>>::new();
        for (kind, (traits, targets)) in kinds.iter().enumerate() {
            for target in targets {
                let namespace = traits.takes_detours()
                    && context.get(mesh.detours, &target.service.key()).is_some();
                let mut needs = Needs { namespace, ..Needs::default() };
                for destination in
                    target.destinations(traits).filter(|it| has_endpoints(it, traits))
                {
                    AssignmentSpec::add_needs(&destination, balancing, &mut needs);
                }
                let shard = if scope.is_gateway { shard_of(&target.service.hostname) } else { 0 };
                groups.entry((kind, shard, needs)).or_default().push(target.clone());
            }
        }
        let group = |((kind, _, needs), mut targets): ((usize, u8, Needs), Vec<Target>)| {
            targets.sort_by(|left, right| left.service.hostname.cmp(&right.service.hostname));
            targets.shrink_to_fit();
            Shared::new(Group { traits: kinds[kind].0.clone(), targets, needs })
        };
        groups.into_iter().map(group).collect()
    };
    Audience {
        clusters: group_by(|destination, traits| destination.uses_dns(traits)),
        assignments: group_by(|destination, traits| destination.uses_eds(traits)),
    }
}
