//! The ports on which a sidecar expects traffic for its workload.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mizzen_api::networking::{CaptureMode, IngressListener, ServerTls};
use mizzen_api::security::MtlsMode;
use mizzen_api::{Diagnostic, Kind, ObjectKey, ObjectRef, Protocol};
use mizzen_collections::{Text, text};
use mizzen_mesh::Context;
use mizzen_mesh::mtls::Mtls;
use mizzen_mesh::proxies::Proxy;
use mizzen_mesh::registry::ServiceTarget;

use super::lanes::Handling;
use super::options::Options;
use super::socket;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct InboundPort {
    /// With none, it stands for every port that has no entry.
    pub number: Option<u16>,
    pub mode: MtlsMode,
    pub protocol: Protocol,
    /// What mesh config would have its TCP statistics called, or empty.
    pub stat_name: Text,
    /// With none, its traffic is passed through to whatever address it was meant for.
    pub declared: Option<Declaration>,
}

/// What a service or a Sidecar says of a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Declaration {
    /// Of its filter chains, and of its listener if it has one.
    pub name: Text,
    pub host: Text,
    pub service_port: u16,
    /// Where it has a listener of its own. Empty if its traffic is redirected.
    pub bound: Vec<Text>,
    pub tls: Option<Box<ServerTls>>,
    pub sidecar: Option<ObjectRef>,
}

/// In order of number.
pub(super) fn of_proxy(
    context: &Context<'_>,
    options: &Options,
    proxy: &Proxy,
    mtls: Mtls<'_>,
) -> Vec<InboundPort> {
    let ingress = proxy.sidecar.as_ref().map_or(&[][..], |sidecar| &sidecar.ingress);
    let declared = match proxy.scope.sidecar.as_ref().filter(|_| !ingress.is_empty()) {
        Some(key) => Vec::from_iter(
            ingress
                .iter()
                .filter_map(|listener| of_ingress(context, options, proxy, key, listener)),
        ),
        None => {
            Vec::from_iter(proxy.targets.iter().filter_map(|target| of_target(options, target)))
        }
    };
    let is_declared = |number: &u16| match ingress {
        [] => proxy.targets.iter().any(|target| target.target_port == *number),
        _ => ingress.iter().any(|listener| listener.port.number == *number),
    };
    let with_own_mode =
        mtls.workload.into_iter().flat_map(|policy| policy.spec.port_level_mtls.keys().copied());
    let undeclared = with_own_mode.filter(|number| !is_declared(number)).map(Some).chain([None]);
    let any_port = socket::port(0, "virtualInbound".into(), Protocol::Unknown);
    let passed_through = undeclared.map(|number| InboundPort {
        number,
        mode: MtlsMode::Unset,
        protocol: Protocol::Unknown,
        stat_name: options.inbound_stat_name("", None, &any_port),
        declared: None,
    });
    let mut ports = BTreeMap::new();
    for port in declared.into_iter().chain(passed_through).filter(|port| port.number != Some(0)) {
        ports.entry(port.number).or_insert(InboundPort { mode: mtls.mode(port.number), ..port });
    }
    ports.into_values().collect()
}

fn of_target(
    options: &Options,
    ServiceTarget { service, port, target_port }: &ServiceTarget,
) -> Option<InboundPort> {
    // A workload that is not intercepted has the port itself.
    if !options.is_intercepted() || options.is_reserved_port(*target_port) {
        return None;
    }
    Some(InboundPort {
        number: Some(*target_port),
        mode: MtlsMode::Unset,
        protocol: port.protocol,
        stat_name: options.inbound_stat_name(&service.hostname, Some(service), port),
        declared: Some(Declaration {
            name: text!("{}_{target_port}", options.capture_addresses()[0]),
            host: service.hostname.clone(),
            service_port: port.number,
            bound: Vec::new(),
            tls: None,
            sidecar: None,
        }),
    })
}

fn of_ingress(
    context: &Context<'_>,
    options: &Options,
    proxy: &Proxy,
    key: &ObjectKey,
    listener: &IngressListener,
) -> Option<InboundPort> {
    let number = listener.port.number;
    let mut protocol = listener.port.application_protocol();
    let binds = match listener.capture_mode {
        CaptureMode::Default => !options.is_intercepted(),
        mode => mode == CaptureMode::None,
    };
    let wildcards = options.capture_addresses();
    let is_on_wildcard = listener.bind == wildcards[0]
        || (listener.bind.is_empty() && Handling::of(protocol) == Handling::Http);
    if (binds && !options.may_bind(number)) || (is_on_wildcard && options.is_bootstrap_port(number))
    {
        return None;
    }
    let addresses = match proxy.claims.addresses.iter().find(|address| is_global_unicast(address)) {
        _ if !listener.bind.is_empty() => vec![listener.bind.clone()],
        Some(own) => vec![own.to_string().into()],
        None => wildcards.clone(),
    };
    let sidecar = key.of_kind(Kind::Sidecar);
    let is_taken = addresses[0] == wildcards[0]
        && options.is_intercepted()
        && options.is_reserved_port(number);
    if binds && (is_taken || !socket::is_valid(&addresses[0], number)) {
        let message = format!("a sidecar cannot listen on port {number} of {}", addresses[0]);
        context.report(Diagnostic::departure(sidecar, "spec.ingress", message));
        return None;
    }
    let tls = listener.tls.clone().filter(|_| options.mesh.ingress_tls).map(Box::new);
    if tls.is_some() {
        protocol = match protocol {
            Protocol::Https => Protocol::Http,
            Protocol::Tls => Protocol::Tcp,
            other => other,
        };
    } else if listener.tls.is_some() {
        let message = "tls has no effect unless ENABLE_TLS_ON_SIDECAR_INGRESS is set";
        context.report(Diagnostic::warning(sidecar.clone(), "spec.ingress", message));
    }
    // A Sidecar of the root namespace counts as one of the proxy's own.
    let own_key = ObjectKey { namespace: proxy.namespace.clone(), ..key.clone() };
    let host = text!("{}.{}", own_key.name, own_key.namespace);
    let port = socket::port(number, listener.port.name.clone(), protocol);
    Some(InboundPort {
        number: Some(number),
        mode: MtlsMode::Unset,
        protocol,
        stat_name: options.inbound_stat_name(&host, None, &port),
        declared: Some(Declaration {
            name: text!("{}_{number}", addresses[0]),
            host,
            service_port: number,
            bound: if binds { addresses } else { Vec::new() },
            tls,
            sidecar: Some(own_key.of_kind(Kind::Sidecar)),
        }),
    })
}

fn is_global_unicast(address: &IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_link_local || address.is_loopback() || address.is_multicast() || address.is_unspecified())
}
