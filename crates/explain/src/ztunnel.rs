//! What a ztunnel does with a connection, by the addresses and authorizations that it is sent.

mod authorizations;
mod state;

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use mizzen_translate::envoy::naming::HBONE_PORT;
use mizzen_wire::istio::workload::gateway_address::Destination;
use mizzen_wire::istio::workload::load_balancing::Mode;
use mizzen_wire::istio::workload::{GatewayAddress, Service, TunnelProtocol, Workload};

pub(crate) use self::state::State;
use self::state::{address_of, identity_of};
use crate::HopKind;
use crate::condition::{Form, Pattern, Question};
use crate::directory::Member;
use crate::flow::{Ending, Flow, Layer, Step, Tls};
use crate::merge::ENDPOINT;
use crate::walk::Walk;

/// Where ztunnel listens in each pod.
const OWN_PORTS: [u16; 3] = [15001, 15006, HBONE_PORT];

/// The ztunnel of a client.
struct Outbound<'a> {
    walk: &'a Walk<'a>,
    state: &'a State,
    client: &'a Member,
    own: &'a Workload,
}

impl<'a> Walk<'a> {
    pub(crate) fn ztunnel(&self) -> &'a State {
        self.session.ztunnel.get_or_init(|| State::new(self.session.pipeline))
    }

    fn start_ztunnel(&self, member: &Member, flow: &mut Flow) -> Step<&'a Workload> {
        self.pass(flow)?;
        flow.enter(HopKind::Ztunnel, &member.name);
        let unknown = || {
            Ending::unknown(format!("ztunnel is not told of {}, which has no address", member.name))
        };
        self.ztunnel().of_pod(&member.key).ok_or_else(unknown)
    }

    pub(crate) fn leave_ztunnel(&self, client: &'a Member, flow: &mut Flow) -> Step {
        let own = self.start_ztunnel(client, flow)?;
        Outbound { walk: self, state: self.ztunnel(), client, own }.route(flow)
    }

    pub(crate) fn enter_ztunnel(&self, server: &'a Member, flow: &mut Flow) -> Step {
        let own = self.start_ztunnel(server, flow)?;
        if flow.destination.port() == HBONE_PORT {
            let [.., Layer::Connect(target), Layer::Tls(tls)] = &flow.layers[..] else {
                return Err(Ending::fail("that port takes only HBONE tunnels"));
            };
            let (target, tls) = (*target, tls.clone());
            tls.verify(&server.identity)?;
            if own.application_tunnel.is_some() || !server.has_address(target.ip()) {
                return Err(Ending::unknown("it goes to a waypoint that is not Istio's"));
            }
            flow.layers.truncate(flow.layers.len() - 2);
            (flow.destination, flow.seen.identity) = (target, tls.identity.clone());
        }
        if OWN_PORTS.contains(&flow.destination.port()) {
            return Err(Ending::fail("that port is ztunnel's own"));
        }
        self.note_mtls(server, flow);
        self.authorize(server, own, flow)?;
        self.deliver(server, flow)
    }
}

impl<'a> Outbound<'a> {
    fn route(&self, flow: &mut Flow) -> Step {
        let (network, address) = (&self.own.network, flow.destination.ip());
        if let Some(workload) = self.state.workload_at(network, address) {
            return match &workload.waypoint {
                Some(waypoint) => self.to_waypoint(waypoint, flow),
                None => self.to_workload(workload, &[], flow),
            };
        }
        let Some(service) = self.service_at(address) else { return self.pass_through(flow) };
        let port = flow.destination.port();
        flow.note("service", || format!("{}:{port}", service.hostname));
        if let Some(waypoint) = &service.waypoint {
            return self.to_waypoint(waypoint, flow);
        }
        if service.load_balancing.as_ref().is_some_and(|it| it.mode() == Mode::Passthrough) {
            return self.pass_through(flow);
        }
        self.balance(service, port, flow, |workload, port, flow| {
            flow.destination.set_port(port);
            self.to_workload(workload, &service.subject_alt_names, flow)
        })
    }

