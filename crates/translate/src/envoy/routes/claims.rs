//! Sharing out a port's domains among its hosts. Envoy rejects a table in which two have the same.

use std::collections::hash_map;

use foldhash::{HashMap, HashSet};
use mizzen_api::{Concern, Diagnostic, Severity};
use mizzen_mesh::Context;
use mizzen_mesh::registry::{AddressView, Resolution, Service, UNSPECIFIED_ADDRESS};

use super::candidates::{Candidate, DEFAULT_PORT, Viewer};
use super::domains::{Domain, Domains, lowercase, with_port};
use super::listing::{ANY_PORT, Entry};
use super::virtual_host::{HostSpec, Routing};

/// The virtual hosts of one listener port.
pub(super) struct Hosts<'a> {
    pub(super) specs: Vec<HostSpec>,
    /// By domain in lower case: the position of the spec that has it.
    owners: HashMap<Domain<'a>, usize>,
}

impl<'a> Hosts<'a> {
    /// Each domain goes to the first of `candidates` that wants it.
    pub(super) fn new(
        context: &Context<'_>,
        viewer: &'a Viewer<'a>,
        candidates: &'a [Candidate<'a>],
        listener_port: u16,
    ) -> Self {
        let shows_ports = viewer.style.is_proxyless || listener_port == ANY_PORT;
        let mut full_names = HashSet::<Domain<'_>>::default();
        full_names.reserve(candidates.len());
        for Candidate { host, port, .. } in candidates.iter().filter(|own| own.entry.is_some()) {
            full_names.insert(host.as_str().into());
            full_names.extend(shows_ports.then(|| with_port(host, *port).into()));
        }

        let mut hosts =
            Self { specs: Vec::with_capacity(candidates.len()), owners: <_>::default() };
        hosts.owners.reserve(candidates.len() * 5);
        let mut named = HashMap::default();
        named.reserve(candidates.len());
        for candidate in candidates {
            if let Some(&first) = named.get(&(&candidate.host, candidate.port)) {
                report_shadowed(context, first, candidate);
                continue;
            }
            named.insert((&candidate.host, candidate.port), candidate);
            let mut wanted = match candidate.entry {
                Some(entry) => {
                    let port = shows_ports.then_some(candidate.port);
                    without_names_of_others(
                        of_service(viewer, entry, port, listener_port),
                        &full_names,
                    )
                }
                None => {
                    let mut domains =
                        Domains::new(viewer.style.is_proxyless.then_some(candidate.port));
                    domains.add(candidate.host.as_str().into());
                    domains.all
                }
            };
            if candidate.host != "*" && !viewer.style.is_proxyless && wanted.contains(&"*".into()) {
                wanted.retain(|domain| domain != "*");
                let message = "it is not shortened to `*`, which is the domain for unknown hosts";
                context.report(Diagnostic::departure(
                    candidate.source.clone(),
                    "spec.hosts",
                    message,
                ));
            }
            // A request to an HTTP proxy leaves out the port only if it is the default.
            let needs_port = listener_port == ANY_PORT && candidate.port != DEFAULT_PORT;
            if needs_port
                && candidate.routing.source().is_some()
                && named.contains_key(&(&candidate.host, DEFAULT_PORT))
            {
                report_default_port(context, candidate);
            }
            let Some(domains) = hosts.claim(wanted, needs_port) else { continue };
            hosts.specs.push(HostSpec {
                host: candidate.host.clone(),
                port: candidate.port,
                domains,
                session: candidate.entry.and_then(|entry| viewer.session(entry.service)),
                routing: candidate.routing.clone(),
                style: viewer.style.clone(),
            });
        }
        hosts
    }

    pub(super) fn owner(&self, domain: &str) -> Option<&HostSpec> {
        self.specs.get(*self.owners.get(domain)?)
    }

    /// Those of the table for one host. Under a Sidecar's HTTP proxy listener domains have ports, so
    /// the host's name may have one owner with its port and another without.
    pub(super) fn for_one(&self, host: &str, with_port: &str) -> Vec<HostSpec> {
        let owners = [host, with_port].into_iter().filter_map(|domain| self.owner(domain));
        let mut owners = Vec::from_iter(owners.cloned());
        owners.dedup();
        if let [only] = &mut owners[..] {
            only.domains = "*".into();
        }
        owners
    }

    /// Takes those that are free for the next spec, and lists them. Absent if there are none.
    fn claim(&mut self, wanted: Vec<Domain<'a>>, needs_port: bool) -> Option<Box<str>> {
        let mut lines = String::with_capacity(wanted.iter().map(|domain| domain.len() + 1).sum());
        for domain in wanted.into_iter().filter(|domain| is_header_value(domain)) {
            let before = lines.len();
            let is_listed = !needs_port || domain.contains(':');
            if is_listed {
                lines.extend([&domain, "\n"]);
            }
            match self.owners.entry(lowercase(domain)) {
                hash_map::Entry::Occupied(_) => lines.truncate(before),
                hash_map::Entry::Vacant(free) => {
                    free.insert(if is_listed { self.specs.len() } else { usize::MAX });
                }
            }
        }
        lines.pop().map(|_| lines.into())
    }
}

