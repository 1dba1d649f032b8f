//! The filter chains that a router's servers come to, such that Envoy can tell them apart.

use std::collections::BTreeSet;

use foldhash::HashMap;
use mizzen_api::extensions::Layer;
use mizzen_api::networking::{ServerTlsMode, StreamMatch, StreamRoute};
use mizzen_api::{Casualty, Diagnostic, Kind, ObjectRef, Protocol, Proxies, host};
use mizzen_collections::{Shared, Text, text};
use mizzen_mesh::destination_rules::ClientRules;
use mizzen_mesh::gateways::{GatewayServer, ServedPort};
use mizzen_mesh::routes::RouteSet;
use mizzen_mesh::{Context, Mesh};

use super::Audience;
use super::chain::{Action, Chain};
use crate::envoy::listeners::condition::{Claims, Condition};
use crate::envoy::listeners::socket;
use crate::envoy::listeners::tcp_proxy::{Forwarding, Tuning};
use crate::envoy::naming::relay_cluster;
use crate::envoy::plugins::Plugins;

pub(super) struct Planner<'a, 'b> {
    context: &'b Context<'a>,
    mesh: &'b Mesh,
    audience: &'b Audience,
    rules: ClientRules<'a, 'b>,
    /// By listener, and by whether they are for relays, which match on ALPN too.
    claims: HashMap<(Text, bool), Claims>,
    /// By port and server name as written: the address and the origin of the TLS route that has it.
    passed_through: HashMap<(u16, Text), (Text, ObjectRef)>,
}

impl<'a, 'b> Planner<'a, 'b> {
    pub(super) fn new(context: &'b Context<'a>, mesh: &'b Mesh, audience: &'b Audience) -> Self {
        let rules =
            mesh.destination_rules.outbound(context, &audience.post.namespace, &audience.labels);
        let (claims, passed_through) = Default::default();
        Self { context, mesh, audience, rules, claims, passed_through }
    }

    /// What the servers of `port` add to the listener of this name.
    pub(super) fn chains(&mut self, listener: &Text, port: &ServedPort) -> Vec<Chain> {
        // One chain serves all that speak plain HTTP.
        let is_http = port.servers[0].server.protocol().is_http();
        let mut chains = Vec::new();
        let mut has_http = false;
        for own in port.servers.iter().take(if is_http { 1 } else { usize::MAX }) {
            let clash = || {
                own.departure(format!(
                    "on {listener} it has a server name that is taken or malformed, and goes without"
                ))
                .costing(Casualty::ServerNameOn(listener.clone()))
            };
            match own.server.tls_mode().filter(|_| !is_http) {
                Some(ServerTlsMode::Passthrough) => {
                    chains.extend(self.passthrough(listener, own, port.number));
                }
                _ if self.audience.setting.options.traits.passage.is_east_west => {
                    let message = "an ambient east-west gateway only passes TLS through, by routes";
                    self.context.report(own.departure(message.into()));
                }
                Some(ServerTlsMode::AutoPassthrough) => {
                    let relays = self.relays(own).into_iter();
                    chains.extend(relays.filter_map(|chain| self.claim(listener, chain, clash)));
                }
                _ => {
                    let mut chain = self.sole(listener, own, port.number);
                    if let Some(Chain { action: Action::Http { .. }, plugins, .. }) = &mut chain
                        && std::mem::replace(&mut has_http, true)
                    {
                        self.drop_network_plugins(listener, plugins);
                    }
                    chains.extend(chain.and_then(|chain| self.claim(listener, chain, clash)));
                }
            }
        }
        chains
    }

    fn plugins(&self, port: u16) -> Plugins {
        self.audience.setting.options.plugins.on_port(port)
    }

    /// istiod gives them to a port's first HTTPS server alone.
    fn drop_network_plugins(&self, listener: &Text, plugins: &mut Plugins) {
        for plugin in plugins.in_layer(Layer::Network).iter() {
            let message =
                format!("as with istiod, on {listener} it runs only for the first HTTPS server");
            let warning = Diagnostic::warning(plugin.origin.clone(), "", message);
            self.context.report(warning.only_for(Proxies::Envoy));
        }
        *plugins = plugins.in_layer(Layer::Http);
    }

    /// Keeps the names of a chain that are free. Envoy would reject the listener for any other.
    fn claim(
        &mut self,
        listener: &Text,
        mut chain: Chain,
        clash: impl FnOnce() -> Diagnostic,
    ) -> Option<Chain> {
        let is_relay = matches!(chain.action, Action::Relay(_));
        let wanted = Condition { server_names: chain.server_names.clone(), ..Condition::default() };
        if let Err(mut free) =
            self.claims.entry((listener.clone(), is_relay)).or_default().claim(&wanted)
        {
            self.context.report(clash());
            chain.server_names = free.pop()?.server_names;
        }
        Some(chain)
    }

    /// The chain of a server that passes no TLS through. One for TCP needs a route.
    fn sole(&self, listener: &Text, own: &GatewayServer, port: u16) -> Option<Chain> {
        let server = &own.server;
        let terminates = server.terminated_tls().map(|tls| Shared::new(tls.clone()));
        let action = match own.table(port) {
            Some(table) => Action::Http {
                table,
                stat_prefix: match terminates.is_some() && !server.name.is_empty() {
                    true => server.name.clone(),
                    false => text!("outbound_{listener};"),
                },
                protocol: server.protocol(),
            },
            None => Action::Forward(self.first_tcp_route(own)?),
        };
        let server_names = if terminates.is_some() { server_names(own) } else { Vec::new() };
        let plugins = match action {
            Action::Http { .. } => self.plugins(port),
            _ => self.plugins(server.port.number),
        };
        Some(Chain {
            server_names,
            inspects_tls: terminates.is_some(),
            terminates,
            plugins,
            action,
        })
    }

