//! The route table of one port of a service that a waypoint stands before. The address has already
//! said which service is meant, so it has one virtual host.

use mizzen_api::networking::{HttpRoute, LARGEST_RESPONSE_BODY};
use mizzen_api::{Diagnostic, Protocol, Proxies};
use mizzen_collections::{Labels, Shared, Text};
use mizzen_mesh::destination_rules::Rule;
use mizzen_mesh::proxies::Proxy;
use mizzen_mesh::registry::{Resolution, Service};
use mizzen_mesh::routes::{HttpRules, RouteSet};
use mizzen_mesh::waypoints::{Duty, Post};
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::core::v3::data_source::Specifier;
use mizzen_wire::envoy::config::route::v3::{Route, RouteConfiguration, VirtualHost, route};

use super::{Backend, Session, Site, Style, hashing, rules, standard, virtual_host};

/// The largest direct response that Envoy takes unless its table allows more.
const USUAL_LARGEST_BODY: usize = 4096;

/// A waypoint as the routes that it follows see it.
pub struct Dispatcher<'a, 'b> {
    pub context: &'b Context<'a>,
    pub mesh: &'b Mesh,
    pub proxy: &'b Proxy,
    pub post: &'b Shared<Post>,
    pub style: Shared<Style>,
    pub keeps_sessions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WaypointTable {
    /// Where requests go if no rule applies.
    cluster: Text,
    host: Text,
    port: u16,
    /// Whether the request's host picks the server, so that only the service's may be asked for.
    checks_host: bool,
    rules: Vec<(Shared<HttpRules>, Site)>,
    style: Shared<Style>,
}

impl<'a> Dispatcher<'a, '_> {
    fn seen(&self, host: &Text) -> Option<Shared<Service>> {
        self.mesh.scopes.gateway_service(self.context, &self.proxy.namespace, host)
    }

    /// The DestinationRule that it applies to `host` as a client.
    pub fn rule(&self, host: &Text) -> Option<&'a Shared<Rule>> {
        let Proxy { namespace, labels, .. } = self.proxy;
        let rules = self.mesh.destination_rules.outbound(self.context, namespace, labels);
        rules.rule(host, &self.seen(host)?.namespace)
    }

    /// A host that the waypoint does not know is taken for one of its own.
    pub fn backend(&self, host: &Text) -> Backend {
        let Some(service) = self.seen(host) else {
            return Backend { served_tcp_ports: Some(Shared::default()), ..Backend::default() };
        };
        let duty = self.context.get(self.mesh.duties.all, &(self.post.clone(), host.clone()));
        let is_tcp = |number: &u16| {
            let protocol =
                service.stream_port(*number).map_or(Protocol::Unknown, |port| port.protocol);
            protocol != Protocol::Unknown && !protocol.is_http()
        };
        let numbers = service.ports.iter().map(|port| port.number);
        Backend {
            alias_of: None,
            served_tcp_ports: duty.map(|_| Shared::new(numbers.filter(is_tcp).collect())),
            session: Session::from_labels(&service.labels).filter(|_| self.keeps_sessions),
            rule: self.rule(host).filter(|rule| hashing::is_used(rule)).cloned(),
            ..Backend::of(&service)
        }
    }

    /// With no duty, the table for requests that name a workload's own address.
    pub fn table(&self, cluster: Text, duty: Option<&Duty>, port: u16) -> Option<WaypointTable> {
        let mut rules = Vec::new();
        for set in duty.iter().flat_map(|duty| &duty.routes) {
            let http = self.context.get(self.mesh.routes.http, &set.source)?;
            if !http.rules.is_empty() {
                rules.push((self.without_source_labels(set, http), self.site(set, port)));
            }
        }
        Some(WaypointTable {
            cluster,
            host: duty.map(|duty| duty.service.hostname.clone()).unwrap_or_default(),
            port,
            checks_host: duty.is_some_and(|it| it.service.resolution == Resolution::DynamicDns),
            rules,
            style: self.style.clone(),
        })
    }

    fn site(&self, set: &RouteSet, port: u16) -> Site {
        Site {
            port,
            namespace: self.proxy.namespace.clone(),
            labels: Labels::default(),
            gateway: None,
            is_tls: false,
            backends: set.target_hosts().map(|host| (host.clone(), self.backend(host))).collect(),
            style: self.style.clone(),
        }
    }

    /// A waypoint serves every client alike, and cannot tell which labels one has.
    fn without_source_labels(&self, set: &RouteSet, http: &Shared<HttpRules>) -> Shared<HttpRules> {
        let mut conditions = http.rules.iter().flat_map(|rule| &*rule.matches);
        if conditions.all(|condition| condition.source_labels.is_empty()) {
            return http.clone();
        }
        let message = "a waypoint skips each match that has sourceLabels";
        let warning = Diagnostic::warning(set.origin.clone(), "spec.http", message);
        self.context.report(warning.only_for(Proxies::Envoy));
        let usable = |rule: &HttpRoute| {
            let mut kept = rule.clone();
            kept.edit_matches(|all| all.retain(|condition| condition.source_labels.is_empty()));
            (kept.matches.is_empty() == rule.matches.is_empty()).then_some(kept)
        };
        let rules = http.rules.iter().filter_map(usable).collect();
        Shared::new(HttpRules { rules, ..HttpRules::clone(http) })
    }
}

impl WaypointTable {
    /// With the clusters that it names.
    pub fn build(&self) -> (RouteConfiguration, Box<[Text]>) {
        let Self { cluster, host, port, style, .. } = self;
        let routed = self.rules.iter().flat_map(|(http, site)| rules::routes(http, site));
        let mut routes = Vec::from_iter(routed);
        let is_standard = routes.is_empty();
        if is_standard {
            routes.push(standard::outbound(cluster, host, *port, None, style));
        }
        let raises_limit = is_standard || routes.iter().any(has_large_body);
        let virtual_host = VirtualHost {
            name: format!("inbound|http|{port}"),
            domains: vec![if self.checks_host { host.into() } else { "*".into() }],
            routes,
            ..Default::default()
        };
        let clusters = virtual_host::clusters(&virtual_host);
        let table = RouteConfiguration {
            name: cluster.into(),
            virtual_hosts: vec![virtual_host],
            validate_clusters: Some(false.into()),
            max_direct_response_body_size_bytes: raises_limit.then(|| LARGEST_RESPONSE_BODY.into()),
            ..Default::default()
        };
        (table, clusters)
    }
}

fn has_large_body(route: &Route) -> bool {
    let Some(route::Action::DirectResponse(response)) = &route.action else { return false };
    match response.body.as_ref().and_then(|body| body.specifier.as_ref()) {
        Some(Specifier::InlineString(text)) => text.len() > USUAL_LARGEST_BODY,
        Some(Specifier::InlineBytes(bytes)) => bytes.len() > USUAL_LARGEST_BODY,
        _ => false,
    }
}
