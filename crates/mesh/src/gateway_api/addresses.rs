//! The Services in front of a Gateway's proxies, and the addresses that they give it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use mizzen_api::ObjectKey;
use mizzen_api::gateway::{AddressType, Gateway, GatewayAddress, Role};
use mizzen_api::kubernetes::ServiceType;
use mizzen_api::names::{annotation, label};
use mizzen_collections::Text;

use super::Converter;
use super::verdicts::Fault;
use crate::Context;
use crate::registry::{Service, UNSPECIFIED_ADDRESS};
use crate::services::ServiceKey;

/// The API server refuses a whole status that has more.
const MOST_ADDRESSES: usize = 16;

/// Where a Gateway's proxies are found.
#[derive(Debug, PartialEq)]
pub(super) struct Backing {
    /// Hosts of the Gateway's namespace.
    pub(super) services: Vec<Text>,
    /// Empty if they may have any.
    pub(super) service_account: Text,
    pub(super) fault: Option<Fault>,
    /// Which address stands in for an external one. Absent for both kinds.
    inner_address: Option<AddressType>,
}

/// What the Services offer on the ports of some listeners.
#[derive(Default)]
pub(super) struct Assignment {
    external: BTreeSet<Text>,
    inner_addresses: BTreeSet<Text>,
    inner_hosts: BTreeSet<Text>,
    problems: BTreeSet<String>,
    /// Whether some problem will not pass by itself.
    is_unusable: bool,
}

impl Converter {
    pub(super) fn backing(&self, key: &ObjectKey, gateway: &Gateway, role: Role) -> Backing {
        let annotations = &gateway.metadata.annotations;
        let inner_address = match annotations.get(annotation::ADDRESS_TYPE).map(Text::as_str) {
            Some("IPAddress") => Some(AddressType::Ip),
            Some("Hostname") => Some(AddressType::Hostname),
            None if !role.ends_tunnels() => Some(AddressType::Hostname),
            _ => None,
        };
        if gateway.is_managed() {
            let services = vec![self.service_host(&key.sibling(&gateway.deployment_name(role)))];
            let service_account = gateway.service_account(role);
            return Backing { services, service_account, fault: None, inner_address };
        }
        let addresses = &gateway.spec.addresses;
        let named = addresses.iter().filter(|address| address.r#type == AddressType::Hostname);
        let services = Vec::from_iter(named.map(|GatewayAddress { value, .. }| {
            if value.contains('.') { value.clone() } else { self.service_host(&key.sibling(value)) }
        }));
        let fault = if services.len() < addresses.len() {
            let message = "only one IPAddress, or any number of Hostnames, can be served";
            Some(Fault::new("UnsupportedAddress", message))
        } else {
            let message = format!("{} is only for deployed Gateways", annotation::SERVICE_TYPE);
            annotations
                .get(annotation::SERVICE_TYPE)
                .map(|_| Fault::new("DeprecatedField", message))
        };
        Backing { services, service_account: Text::default(), fault, inner_address }
    }

    pub(super) fn assignment(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        backing: &Backing,
        ports: &BTreeSet<u16>,
    ) -> Assignment {
        let mut found = Assignment::default();
        for hostname in &backing.services {
            let key = ServiceKey { namespace: namespace.clone(), hostname: hostname.clone() };
            match self.sources.registry.service(context, &key) {
                Some(service) => self.assign(context, service, ports, &mut found),
                None => {
                    found.refuse(format!("{hostname} is no service of the namespace {namespace}"))
                }
            }
        }
        found
    }

    fn assign(
        &self,
        context: &Context<'_>,
        service: &Service,
        ports: &BTreeSet<u16>,
        found: &mut Assignment,
    ) {
        let host = &service.hostname;
        // Each is a port of the service, with one that an endpoint listens on for it.
        let mut served = BTreeSet::new();
        for port in &service.ports {
            let endpoints = self.sources.registry.endpoints_of_port(context, service, port);
            served.extend(endpoints.into_iter().map(|(_, target)| (port.number, target)));
        }
        for &port in ports {
            let is_deployed = service.labels.get(label::GATEWAY_MANAGED).is_some();
            if served.iter().any(|&(own, _)| own == port) {
                self.add_addresses(context, service, found);
            } else if served.is_empty() {
                found.problems.insert(format!("{host} has no endpoints"));
            } else if let Some((own, _)) = served.iter().find(|&&(_, target)| target == port) {
                found.refuse(format!("{port} is a target port of {host}, whose own port is {own}"));
            } else if !is_deployed || service.port(port).is_none() {
                // On a port of a deployed Service, the endpoints can only be late.
                found.refuse(format!("{host} has no endpoints on port {port}"));
            }
        }
    }

    fn add_addresses(&self, context: &Context<'_>, service: &Service, found: &mut Assignment) {
        let inner = service.cluster_addresses.iter().chain([&service.default_address]);
        found.inner_addresses.extend(inner.filter(|it| **it != UNSPECIFIED_ADDRESS).cloned());
        let object = context.get(self.sources.objects.services, &service.origin.key);
        if let Some(object) = object.filter(|_| service.is_kubernetes()) {
            let is_balanced = object.spec.r#type == ServiceType::LoadBalancer;
            let external = Vec::from_iter(object.external_addresses().cloned());
            if is_balanced && external.is_empty() {
                found.problems.insert(format!("{} has no load balancer yet", service.hostname));
                return;
            }
            found.external.extend(external);
        }
        found.inner_hosts.insert(service.hostname.clone());
    }
}

impl Assignment {
    /// Why the listeners cannot be reached.
    pub(super) fn fault(&self, backing: &Backing) -> Option<Fault> {
        if backing.services.is_empty() {
            return Some(Fault::new("UnsupportedAddress", "none of its addresses can be served"));
        }
        let reason = if self.is_unusable { "AddressNotUsable" } else { "AddressNotAssigned" };
        let problems = Vec::from_iter(self.problems.iter().map(String::as_str));
        (!problems.is_empty()).then(|| Fault::new(reason, problems.join("; ")))
    }

    pub(super) fn addresses(self, backing: &Backing) -> Vec<GatewayAddress> {
        let wants = |kind| {
            self.external.is_empty() && backing.inner_address.is_none_or(|only| only == kind)
        };
        let addresses = self.inner_addresses.iter().filter(|_| wants(AddressType::Ip));
        let hosts = self.inner_hosts.iter().filter(|_| wants(AddressType::Hostname));
        let typed = |value: &Text| GatewayAddress {
            r#type: value.parse::<IpAddr>().map_or(AddressType::Hostname, |_| AddressType::Ip),
            value: value.clone(),
        };
        self.external.iter().chain(addresses).chain(hosts).take(MOST_ADDRESSES).map(typed).collect()
    }

    fn refuse(&mut self, problem: String) {
        self.problems.insert(problem);
        self.is_unusable = true;
    }
}