fn is_header_value(domain: &str) -> bool {
    !domain.bytes().any(|byte| matches!(byte, b'\0' | b'\r' | b'\n'))
}

fn of_service<'a>(
    viewer: &'a Viewer<'a>,
    entry: &'a Entry<'a>,
    port: Option<u16>,
    listener_port: u16,
) -> Domains<'a> {
    let service = entry.service;
    let mut domains = Domains::new(port);
    for name in [&entry.host].into_iter().chain(service.aliases.iter().map(|alias| &alias.hostname))
    {
        domains.add_with_variants(name, viewer.dns_domain);
    }
    if service.resolution == Resolution::Passthrough && service.is_kubernetes() {
        domains.add_subdomains();
    }
    for service in [&service].into_iter().chain(&entry.twins) {
        for address in addresses(service, viewer.addresses, listener_port) {
            domains.add(address.into());
        }
    }
    domains
}

fn addresses<'a>(
    service: &'a Service,
    view: &AddressView,
    listener_port: u16,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let mut addresses = service.addresses_for(view);
    // Of two allocated addresses, istiod gives the table of one port only the first.
    let is_allocated = |address| service.allocated_addresses.contains(address);
    if listener_port != ANY_PORT && addresses.first().is_some_and(|address| is_allocated(address)) {
        addresses.truncate(1);
    }
    addresses
        .into_iter()
        .map(|address| address.as_str())
        .filter(|address| *address != UNSPECIFIED_ADDRESS)
}

/// The Service `example` in the namespace `com` must not take the requests for `example.com`.
fn without_names_of_others<'a>(
    Domains { mut all, abbreviated, .. }: Domains<'a>,
    full_names: &HashSet<Domain<'_>>,
) -> Vec<Domain<'a>> {
    let taken = abbreviated.iter().filter_map(|&position| full_names.get(&*all[position]));
    let taken = Vec::from_iter(taken);
    all.retain(|domain| !taken.iter().any(|name| name.as_ref() == domain.as_ref()));
    all
}

fn report_shadowed(context: &Context<'_>, first: &Candidate<'_>, later: &Candidate<'_>) {
    // Among Gateway API's routes, that is how a consumer overrides the producer.
    let is_meant = [first, later].iter().all(|it| it.source.kind.is_gateway_api());
    if matches!(later.routing, Routing::Rules(..)) && first.source != later.source && !is_meant {
        let (host, winner) = (&later.host, first.source);
        let message = format!("sidecars that also see {winner} take its HTTP rules for {host}");
        context.report(
            Diagnostic::warning(later.source.clone(), "spec.hosts", message)
                .about(Concern::Conflict),
        );
    }
}

/// istiod gives them to any one of the host's ports, and then sends them only if that is the default.
fn report_default_port(context: &Context<'_>, candidate: &Candidate<'_>) {
    let message = "behind an HTTP proxy listener, names without a port always lead to port 80";
    let departure = Diagnostic::departure(candidate.source.clone(), "spec.hosts", message);
    context.report(Diagnostic { severity: Severity::Note, ..departure });
}
