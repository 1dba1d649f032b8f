//! The virtual hosts of routers. Hosts with the same routes share one.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_api::networking::HttpRoute;
use mizzen_api::{ObjectRef, host};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::gateways::GatewayServer;
use mizzen_mesh::services::ServiceKey;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::route::v3::virtual_host::TlsRequirementType;
use mizzen_wire::envoy::config::route::v3::{Route, VirtualHost};
use mizzen_wire::{Resource, Samples};
use parking_lot::Mutex;

use super::Table;
use super::hosts::{self, Host, Hosts, Leg};
use crate::envoy::routes::domains::with_port;
use crate::envoy::routes::{Backend, Session, Site, hashing, matching, rules, virtual_host};

static SAMPLES: Mutex<Samples> = Mutex::new(Samples::new());

/// Those in which the set from `source` comes first.
pub(super) fn of_set(
    context: &Context<'_>,
    mesh: &Mesh,
    hosts: &Hosts,
    source: &ObjectRef,
    legs: &[Leg],
    keeps_sessions: bool,
) -> Vec<(Shared<Table>, Resource)> {
    let places = hosts::places(legs);
    let mut alike = BTreeMap::<_, Vec<(&Text, &Host)>>::new();
    for place in &places {
        let own = context.get(hosts.all, place);
        if let Some(own) = own.filter(|own| own.sets.first().is_some_and(|it| it.0 == *source)) {
            alike.entry((&place.0, &own.sets)).or_default().push((&place.1, own));
        }
    }
    let mut built = Vec::new();
    for ((table, sets), mut members) in alike {
        let (mut routes, mut first_site) = (Vec::<Route>::new(), None);
        for (source, server) in sets {
            let Some(http) = context.get(mesh.routes.http, source) else { continue };
            let place = Place { context, mesh, table, keeps_sessions };
            let site = place.site(source, &http.rules, server);
            routes.extend(rules::routes(http, &site));
            first_site.get_or_insert(site);
        }
        routes.sort_by_key(|route| route.r#match.as_ref().is_some_and(matching::takes_everything));
        members.sort_by_key(|&(name, _)| host::specificity(name));
        for members in members.chunk_by(|left, right| left.1.requires_tls == right.1.requires_tls) {
            let (name, first) = members[0];
            let site = first_site.as_ref().filter(|_| !first.began_as_redirect);
            let session = site.and_then(|site| site.backend(name)?.session.as_ref());
            let domains = Vec::from_iter(members.iter().map(|&(name, _)| name));
            let whole = VirtualHost {
                routes: routes.clone(),
                typed_per_filter_config: session
                    .into_iter()
                    .map(|it| it.filter_config(false))
                    .collect(),
                ..named(table, &domains, first.port, first.requires_tls)
            };
            let encoded = virtual_host::encode_as(name.clone(), &whole);
            built.push((table.clone(), SAMPLES.lock().condense(encoded)));
        }
    }
    built
}

/// The one for all the hosts that are redirected to HTTPS and that no set serves.
pub(super) fn without_routes(
    context: &Context<'_>,
    hosts: &Hosts,
    table: &Shared<Table>,
    servers: &[Shared<GatewayServer>],
) -> Option<Resource> {
    let mut bare = Vec::from_iter(hosts::redirected(servers));
    bare.retain(|(name, _)| context.get(hosts.all, &(table.clone(), name.clone())).is_none());
    bare.sort_by(|left, right| host::specificity(&left.0).cmp(&host::specificity(&right.0)));
    bare.dedup_by(|next, kept| next.0 == kept.0);
    let port = bare.first()?.1.server.port.number;
    let domains = Vec::from_iter(bare.iter().map(|(name, _)| name));
    Some(virtual_host::encode(&named(table, &domains, port, true)))
}

/// Answers every request with 404.
pub(super) fn black_hole(port: u16) -> Resource {
    let (name, domains) = (with_port("blackhole", port), vec!["*".into()]);
    virtual_host::encode(&VirtualHost { name, domains, ..Default::default() })
}

fn named(table: &Table, domains: &[&Text], port: u16, requires_tls: bool) -> VirtualHost {
    let tls = if requires_tls { TlsRequirementType::All } else { TlsRequirementType::None };
    VirtualHost {
        name: with_port(domains[0], port),
        domains: domains.iter().map(|&domain| domain.into()).collect(),
        require_tls: tls.into(),
        include_request_attempt_count: table.style.counts_attempts,
        ..Default::default()
    }
}

/// A table, with what its routes are looked up in.
struct Place<'a, 'b> {
    context: &'b Context<'a>,
    mesh: &'b Mesh,
    table: &'b Table,
    keeps_sessions: bool,
}

impl Place<'_, '_> {
    fn site(&self, source: &ObjectRef, rules: &[HttpRoute], own: &GatewayServer) -> Site {
        let Table { post, labels, style, .. } = self.table;
        let hosts = rules.iter().flat_map(HttpRoute::destinations).map(|it| &it.host);
        let backend = |host: &Text| (host.clone(), self.backend(&source.key.namespace, host));
        Site {
            port: own.server.port.number,
            namespace: post.namespace.clone(),
            labels: labels.clone(),
            gateway: Some(own.gateway.clone()),
            is_tls: own.server.tls.is_some(),
            backends: BTreeSet::from_iter(hosts).into_iter().map(backend).collect(),
            style: style.clone(),
        }
    }

    /// A route means the service of its own namespace, if the router can see that.
    fn backend(&self, namespace: &Text, host: &Text) -> Backend {
        let (context, Table { post, labels, .. }) = (self.context, self.table);
        let key = ServiceKey { namespace: namespace.clone(), hostname: host.clone() };
        let own = self.mesh.registry.service(context, &key);
        let in_scope = self.mesh.scopes.gateway_service(context, &post.namespace, host);
        let service = own.filter(|it| it.visibility.includes(&post.namespace));
        let Some(service) = service.or(in_scope.as_ref()) else { return Backend::default() };
        let rules = self.mesh.destination_rules.outbound(context, &post.namespace, labels);
        let rule = in_scope.as_ref().and_then(|service| rules.rule(host, &service.namespace));
        Backend {
            session: self.keeps_sessions.then(|| Session::from_labels(&service.labels)).flatten(),
            rule: rule.filter(|rule| hashing::is_used(rule)).cloned(),
            ..Backend::of(service)
        }
    }
}
