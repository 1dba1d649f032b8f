//! The workloads and services that every ztunnel is sent, indexed as it indexes them.

use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::IpNet;
use mizzen_api::ObjectKey;
use mizzen_api::security::spiffe_name;
use mizzen_translate::Pipeline;
use mizzen_wire::istio::workload::load_balancing::{HealthPolicy, Mode, Scope};
use mizzen_wire::istio::workload::{
    Address, NetworkMode, Port, Service, Workload, WorkloadStatus, address,
};

use super::authorizations::Authorizations;

#[derive(Default)]
pub(crate) struct State {
    workloads: Vec<Workload>,
    services: Vec<Service>,
    by_uid: HashMap<String, usize>,
    workloads_by_address: HashMap<IpAddr, Vec<usize>>,
    /// By `namespace/hostname`, as are `members`.
    by_name: HashMap<String, usize>,
    members: HashMap<String, Vec<usize>>,
    services_by_address: HashMap<IpAddr, Vec<(String, usize)>>,
    services_by_range: Vec<(IpNet, String, usize)>,
    pub(super) authorizations: Authorizations,
}

pub(super) fn ip(octets: &[u8]) -> Option<IpAddr> {
    let short = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    short.or(<[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// The one that was asked for, or else one of its family.
pub(super) fn address_of(workload: &Workload, asked: IpAddr) -> Option<IpAddr> {
    let addresses = workload.addresses.iter().filter_map(|octets| ip(octets));
    addresses.min_by_key(|own| (*own != asked, own.is_ipv4() != asked.is_ipv4()))
}

pub(super) fn identity_of(workload: &Workload) -> String {
    let Workload { trust_domain, namespace, service_account, .. } = workload;
    let domain = if trust_domain.is_empty() { "cluster.local" } else { trust_domain };
    let account = if service_account.is_empty() { "default" } else { service_account };
    spiffe_name(domain, namespace, account)
}

impl State {
    pub(crate) fn new(pipeline: &Pipeline) -> Self {
        let mut state = Self { authorizations: Authorizations::new(pipeline), ..Self::default() };
        for (name, resource) in pipeline.graph.view().all(pipeline.ztunnel.addresses) {
            match resource.decode::<Address>().ok().and_then(|address| address.r#type) {
                Some(address::Type::Workload(workload)) => state.add_workload(workload),
                Some(address::Type::Service(service)) => state.add_service(name, service),
                None => {}
            }
        }
        state
    }

    fn add_workload(&mut self, workload: Workload) {
        let position = self.workloads.len();
        self.by_uid.insert(workload.uid.clone(), position);
        if workload.network_mode() != NetworkMode::HostNetwork {
            for address in workload.addresses.iter().filter_map(|octets| ip(octets)) {
                self.workloads_by_address.entry(address).or_default().push(position);
            }
        }
        for service in workload.services.keys() {
            self.members.entry(service.clone()).or_default().push(position);
        }
        self.workloads.push(workload);
    }

    fn add_service(&mut self, name: &str, service: Service) {
        let position = self.services.len();
        self.by_name.insert(name.into(), position);
        for own in &service.addresses {
            let (Some(address), network) = (ip(&own.address), own.network.clone()) else {
                continue;
            };
            match own.length.and_then(|length| IpNet::new(address, length as u8).ok()) {
                Some(range) => self.services_by_range.push((range, network, position)),
                None => {
                    self.services_by_address.entry(address).or_default().push((network, position))
                }
            }
        }
        self.services.push(service);
    }

    pub(crate) fn of_pod(
        &self,
        ObjectKey { cluster, namespace, name }: &ObjectKey,
    ) -> Option<&Workload> {
        Some(&self.workloads[*self.by_uid.get(&format!("{cluster}//Pod/{namespace}/{name}"))?])
    }

    /// A pod prevails over an entry with its address.
    pub(super) fn workload_at(&self, network: &str, address: IpAddr) -> Option<&Workload> {
        let all = self.workloads_by_address.get(&address)?.iter().map(|&it| &self.workloads[it]);
        let rank = |it: &&Workload| {
            (it.uid.contains("//Pod/"), it.tunnel_protocol, it.status() == WorkloadStatus::Healthy)
        };
        all.filter(|workload| workload.network == network).max_by_key(rank)
    }

    pub(super) fn service(&self, namespace: &str, hostname: &str) -> Option<&Service> {
        Some(&self.services[*self.by_name.get(&format!("{namespace}/{hostname}"))?])
    }

    /// Those that have the address, or else a range around it, each with that range's length.
    pub(super) fn services_at(&self, network: &str, address: IpAddr) -> Vec<(u8, &Service)> {
        let exact = self.services_by_address.get(&address).into_iter().flatten();
        let exact = exact.filter(|(own, _)| own == network).map(|&(_, it)| (0, &self.services[it]));
        let mut found = Vec::from_iter(exact);
        if found.is_empty() {
            let around = self
                .services_by_range
                .iter()
                .filter(|(range, own, _)| own == network && range.contains(&address));
            found.extend(around.map(|(range, _, it)| (range.prefix_len(), &self.services[*it])));
        }
        found
    }

    /// Those that `client` chooses among, each with its weight and the port that it listens on.
    pub(super) fn endpoints(
        &self,
        service: &Service,
        port: u16,
        client: &Workload,
    ) -> Vec<(f64, (&Workload, u16))> {
        let name = format!("{}/{}", service.namespace, service.hostname);
        let target = |ports: &[Port]| {
            let own = ports.iter().find(|it| it.service_port == u32::from(port));
            own.map(|it| it.target_port as u16).filter(|&it| it != 0)
        };
        let balancing = service.load_balancing.clone().unwrap_or_default();
        let scopes = Vec::from_iter(balancing.routing_preference());
        let mut ranked = Vec::new();
        for workload in self.members.get(&name).into_iter().flatten().map(|&it| &self.workloads[it])
        {
            let is_usable = workload.status() == WorkloadStatus::Healthy
                || balancing.health_policy() == HealthPolicy::AllowAll;
            let rank = scopes
                .iter()
                .take_while(|&&scope| place(client, scope) == place(workload, scope))
                .count();
            let rank = if balancing.mode() == Mode::UnspecifiedMode { 0 } else { rank };
            if let Some(port) = target(&workload.services[&name].ports).or(target(&service.ports))
                && is_usable
                && (balancing.mode() != Mode::Strict || rank == scopes.len())
            {
                ranked.push((rank, workload, port));
            }
        }
        let best = ranked.iter().map(|&(rank, ..)| rank).max();
        let nearest = ranked.into_iter().filter(|&(rank, ..)| Some(rank) == best);
        nearest
            .map(|(_, it, port)| (it.capacity.map_or(1, |it| it.value).into(), (it, port)))
            .collect()
    }
}

fn place(workload: &Workload, scope: Scope) -> &str {
    match (scope, &workload.locality) {
        (Scope::Region, Some(locality)) => &locality.region,
        (Scope::Zone, Some(locality)) => &locality.zone,
        (Scope::Subzone, Some(locality)) => &locality.subzone,
        (Scope::Node, _) => &workload.node,
        (Scope::Cluster, _) => &workload.cluster_id,
        (Scope::Network, _) => &workload.network,
        _ => "",
    }
}
