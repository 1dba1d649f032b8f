//! The outbound listeners that a scope's proxies share, and those that only a workload's do.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use mizzen_api::Kind;
use mizzen_api::extensions::Layer;
use mizzen_collections::{Collection, Labels, Shared, Text};
use mizzen_mesh::policies::WorkloadPolicies;
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::routes::Client;
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::{Resource, ResourceSet};

use super::connection_manager::{self, HttpStyle};
use super::options::Options;
use super::outbound::{self, Outbound, Recipe};
use super::plan::Plan;
use super::planner::Planner;
use super::{Profile, hbone, socket, splice};
use crate::envoy::plugins::{self, Plugins};
use crate::envoy::telemetry::tracing::Spans;
use crate::memo::Memo;

pub(super) struct OutboundSets {
    pub of_scope: Collection<ProxyId, SharedListeners>,
    pub of_workload: Collection<ProxyId, ResourceSet>,
}

/// Cheap to clone, and to compare with a clone.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct SharedListeners {
    pub set: ResourceSet,
    pub route_names: Shared<Vec<Text>>,
    /// By the address of a headless service's endpoint.
    omissions: Arc<HashMap<IpAddr, Omission>>,
    /// Those whose bytes depend on the workload.
    unfinished: Shared<Vec<Shared<Outbound>>>,
    guarded_namespaces: BTreeSet<Text>,
}

