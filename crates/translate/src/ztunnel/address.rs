//! Workloads and services as `istio.workload.Address`.

use std::net::IpAddr;

use bytes::Bytes;
use ipnet::IpNet;
use mizzen_api::Protocol;
use mizzen_api::kubernetes::IpFamily;
use mizzen_api::security::spiffe_name;
use mizzen_collections::Text;
use mizzen_mesh::networks::{GatewayAddress, GatewayHost};
use mizzen_mesh::services::{Balancing, Membership, Routing, Service, ServiceKey};
use mizzen_mesh::workloads::{Tunnel, Workload};
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::google::protobuf::UInt32Value;
use mizzen_wire::istio::workload::load_balancing::{HealthPolicy, Mode, Scope};
use mizzen_wire::istio::workload::{self as proto, address, application_tunnel, gateway_address};

/// ztunnel assumes this one when none is given.
const DEFAULT_TRUST_DOMAIN: &str = "cluster.local";

pub(super) fn workload(
    context: &Context<'_>,
    mesh: &Mesh,
    uid: &Text,
    workload: &Workload,
) -> proto::Address {
    let trust_domain = context.one(mesh.config.trust_domain);
    let mut message = proto::Workload {
        uid: uid.into(),
        name: (&workload.name).into(),
        namespace: (&workload.namespace).into(),
        cluster_id: (&workload.cluster).into(),
        addresses: workload.addresses.iter().copied().map(octets).collect(),
        hostname: (&workload.hostname).into(),
        network: (&workload.network).into(),
        network_gateway: workload.network_gateway.as_deref().map(gateway),
        node: (&workload.node).into(),
        locality: workload.locality.as_ref().map(|locality| proto::Locality {
            region: (&locality.region).into(),
            zone: (&locality.zone).into(),
            subzone: (&locality.subzone).into(),
        }),
        trust_domain: if *trust_domain == DEFAULT_TRUST_DOMAIN {
            String::new()
        } else {
            trust_domain.into()
        },
        service_account: (&workload.service_account).into(),
        capacity: (workload.weight > 0).then_some(UInt32Value { value: workload.weight }),
        native_tunnel: workload.tunnel == Tunnel::Native,
        waypoint: workload.waypoint.as_deref().map(gateway),
        application_tunnel: workload.inbound_binding.map(|binding| {
            use application_tunnel::Protocol::{None, Proxy};
            let protocol = if binding.proxy_protocol { Proxy } else { None };
            proto::ApplicationTunnel { protocol: protocol.into(), port: binding.port.into() }
        }),
        services: workload.services.iter().map(port_list).collect(),
        authorization_policies: workload.authorizations.iter().map(String::from).collect(),
        ..proto::Workload::default()
    };
    if let Some(application) = &workload.application {
        message.set_workload_type(proto::WorkloadType::Pod);
        message.workload_name = (&application.workload_name).into();
        message.canonical_name = (&application.canonical_name).into();
        message.canonical_revision = (&application.canonical_revision).into();
    }
    if workload.tunnel == Tunnel::Nested {
        message.set_workload_type(proto::WorkloadType::Pod);
        let whole = |Membership { service: key, .. }: &Membership| {
            let ports = service_ports(context.get(mesh.services.all, key)?);
            Some((key.to_string(), proto::PortList { ports }))
        };
        message.services = workload.services.iter().filter_map(whole).collect();
    }
    if workload.tunnel != Tunnel::None {
        message.set_tunnel_protocol(proto::TunnelProtocol::Hbone);
    }
    if workload.unhealthy {
        message.set_status(proto::WorkloadStatus::Unhealthy);
    }
    if workload.shares_addresses {
        message.set_network_mode(proto::NetworkMode::HostNetwork);
    }
    proto::Address { r#type: Some(address::Type::Workload(message)) }
}

pub(super) fn service(
    context: &Context<'_>,
    mesh: &Mesh,
    key: &ServiceKey,
    service: &Service,
) -> proto::Address {
    let addresses = match &service.global {
        Some(all) => all.iter().map(|(network, range)| network_address(network, range)).collect(),
        None => {
            let network = context.one(mesh.networks.local);
            service.addresses.iter().map(|range| network_address(network, range)).collect()
        }
    };
    let mut subject_alt_names = Vec::from_iter(service.subject_alt_names.iter().map(String::from));
    if let Some(horizon) = mesh.horizon.filter(|_| service.is_global()) {
        let domain = context.one(mesh.config.trust_domain);
        let accounts = horizon.accounts(context, key);
        let identities = accounts.map(|(namespace, name)| spiffe_name(domain, namespace, name));
        subject_alt_names.extend(identities);
    }
    let ip_families = match *service.ip_families {
        [IpFamily::V4] => proto::IpFamilies::Ipv4Only,
        [IpFamily::V6] => proto::IpFamilies::Ipv6Only,
        [_, _] => proto::IpFamilies::Dual,
        _ => proto::IpFamilies::Automatic,
    };
    let message = proto::Service {
        name: (&service.origin.key.name).into(),
        namespace: (&key.namespace).into(),
        hostname: (&key.hostname).into(),
        addresses,
        ports: service_ports(service),
        subject_alt_names,
        waypoint: service
            .routing
            .waypoint
            .as_ref()
            .and_then(|waypoint| waypoint.address.as_deref())
            .map(gateway),
        load_balancing: load_balancing(&service.routing),
        ip_families: ip_families.into(),
        canonical: mesh.services.is_canonical(context, key, service),
        ingress_use_waypoint: service.routing.ingress_uses_waypoint,
    };
    proto::Address { r#type: Some(address::Type::Service(message)) }
}

fn network_address(network: &Text, range: &IpNet) -> proto::NetworkAddress {
    proto::NetworkAddress {
        network: network.into(),
        address: octets(range.addr()),
        length: (range.prefix_len() != range.max_prefix_len()).then_some(range.prefix_len().into()),
    }
}

fn service_ports(service: &Service) -> Vec<proto::Port> {
    let ports = service.ports.iter().map(|port| proto::Port {
        service_port: port.number.into(),
        target_port: port.target_number().into(),
        app_protocol: app_protocol(port.protocol).into(),
    });
    ports.collect()
}

pub(super) fn octets(address: IpAddr) -> Bytes {
    match address {
        IpAddr::V4(address) => Bytes::copy_from_slice(&address.octets()),
        IpAddr::V6(address) => Bytes::copy_from_slice(&address.octets()),
    }
}

fn port_list(membership: &Membership) -> (String, proto::PortList) {
    let ports = membership.ports.iter().map(|mapping| proto::Port {
        service_port: mapping.service_port.into(),
        target_port: mapping.target_port.into(),
        ..proto::Port::default()
    });
    (membership.service.to_string(), proto::PortList { ports: ports.collect() })
}

fn gateway(gateway: &GatewayAddress) -> proto::GatewayAddress {
    let destination = match &gateway.host {
        GatewayHost::Name { namespace, hostname } => {
            gateway_address::Destination::Hostname(proto::NamespacedHostname {
                namespace: namespace.into(),
                hostname: hostname.into(),
            })
        }
        GatewayHost::Ip { network, address } => {
            gateway_address::Destination::Address(proto::NetworkAddress {
                network: network.into(),
                address: octets(*address),
                length: None,
            })
        }
    };
    proto::GatewayAddress { destination: Some(destination), hbone_mtls_port: gateway.port.into() }
}

fn load_balancing(routing: &Routing) -> Option<proto::LoadBalancing> {
    let (mode, preference): (_, &[Scope]) = match routing.balancing {
        Balancing::Anywhere if !routing.includes_unready => return None,
        Balancing::Anywhere => (Mode::UnspecifiedMode, &[]),
        Balancing::PreferZone => (Mode::Failover, &[Scope::Network, Scope::Region, Scope::Zone]),
        Balancing::PreferNode => (
            Mode::Failover,
            &[Scope::Network, Scope::Region, Scope::Zone, Scope::Subzone, Scope::Node],
        ),
        Balancing::OnlyNode => (Mode::Strict, &[Scope::Node]),
        Balancing::Passthrough => (Mode::Passthrough, &[]),
    };
    let health =
        if routing.includes_unready { HealthPolicy::AllowAll } else { HealthPolicy::OnlyHealthy };
    Some(proto::LoadBalancing {
        routing_preference: preference.iter().map(|&scope| scope.into()).collect(),
        mode: mode.into(),
        health_policy: health.into(),
    })
}

fn app_protocol(protocol: Protocol) -> proto::AppProtocol {
    match protocol {
        Protocol::Http => proto::AppProtocol::Http11,
        Protocol::Http2 => proto::AppProtocol::Http2,
        Protocol::Grpc => proto::AppProtocol::Grpc,
        Protocol::Tls | Protocol::Https => proto::AppProtocol::Tls,
        Protocol::Tcp => proto::AppProtocol::Tcp,
        _ => proto::AppProtocol::Unknown,
    }
}
