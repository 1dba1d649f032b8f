//! What one outbound cluster stands for: a port of a service, and perhaps a subset.

use mizzen_api::networking::{LoadBalancer, SimpleBalancer, Subset, TrafficPolicy};
use mizzen_api::{Protocol, host};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::destination_rules::Rule;
use mizzen_mesh::proxies::ProxyKind;
use mizzen_mesh::registry::{Port, Resolution, Service};
use mizzen_wire::envoy::config::cluster::v3::cluster::DiscoveryType;

use super::client_tls::Choice;
use super::served::Served;
use super::settings::ClusterTraits;
use crate::envoy::assignments::Sight;
use crate::envoy::naming::{self, Lane};

/// A service with the rule that a client has for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target {
    pub service: Shared<Service>,
    pub rule: Option<Shared<Rule>>,
    /// Set if the client is the waypoint that stands before it.
    pub served: Option<Shared<Served>>,
}

pub struct Destination<'a> {
    pub service: &'a Service,
    pub rule: Option<&'a Rule>,
    pub port: &'a Port,
    pub subset: Option<&'a Subset>,
    /// The settings in force.
    pub policy: TrafficPolicy,
    pub served: Option<(&'a Served, Lane)>,
}

impl Target {
    /// One for each cluster. A port's subsets follow it.
    pub fn destinations(&self, proxy: &ClusterTraits) -> impl Iterator<Item = Destination<'_>> {
        let is_dynamic = is_dynamic(&self.service);
        let reads_names = is_dynamic && !proxy.sight.relays;
        let ports = self.service.ports.iter().filter(move |port| {
            use Protocol::{Grpc, Http, Http2, Tls, Udp};
            self.served.is_none()
                && self.service.resolution != Resolution::Alias
                && port.protocol != Udp
                && (!reads_names || matches!(port.protocol, Http | Http2 | Grpc | Tls))
        });
        let outbound = ports.flat_map(move |port| {
            let subsets =
                self.rule.iter().filter(move |_| !is_dynamic).flat_map(|rule| &rule.subsets);
            let subsets = [None].into_iter().chain(subsets.map(Some));
            subsets.map(move |subset| self.destination(port, subset))
        });
        outbound.chain(self.served.iter().flat_map(|served| self.served_destinations(served)))
    }

    pub fn destination<'a>(
        &'a self,
        port: &'a Port,
        subset: Option<&'a Subset>,
    ) -> Destination<'a> {
        let rule = self.rule.as_deref();
        let policy = rule.map(|rule| rule.policy(port.number, subset)).unwrap_or_default();
        Destination { service: &self.service, rule, port, subset, policy, served: None }
    }
}

impl Destination<'_> {
    pub fn subset_name(&self) -> &str {
        self.subset.map_or("", |subset| &subset.name)
    }

    pub fn name(&self) -> Text {
        let (port, subset, host) = (self.port.number, self.subset_name(), &self.service.hostname);
        match self.served {
            Some((_, lane)) => naming::served_cluster(port, lane, subset, host),
            None => naming::outbound_cluster(port, subset, host),
        }
    }

    /// What mutual TLS within the mesh sends as SNI, for gateways to route by.
    pub(super) fn server_name(&self) -> Text {
        if self.is_dynamic() {
            return Text::default();
        }
        self.relay_name()
    }

    /// That of its cluster for a proxy that sees it so.
    pub fn name_in(&self, sight: &Sight) -> Text {
        if sight.relays { self.relay_name() } else { self.name() }
    }

    fn relay_name(&self) -> Text {
        naming::relay_cluster(self.port.number, self.subset_name(), &self.service.hostname)
    }

    /// Whether Envoy resolves whichever host each request names.
    pub(super) fn is_dynamic(&self) -> bool {
        is_dynamic(self.service)
            || (self.served.is_some() && self.service.resolution == Resolution::DynamicDns)
    }

    /// Whether the policy written for the subset, or for the host, passes traffic through.
    pub(super) fn asks_for_passthrough(&self) -> bool {
        let written = self.rule.and_then(|rule| rule.written_policy(self.subset));
        written.is_some_and(passes_through)
    }

    /// How the cluster finds endpoints, unless its own load balancer passes traffic through.
    pub(super) fn discovery(&self, proxy: &ClusterTraits) -> DiscoveryType {
        let port_passes_through =
            || self.rule.is_some_and(|rule| passes_through(&rule.policy(self.port.number, None)));
        if self.subset.is_some()
            && self.served.is_none()
            && (self.asks_for_passthrough() || port_passes_through())
        {
            return DiscoveryType::OriginalDst;
        }
        match self.service.resolution {
            Resolution::Dns if !self.service.races_connections => DiscoveryType::StrictDns,
            Resolution::Dns | Resolution::DnsRoundRobin => DiscoveryType::LogicalDns,
            Resolution::Passthrough if proxy.kind != ProxyKind::Router => {
                DiscoveryType::OriginalDst
            }
            _ => DiscoveryType::Eds,
        }
    }

    /// Whether the proxy gets its endpoints by EDS. gRPC gets them no other way.
    pub fn uses_eds(&self, proxy: &ClusterTraits) -> bool {
        let is_refused = || match self.served {
            Some(_) => self.originated_tls().is_some_and(|tls| tls.lacks_client_certificate()),
            None => Choice::make(proxy, self, &[], false)
                .is_some_and(|choice| choice.is_impossible(proxy, self)),
        };
        if proxy.is_grpc {
            return !matches!(self.service.resolution, Resolution::Dns | Resolution::DnsRoundRobin);
        }
        self.discovery(proxy) == DiscoveryType::Eds
            && (proxy.sight.relays || !self.is_dynamic())
            && !passes_through(&self.policy)
            && !is_refused()
    }

    /// Whether its endpoints are host names, which the cluster itself lists.
    pub(super) fn uses_dns(&self, proxy: &ClusterTraits) -> bool {
        matches!(self.discovery(proxy), DiscoveryType::StrictDns | DiscoveryType::LogicalDns)
    }
}

fn is_dynamic(service: &Service) -> bool {
    service.resolution == Resolution::DynamicDns && host::is_wildcard(&service.hostname)
}

fn passes_through(policy: &TrafficPolicy) -> bool {
    matches!(
        policy.load_balancer.as_deref(),
        Some(LoadBalancer { simple: SimpleBalancer::Passthrough, .. })
    )
}