    fn first_tcp_route(&self, own: &GatewayServer) -> Option<Forwarding> {
        let admits = |route: &&StreamRoute| {
            route.matches.is_empty() || route.matches.iter().any(|it| applies(it, own))
        };
        self.sets(own).into_iter().find_map(|set| {
            // A TLSRoute also serves a listener that ends the TLS. A rule with no backend has no match.
            let is_tls_route = set.origin.kind == Kind::TlsRoute;
            let of_tls = set.tls.iter().filter(move |it| is_tls_route && !it.matches.is_empty());
            set.tcp.iter().chain(of_tls).filter(admits).find_map(|it| self.routed(set, it, own))
        })
    }

    fn passthrough(&mut self, listener: &Text, own: &GatewayServer, port: u16) -> Vec<Chain> {
        let (bind, mut chains) = (&own.server.bind, Vec::new());
        for set in self.sets(own) {
            let report = |message: String| {
                Diagnostic::warning(set.origin.clone(), "spec.tls", message)
                    .only_for(Proxies::Envoy)
            };
            let matches = set.tls.iter().flat_map(|it| it.matches.iter().map(move |one| (it, one)));
            for (route, condition) in matches.filter(|(_, it)| applies(it, own)) {
                let names = &condition.sni_hosts;
                let taken = names.iter().find_map(|name| {
                    let (address, holder) = self.passed_through.get(&(port, name.clone()))?;
                    (address == bind).then_some((name, holder))
                });
                if let Some((name, holder)) = taken {
                    if *holder != set.origin {
                        let message =
                            format!("{holder} has {name} on {listener}, so its match is left out");
                        self.context.report(report(message));
                    }
                    continue;
                }
                let Some(forwarding) = self.routed(set, route, own) else { continue };
                let held = |name: &Text| ((port, name.clone()), (bind.clone(), set.origin.clone()));
                self.passed_through.extend(names.iter().map(held));
                let chain = Chain {
                    server_names: names.clone(),
                    inspects_tls: !names.is_empty(),
                    terminates: None,
                    plugins: self.plugins(own.server.port.number),
                    action: Action::Forward(forwarding),
                };
                chains.extend(self.claim(listener, chain, || {
                    let message = format!(
                        "on {listener} it has a server name that is taken or malformed, and goes without"
                    );
                    Diagnostic { departs: true, ..report(message) }
                        .costing(Casualty::ServerNameOn(listener.clone()))
                }));
            }
        }
        chains
    }

    /// One for each cluster of the mesh's own services under the server's hosts, and none for the rest.
    fn relays(&self, own: &GatewayServer) -> Vec<Chain> {
        let (hosts, options) = (server_names(own), &self.audience.setting.options);
        let mut chains = Vec::new();
        for service in &self.mesh.scopes.get(self.context, &self.audience.scope).services {
            let hostname = &service.hostname;
            if service.is_mesh_external || !hosts.iter().any(|it| host::is_within(hostname, it)) {
                continue;
            }
            let (rule, whole) = (self.rules.rule(hostname, &service.namespace), Text::default());
            let subsets = rule.iter().flat_map(|rule| &rule.subsets).map(|subset| &subset.name);
            let subsets = Vec::from_iter([&whole].into_iter().chain(subsets));
            for port in service.ports.iter().filter(|port| port.protocol != Protocol::Udp) {
                chains.extend(subsets.iter().map(|&subset| {
                    let cluster = relay_cluster(port.number, subset, hostname);
                    let stat_name = options.outbound_stat_name(service, subset, port);
                    let tuning = rule.map(|rule| Tuning::of(rule, subset).without_tunnel());
                    Chain {
                        server_names: vec![cluster.clone()],
                        inspects_tls: true,
                        terminates: None,
                        plugins: self.plugins(port.number),
                        action: Action::Relay(Forwarding {
                            tuning: tuning.unwrap_or_default(),
                            ..Forwarding::to_cluster(cluster, stat_name, port.protocol)
                        }),
                    }
                }));
            }
        }
        chains
    }

    /// The sets with TLS or TCP routes that the server admits, the one that prevails first.
    fn sets(&self, own: &GatewayServer) -> Vec<&'a Shared<RouteSet>> {
        let namespace = &self.audience.post.namespace;
        let mut sets = self.mesh.routes.bound.streams(self.context, &own.gateway, namespace);
        sets.retain(|set| {
            let mut open = own.server.hosts_for(&set.source.key.namespace);
            open.any(|open| set.hosts.iter().any(|wanted| host::overlaps(open, wanted)))
        });
        sets
    }

    fn routed(
        &self,
        set: &RouteSet,
        route: &StreamRoute,
        own: &GatewayServer,
    ) -> Option<Forwarding> {
        let (server, Audience { post, setting, .. }) = (&own.server, self.audience);
        let port = socket::port(server.port.number, server.port.name.clone(), server.protocol());
        let service =
            |host: &Text| self.mesh.scopes.gateway_service(self.context, &post.namespace, host);
        Forwarding::routed(set, route, &port, &setting.options, &self.rules, service)
    }
}

fn server_names(own: &GatewayServer) -> Vec<Text> {
    let names = BTreeSet::from_iter(own.server.scoped_hosts().map(|(_, host)| host));
    names.into_iter().map(Text::from).collect()
}

/// On a router, labels, namespaces and subnets have no say.
fn applies(condition: &StreamMatch, own: &GatewayServer) -> bool {
    (condition.port == 0 || condition.port == u32::from(own.server.port.number))
        && (condition.gateways.is_empty() || condition.gateways.contains(&own.gateway))
}
