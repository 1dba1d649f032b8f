//! What Kubernetes does around the proxies: which pod has an address, and where a Service's
//! address leads.

mod capture;
mod names;

use std::cell::OnceCell;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mizzen_api::kubernetes::{
    EndpointSlice, Phase, Pod, ProxyRole, Service, ServicePort, TargetPort, Transport,
};
use mizzen_api::names::{annotation, label};
use mizzen_api::networking::ServiceEntry;
use mizzen_api::security::spiffe_name;
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::Text;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;

pub(crate) use self::names::Resolved;
use crate::{Cause, HopKind};

/// Stands for any address that only the world outside knows. It is reserved for documentation.
pub(crate) const OUTSIDE: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 1));
/// Services that were never given an address get one from here on, in a range reserved for tests.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

pub(crate) struct Member {
    pub(crate) key: ObjectKey,
    /// As `namespace/name`, after its cluster if that is a remote one.
    pub(crate) name: String,
    pub(crate) pod: Arc<Pod>,
    /// [`HopKind::Pod`] for one with no proxy.
    pub(crate) proxy: HopKind,
    pub(crate) is_proxyless_grpc: bool,
    pub(crate) identity: Text,
}

pub(crate) struct Frontend {
    pub(crate) key: ObjectKey,
    pub(crate) service: Arc<Service>,
    /// Empty for a headless Service.
    pub(crate) addresses: Vec<IpAddr>,
    slices: Vec<Arc<EndpointSlice>>,
    /// For each port.
    backends: OnceCell<Vec<Vec<SocketAddr>>>,
}

#[derive(Default)]
pub(crate) struct Directory {
    /// The local cluster's, in order of key.
    pub(crate) pods: Vec<Member>,
    /// The same.
    pub(crate) services: Vec<Frontend>,
    /// The oldest first.
    pub(crate) entries: Vec<(ObjectKey, Arc<ServiceEntry>)>,
    /// The addresses of WorkloadEntries.
    pub(crate) machines: HashSet<IpAddr>,
    /// Those that have a pod or a Service.
    namespaces: HashSet<String>,
    pods_by_address: HashMap<IpAddr, usize>,
    /// Endpoints lead to these, but no name here does.
    remote_pods: HashMap<IpAddr, Member>,
    services_by_address: HashMap<IpAddr, usize>,
    pub(crate) domain_suffix: Text,
    derives_endpoints: bool,
}

impl Member {
    fn new(key: &ObjectKey, pod: &Arc<Pod>, trust_domain: &str) -> Self {
        let (labels, annotations) = (&pod.metadata.labels, &pod.metadata.annotations);
        let templates = annotations.get(annotation::INJECTION_TEMPLATES);
        let templates = || templates.into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let has_sidecar = annotations.get(annotation::INJECTION_STATUS).is_some()
            || labels.get(label::TLS_MODE).is_some_and(|mode| *mode == "istio")
            || !pod.proxy_environment.is_empty();
        let redirection = annotations.get(annotation::AMBIENT_REDIRECTION);
        let proxy = match pod.proxy_role {
            ProxyRole::Waypoint => HopKind::Waypoint,
            ProxyRole::Router => HopKind::Gateway,
            _ if templates().any(|name| name == "gateway") => HopKind::Gateway,
            _ if has_sidecar => HopKind::Sidecar,
            _ if redirection.is_some_and(|state| *state == "enabled") => HopKind::Ztunnel,
            _ => HopKind::Pod,
        };
        let account = if pod.service_account.is_empty() { "default" } else { &pod.service_account };
        Self {
            key: key.clone(),
            name: key.to_string(),
            pod: pod.clone(),
            proxy,
            is_proxyless_grpc: templates().any(|name| name.starts_with("grpc-")),
            identity: spiffe_name(trust_domain, &key.namespace, account).into(),
        }
    }

    /// That of the same family as `peer`, if it has one.
    pub(crate) fn address_for(&self, peer: IpAddr) -> IpAddr {
        let addresses = &self.pod.addresses;
        let alike = addresses.iter().find(|own| own.is_ipv4() == peer.is_ipv4());
        alike.or(addresses.first()).copied().unwrap_or(OUTSIDE)
    }

    pub(crate) fn has_address(&self, address: IpAddr) -> bool {
        address.is_loopback() || self.pod.addresses.contains(&address)
    }

    pub(crate) fn has_envoy(&self) -> bool {
        matches!(self.proxy, HopKind::Sidecar | HopKind::Gateway | HopKind::Waypoint)
            && !self.is_proxyless_grpc
    }
}

impl Frontend {
    pub(crate) fn cause(&self, field: &str) -> Option<Cause> {
        Some(Cause::new(self.key.of_kind(Kind::Service), field))
    }

    pub(crate) fn port(&self, number: u16) -> Option<usize> {
        let is_it = |port: &ServicePort| port.port == number && port.protocol == Transport::Tcp;
        self.service.spec.ports.iter().position(is_it)
    }

    pub(crate) fn selects(&self, member: &Member) -> bool {
        let selector = &self.service.spec.selector;
        member.key.namespace == self.key.namespace
            && !selector.is_empty()
            && member.pod.metadata.labels.includes(selector)
    }
}

