//! The values of `Host` under which a service can be asked for.

use std::borrow::Cow;
use std::net::IpAddr;

use mizzen_collections::Text;

/// Most are a part of the host's full name, and need no memory of their own.
pub(super) type Domain<'a> = Cow<'a, str>;

#[derive(Default)]
pub(super) struct Domains<'a> {
    pub(super) all: Vec<Domain<'a>>,
    /// The positions of those that rely on the client's resolver, and so may be another host's name.
    pub(super) abbreviated: Vec<usize>,
    /// With one, each domain is listed both bare and with this port.
    port: Option<u16>,
}

impl<'a> Domains<'a> {
    pub(super) fn new(port: Option<u16>) -> Self {
        Self { all: Vec::with_capacity(8), abbreviated: Vec::new(), port }
    }

    /// Adds a name or an address as it is.
    pub(super) fn add(&mut self, host: Domain<'a>) {
        let qualified = self.port.map(|port| with_port(&host, port).into());
        self.all.push(bracketed(host));
        self.all.extend(qualified);
    }

    /// Adds a name, and the other ways to write it for a client whose resolver searches `dns_domain`.
    pub(super) fn add_with_variants(&mut self, host: &'a str, dns_domain: &str) {
        self.add(host.into());
        let first = self.all.len();
        let absolute = [host, "."].concat();
        let qualified = self.port.map(|port| with_port(&absolute, port).into());
        self.all.extend(host.parse::<IpAddr>().is_err().then(|| absolute.into()));
        self.all.extend(qualified);
        let shortened = match dns_domain.find(".svc.") {
            Some(end) => within_cluster(host, dns_domain.split_at(end)),
            None => within_domain(host, dns_domain),
        };
        shortened.into_iter().flatten().for_each(|name| self.add(name.into()));
        self.abbreviated.extend(first..self.all.len());
    }

    /// Adds `*.` before each so far, as the pods of a headless Service are named under it.
    pub(super) fn add_subdomains(&mut self) {
        let below = Vec::from_iter(self.all.iter().map(|domain| format!("*.{domain}").into()));
        self.all.extend(below);
    }
}

/// A name, and the other ways to write it for a client whose resolver searches `dns_domain`.
pub fn host_variants(host: &str, dns_domain: &str) -> Vec<Text> {
    let mut domains = Domains::new(None);
    domains.add_with_variants(host, dns_domain);
    domains.all.iter().map(|domain| domain.as_ref().into()).collect()
}

pub(super) fn with_port(host: &str, port: u16) -> String {
    format!("{}:{port}", bracketed(host.into()))
}

pub(super) fn lowercase(name: Domain<'_>) -> Domain<'_> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name
    }
}

fn bracketed(host: Domain<'_>) -> Domain<'_> {
    if host.contains(':') { format!("[{host}]").into() } else { host }
}

/// The short forms of `name.namespace.svc.<suffix>`. Other hosts have none in Kubernetes.
fn within_cluster<'a>(
    host: &'a str,
    (own_namespace, suffix): (&str, &str),
) -> [Option<&'a str>; 3] {
    let forms = || {
        let end = host.find(".svc.").filter(|_| host.ends_with(suffix))?;
        let (name, namespace) = host[..end].split_once('.')?;
        let (with_namespace, with_svc) = (Some(&host[..end]), Some(&host[..end + ".svc".len()]));
        Some(match namespace == own_namespace {
            true => [Some(name), with_svc, with_namespace],
            false => [with_namespace, with_svc, None],
        })
    };
    forms().unwrap_or_default()
}

/// `host` without the labels at its end that it has in common with `dns_domain`, and, if that leaves
/// what looks like a name and a namespace, with one label more.
fn within_domain<'a>(host: &'a str, dns_domain: &str) -> [Option<&'a str>; 3] {
    let pairs = host.rsplit('.').zip(dns_domain.rsplit('.'));
    let shared = pairs.take_while(|(own, other)| own == other).count();
    let own = host.split('.').count() - shared;
    let first = |labels: usize| {
        let length: usize = host.split('.').take(labels).map(|label| label.len() + 1).sum();
        &host[..length.saturating_sub(1)]
    };
    [(shared > 0).then(|| first(own)), (shared > 0 && own == 2).then(|| first(3)), None]
}
