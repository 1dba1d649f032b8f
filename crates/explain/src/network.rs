//! A request's way between proxies: out of a pod, across the cluster, and into another.

use std::net::SocketAddr;

use mizzen_api::Kind;

use crate::condition::Question;
use crate::directory::{Frontend, Member, OUTSIDE, Resolved};
use crate::envoy::Envoy;
use crate::flow::{Ending, Flow, Layer, Step};
use crate::merge::ENDPOINT;
use crate::rules::POLICY;
use crate::walk::Walk;
use crate::{Cause, Endpoint, Hop, HopKind, Verdict};

impl<'a> Walk<'a> {
    /// A client, which is outside the mesh if it is no pod, dials what a name resolved to.
    pub(crate) fn dial(&self, client: Option<&'a Member>, to: &Resolved, flow: &mut Flow) -> Step {
        let addresses = match to {
            Resolved::To(addresses) => &addresses[..],
            Resolved::Outside => {
                let is_captured = client.is_some_and(|it| it.proxy != HopKind::Pod);
                if let Some(range) =
                    self.directory.range_on(flow.destination.port()).filter(|_| is_captured)
                {
                    let unless =
                        "its host's address is in a range that the mesh knows; give the address";
                    flow.doubt(unless.into(), Some(range), true);
                }
                &[OUTSIDE]
            }
            Resolved::Nowhere => {
                return Err(Ending::fail("its host has no address in the cluster"));
            }
            Resolved::StandIn(address, cause) => {
                // Envoy can go by the host name. Capture rules and ztunnel cannot.
                if client.is_some_and(|it| it.proxy == HopKind::Ztunnel || it.captures_by_address())
                {
                    let unless = "the address that a cluster would give its host changes that";
                    flow.doubt(unless.into(), Some(cause.clone()), true);
                }
                std::slice::from_ref(address)
            }
        };
        flow.source = client.map_or(flow.source, |it| it.address_for(flow.source));
        let port = flow.destination.port();
        let choices = addresses.iter().map(|&it| (1.0, SocketAddr::new(it, port))).collect();
        self.split_among(
            flow,
            choices,
            |it| Some(*it),
            |destination, flow| {
                flow.destination = destination;
                match client {
                    Some(client) => self.leave(client, flow),
                    None => self.send(flow),
                }
            },
        )
    }

    fn leave(&self, client: &'a Member, flow: &mut Flow) -> Step {
        let address = flow.destination.ip();
        flow.source = client.address_for(address);
        self.asked.borrow_mut().push(Question::Address(address.into()));
        if client.has_address(address) {
            return self.deliver(client, flow);
        }
        let bypass = client.outbound_bypass(flow.destination);
        match (client.proxy, bypass) {
            _ if client.is_proxyless_grpc => return Err(proxyless()),
            (HopKind::Ztunnel, _) => return self.leave_ztunnel(client, flow),
            (HopKind::Sidecar, None) => return Envoy::of(self, client, false)?.outbound(flow),
            (HopKind::Sidecar, Some(annotation)) => bypassed(client, annotation, flow),
            _ => {
                flow.enter(HopKind::Pod, &client.name);
                flow.note("proxy", || "none".into());
            }
        }
        self.send(flow)
    }

    /// Over the cluster's network, to its destination.
    pub(crate) fn send(&self, flow: &mut Flow) -> Step {
        let address = flow.destination.ip();
        match (self.directory.pod_at(address), self.directory.service_at(address)) {
            (Some(member), _) => self.arrive(member, flow),
            (None, Some(frontend)) => self.balance(frontend, flow),
            (None, None) if address == OUTSIDE => {
                self.exit(format!("{}:{}", flow.trail.host, flow.destination.port()), flow)
            }
            (None, None) => self.exit(flow.destination.to_string(), flow),
        }
    }

    /// The same for a name that a proxy resolves.
    pub(crate) fn send_to(&self, host: &str, port: u16, from: &Member, flow: &mut Flow) -> Step {
        flow.destination.set_port(port);
        match self.directory.resolve_in_cluster(host, &from.key.namespace) {
            Ok(resolved) => self.dial(None, &resolved, flow),
            Err(name) => self.exit(format!("{name}:{port}"), flow),
        }
    }