    fn service_at(&self, address: IpAddr) -> Option<&'a Service> {
        let rivals = self.state.services_at(&self.own.network, address);
        self.walk.asked.borrow_mut().extend((rivals.len() > 1).then_some(Question::Namespace));
        let rank = |&(length, it): &(u8, &Service)| {
            (it.namespace == self.own.namespace, length, it.canonical)
        };
        rivals.into_iter().max_by_key(rank).map(|(_, service)| service)
    }

    fn pass_through(&self, flow: &mut Flow) -> Step {
        flow.note("tls", || "none added".into());
        self.walk.send(flow)
    }

    fn balance(
        &self,
        service: &Service,
        port: u16,
        flow: &mut Flow,
        step: impl Fn(&Workload, u16, &mut Flow) -> Step,
    ) -> Step {
        let host = &service.hostname;
        if service.ports.iter().all(|own| own.service_port != u32::from(port)) {
            return Err(Ending::fail(format!("{host} has no port {port}")));
        }
        let goes_by_place =
            service.load_balancing.as_ref().is_some_and(|it| !it.routing_preference.is_empty());
        self.walk.asked.borrow_mut().extend(goes_by_place.then_some(Question::Place));
        let choices = self.state.endpoints(service, port, self.own);
        if choices.is_empty() {
            return Err(Ending::fail(format!("{host} has no healthy endpoint")));
        }
        let peer = flow.destination.ip();
        let place =
            |&(workload, port): &(&Workload, u16)| Some((address_of(workload, peer)?, port).into());
        self.walk
            .split_among(flow, choices, place, |(workload, port), flow| step(workload, port, flow))
    }

    fn to_waypoint(&self, waypoint: &GatewayAddress, flow: &mut Flow) -> Step {
        let (target, port) = (flow.destination, waypoint.hbone_mtls_port as u16);
        let tunnel = |workload: &Workload, port: u16, flow: &mut Flow| {
            let address = self.address(workload, flow)?;
            flow.note(ENDPOINT, || SocketAddr::new(address, port).to_string());
            self.tunnel(target, SocketAddr::new(address, port), workload, &[], flow)
        };
        let (service, workload) = match &waypoint.destination {
            Some(Destination::Hostname(name)) => {
                (self.state.service(&name.namespace, &name.hostname), None)
            }
            Some(Destination::Address(address)) => match state::ip(&address.address) {
                Some(ip) => (self.service_at(ip), self.state.workload_at(&address.network, ip)),
                None => (None, None),
            },
            None => (None, None),
        };
        match (service, workload) {
            (Some(service), _) => self.balance(service, port, flow, tunnel),
            (None, Some(workload)) => tunnel(workload, port, flow),
            (None, None) => Err(Ending::fail("its waypoint has no Service")),
        }
    }

    fn address(&self, workload: &Workload, flow: &Flow) -> Step<IpAddr> {
        let asked = flow.destination.ip();
        let address = address_of(workload, asked).filter(|_| workload.network == self.own.network);
        address.ok_or_else(|| Ending::unknown("it goes to another network, which is not followed"))
    }

    /// On the flow's port. The workload may prove any of `names` as well as its own identity.
    fn to_workload(&self, workload: &Workload, names: &[String], flow: &mut Flow) -> Step {
        let port = flow.destination.port();
        if workload.addresses.is_empty() && !workload.hostname.is_empty() {
            flow.note(ENDPOINT, || format!("{}:{port}", workload.hostname));
            flow.note("tls", || "none added".into());
            return self.walk.send_to(&workload.hostname, port, self.client, flow);
        }
        let target = SocketAddr::new(self.address(workload, flow)?, port);
        flow.note(ENDPOINT, || target.to_string());
        flow.destination = target;
        match workload.tunnel_protocol() {
            TunnelProtocol::Hbone => {
                self.tunnel(target, (target.ip(), HBONE_PORT).into(), workload, names, flow)
            }
            _ => self.pass_through(flow),
        }
    }

    fn tunnel(
        &self,
        target: SocketAddr,
        peer: SocketAddr,
        workload: &Workload,
        names: &[String],
        flow: &mut Flow,
    ) -> Step {
        let identity = identity_of(workload);
        let tls = Tls {
            protocols: vec!["h2".into()],
            identity: Some(self.client.identity.clone()),
            accepted: names
                .iter()
                .chain([&identity])
                .map(|it| Pattern::new(Form::Exact, it))
                .collect(),
            ..Tls::default()
        };
        flow.note("tls", || tls.describe(true));
        flow.layers.extend([Layer::Connect(target), Layer::Tls(Rc::new(tls))]);
        flow.destination = peer;
        self.walk.send(flow)
    }
}
