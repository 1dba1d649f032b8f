//! The clusters through which a sidecar reaches its own application.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mizzen_api::mesh_config::InboundMode;
use mizzen_api::networking::{IngressListener, SidecarSpec};
use mizzen_api::{Duration, Protocol};
use mizzen_collections::{Shared, Text, text};
use mizzen_mesh::destination_rules::Rule;
use mizzen_mesh::proxies::{Interception, IpMode, Proxy};
use mizzen_mesh::registry::{Port, Service};
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::cluster::v3::cluster::DiscoveryType;
use mizzen_wire::envoy::config::core::v3 as core;

use super::draft::Draft;
use super::http::Http;
use super::settings::ClusterSettings;
use crate::envoy::naming;
use crate::envoy::values::{self, duration};

/// A sidecar has few addresses of its own, so they need never be forgotten.
const FOR_EVER: Duration = Duration::from_seconds(9_223_372_035);
const LOOPBACK: [&str; 2] = ["127.0.0.1", "::1"];
/// The sources that the capture rules let through to the application.
const PROXY_SOURCES: [&str; 2] = ["127.0.0.6", "::6"];

/// One port on which a sidecar accepts traffic, and where that goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Inlet {
    number: u16,
    /// The service's port, or the Sidecar's.
    port: Port,
    /// The first decides. With none, the name of the Sidecar stands in.
    services: Vec<Shared<Service>>,
    /// A host and a port, or a socket's path and zero. With none, the original destination.
    application: Option<(Text, u16)>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct InboundSpec {
    settings: Shared<ClusterSettings>,
    inlet: Inlet,
    rule: Option<Shared<Rule>>,
    sidecar: Option<(Text, Shared<SidecarSpec>)>,
}

pub(super) fn inlets(proxy: &Proxy, mode: InboundMode) -> Vec<Inlet> {
    let listeners = proxy.sidecar.as_ref().map_or(&[][..], |sidecar| &sidecar.ingress);
    if !listeners.is_empty() {
        return listeners.iter().filter_map(|listener| written_inlet(proxy, listener)).collect();
    }
    if proxy.traits.interception == Interception::None {
        return Vec::new();
    }
    let loopback = LOOPBACK[usize::from(proxy.traits.ip_mode == IpMode::V6)];
    let mut inlets = BTreeMap::new();
    for target in proxy.targets.iter() {
        let number = target.target_port;
        let inlet = inlets.entry(number).or_insert_with(|| Inlet {
            number,
            port: target.port.clone(),
            services: Vec::new(),
            application: (mode == InboundMode::Localhost).then(|| (loopback.into(), number)),
        });
        let is_new = inlet.services.iter().all(|known| known.hostname != target.service.hostname);
        if is_new && inlet.port.number == target.port.number {
            inlet.services.push(target.service.clone());
        }
    }
    inlets.into_values().collect()
}

fn written_inlet(proxy: &Proxy, listener: &IngressListener) -> Option<Inlet> {
    let number = listener.port.number;
    let written = &listener.default_endpoint;
    let application = match written.strip_prefix("unix://") {
        Some(path) => Some((path.into(), 0)),
        None if written.is_empty() => None,
        None => {
            let (host, port) = written.rsplit_once(':')?;
            let port = port.parse().ok()?;
            own_address(proxy, host.trim_matches(['[', ']'])).map(|address| (address, port))
        }
    };
    let target = proxy.targets.iter().find(|target| target.target_port == number);
    let passthrough_target =
        target.and_then(|target| target.service.port(number)?.passthrough_target);
    Some(Inlet {
        number,
        port: Port {
            number,
            name: listener.port.name.clone(),
            protocol: Protocol::parse(&listener.port.protocol),
            passthrough_target,
        },
        services: target.map(|target| target.service.clone()).into_iter().collect(),
        application,
    })
}