    /// As kube-proxy does.
    fn balance(&self, frontend: &Frontend, flow: &mut Flow) -> Step {
        let number = flow.destination.port();
        let Some(port) = frontend.port(number) else {
            let reason = format!("Service {} has no port {number}", frontend.key);
            return Err(Ending::fail(reason).by(frontend.cause("spec.ports")));
        };
        let backends = self.directory.backends(frontend, port);
        if backends.is_empty() {
            let reason = format!("Service {} has no ready endpoint", frontend.key);
            return Err(Ending::fail(reason).by(frontend.cause("spec.selector")));
        }
        flow.note("service", || format!("{}, balanced by Kubernetes", frontend.key));
        let choices = backends.iter().map(|&backend| (1.0, backend)).collect();
        self.split_among(
            flow,
            choices,
            |it| Some(*it),
            |backend, flow| {
                self.pass(flow)?;
                flow.destination = backend;
                flow.note(ENDPOINT, || backend.to_string());
                self.send(flow)
            },
        )
    }

    fn arrive(&self, server: &'a Member, flow: &mut Flow) -> Step {
        match server.proxy {
            _ if server.is_proxyless_grpc => Err(proxyless()),
            HopKind::Ztunnel => self.enter_ztunnel(server, flow),
            _ if server.is_sidecars_own(flow.destination.port()) => self.deliver(server, flow),
            _ if server.has_envoy() => Envoy::of(self, server, true)?.inbound(flow),
            _ => self.deliver(server, flow),
        }
    }

    /// To the application.
    pub(crate) fn deliver(&self, server: &Member, flow: &mut Flow) -> Step {
        if let Some(tls) = flow.outer_tls().filter(|tls| tls.identity.is_some()) {
            let reason = "it comes in the mesh's mutual TLS, which nothing on that port ends";
            return Err(Ending::fail(reason).by(tls.cause.clone()));
        }
        let is_guarded = |hop: &Hop| {
            hop.name == server.name
                && hop.kind != HopKind::Pod
                && hop.facts.iter().all(|it| it.topic != POLICY)
        };
        if flow.trail.hops.last().is_some_and(is_guarded) {
            flow.note(POLICY, || "none refuses it".into());
        }
        if flow.trail.hops.last().is_none_or(|hop| hop.name != server.name) {
            flow.enter(HopKind::Pod, &server.name);
        }
        let port = flow.destination.port();
        let address = SocketAddr::new(server.address_for(flow.destination.ip()), port);
        let reason = format!("it reaches the application on port {port}");
        Err(arrival(reason, address.to_string(), Some(server), flow))
    }

    /// To an address that is no pod's.
    fn exit(&self, address: String, flow: &mut Flow) -> Step {
        flow.enter(HopKind::Outside, &address);
        let is_mesh = |layer: &Layer| matches!(layer, Layer::Tls(tls) if tls.identity.is_some());
        if flow.layers.iter().any(is_mesh)
            || self.directory.machines.contains(&flow.destination.ip())
        {
            flow.doubt(
                "the proxy of that workload, which is no pod, refuses it".into(),
                None,
                false,
            );
        }
        let is_stranger = flow.trail.is_told
            && flow.destination.ip() == OUTSIDE
            && !self.directory.has_entry_for(&flow.trail.host);
        let reason = match is_stranger && address.starts_with(&*flow.trail.host) {
            true => "it leaves the mesh, for a host that no Service or ServiceEntry names",
            false => "it leaves for an address that is no pod's",
        };
        Err(arrival(reason.into(), address, None, flow))
    }
}

fn arrival(reason: String, address: String, pod: Option<&Member>, flow: &Flow) -> Box<Ending> {
    let mut ending = Ending::new(Verdict::Allow, reason).by(flow.trail.allowed_by.clone());
    ending.endpoint = Some(Endpoint { address, pod: pod.map(|member| member.name.clone()) });
    ending
}

fn proxyless() -> Box<Ending> {
    Ending::unknown("it meets a proxyless gRPC workload, which is not followed")
}

/// Starts a hop at a pod whose sidecar does not see the connection.
pub(crate) fn bypassed(member: &Member, annotation: &str, flow: &mut Flow) {
    flow.enter(HopKind::Pod, &member.name);
    flow.note_by("proxy", || {
        let field = format!("metadata.annotations.{annotation}");
        ("passed by".into(), Some(Cause::new(member.key.of_kind(Kind::Pod), field)))
    });
}
