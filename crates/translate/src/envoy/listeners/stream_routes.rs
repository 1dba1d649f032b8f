//! The chains that carry one service port's TCP or TLS, by its routes or else straight to it.

use foldhash::HashMap;
use mizzen_api::networking::{StreamDestination, StreamMatch, StreamRoute};
use mizzen_api::{Diagnostic, Protocol, host};
use mizzen_collections::{Shared, Text, text};
use mizzen_mesh::destination_rules::ClientRules;
use mizzen_mesh::registry::{Port, Resolution, Service};
use mizzen_mesh::routes::RouteSet;

use super::condition::Condition;
use super::options::Options;
use super::outbound::{Action, Chain};
use super::planner::Planner;
use super::tcp_proxy::{Dynamic, Forwarding, Tuning, Upstream};
use crate::envoy::naming::outbound_cluster;
use crate::envoy::routes::{Backend, host_variants};

/// The route sets of an egress listener that have TCP or TLS routes, indexed by host.
pub(super) struct StreamRoutes<'a> {
    sets: Vec<&'a RouteSet>,
    by_host: HashMap<&'a Text, Vec<usize>>,
    wildcards: Vec<(&'a Text, usize)>,
}

impl<'a> StreamRoutes<'a> {
    pub(super) fn new(all: &'a [Shared<RouteSet>]) -> Self {
        let sets =
            all.iter().map(|set| &**set).filter(|set| !set.tls.is_empty() || !set.tcp.is_empty());
        let mut routes =
            Self { sets: sets.collect(), by_host: HashMap::default(), wildcards: Vec::new() };
        for (position, set) in routes.sets.iter().enumerate() {
            for name in &set.hosts {
                match host::is_wildcard(name) {
                    true => routes.wildcards.push((name, position)),
                    false => routes.by_host.entry(name).or_default().push(position),
                }
            }
        }
        routes
    }

    fn of_host(&self, hostname: &Text) -> Vec<&'a RouteSet> {
        let mut positions = self.by_host.get(hostname).cloned().unwrap_or_default();
        if host::is_wildcard(hostname) {
            let within = self.by_host.iter().filter(|(name, _)| host::is_within(name, hostname));
            positions.extend(within.flat_map(|(_, positions)| positions));
        }
        let overlapping =
            self.wildcards.iter().filter(|(pattern, _)| host::overlaps(pattern, hostname));
        positions.extend(overlapping.map(|&(_, position)| position));
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|position| self.sets[position]).collect()
    }
}

/// A service port as one listener sees it.
pub(super) struct Stream<'a> {
    pub service: &'a Service,
    /// The listener's, which a Sidecar may have chosen.
    pub port: &'a Port,
    /// The ranges that tell its connections from others' on the listener.
    pub subnets: Vec<Text>,
    /// Whether nothing but the server name tells them apart.
    pub is_anonymous: bool,
}

impl Planner<'_, '_> {
    pub(super) fn stream_chains(
        &self,
        routes: &StreamRoutes<'_>,
        stream: &Stream<'_>,
    ) -> Vec<Chain> {
        let sets = routes.of_host(&stream.service.hostname);
        match stream.port.protocol {
            Protocol::Tls | Protocol::Https => self.tls_chains(&sets, stream),
            _ => self.tcp_chains(&sets, stream),
        }
    }

    fn tls_chains(&self, sets: &[&RouteSet], stream: &Stream<'_>) -> Vec<Chain> {
        let mut chains = Vec::new();
        let mut seen = foldhash::HashSet::default();
        let mut follows_subnets = false;
        for (set, route) in
            sets.iter().flat_map(|set| set.tls.iter().map(move |route| (set, route)))
        {
            let Some(forwarding) = self.routed(set, route, stream.port) else { continue };
            for written in self.applicable(route, stream.port) {
                let has_subnets =
                    !written.destination_subnets.is_empty() && stream.port.number != 0;
                if follows_subnets && !has_subnets {
                    self.context.report(subnets_stand_alone(set));
                }
                follows_subnets |= has_subnets;
                if seen.insert((&written.sni_hosts, &written.destination_subnets)) {
                    let subnets =
                        if has_subnets { &written.destination_subnets } else { &stream.subnets };
                    let condition = Condition {
                        server_names: written.sni_hosts.clone(),
                        subnets: subnets.clone(),
                        sniffs_http: false,
                    };
                    chains.push(Chain::routed(condition, set, forwarding.clone(), true));
                }
            }
        }
        if chains.is_empty() {
            let service = stream.service;
            let mut server_names = Vec::new();
            if stream.is_anonymous || !stream.subnets.is_empty() || dynamic_host(service).is_some()
            {
                server_names.push(service.hostname.clone());
                for alias in &service.aliases {
                    server_names.extend(host_variants(&alias.hostname, self.dns_domain));
                }
            }
            chains.push(self.direct(stream, server_names));
        }
        chains
    }

