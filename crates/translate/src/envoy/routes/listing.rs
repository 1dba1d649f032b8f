//! The services and route sets of an egress listener, indexed so that a port costs only what is on it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use mizzen_api::{Protocol, host};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::registry::Service;
use mizzen_mesh::routes::RouteSet;
use mizzen_mesh::scopes::Egress;

/// Stands for all ports, which a listener serves that acts as an HTTP proxy or is on a Unix socket.
pub(super) const ANY_PORT: u16 = 0;

pub(super) struct Listing<'a> {
    pub(super) sets: &'a [Shared<RouteSet>],
    services: &'a [Shared<Service>],
    by_port: HashMap<u16, Vec<&'a Shared<Service>>>,
    /// By host in lower case: where it is named.
    exact: HashMap<Text, Vec<Mention>>,
    /// By what follows the `*`: the first set to have that wildcard.
    wildcards: HashMap<&'a str, usize>,
    wildcard_lengths: BTreeSet<usize>,
}

/// The position of a route set, and that of a host among the set's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mention {
    pub(super) set: usize,
    host: usize,
}

/// The services on one port, one for each host name.
pub(super) struct OnPort<'a> {
    pub(super) entries: Vec<Entry<'a>>,
    positions: HashMap<Text, usize>,
}

pub(super) struct Entry<'a> {
    pub(super) host: Text,
    pub(super) service: &'a Service,
    /// What the same ServiceEntry registers for the host at its other addresses.
    pub(super) twins: Vec<&'a Service>,
}

impl<'a> Listing<'a> {
    pub(super) fn new(egress: &'a Egress) -> Self {
        let mut listing = Self {
            sets: &egress.routes,
            services: &egress.services,
            by_port: HashMap::default(),
            exact: HashMap::default(),
            wildcards: HashMap::default(),
            wildcard_lengths: BTreeSet::new(),
        };
        for service in &egress.services {
            for port in service.ports.iter().filter(|port| port.protocol != Protocol::Udp) {
                let on_port = listing.by_port.entry(port.number).or_default();
                if on_port.last() != Some(&service) {
                    on_port.push(service);
                }
            }
        }
        for (set, routes) in egress.routes.iter().enumerate() {
            for (host, name) in routes.hosts.iter().enumerate() {
                if let Some(suffix) = name.strip_prefix('*') {
                    listing.wildcards.entry(suffix).or_insert(set);
                    listing.wildcard_lengths.insert(suffix.len());
                } else {
                    listing.exact.entry(lowercase(name)).or_default().push(Mention { set, host });
                }
            }
        }
        listing
    }

    /// Of two services with one name, the later prevails.
    pub(super) fn on_port(&self, port: u16) -> OnPort<'a> {
        let services = match port {
            ANY_PORT => &Vec::from_iter(self.services),
            _ => self.by_port.get(&port).map_or(&[][..], Vec::as_slice),
        };
        let mut entries: Vec<Entry<'a>> = Vec::with_capacity(services.len());
        let mut positions = HashMap::default();
        positions.reserve(services.len());
        for &service in services {
            let name = &service.hostname;
            let host = if port == ANY_PORT { name.clone() } else { lowercase(name) };
            let position = *positions.entry(host.clone()).or_insert(entries.len());
            let entry = Entry { host, service, twins: Vec::new() };
            match entries.get_mut(position) {
                None => entries.push(entry),
                Some(first) if first.service.origin == service.origin => first.twins.push(service),
                Some(earlier) => *earlier = entry,
            }
        }
        OnPort { entries, positions }
    }

    /// The sets that name a service, and the one with the closest wildcard if none spells it exactly.
    pub(super) fn mentions(&self, entry: &Entry<'_>) -> impl Iterator<Item = Mention> {
        let exact = self.exact.get(&entry.host).map_or(&[][..], Vec::as_slice);
        let is_spelled =
            |mention: &Mention| self.sets[mention.set].hosts[mention.host] == entry.host;
        // A name with capitals takes one only where another service has it in lower case.
        let is_known = entry.host == entry.service.hostname
            || self.services.iter().any(|service| service.hostname == entry.host);
        let takes_wildcard = is_known && !exact.iter().any(is_spelled);
        let closest = takes_wildcard.then(|| self.closest_wildcard(&entry.host)).flatten();
        exact.iter().copied().chain(closest.map(|set| Mention { set, host: usize::MAX }))
    }

    fn closest_wildcard(&self, host: &str) -> Option<usize> {
        let host = host.strip_prefix('*').unwrap_or(host);
        let mut lengths = self.wildcard_lengths.range(..=host.len()).rev();
        lengths.find_map(|length| self.wildcards.get(host.get(host.len() - length..)?).copied())
    }
}

impl<'a> OnPort<'a> {
    pub(super) fn get(&self, host: &Text) -> Option<&Entry<'a>> {
        self.entries.get(*self.positions.get(host)?)
    }

    /// The hosts of a set that stand for no service here, in lower case.
    pub(super) fn unregistered(&self, set: &RouteSet) -> Vec<Text> {
        let is_registered = |name: &Text| match host::is_wildcard(name) {
            true => self.entries.iter().any(|entry| host::overlaps(&entry.host, name)),
            false => self.positions.contains_key(name),
        };
        set.hosts.iter().map(lowercase).filter(|name| !is_registered(name)).collect()
    }
}

impl Entry<'_> {
    /// Its ports that may carry HTTP, of those that a listener on `port` serves.
    pub(super) fn http_ports(&self, port: u16) -> impl Iterator<Item = u16> {
        let served = self.service.ports.iter().filter(move |own| {
            own.protocol != Protocol::Udp && (port == ANY_PORT || own.number == port)
        });
        let served = served.take(if port == ANY_PORT { usize::MAX } else { 1 });
        let may_be_http = |protocol: Protocol| protocol.is_http() || protocol == Protocol::Unknown;
        served.filter(move |own| may_be_http(own.protocol)).map(|own| own.number)
    }
}

fn lowercase(name: &Text) -> Text {
    match super::domains::lowercase(name.as_str().into()) {
        std::borrow::Cow::Borrowed(_) => name.clone(),
        std::borrow::Cow::Owned(lower) => lower.into(),
    }
}
