//! Which virtual host and route take a request.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::rc::Rc;

use foldhash::HashMap;
use mizzen_wire::envoy::config::route::v3::route_action::ClusterSpecifier;
use mizzen_wire::envoy::config::route::v3::{Route, RouteConfiguration, VirtualHost, route};
use mizzen_wire::google::protobuf::Any;

use super::matchers;
use crate::condition::Condition;
use crate::flow::{Ending, Flow, Step};
use crate::walk::Walk;

pub(super) const ROUTE: &str = "route";

pub(super) struct Table {
    /// Without its virtual hosts.
    pub(super) settings: RouteConfiguration,
    exact: HashMap<String, Rc<Host>>,
    /// Suffixes before prefixes, the longest first, and `*` last.
    wildcards: Vec<(String, Rc<Host>)>,
}

pub(super) struct Host {
    pub(super) proto: VirtualHost,
    /// For each route.
    conditions: OnceCell<Vec<Condition>>,
}

#[derive(Clone, Copy)]
pub(super) struct Choice<'a> {
    pub(super) host: Option<&'a Host>,
    pub(super) route: Option<&'a Route>,
}

impl Host {
    pub(super) fn new(proto: VirtualHost) -> Rc<Self> {
        Rc::new(Self { proto, conditions: OnceCell::new() })
    }

    fn routes(&self) -> impl Iterator<Item = (&Route, &Condition)> {
        let of_route =
            |route: &Route| route.r#match.as_ref().map_or(Condition::Unknown, matchers::route);
        let routes = &self.proto.routes;
        routes.iter().zip(self.conditions.get_or_init(|| routes.iter().map(of_route).collect()))
    }

    /// The route that comes closest to a request that none takes, and what it lacks.
    pub(super) fn nearest(&self, flow: &Flow) -> Option<(&Route, Vec<String>)> {
        let all = self.routes().map(|(route, condition)| (route, condition.unmet(flow)));
        let nearest = all.min_by_key(|(_, (unmet, passed))| (unmet.len(), Reverse(*passed)));
        nearest.map(|(route, (unmet, _))| (route, unmet))
    }
}

impl Table {
    pub(super) fn new(
        mut settings: RouteConfiguration,
        more: impl IntoIterator<Item = Rc<Host>>,
    ) -> Self {
        let own = std::mem::take(&mut settings.virtual_hosts).into_iter().map(Host::new);
        let mut table = Self { settings, exact: HashMap::default(), wildcards: Vec::new() };
        for host in own.chain(more) {
            for domain in host.proto.domains.iter().map(|domain| domain.to_ascii_lowercase()) {
                match domain.starts_with('*') || domain.ends_with('*') {
                    true => table.wildcards.push((domain, host.clone())),
                    false => drop(table.exact.insert(domain, host.clone())),
                }
            }
        }
        table.wildcards.sort_by_key(|(it, _)| (it == "*", !it.starts_with('*'), Reverse(it.len())));
        table
    }

    /// Of the host that takes any name.
    pub(super) fn first_route(&self) -> Option<&Route> {
        self.wildcards.last()?.1.proto.routes.first()
    }

    fn host(&self, name: &str) -> Option<&Host> {
        let covers = |domain: &str| match domain.strip_prefix('*') {
            Some("") => true,
            Some(suffix) => name.len() > suffix.len() && name.ends_with(suffix),
            None => name.len() >= domain.len() && name.starts_with(&domain[..domain.len() - 1]),
        };
        let wildcard = || self.wildcards.iter().find(|(domain, _)| covers(domain)).map(|it| &it.1);
        self.exact.get(name).or_else(wildcard).map(Rc::as_ref)
    }

    /// At least one, and more only for a flow that stands for any request.
    pub(super) fn choose(&self, flow: &Flow, walk: &Walk<'_>) -> Step<Vec<Choice<'_>>> {
        let name = flow.message.as_ref().map(|message| {
            let ignores_port = self.settings.ignore_port_in_host_matching;
            if ignores_port { message.host() } else { &message.authority }.to_ascii_lowercase()
        });
        let host = name.and_then(|name| self.host(&name));
        let mut choices = Vec::new();
        for (route, condition) in host.into_iter().flat_map(Host::routes) {
            let truth = condition.holds(flow, &walk.asked);
            if truth.is_none() && flow.trail.is_told {
                return Err(Ending::unknown(
                    "a route tests something that only the running proxy knows",
                ));
            }
            choices.extend((truth != Some(false)).then_some(Choice { host, route: Some(route) }));
            if truth == Some(true) {
                return Ok(choices);
            }
        }
        choices.push(Choice { host, route: None });
        Ok(choices)
    }
}

impl Choice<'_> {
    /// What the route, or else its host, tells the filter of this name.
    pub(super) fn config_of(&self, filter: &str) -> Option<&Any> {
        let of_route = self.route?.typed_per_filter_config.get(filter);
        of_route.or_else(|| self.host?.proto.typed_per_filter_config.get(filter))
    }

    /// Whether one of the route's weighted clusters has a say in the filter of this name.
    pub(super) fn has_backend_config_for(&self, filter: &str) -> bool {
        let Some(route::Action::Route(action)) = self.route.and_then(|it| it.action.as_ref())
        else {
            return false;
        };
        let Some(ClusterSpecifier::WeightedClusters(weighted)) = &action.cluster_specifier else {
            return false;
        };
        weighted.clusters.iter().any(|it| it.typed_per_filter_config.contains_key(filter))
    }
}