    fn tcp_chains(&self, sets: &[&RouteSet], stream: &Stream<'_>) -> Vec<Chain> {
        let within = |subnets| Condition { subnets, ..Condition::default() };
        let mut chains = Vec::new();
        let mut is_covered = false;
        for (set, route) in
            sets.iter().flat_map(|set| set.tcp.iter().map(move |route| (set, route)))
        {
            let Some(forwarding) = self.routed(set, route, stream.port) else { continue };
            let applicable = Vec::from_iter(self.applicable(route, stream.port));
            let takes_all = |written: &&StreamMatch| {
                written.destination_subnets.is_empty() || stream.port.number == 0
            };
            if route.matches.is_empty() || applicable.iter().any(takes_all) {
                chains.push(Chain::routed(within(stream.subnets.clone()), set, forwarding, true));
                return chains;
            }
            let mut subnets = Vec::from_iter(
                applicable.iter().flat_map(|written| written.destination_subnets.clone()),
            );
            if !subnets.is_empty() {
                let mut own = stream.subnets.clone();
                own.sort();
                subnets.sort();
                is_covered |= subnets == own;
                chains.push(Chain::routed(within(subnets), set, forwarding, false));
            }
        }
        chains.extend((!is_covered).then(|| self.direct(stream, Vec::new())));
        chains
    }

    fn applicable<'r>(
        &self,
        route: &'r StreamRoute,
        port: &Port,
    ) -> impl Iterator<Item = &'r StreamMatch> {
        route.matches.iter().filter(|written| self.client.takes_stream(written, port.number))
    }

    /// The chain of a service that no route has claimed.
    fn direct(&self, stream: &Stream<'_>, server_names: Vec<Text>) -> Chain {
        let Stream { service, port, .. } = *stream;
        let number = match &service.ports[..] {
            [only] => only.number,
            _ => port.number,
        };
        let unnamed = Port { number, name: Text::default(), ..*port };
        let stat_name = self.options.outbound_stat_name(service, "", &unnamed);
        let cluster = outbound_cluster(number, "", &service.hostname);
        let forwarding = Forwarding {
            tuning: self.tuning(service, &Text::default()),
            dynamic: dynamic_host(service).map(|host| Dynamic {
                host,
                port: port.number,
                namespace: service.namespace.clone(),
            }),
            ..Forwarding::to_cluster(cluster, stat_name, port.protocol)
        };
        Chain {
            condition: Condition {
                server_names,
                subnets: stream.subnets.clone(),
                sniffs_http: false,
            },
            origin: service.origin.clone(),
            named: None,
            action: Action::Forward(forwarding),
        }
    }

    fn routed(&self, set: &RouteSet, route: &StreamRoute, port: &Port) -> Option<Forwarding> {
        let service = |host: &Text| self.scope.service(host).cloned();
        Forwarding::routed(set, route, port, self.options, &self.rules, service)
    }

    fn tuning(&self, service: &Service, subset: &Text) -> Tuning {
        // Rules are chosen for the one service that the scope knows by this name.
        let namespace = self
            .scope
            .service(&service.hostname)
            .map_or(&service.namespace, |known| &known.namespace);
        let rule = self.rules.rule(&service.hostname, namespace);
        rule.map(|rule| Tuning::of(rule, subset)).unwrap_or_default()
    }
}

impl Forwarding {
    /// Gives nothing for a route that leads nowhere. `service` finds those in the proxy's scope.
    pub(super) fn routed(
        set: &RouteSet,
        route: &StreamRoute,
        port: &Port,
        options: &Options,
        rules: &ClientRules<'_, '_>,
        service: impl Fn(&Text) -> Option<Shared<Service>>,
    ) -> Option<Self> {
        let cluster = |StreamDestination { destination, .. }: &StreamDestination| {
            let backend = service(&destination.host).map(|service| Backend::of(&service));
            backend.unwrap_or_default().cluster(destination, port.number)
        };
        let first = route.route.first()?;
        let service = service(&first.destination.host);
        let rule = service.as_ref().and_then(|it| rules.rule(&it.hostname, &it.namespace));
        let tuning = |subset: &Text| rule.map(|rule| Tuning::of(rule, subset)).unwrap_or_default();
        if route.route.len() == 1 {
            let subset = &first.destination.subset;
            let stat_name = service.map(|it| options.outbound_stat_name(&it, subset, port));
            let forwarding =
                Self::to_cluster(cluster(first), stat_name.unwrap_or_default(), port.protocol);
            return Some(Self { tuning: tuning(subset), ..forwarding });
        }
        let weighted = route.route.iter().filter(|share| share.weight > 0);
        let shares =
            Vec::from_iter(weighted.map(|share| (cluster(share), share.weight.unsigned_abs())));
        (!shares.is_empty()).then(|| Self {
            upstream: Upstream::Weighted(shares),
            stat_prefix: text!("{}.{}", set.source.key.name, set.source.key.namespace),
            decodes_mongo: port.protocol == Protocol::Mongo,
            tuning: tuning(&Text::default()),
            dynamic: None,
        })
    }
}

impl Chain {
    fn routed(
        condition: Condition,
        set: &RouteSet,
        forwarding: Forwarding,
        names_origin: bool,
    ) -> Self {
        Self {
            condition,
            origin: set.origin.clone(),
            named: names_origin.then(|| set.source.clone()),
            action: Action::Forward(forwarding),
        }
    }
}

pub(super) fn dynamic_host(service: &Service) -> Option<Text> {
    let is_dynamic =
        service.resolution == Resolution::DynamicDns && host::is_wildcard(&service.hostname);
    is_dynamic.then(|| service.hostname.clone())
}

fn subnets_stand_alone(set: &RouteSet) -> Diagnostic {
    let message = "a match without destinationSubnets does not inherit those of an earlier one";
    Diagnostic::departure(set.origin.clone(), "spec.tls", message)
}