/// What a proxy goes without, since its workload's connections to itself are not redirected.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Omission {
    pub listeners: Vec<Text>,
    /// Those that only its own listeners name.
    pub route_names: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct ScopeAudience {
    scope: ScopeKey,
    options: Shared<Options>,
    /// Only those that some route or destination rule selects by.
    labels: Labels,
    dns_domain: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct WorkloadAudience {
    listeners: Shared<Vec<Shared<Outbound>>>,
    options: Shared<Options>,
    spans: Option<Shared<Spans>>,
    policies: BTreeMap<Text, Shared<WorkloadPolicies>>,
}

#[derive(Clone)]
struct Memos {
    listeners: Memo<Recipe, Resource>,
    http_chains: Memo<(Shared<Outbound>, Plugins, usize), Resource>,
    managers: Memo<(Shared<Options>, HttpStyle, Plugins), Resource>,
    entrances: Memo<(Shared<Options>, Text), Resource>,
    tunnels: Memo<Shared<Options>, Resource>,
}

impl OutboundSets {
    pub(super) fn declare(
        builder: &mut Builder,
        mesh: Mesh,
        profiles: Collection<ProxyId, Profile>,
    ) -> Self {
        let memos = Memos {
            listeners: Memo::new(outbound::encode),
            http_chains: Memo::new(outbound::open_http_chain),
            managers: Memo::new(|(options, style, plugins)| {
                let manager = connection_manager::build(options, style, &plugins.filters());
                Resource::encode(Text::default(), &manager)
            }),
            entrances: Memo::new(outbound::entrance),
            tunnels: Memo::new(hbone::originating),
        };
        let scope_memos = memos.clone();
        let of_scope = builder.map_shared(
            [
                "outbound listener keys",
                "outbound listener audiences",
                "outbound listeners",
                "outbound listeners by proxy",
            ],
            profiles,
            move |context, _, Profile { proxy, options, .. }| {
                let for_rules = mesh.destination_rules.relevant_labels(
                    context,
                    &proxy.namespace,
                    &proxy.labels,
                );
                Some(Shared::new(ScopeAudience {
                    scope: proxy.scope.clone(),
                    options: options.clone(),
                    labels: for_rules
                        .overlaid(&mesh.routes.relevant_labels(context, &proxy.labels)),
                    dns_domain: proxy.claims.dns_domain.clone(),
                }))
            },
            move |context, audience| {
                scope_memos.share(&audience.options, audience.plan(context, &mesh))
            },
        );
        let of_workload = builder.map_shared(
            [
                "HTTP listener keys",
                "HTTP listener audiences",
                "HTTP listeners",
                "HTTP listeners by proxy",
            ],
            profiles,
            move |context, id, Profile { proxy, options, outbound_spans, .. }| {
                let shared = context.get(of_scope, id)?;
                Some(Shared::new(WorkloadAudience {
                    listeners: shared.unfinished.clone(),
                    options: options.clone(),
                    spans: outbound_spans.clone(),
                    policies: BTreeMap::from_iter(shared.guarded_namespaces.iter().map(|theirs| {
                        plugins::report_foreign(context, &mesh, proxy, theirs);
                        let both = [&proxy.namespace, theirs];
                        (
                            theirs.clone(),
                            mesh.policies.of_workload_in(context, &both, &proxy.labels),
                        )
                    })),
                }))
            },
            move |_, audience| memos.finish(audience),
        );
        Self { of_scope, of_workload }
    }
}

impl SharedListeners {
    pub(super) fn omission(&self, proxy: &Proxy) -> Option<&Omission> {
        self.omissions.get(proxy.claims.addresses.first()?)
    }

    /// The routes that are still named where inbound listeners take the place of some that speak
    /// HTTP. Absent if none does.
    pub(super) fn route_names_beside(
        &self,
        proxy: &Proxy,
        inbound: &[ResourceSet],
    ) -> Option<Shared<Vec<Text>>> {
        let is_displaced = |it: &Outbound| inbound.iter().any(|set| set.get(&it.name).is_some());
        self.unfinished.iter().find(|listener| is_displaced(listener))?;
        let omitted = self.omission(proxy).map_or(&[][..], |omission| &omission.listeners);
        let kept =
            self.unfinished.iter().filter(|it| !is_displaced(it) && !omitted.contains(&it.name));
        let names = BTreeSet::from_iter(kept.filter_map(|it| Some(it.http()?.0.clone())));
        Some(Shared::new(names.into_iter().collect()))
    }
}

impl ScopeAudience {
    fn plan(&self, context: &Context<'_>, mesh: &Mesh) -> Plan {
        let namespace = &self.scope.namespace;
        let planner = Planner {
            context,
            registry: mesh.registry,
            options: &self.options,
            scope: mesh.scopes.get(context, &self.scope),
            rules: mesh.destination_rules.outbound(context, namespace, &self.labels),
            client: Client { namespace, labels: &self.labels, gateway: None },
            dns_domain: &self.dns_domain,
            view: self.options.traits.address_view(),
            wildcards: socket::wildcards(self.options.traits.ip_mode),
        };
        planner.plan(self.scope.sidecar.as_ref().map(|key| key.of_kind(Kind::Sidecar)).as_ref())
    }
}

impl Memos {
    fn share(
        &self,
        options: &Shared<Options>,
        Plan { listeners, instances, fallback }: Plan,
    ) -> SharedListeners {
        let mut route_users = HashMap::<&Text, usize>::default();
        for (name, _) in listeners.iter().filter_map(Outbound::http) {
            *route_users.entry(name).or_default() += 1;
        }
        let mut omissions = HashMap::<IpAddr, Omission>::default();
        for (address, position) in instances {
            let (listener, omission) =
                (&listeners[position], omissions.entry(address).or_default());
            let sole_use = listener.http().filter(|(name, _)| route_users[name] == 1);
            omission.listeners.push(listener.name.clone());
            omission.route_names.extend(sole_use.map(|(name, _)| name.clone()));
        }
        let mut route_names = Vec::from_iter(route_users.into_keys().cloned());
        route_names.sort_unstable();
        let (unfinished, whole): (Vec<_>, Vec<_>) = (listeners.into_iter().map(Shared::new))
            .partition(|listener| listener.http().is_some() || listener.is_guarded());

        let encode = |listener| {
            self.listeners.get(Recipe {
                listener,
                options: options.clone(),
                policies: BTreeMap::new(),
            })
        };
        let entrance =
            options.is_intercepted().then(|| self.entrances.get((options.clone(), fallback)));
        let tunnel = options.mesh.hbone.then(|| self.tunnels.get(options.clone()));
        SharedListeners {
            set: whole.into_iter().map(encode).chain(entrance).chain(tunnel).collect(),
            route_names: Shared::new(route_names),
            omissions: Arc::new(omissions),
            guarded_namespaces: unfinished
                .iter()
                .flat_map(|it| it.guarded_namespaces())
                .cloned()
                .collect(),
            unfinished: Shared::new(unfinished),
        }
    }

    fn finish(
        &self,
        WorkloadAudience { listeners, options, spans, policies }: &WorkloadAudience,
    ) -> ResourceSet {
        let traced =
            Resource::encode(Text::default(), &connection_manager::traced(spans.as_deref()));
        let finish = listeners.iter().map(|listener| {
            let start = self.listeners.get(Recipe {
                listener: listener.clone(),
                options: options.clone(),
                policies: listener
                    .guarded_namespaces()
                    .filter_map(|it| Some((it.clone(), policies.get(it)?.clone())))
                    .collect(),
            });
            let Some((_, style)) = listener.http() else { return start };
            let plugins = |layer| options.plugins.on_port(listener.port).in_layer(layer);
            let manager = self.managers.get((options.clone(), style.clone(), plugins(Layer::Http)));
            let tail_length = splice::length(&manager) + splice::length(&traced);
            let chain =
                self.http_chains.get((listener.clone(), plugins(Layer::Network), tail_length));
            let parts = [start, chain, manager, traced.clone()];
            Resource::assemble(listener.name.clone(), &(), parts.into())
        });
        finish.collect()
    }
}
