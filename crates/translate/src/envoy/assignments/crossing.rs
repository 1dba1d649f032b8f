//! Endpoints on other networks, which a client sees as the gateways into those networks.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mizzen_api::{Diagnostic, Proxies};
use mizzen_collections::{Shared, Text, text};
use mizzen_mesh::Context;
use mizzen_mesh::networks::{Entrance, Entrances};
use mizzen_mesh::proxies::{IpMode, ProxyKind, ProxyTraits};
use mizzen_mesh::registry::{Endpoint, EndpointWorkload, Health};
use mizzen_mesh::waypoints::Crossing;

use super::detour::Way;
use super::spec::{AssignmentSpec, Member};

/// What of a proxy decides which gateways it goes through.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Vantage {
    network: Text,
    ip_mode: IpMode,
    is_sidecar: bool,
    /// Present if ambient mode spans networks.
    crossing: Option<Crossing>,
}

enum Passage<'a> {
    Direct,
    /// With none, the network has gateways that this proxy cannot use.
    Through(Vec<&'a Entrance>),
}

impl Vantage {
    pub(super) fn of(traits: &ProxyTraits) -> Self {
        Self {
            network: traits.network.clone(),
            ip_mode: traits.ip_mode,
            is_sidecar: traits.kind == ProxyKind::Sidecar,
            crossing: traits.passage.crossing,
        }
    }

    /// Whether it enters gateways by HBONE. It then keeps to its network even if none has a gateway.
    pub(super) fn tunnels(&self) -> bool {
        matches!(self.crossing, Some(Crossing::Nested | Crossing::Closed))
    }

    /// A network with no gateway is taken to be in reach, except where ambient mode spans networks.
    /// A proxy on no network goes through every network's gateways.
    fn passage<'a>(
        &self,
        context: &Context<'a>,
        [entrances, named]: [Entrances; 2],
        EndpointWorkload { network, cluster, .. }: &EndpointWorkload,
    ) -> Passage<'a> {
        if network.is_empty() || *network == self.network {
            return Passage::Direct;
        }
        let is_usable = |gateway: &&Entrance| match self.tunnels() {
            true => gateway.hbone_port != 0,
            false => gateway.port != 0 || !self.is_sidecar,
        };
        let mut gateways = entrances.toward(context, network, cluster);
        gateways.retain(is_usable);
        let is_shut = |crossing| crossing == Crossing::Closed || gateways.is_empty();
        if !self.network.is_empty() && self.crossing.is_some_and(is_shut) {
            return Passage::Through(Vec::new());
        }
        // While a gateway's name does not resolve, its pods' addresses could be others' here.
        if gateways.is_empty() && !named.toward(context, network, cluster).iter().any(is_usable) {
            return Passage::Direct;
        }
        gateways.retain(|gateway| self.can_dial(&gateway.address));
        for gateway in gateways.iter().filter(|gateway| gateway.port == 0 && !self.tunnels()) {
            let message =
                "it accepts only HBONE, so routers' requests through it fail, as with istiod";
            let subject = text!("the network gateway {}", gateway.address);
            context.report(Diagnostic::warning(subject, "", message).only_for(Proxies::Envoy));
        }
        Passage::Through(gateways)
    }

    fn can_dial(&self, address: &str) -> bool {
        match address.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(IpAddr::V4(_)) => self.ip_mode.has_ipv4(),
            Ok(IpAddr::V6(_)) => self.ip_mode.has_ipv6(),
            Err(_) => self.ip_mode == IpMode::Dual,
        }
    }
}

impl AssignmentSpec {
    /// Puts gateways in the place of the members behind them. In each locality a gateway weighs as
    /// much as its share of those members. `named` has the gateways that have not resolved too.
    pub(super) fn across_networks(
        &self,
        context: &Context<'_>,
        [entrances, named]: [Entrances; 2],
        mut members: Vec<Member>,
    ) -> Vec<Member> {
        let vantage = self.sight.vantage.as_ref();
        let scale = |vantage: &Vantage| {
            let is_divided = vantage.tunnels() || *context.one(named.exist);
            entrances.scale(context).or(is_divided.then_some(1))
        };
        let Some((vantage, scale)) = vantage.and_then(|it| Some((it, scale(it)?))) else {
            members.retain(|member| !member.endpoint.addresses.is_empty());
            return members;
        };
        let mut passages = BTreeMap::new();
        let mut shares = BTreeMap::<(Text, &Entrance), Member>::new();
        for member in &mut members {
            let workload = member.endpoint.workload.clone();
            let passage = passages
                .entry((workload.network.clone(), workload.cluster.clone()))
                .or_insert_with(|| vantage.passage(context, [entrances, named], &workload));
            member.weight = member.weight.saturating_mul(scale);
            let Passage::Through(gateways) = passage else {
                // Once there are gateways, istiod leaves Unix sockets out too.
                member.is_listed = member.port != 0 && !member.endpoint.addresses.is_empty();
                continue;
            };
            member.is_listed = false;
            // A gateway finds the service by the server name in the mesh's TLS.
            let is_detour = matches!(self.way.as_deref(), Some(Way::ToWaypoint(..)));
            if vantage.tunnels() || (member.is_mutual() && !is_detour) {
                for &gateway in gateways.iter() {
                    let share = shares
                        .entry((workload.locality_path.clone(), gateway))
                        .or_insert_with(|| stand_in(gateway, &workload, vantage.tunnels()));
                    share.weight =
                        share.weight.saturating_add(member.weight / gateways.len() as u32);
                }
            }
        }
        members.extend(shares.into_values());
        members
    }
}

/// A gateway in the locality of a workload behind it, with no weight yet.
fn stand_in(gateway: &Entrance, behind: &EndpointWorkload, is_nested: bool) -> Member {
    let endpoint = Endpoint {
        addresses: [gateway.address.clone()].into(),
        health: Health::Unchecked,
        dns_name: None,
        workload: Shared::new(behind.seen_through(gateway)),
    };
    let port = if is_nested { gateway.hbone_port } else { gateway.port };
    Member { endpoint, port, uses_mutual_tls: !is_nested, weight: 0, is_listed: true, is_nested }
}
