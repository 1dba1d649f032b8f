//! Which outbound listeners a scope's services get.

use std::collections::hash_map::Entry;
use std::net::IpAddr;

use foldhash::HashMap;
use mizzen_api::Protocol;
use mizzen_api::networking::CaptureMode;
use mizzen_collections::{Text, text};
use mizzen_mesh::Context;
use mizzen_mesh::destination_rules::ClientRules;
use mizzen_mesh::proxies::IpMode;
use mizzen_mesh::registry::{
    AddressView, Port, Registry, Resolution, Service, UNSPECIFIED_ADDRESS,
};
use mizzen_mesh::routes::Client;
use mizzen_mesh::scopes::{Egress, Scope};

use super::condition::Condition;
use super::connection_manager::HttpStyle;
use super::draft::{Admission, Draft};
use super::lanes::Handling;
use super::options::Options;
use super::outbound::{Action, Chain};
use super::socket;
use super::stream_routes::{Stream, StreamRoutes, dynamic_host};
use crate::envoy::filters::istio::Direction;

/// All that decides one audience's outbound listeners.
pub(super) struct Planner<'a, 'b> {
    pub context: &'b Context<'a>,
    pub registry: Registry,
    pub options: &'b Options,
    pub scope: &'b Scope,
    pub rules: ClientRules<'a, 'b>,
    pub client: Client<'b>,
    pub dns_domain: &'b Text,
    pub view: AddressView,
    pub wildcards: Vec<Text>,
}

type Drafts = HashMap<(Text, u16), Draft>;

/// Where a service port is wanted. Without addresses, the port's protocol chooses them.
#[derive(Clone)]
struct Placement {
    addresses: Vec<Text>,
    binds: bool,
    is_instance: bool,
}

impl Planner<'_, '_> {
    /// In order of address and port.
    pub(super) fn drafts(&self) -> Vec<Draft> {
        let mut drafts = Drafts::default();
        for egress in &self.scope.egress {
            self.add_egress(&mut drafts, egress);
        }
        let mut drafts = Vec::from_iter(drafts.into_values());
        drafts.sort_unstable_by(|left, right| {
            (&left.addresses[0], left.port).cmp(&(&right.addresses[0], right.port))
        });
        drafts
    }

    fn add_egress(&self, drafts: &mut Drafts, Egress { listener, services, routes }: &Egress) {
        let binds = !self.options.is_intercepted()
            || listener.capture_mode == CaptureMode::None
            || socket::is_unix(&listener.bind);
        let addresses = match listener.bind.is_empty() {
            false => vec![listener.bind.clone()],
            true if binds => socket::loopbacks(self.view.ip_mode),
            true => Vec::new(),
        };
        let placement = Placement { addresses, binds, is_instance: false };
        let routes = StreamRoutes::new(routes);
        let services = services.iter().filter(|service| service.resolution != Resolution::Alias);
        if let Some(own) = &listener.port {
            let port = socket::port(own.number, own.name.clone(), own.application_protocol());
            for service in services.filter(|_| self.is_available(&placement, &port)) {
                self.add(drafts, &routes, service, &port, &placement);
            }
            return;
        }
        drafts.values_mut().for_each(|draft| draft.is_closed = true);
        for service in services {
            for port in service.ports.iter().filter(|port| self.is_available(&placement, port)) {
                match self.instances(service, port, &placement) {
                    Some(instances) => {
                        instances.iter().for_each(|at| self.add(drafts, &routes, service, port, at))
                    }
                    None => self.add(drafts, &routes, service, port, &placement),
                }
            }
        }
    }

    fn is_available(&self, placement: &Placement, port: &Port) -> bool {
        let is_on_wildcard = match placement.addresses.first() {
            Some(address) => *address == self.wildcards[0],
            None => Handling::of(port.protocol) == Handling::Http,
        };
        port.protocol != Protocol::Udp
            && (!placement.binds || self.options.may_bind(port.number))
            && !(is_on_wildcard && self.options.is_reserved_port(port.number))
    }

