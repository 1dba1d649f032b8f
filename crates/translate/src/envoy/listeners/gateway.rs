//! The listeners of routers, and those on which an east-west gateway passes TLS through.

mod chain;
mod planner;

use std::collections::{BTreeMap, BTreeSet};

use mizzen_api::extensions::Mode;
use mizzen_collections::{Labels, Shared, Text, text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::gateways::{Post, ServedPort};
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::envoy::config::core::v3::TrafficDirection;
use mizzen_wire::envoy::config::listener::v3::Listener;
use mizzen_wire::{ProxyResources, Resource, ResourceSet};

use self::chain::{Action, Chain, Setting};
use self::planner::Planner;
use super::options::Options;
use super::waypoint::nested;
use super::{Common, Listeners, hbone, socket};
use crate::envoy::filters;
use crate::envoy::filters::istio::Direction;
use crate::envoy::plugins::Plugins;
use crate::envoy::telemetry::access_log::Logger;
use crate::memo::Memo;

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Audience {
    post: Shared<Post>,
    scope: ScopeKey,
    /// Those that some DestinationRule selects it by.
    labels: Labels,
    setting: Shared<Setting>,
    /// Those of its tunnels into other networks, which istiod logs as inbound.
    nesting: Option<Shared<Options>>,
}

type Chains = Memo<(Shared<Setting>, Chain), Resource>;

pub(in crate::envoy) fn declare(builder: &mut Builder, mesh: Mesh, common: Common) -> Listeners {
    let Common { mesh_options, reporters, tracers } = common;
    let chains = Chains::new(|(setting, chain)| chain.encode(setting));
    let built = builder.map_shared(
        [
            "gateway listener keys",
            "gateway listener audiences",
            "gateway listeners",
            "gateway listeners by proxy",
        ],
        mesh.proxies.with_servers,
        move |context, id, proxy| {
            let (namespace, labels) = (&proxy.namespace, &proxy.labels);
            let (shared, config) = (context.one(mesh_options), mesh.config.default_config);
            let subject = Subject::of(proxy, None);
            let reporting = context.one(reporters).of(context, &mesh, subject, Direction::Gateway);
            let plugins = Plugins::of(context, &mesh, subject, Mode::Client);
            let options = Shared::new(Options::new(
                context,
                shared,
                config,
                &proxy.traits,
                reporting,
                plugins,
            ));
            let nesting = proxy.traits.passage.nests_tunnels.then(|| {
                let inbound =
                    context.one(reporters).of(context, &mesh, subject, Direction::Inbound);
                options.turned(inbound, Plugins::default())
            });
            let setting = Setting {
                spans: tracers.spans(context, &mesh, proxy, &options.config, Direction::Gateway),
                policies: mesh.policies.of(context, subject),
                tls: context.one(mesh.policies.tls).clone(),
                internal_ranges: context.one(mesh.networks.ranges).clone(),
                options,
            };
            Some(Shared::new(Audience {
                post: context.get(mesh.gateways.posts, id)?.clone(),
                scope: proxy.scope.clone(),
                labels: mesh.destination_rules.relevant_labels(context, namespace, labels),
                setting: Shared::new(setting),
                nesting,
            }))
        },
        move |context, audience| audience.listeners(context, &mesh, &chains),
    );
    Listeners {
        route_names: builder
            .map("gateway route names", built, |_, _, (_, names)| Some(names.clone())),
        shares: Box::new(move |context, id| {
            let listeners = vec![context.get(built, id)?.0.clone()];
            Some(ProxyResources { listeners, ..ProxyResources::default() })
        }),
    }
}

impl Audience {
    /// With the names of their route tables.
    fn listeners(
        &self,
        context: &Context<'_>,
        mesh: &Mesh,
        memo: &Chains,
    ) -> (ResourceSet, Shared<Vec<Text>>) {
        let options = &self.setting.options;
        let served =
            context.get(mesh.gateways.at_post, &self.post).expect("every post has servers");
        let mut planner = Planner::new(context, mesh, self);
        let mut drafts = BTreeMap::<Text, (Vec<Text>, u16, Vec<Chain>)>::new();
        for port in &served.ports {
            let Some(addresses) = self.addresses(context, port) else { continue };
            let name = text!("{}_{}", addresses[0], port.number);
            let chains = planner.chains(&name, port);
            drafts.entry(name).or_insert((addresses, port.number, Vec::new())).2.extend(chains);
        }
        let opens_tunnels = options.mesh.hbone && options.traits.is_router();
        let mut listeners = Vec::from_iter(opens_tunnels.then(|| hbone::originating(options)));
        let nesting = self.nesting.as_deref().filter(|_| !drafts.is_empty());
        listeners.extend(nesting.into_iter().flat_map(nested::listeners));
        let mut tables = BTreeSet::new();
        for (name, (addresses, port, chains)) in drafts {
            if chains.is_empty() {
                continue;
            }
            tables.extend(chains.iter().filter_map(|chain| match &chain.action {
                Action::Http { table, .. } => Some(table.clone()),
                _ => None,
            }));
            let head = without_chains(options, socket::listener(&name, &addresses, port), &chains);
            let parts = chains.into_iter().map(|chain| memo.get((self.setting.clone(), chain)));
            listeners.push(Resource::assemble(name, &head, parts.collect()));
        }
        (listeners.into_iter().collect(), Shared::new(tables.into_iter().collect()))
    }

    /// Absent if the router cannot listen there.
    fn addresses(&self, context: &Context<'_>, port: &ServedPort) -> Option<Vec<Text>> {
        let (options, number) = (&self.setting.options, port.number);
        let wildcards = options.capture_addresses();
        let is_wildcard = port.bind.is_empty() || port.bind == wildcards[0];
        for own in &port.servers {
            if options.traits.is_unprivileged && number < FIRST_UNPRIVILEGED_PORT {
                let message = format!("an unprivileged router cannot listen on port {number}");
                context.report(own.warning(message));
            } else if is_wildcard && options.is_bootstrap_port(number) {
                let message = format!("the router's bootstrap listens on port {number} already");
                context.report(own.departure(message));
            } else {
                return Some(if port.bind.is_empty() {
                    wildcards
                } else {
                    vec![port.bind.clone()]
                });
            }
        }
        None
    }
}

fn without_chains(options: &Options, listener: Listener, chains: &[Chain]) -> Listener {
    let topology = &options.config.gateway_topology;
    let filters = [
        topology.proxy_protocol.is_some().then(filters::proxy_protocol),
        chains.iter().any(|chain| chain.inspects_tls).then(filters::tls_inspector),
    ];
    let is_router = options.traits.is_router();
    let direction = if is_router { TrafficDirection::Outbound } else { TrafficDirection::Inbound };
    Listener {
        traffic_direction: direction.into(),
        listener_filters: filters.into_iter().flatten().collect(),
        max_connections_to_accept_per_socket_event: Some(1.into()),
        connection_balance_config: (options.traits.balances_outbound_exactly)
            .then(socket::exact_balance),
        access_log: options.reporting.access_logs(Logger::Listener),
        ..listener
    }
}
