//! Sorts the services that a proxy can reach into groups that many proxies have in common.
//!
//! A group names no namespace, so scopes that see the same services under the same rules share it.
//! Services whose endpoints look different from different places go in groups of their own, and only
//! those are built again for each place.

use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_collections::{Collection, Labels, Shared};
use mizzen_mesh::proxies::{ProxyId, ProxyKind};
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Builder, Context, Mesh, Settings};

use super::destination::{Destination, Target};
use super::settings::ClusterTraits;
use crate::envoy::assignments::{AssignmentSpec, Needs, Viewer};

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
    clusters: Vec<Shared<Group>>,
    assignments: Vec<Shared<Group>>,
}

type AudienceKey = (ScopeKey, Labels, Shared<ClusterTraits>);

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
            move |context, _, proxy| {
                (proxy.traits.kind == ProxyKind::Sidecar).then(|| {
                    let rules = mesh.destination_rules;
                    Shared::new((
                        proxy.scope.clone(),
                        rules.relevant_labels(context, &proxy.namespace, &proxy.labels),
                        ClusterTraits::of(context, &settings, mesh.config, &proxy.traits),
                    ))
                })
            },
            move |context, key| Arc::new(audience(context, &mesh, key)),
        );
        let mut views = |name, proxies, groups: fn(&Audience) -> &[Shared<Group>]| {
            builder.map(name, proxies, move |context, id, proxy: &Arc<_>| {
                let view = |group: &Shared<Group>| View {
                    viewer: group.needs.viewer(proxy),
                    group: group.clone(),
                };
                Some(Shared::new(groups(context.get(audiences, id)?).iter().map(view).collect()))
            })
        };
        Self {
            cluster_views: views("proxies' cluster views", mesh.proxies.sidecars, |all| {
                &all.clusters
            }),
            assignment_views: views("proxies' assignment views", mesh.proxies.all, |all| {
                &all.assignments
            }),
        }
    }
}

fn audience(context: &Context<'_>, mesh: &Mesh, (scope, labels, traits): &AudienceKey) -> Audience {
    let rules = mesh.destination_rules.outbound(context, &scope.namespace, labels);
    let targets =
        Vec::from_iter(mesh.scopes.get(context, scope).services.iter().map(|service| Target {
            service: service.clone(),
            rule: rules.rule(&service.hostname, &service.namespace).cloned(),
        }));
    let balancing = context.one(mesh.config.locality_lb_setting);
    let group_by = |has_endpoints: fn(&Destination<'_>, &ClusterTraits) -> bool| {
        let mut groups = BTreeMap::<Needs, Vec<Target>>::new();
        for target in &targets {
            let mut needs = Needs::default();
            for destination in target.destinations().filter(|found| has_endpoints(found, traits)) {
                AssignmentSpec::add_needs(&destination, balancing, &mut needs);
            }
            groups.entry(needs).or_default().push(target.clone());
        }
        let group = |(needs, mut targets): (Needs, Vec<Target>)| {
            targets.sort_by(|left, right| left.service.hostname.cmp(&right.service.hostname));
            Shared::new(Group { traits: traits.clone(), targets, needs })
        };
        groups.into_iter().map(group).collect()
    };
    Audience {
        clusters: group_by(|destination, traits| destination.uses_dns(traits)),
        assignments: group_by(|destination, traits| destination.uses_eds(traits)),
    }
}