impl Directory {
    pub(crate) fn new(pipeline: &Pipeline, settings: &Settings) -> Self {
        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let mut directory = Self {
            domain_suffix: settings.domain_suffix.clone(),
            derives_endpoints: settings.derives_endpoints,
            ..Self::default()
        };
        for (key, pod) in view.all(mesh.objects.pods) {
            if pod.phase != Phase::Live {
                continue;
            }
            let member = || Member::new(key, pod, mesh.config.trust_domain_of(&view, &key.cluster));
            if !settings.installation.is_local(key) {
                for &address in pod.addresses.iter().filter(|_| !pod.host_network) {
                    let name = format!("{}/{key}", key.cluster);
                    directory.remote_pods.insert(address, Member { name, ..member() });
                }
                continue;
            }
            let member = member();
            for &address in pod.addresses.iter().filter(|_| !pod.host_network || member.has_envoy())
            {
                directory.pods_by_address.insert(address, directory.pods.len());
            }
            directory.pods.push(member);
        }
        let mut slices = HashMap::<_, Vec<_>>::default();
        for (key, slice) in view.all(mesh.objects.endpoint_slices) {
            if let Some(service) = slice.metadata.labels.get(label::SERVICE_NAME) {
                slices.entry(key.sibling(service)).or_default().push(slice.clone());
            }
        }
        for (position, (key, service)) in view.all(mesh.objects.services).into_iter().enumerate() {
            let spec = &service.spec;
            let mut addresses = Vec::from_iter(spec.addresses());
            if addresses.is_empty() && !spec.is_headless() {
                addresses.push(Ipv4Addr::from(FIRST_STAND_IN.to_bits() + position as u32).into());
            }
            let public = service.load_balancer_addresses().iter().chain(&spec.external_ips);
            for address in addresses.iter().copied().chain(public.filter_map(|it| it.parse().ok()))
            {
                directory.services_by_address.insert(address, position);
            }
            directory.services.push(Frontend {
                key: key.clone(),
                service: service.clone(),
                addresses,
                slices: slices.remove(key).unwrap_or_default(),
                backends: OnceCell::new(),
            });
        }
        let keys = directory
            .pods
            .iter()
            .map(|it| &it.key)
            .chain(directory.services.iter().map(|it| &it.key));
        directory.namespaces = keys.map(|key| key.namespace.to_string()).collect();
        let machines = view.all(mesh.objects.workload_entries).into_iter();
        directory.machines = machines.filter_map(|(_, it)| it.spec.address.parse().ok()).collect();
        let entries = view.all(mesh.objects.service_entries).into_iter();
        directory.entries = entries.map(|(key, entry)| (key.clone(), entry.clone())).collect();
        directory.entries.sort_by_cached_key(|(_, entry)| entry.metadata.age());
        directory
    }

    pub(crate) fn pod_at(&self, address: IpAddr) -> Option<&Member> {
        let local = self.pods_by_address.get(&address).map(|&position| &self.pods[position]);
        local.or_else(|| self.remote_pods.get(&address))
    }

    pub(crate) fn service_at(&self, address: IpAddr) -> Option<&Frontend> {
        self.services_by_address.get(&address).map(|&position| &self.services[position])
    }

    pub(crate) fn pods_in(&self, namespace: &str) -> &[Member] {
        let start = self.pods.partition_point(|it| it.key.namespace.as_str() < namespace);
        let count = self.pods[start..].partition_point(|it| it.key.namespace == namespace);
        &self.pods[start..start + count]
    }

    pub(crate) fn service(&self, namespace: &str, name: &str) -> Option<&Frontend> {
        let order = |it: &Frontend| {
            (it.key.namespace.as_str(), it.key.name.as_str()).cmp(&(namespace, name))
        };
        self.services.binary_search_by(order).ok().map(|position| &self.services[position])
    }

    /// The ready endpoints behind the port at this position.
    pub(crate) fn backends<'a>(&self, frontend: &'a Frontend, port: usize) -> &'a [SocketAddr] {
        let spec = &frontend.service.spec;
        let of_slices = |port: &ServicePort| {
            let mut found = Vec::new();
            for slice in &frontend.slices {
                let number = slice.ports.iter().find(|it| it.name == port.name);
                let ready = slice.endpoints.iter().filter(|endpoint| endpoint.is_ready());
                let addresses = ready.filter_map(|it| it.addresses.first()?.parse::<IpAddr>().ok());
                found.extend(addresses.filter_map(|ip| Some(SocketAddr::new(ip, number?.port?))));
            }
            found
        };
        let of_pods = |port: &ServicePort| {
            let pods = self.pods_in(&frontend.key.namespace).iter();
            let pods = pods.filter(|it| frontend.selects(it)).map(|member| &member.pod);
            let ready = pods.filter(|pod| pod.ready || spec.publish_not_ready_addresses);
            Vec::from_iter(ready.filter_map(|pod| {
                let number = match port.target() {
                    TargetPort::Number(number) => number,
                    TargetPort::Name(name) => pod.port_named(&name)?,
                };
                Some(SocketAddr::new(*pod.addresses.first()?, number))
            }))
        };
        let is_derived = self.derives_endpoints && frontend.slices.is_empty();
        let of_port = |port| if is_derived { of_pods(port) } else { of_slices(port) };
        &frontend.backends.get_or_init(|| spec.ports.iter().map(of_port).collect())[port]
    }
}