/// An unspecified address stands for the pod's own, and loopback for that of a family which it has.
fn own_address(proxy: &Proxy, host: &str) -> Option<Text> {
    let of_pod = |is_ipv6: bool| {
        let own = proxy.claims.addresses.iter().find(|address| address.is_ipv6() == is_ipv6);
        own.map_or(LOOPBACK[usize::from(is_ipv6)].into(), |address: &IpAddr| text!("{address}"))
    };
    let mode = proxy.traits.ip_mode;
    match host {
        "0.0.0.0" => Some(of_pod(false)),
        "::" => Some(of_pod(true)),
        "127.0.0.1" => Some(LOOPBACK[usize::from(!mode.has_ipv4())].into()),
        "::1" => Some(LOOPBACK[usize::from(mode.has_ipv6())].into()),
        _ => None,
    }
}

impl InboundSpec {
    pub(super) fn read(
        context: &Context<'_>,
        mesh: &Mesh,
        settings: &Shared<ClusterSettings>,
        scope: &ScopeKey,
        inlet: &Inlet,
    ) -> Self {
        // A rule counts only if the proxy could also be a client of the service.
        let rule = inlet.services.first().and_then(|own| {
            let service = mesh.scopes.get(context, scope).service(&own.hostname)?;
            let rules = mesh.destination_rules.inbound(context, &scope.namespace);
            rules.rule(&service.hostname, &service.namespace)
        });
        let sidecar = scope.sidecar.as_ref().and_then(|key| {
            let spec = context.get(mesh.objects.sidecars, key)?.spec.clone();
            Some((text!("{}.{}", key.name, scope.namespace), spec))
        });
        Self { settings: settings.clone(), inlet: inlet.clone(), rule: rule.cloned(), sidecar }
    }
}

pub(super) fn build(spec: &InboundSpec) -> Resource {
    let InboundSpec { settings, inlet, rule, sidecar } = spec;
    let name = naming::inbound_cluster(inlet.number);
    let mut draft = match &inlet.application {
        Some((host, port)) => Draft::fixed(&name, values::address(host, *port)),
        None => {
            let mut draft = Draft::new(&name, DiscoveryType::OriginalDst);
            draft.redirect_to(inlet.port.passthrough_target);
            draft.cluster.cleanup_interval = Some(duration(FOR_EVER));
            draft
        }
    };
    draft.cluster.common_lb_config = Some(Default::default());
    if inlet.application.as_ref().is_none_or(|(host, _)| !LOOPBACK.contains(&host.as_str())) {
        draft.connect_as_proxy(settings.proxy.ip_mode, settings.proxy.is_dual_stack);
    }

    let service = inlet.services.first().map(|service| &**service);
    if service.is_some_and(|service| !service.is_mesh_external) {
        draft.note_services(inlet.services.iter().map(|service| &**service));
        if let Some(rule) = rule.as_ref().filter(|rule| rule.traffic_policy.is_some()) {
            draft.note_rule(rule);
        }
    }
    if !settings.inbound_stat_name.is_empty() {
        let stand_in = sidecar.as_ref().map_or("", |(host, _)| host);
        let (pattern, host) =
            (&settings.inbound_stat_name, service.map_or(stand_in, |own| &own.hostname));
        draft.count_as(&naming::stat_name(pattern, host, service, "", &inlet.port, inlet.number));
    }

    let mut policy =
        rule.as_ref().map(|rule| rule.policy(inlet.port.number, None)).unwrap_or_default();
    if let Some(pool) = sidecar.as_ref().and_then(|(_, sidecar)| sidecar.inbound_pool(inlet.number))
    {
        policy.connection_pool = Some(Shared::new(pool.clone()));
    }
    draft.http = Http::for_port(inlet.port.protocol, &settings.proxy);
    draft.limit(settings, &policy);
    draft.encode()
}

impl Draft {
    /// Connects from an address that is not captured again.
    pub(super) fn connect_as_proxy(&mut self, mode: IpMode, both_families: bool) {
        let source = |is_ipv6: bool| {
            Some(core::SocketAddress {
                address: PROXY_SOURCES[usize::from(is_ipv6)].into(),
                port_specifier: Some(core::socket_address::PortSpecifier::PortValue(0)),
                ..Default::default()
            })
        };
        let second = both_families
            .then(|| core::ExtraSourceAddress { address: source(true), ..Default::default() });
        self.cluster.upstream_bind_config = Some(core::BindConfig {
            source_address: source(mode == IpMode::V6),
            extra_source_addresses: second.into_iter().collect(),
            ..Default::default()
        });
    }
}
