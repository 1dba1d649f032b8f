//! Which hosts of a port could have a virtual host, and whose routes each would have.

use std::collections::BTreeMap;

use mizzen_api::{ObjectRef, host};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::destination_rules::{ClientRules, Rule};
use mizzen_mesh::registry::{AddressView, Resolution, Service};
use mizzen_mesh::routes::{Client, Dialect, RouteSet};
use mizzen_mesh::scopes::Scope;

use super::listing::{ANY_PORT, Entry, Listing, OnPort};
use super::session::Session;
use super::virtual_host::Routing;
use super::{Backend, Site, Style, hashing};

/// The one port on which rules hold for hosts that are in no registry.
pub(super) const DEFAULT_PORT: u16 = 80;

/// An audience, with what it looks things up in.
pub(super) struct Viewer<'a> {
    pub(super) scope: &'a Scope,
    pub(super) client: Client<'a>,
    pub(super) rules: ClientRules<'a, 'a>,
    pub(super) addresses: &'a AddressView,
    pub(super) dns_domain: &'a str,
    pub(super) style: Shared<Style>,
    pub(super) keeps_sessions: bool,
}

pub(super) struct Candidate<'a> {
    pub(super) host: Text,
    pub(super) port: u16,
    pub(super) entry: Option<&'a Entry<'a>>,
    pub(super) routing: Routing,
    pub(super) source: &'a ObjectRef,
}

impl Viewer<'_> {
    /// In the order in which they get to claim domains: those with rules first.
    pub(super) fn candidates<'a>(
        &self,
        listing: &Listing<'a>,
        services: &'a OnPort<'a>,
        port: u16,
    ) -> Vec<Candidate<'a>> {
        let mut members = BTreeMap::<usize, Vec<_>>::new();
        if port == DEFAULT_PORT {
            members.extend((0..listing.sets.len()).map(|set| (set, Vec::new())));
        }
        for (position, entry) in services.entries.iter().enumerate() {
            for mention in listing.mentions(entry) {
                members.entry(mention.set).or_default().push((mention, position));
            }
        }

        let mut candidates = Vec::with_capacity(services.entries.len());
        let mut has_rules = vec![false; services.entries.len()];
        for (set, mut members) in members {
            let set: &RouteSet = &listing.sets[set];
            let Some(site) = self.site(set, services, port) else { continue };
            if set.dialect() == Dialect::GatewayApi {
                members.retain(|&(_, position)| self.follows(set, &services.entries[position]));
                if members.is_empty() {
                    continue;
                }
            }
            members.sort_unstable();
            let mut by_port = BTreeMap::<_, Vec<_>>::new();
            // The default port goes first, since only there do domains without a port survive.
            let rank = |port: u16| (port != DEFAULT_PORT, port);
            for (_, position) in members {
                let entry = &services.entries[position];
                for port in entry.http_ports(port) {
                    has_rules[position] = true;
                    by_port.entry(rank(port)).or_default().push(entry);
                }
            }
            if port == DEFAULT_PORT {
                by_port.entry(rank(port)).or_default();
            }
            let unregistered = services.unregistered(set);
            for ((_, port), entries) in by_port {
                let hosts = unregistered.iter().map(|host| (host, None));
                let hosts =
                    hosts.chain(entries.into_iter().map(|entry| (&entry.host, Some(entry))));
                candidates.extend(hosts.map(|(host, entry)| Candidate {
                    host: host.clone(),
                    port,
                    entry,
                    routing: Routing::Rules(set.source.clone(), site.clone()),
                    source: &set.origin,
                }));
            }
        }

        for (entry, has_rules) in services.entries.iter().zip(has_rules) {
            // The names of an alias are among the domains of what it stands for.
            if has_rules || entry.service.resolution == Resolution::Alias {
                continue;
            }
            let rule = self.rule(&entry.host);
            candidates.extend(entry.http_ports(port).map(|port| {
                let balancer = rule.and_then(|rule| hashing::balancer(rule, "", Some(port.into())));
                Candidate {
                    host: entry.host.clone(),
                    port,
                    entry: Some(entry),
                    routing: Routing::Direct(balancer.cloned()),
                    source: &entry.service.origin,
                }
            }));
        }
        candidates
    }

    pub(super) fn session(&self, service: &Service) -> Option<Session> {
        self.keeps_sessions.then(|| Session::from_labels(&service.labels)).flatten()
    }

    /// A Gateway API route binds every client only if it is in the namespace of the service.
    fn follows(&self, set: &RouteSet, entry: &Entry<'_>) -> bool {
        let namespace = &set.source.key.namespace;
        !set.hosts.iter().any(|own| host::is_wildcard(own))
            && [&entry.service.namespace, self.client.namespace].contains(&namespace)
    }

    /// Absent if no HTTP rule of the set is for this audience and port. It holds only what those
    /// rules can tell, so that audiences which they treat alike share their routes.
    fn site(&self, set: &RouteSet, services: &OnPort<'_>, port: u16) -> Option<Shared<Site>> {
        let (namespace, labels) = set.http_view(self.client, port)?;
        let backend = |host: &Text| {
            let mut backend = Backend::default();
            if let Some(Entry { service, .. }) = services.get(host) {
                backend = Backend { session: self.session(service), ..Backend::of(service) };
                backend.only_port = backend.only_port.filter(|_| port == ANY_PORT);
            }
            backend.rule = self.rule(host).filter(|rule| hashing::is_used(rule)).cloned();
            (backend != Backend::default()).then(|| (host.clone(), backend))
        };
        let backends = set.target_hosts().filter_map(backend).collect();
        let style = self.style.clone();
        let (gateway, is_tls) = (None, false);
        Some(Shared::new(Site { port, namespace, labels, gateway, is_tls, backends, style }))
    }

    fn rule(&self, host: &Text) -> Option<&Shared<Rule>> {
        self.rules.rule(host, &self.scope.service(host)?.namespace)
    }
}
