//! The services that one egress listener brings into a scope.

use foldhash::HashMap;
use mizzen_api::host;
use mizzen_api::networking::EgressListener;
use mizzen_collections::{Shared, Text};

use crate::Context;
use crate::registry::{Port, Registry, Service};
use crate::routes::RouteSet;

pub(super) struct Imports<'a> {
    namespace: &'a Text,
    /// Each a namespace, or `*` for any, and a host.
    pub(super) hosts: Vec<(Text, Text)>,
    port: Option<u16>,
}

impl<'a> Imports<'a> {
    pub(super) fn new(namespace: &'a Text, listener: &EgressListener) -> Self {
        let resolve = |(from, host): (&str, &str)| {
            (if from == "." { namespace.clone() } else { from.into() }, host.into())
        };
        let hosts = listener.imports().map(resolve).collect();
        Self { namespace, hosts, port: listener.imported_port() }
    }

    /// Each host name comes from one namespace only.
    pub(super) fn services(
        &self,
        context: &Context<'_>,
        registry: Registry,
    ) -> Vec<Shared<Service>> {
        let candidates = registry.catalog.candidates(context, self.namespace, &self.hosts);
        let imported = Vec::from_iter(candidates.into_iter().filter_map(|it| self.import(it)));
        let mut owners = HashMap::<&Text, &Service>::default();
        owners.reserve(imported.len());
        for service in &imported {
            let owner = owners.entry(&service.hostname).or_insert(service);
            let outranks = service.is_kubernetes()
                && !owner.is_kubernetes()
                && owner.namespace != *self.namespace;
            if outranks || service.namespace == *self.namespace {
                *owner = service;
            }
        }
        let is_owner = |service: &&Shared<Service>| {
            owners.get(&service.hostname).is_some_and(|owner| owner.namespace == service.namespace)
        };
        imported.iter().filter(is_owner).cloned().collect()
    }

    fn import(&self, service: &Shared<Service>) -> Option<Shared<Service>> {
        let covers = |from: &str, name: &str| {
            self.hosts.iter().any(|(own, pattern)| *own == from && host::is_within(name, pattern))
        };
        let from = [service.namespace.as_str(), "*"]
            .into_iter()
            .find(|from| covers(from, &service.hostname))?;
        let service = self.with_listener_port(service)?;
        if service.aliases.iter().all(|alias| covers(from, &alias.hostname)) {
            return Some(service);
        }
        let aliases = service.aliases.iter().filter(|alias| covers(from, &alias.hostname));
        Some(Shared::new(Service {
            aliases: aliases.cloned().collect(),
            ..Service::clone(&service)
        }))
    }

    /// The services that routes lead to, which need no import of their own.
    pub(super) fn destinations<'r>(
        &self,
        context: &Context<'_>,
        registry: Registry,
        routes: impl Iterator<Item = &'r RouteSet>,
        picks_namespace_by_name: bool,
    ) -> Vec<Shared<Service>> {
        let choose = |host| {
            let rivals = registry.named(context, host);
            let own = rivals.iter().find(|rival| rival.namespace == *self.namespace);
            let visible = rivals.iter().filter(|rival| rival.visibility.includes(self.namespace));
            own.or(match picks_namespace_by_name {
                true => visible.min_by_key(|rival| &rival.namespace),
                false => visible.min_by_key(|rival| !rival.is_kubernetes()),
            })
            .copied()
        };
        // Every namespace may declare a host, and route to it.
        let mut chosen = foldhash::HashMap::default();
        let service = |(host, ports): (&'r Text, Option<Vec<u32>>)| {
            let service = (*chosen.entry(host).or_insert_with(|| choose(host)))?;
            match ports.filter(|ports| self.port.is_none() && !ports.contains(&0)) {
                Some(numbers) => {
                    let named = |port: &&Port| numbers.contains(&port.number.into());
                    with_ports(service, service.ports.iter().filter(named).collect())
                }
                None => self.with_listener_port(service),
            }
        };
        routes.flat_map(|set| set.destinations(self.namespace)).filter_map(service).collect()
    }

    fn with_listener_port(&self, service: &Shared<Service>) -> Option<Shared<Service>> {
        match self.port {
            Some(number) => with_ports(service, vec![service.port(number)?]),
            None => Some(service.clone()),
        }
    }
}

fn with_ports(service: &Shared<Service>, ports: Vec<&Port>) -> Option<Shared<Service>> {
    if ports.len() == service.ports.len() {
        return Some(service.clone());
    }
    let ports = Vec::from_iter(ports.into_iter().cloned());
    (!ports.is_empty()).then(|| Shared::new(Service { ports, ..Service::clone(service) }))
}
