//! All that shapes a route besides its rule.

use mizzen_api::networking::{Destination, Retries};
use mizzen_collections::{Labels, Shared, Text};
use mizzen_mesh::destination_rules::Rule;
use mizzen_mesh::registry::Service;
use mizzen_mesh::routes::Client;

use super::session::Session;
use crate::envoy::naming::{self, Lane};

/// What is the same for all the routes of a proxy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Style {
    /// For rules that say nothing of retries.
    pub default_retries: Option<Retries>,
    /// Whether requests carry `x-envoy-attempt-count`.
    pub counts_attempts: bool,
    /// Whether a host that is rewritten is kept in `x-forwarded-host`.
    pub forwards_host: bool,
    /// Whether the host of a mirrored request ends in `-shadow`.
    pub marks_mirrored_hosts: bool,
    /// Whether a gRPC library reads the routes, and not Envoy.
    pub is_proxyless: bool,
}

/// Where a set of rules is put to work.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// Zero for a listener that takes requests for any port.
    pub port: u16,
    pub namespace: Text,
    pub labels: Labels,
    pub gateway: Option<Text>,
    /// Whether the listener terminates TLS.
    pub is_tls: bool,
    /// In order of host. A host that is absent counts as [`Backend::default`].
    pub backends: Vec<(Text, Backend)>,
    pub style: Shared<Style>,
}

/// What is known of a host that rules lead to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Backend {
    pub alias_of: Option<Text>,
    /// The port to take when a rule names none, if not the listener's.
    pub only_port: Option<u16>,
    pub session: Option<Session>,
    /// Read for its hash keys.
    pub rule: Option<Shared<Rule>>,
    /// Set on a waypoint that stands before the host: the ports that it never reads as HTTP.
    pub served_tcp_ports: Option<Shared<Vec<u16>>>,
}

impl Site {
    pub(super) fn client(&self) -> Client<'_> {
        Client { namespace: &self.namespace, labels: &self.labels, gateway: self.gateway.as_ref() }
    }

    pub(super) fn backend(&self, host: &Text) -> Option<&Backend> {
        let position = self.backends.binary_search_by_key(&host, |(host, _)| host).ok()?;
        Some(&self.backends[position].1)
    }

    pub(super) fn cluster(&self, destination: &Destination) -> Text {
        let unknown = Backend::default();
        self.backend(&destination.host).unwrap_or(&unknown).cluster(destination, self.port)
    }
}

impl Backend {
    /// As much of a service as decides the name of its cluster.
    pub fn of(service: &Service) -> Self {
        let only_port = match &service.ports[..] {
            [only] => Some(only.number),
            _ => None,
        };
        Self { alias_of: service.external_name.clone(), only_port, ..Self::default() }
    }

    /// The cluster for a destination at this backend. It need not exist.
    pub fn cluster(&self, destination: &Destination, listener_port: u16) -> Text {
        if destination.host.is_empty() {
            return "UnknownService".into();
        }
        let host = self.alias_of.as_ref().unwrap_or(&destination.host);
        // No cluster is on port zero, so a number that is no port leads nowhere.
        let named = destination.port_number().map(|port| u16::try_from(port).unwrap_or(0));
        let port = named.or(self.only_port).unwrap_or(listener_port);
        let Some(tcp_ports) = &self.served_tcp_ports else {
            return naming::outbound_cluster(port, &destination.subset, host);
        };
        let lane = if tcp_ports.contains(&port) { Lane::Tcp } else { Lane::Http };
        naming::served_cluster(port, lane, &destination.subset, host)
    }
}