    /// Without a Host header, only the endpoints' addresses mark a headless service's traffic.
    fn instances(
        &self,
        service: &Service,
        port: &Port,
        placement: &Placement,
    ) -> Option<Vec<Placement>> {
        if service.resolution != Resolution::Passthrough
            || !placement.addresses.is_empty()
            || Handling::of(port.protocol) == Handling::Http
            || *service.address_for(&self.view) != UNSPECIFIED_ADDRESS
        {
            return None;
        }
        let endpoints = self.registry.endpoints_of_port(self.context, service, port);
        if endpoints.is_empty() && !service.is_kubernetes() && service.selector.is_empty() {
            return None;
        }
        let addresses =
            endpoints.into_iter().map(|(endpoint, _)| &endpoint.addresses).filter(|addresses| {
                !addresses.is_empty()
                    && addresses.iter().all(|address| address.parse::<IpAddr>().is_ok())
            });
        Some(
            addresses
                .map(|addresses| Placement {
                    addresses: addresses.to_vec(),
                    binds: false,
                    is_instance: true,
                })
                .collect(),
        )
    }

    /// The addresses that a service's TCP arrives for, or the wildcard and the ranges if it has those.
    fn addresses_of(&self, service: &Service) -> (Vec<Text>, Vec<Text>) {
        let mut addresses = vec![service.address_for(&self.view).clone()];
        addresses.extend(service.addresses_for(&self.view).into_iter().skip(1).cloned());
        if !service.is_kubernetes() && addresses[0] == UNSPECIFIED_ADDRESS {
            addresses[0] = self.wildcards[0].clone();
            addresses.extend(self.wildcards.get(1).cloned());
        }
        match addresses[0].contains('/') {
            true => (self.wildcards.clone(), addresses),
            false => (addresses, Vec::new()),
        }
    }

    fn add(
        &self,
        drafts: &mut Drafts,
        routes: &StreamRoutes<'_>,
        service: &Service,
        port: &Port,
        placement: &Placement,
    ) {
        let handling = Handling::of(port.protocol);
        let (addresses, subnets) = match handling {
            _ if !placement.addresses.is_empty() => (placement.addresses.clone(), Vec::new()),
            Handling::Http => (self.wildcards.clone(), Vec::new()),
            _ => self.addresses_of(service),
        };
        let mut place = drafts.entry((addresses[0].clone(), port.number));
        let mut replaces = true;
        if let Entry::Occupied(existing) = &mut place {
            let existing = existing.get_mut();
            existing.is_instance &= placement.is_instance;
            match existing.admits(port.protocol) {
                Admission::Refused => return,
                admission => replaces = admission == Admission::Replaces,
            }
        }

        let is_on_wildcard = addresses[0] == self.wildcards[0];
        let mut chains = Vec::new();
        if handling != Handling::Http {
            let is_anonymous = self.is_anonymous(service, is_on_wildcard);
            chains = self.stream_chains(routes, &Stream { service, port, subnets, is_anonymous });
        }
        // On the wildcard address, other services' traffic arrives too and may not be HTTP.
        let sniffs_http = match handling {
            Handling::Http => is_on_wildcard && port.protocol != Protocol::HttpProxy,
            other => other == Handling::Sniffed,
        };
        if handling != Handling::Tcp {
            let routes = match port.number {
                0 => addresses[0].clone(),
                number if handling == Handling::Sniffed && !is_on_wildcard => {
                    text!("{}:{number}", service.hostname)
                }
                number => text!("{number}"),
            };
            let style = HttpStyle {
                dynamic_host: dynamic_host(service),
                ..HttpStyle::new(Direction::Outbound, port.protocol)
            };
            chains.push(Chain {
                condition: Condition { sniffs_http, ..Condition::default() },
                origin: service.origin.clone(),
                named: None,
                action: Action::Http { routes, style },
            });
        }

        match place {
            Entry::Occupied(existing) if !replaces => existing.into_mut().merge(chains, handling),
            place => {
                let protocol = if sniffs_http { Protocol::Unknown } else { port.protocol };
                let mut draft = Draft::new(addresses, port.number, protocol, chains);
                (draft.binds, draft.is_instance) = (placement.binds, placement.is_instance);
                place.insert_entry(draft);
            }
        }
    }

    fn is_anonymous(&self, service: &Service, is_on_wildcard: bool) -> bool {
        let address = service.address_for(&self.view);
        let follows_family = !service.is_kubernetes() || self.view.ip_mode != IpMode::V6;
        let has_none =
            *address == self.wildcards[0] || (*address == UNSPECIFIED_ADDRESS && follows_family);
        address.contains('/') || (has_none && is_on_wildcard)
    }
}
