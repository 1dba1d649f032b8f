//! A Kubernetes Service.

use std::net::IpAddr;

use mizzen_collections::{Labels, Shared, Text};
use serde::{Deserialize, Deserializer};

use super::Transport;
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata, Protocol};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Service {
    #[serde(deserialize_with = "crate::metadata::slim")]
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: ServiceSpec,
    #[serde(default, rename = "status", deserialize_with = "load_balancer")]
    load_balancer: Box<[Text]>,
}

impl Service {
    /// Each is an IP address or else a host name.
    pub fn load_balancer_addresses(&self) -> &[Text] {
        &self.load_balancer
    }

    /// Where it is reached from outside its cluster: at its load balancer and its external IPs.
    pub fn external_addresses(&self) -> impl Iterator<Item = &Text> {
        let is_balanced = self.spec.r#type == ServiceType::LoadBalancer;
        self.load_balancer.iter().filter(move |_| is_balanced).chain(&self.spec.external_ips)
    }

    pub(crate) fn succeed(&mut self, stored: &Self) {
        let (own, old) = (&mut self.spec, &stored.spec);
        if own.r#type != ServiceType::ExternalName && own.cluster_ips.is_empty() {
            if own.cluster_ip.is_empty() || own.cluster_ip == old.cluster_ip {
                own.cluster_ip = old.cluster_ip.clone();
                own.cluster_ips = old.cluster_ips.clone();
            }
            if own.ip_families.is_empty() {
                own.ip_families = old.ip_families.clone();
            }
        }
        if own.r#type == ServiceType::LoadBalancer {
            self.load_balancer = stored.load_balancer.clone();
        }
    }
}

/// Reads the annotation that picks the nodes at which a NodePort Service is a network's gateway.
pub fn parse_node_selector(written: &str) -> serde_json::Result<Labels> {
    if written.is_empty() { Ok(Labels::default()) } else { serde_json::from_str(written) }
}

fn load_balancer<'de, D: Deserializer<'de>>(status: D) -> Result<Box<[Text]>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        load_balancer: Balancer,
    }

    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Balancer {
        ingress: Vec<Ingress>,
    }

    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Ingress {
        ip: Text,
        hostname: Text,
    }

    let ingress = Option::<Status>::deserialize(status)?.unwrap_or_default().load_balancer.ingress;
    let address = |it: Ingress| [it.ip, it.hostname].into_iter().find(|own| !own.is_empty());
    Ok(ingress.into_iter().filter_map(address).collect())
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    pub r#type: ServiceType,
    pub selector: Labels,
    pub ports: Shared<Box<[ServicePort]>>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Text,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Box<[Text]>,
    external_name: Text,
    #[serde(rename = "externalIPs")]
    pub external_ips: Box<[Text]>,
    pub ip_families: Vec<IpFamily>,
    pub internal_traffic_policy: TrafficPolicy,
    pub traffic_distribution: Text,
    pub publish_not_ready_addresses: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP", alias = "")]
    ClusterIp,
    NodePort,
    LoadBalancer,
    ExternalName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum IpFamily {
    #[serde(rename = "IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    V6,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum TrafficPolicy {
    #[default]
    Cluster,
    Local,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServicePort {
    #[serde(default)]
    pub name: Text,
    pub port: u16,
    /// Zero if it has none.
    #[serde(default)]
    pub node_port: u16,
    target_port: Option<TargetPort>,
    #[serde(default)]
    pub protocol: Transport,
    app_protocol: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(untagged, expecting = "expected a port number or name")]
pub enum TargetPort {
    Number(u16),
    Name(Text),
}

impl ServicePort {
    pub fn target(&self) -> TargetPort {
        match &self.target_port {
            None | Some(TargetPort::Number(0)) => TargetPort::Number(self.port),
            Some(TargetPort::Name(name)) if name.is_empty() => TargetPort::Number(self.port),
            Some(target) => target.clone(),
        }
    }

    pub fn application_protocol(&self) -> Protocol {
        if self.protocol == Transport::Udp {
            return Protocol::Udp;
        }
        Protocol::infer(self.app_protocol.as_ref().unwrap_or(&self.name), self.port)
    }
}

impl ServiceSpec {
    /// Empty for a headless Service, and for one that was never given an address.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.written_addresses().iter().filter_map(|address| address.parse().ok())
    }

    pub fn is_headless(&self) -> bool {
        self.cluster_ip == "None"
    }

    /// The host that an ExternalName Service stands for.
    pub fn alias_target(&self) -> Option<&Text> {
        Some(&self.external_name)
            .filter(|name| self.r#type == ServiceType::ExternalName && !name.is_empty())
    }

    fn written_addresses(&self) -> &[Text] {
        if self.cluster_ips.is_empty() {
            std::slice::from_ref(&self.cluster_ip)
        } else {
            &self.cluster_ips
        }
    }
}

impl Shape for Service {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        let spec = &mut self.spec;
        let is_valid = |address: &&Text| {
            matches!(address.as_str(), "" | "None") || address.parse::<IpAddr>().is_ok()
        };
        if let Some(address) = spec.written_addresses().iter().find(|address| !is_valid(address)) {
            let field =
                if spec.cluster_ips.is_empty() { "spec.clusterIP" } else { "spec.clusterIPs" };
            return Err(faults.fatal(field, format!("{address:?} is not an IP address")));
        }
        if spec.ip_families.is_empty() {
            let family =
                |address: IpAddr| if address.is_ipv4() { IpFamily::V4 } else { IpFamily::V6 };
            spec.ip_families = spec.addresses().map(family).collect();
        }
        if spec.ip_families.is_empty() {
            spec.ip_families.push(IpFamily::V4);
            // With nothing to tie it to a family, the API server gives a Service both.
            if spec.is_headless() && spec.selector.is_empty() {
                spec.ip_families.push(IpFamily::V6);
            }
        }
        Ok(())
    }
}
