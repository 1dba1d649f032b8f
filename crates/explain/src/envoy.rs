//! What an Envoy does with a connection, by the listeners, routes, clusters and endpoints that it
//! is sent.

mod chains;
mod clusters;
mod decoded;
mod filters;
mod forwarding;
mod http;
mod matchers;
mod origins;
mod rewriting;
mod routing;
mod tls;
mod tokens;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::envoy::naming::HBONE_PORT;
use mizzen_wire::ProxyResources;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::ClusterSpecifier;

use self::chains::Listening;
pub(crate) use self::decoded::Decoded;
use self::filters::Action;
use crate::HopKind;
use crate::directory::Member;
use crate::flow::{Ending, Flow, Layer, Step};
use crate::network::bypassed;
use crate::walk::Walk;

const FAMILIAR_LISTENER_FILTERS: [&str; 4] =
    ["tls_inspector", "http_inspector", "original_dst", "original_src"];

pub(crate) struct Envoy<'a> {
    walk: &'a Walk<'a>,
    member: &'a Member,
    id: ProxyId,
    resources: &'a ProxyResources,
    /// Whether it is a sidecar that takes the connection for its own application.
    is_server: bool,
}

impl<'a> Envoy<'a> {
    pub(crate) fn of(walk: &'a Walk<'a>, member: &'a Member, is_inbound: bool) -> Step<Self> {
        let session = walk.session;
        let unknown = |why: &str| Ending::unknown(format!("{} has no config: {why}", member.name));
        if member.proxy == HopKind::Waypoint && !session.settings.ambient {
            return Err(unknown("a waypoint needs PILOT_ENABLE_AMBIENT=true"));
        }
        let id = match session.proxies.get(&member.key) {
            Some(Ok(id)) => *id,
            Some(Err(problem)) => return Err(unknown(problem)),
            None => {
                session.wanted.borrow_mut().insert(member.key.clone());
                walk.is_cut_short.set(true);
                return Err(unknown("it is not connected"));
            }
        };
        let resources = walk.view.get(session.pipeline.envoy.resources, &id);
        let resources = resources.ok_or_else(|| unknown("a part of it could not be built"))?;
        let is_server = is_inbound && member.proxy == HopKind::Sidecar;
        Ok(Self { walk, member, id, resources, is_server })
    }

    /// Equal for sidecars that treat their applications' requests alike.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.decoded().fingerprint(self.resources)
    }

    /// From its own application.
    pub(crate) fn outbound(&self, flow: &mut Flow) -> Step {
        flow.enter(self.member.proxy, &self.member.name);
        match self.listener_at(flow.destination) {
            Some(listener) => self.accept(&listener, flow),
            None => self.accept_on("virtualOutbound", flow),
        }
    }

    /// From the network.
    pub(crate) fn inbound(&self, flow: &mut Flow) -> Step {
        let port = flow.destination.port();
        let bypass = self.member.inbound_bypass(port);
        if self.is_server && port != HBONE_PORT && bypass.is_none() {
            flow.enter(self.member.proxy, &self.member.name);
            self.walk.note_mtls(self.member, flow);
            return self.accept_on("virtualInbound", flow);
        }
        match (self.listener_at(flow.destination).filter(|it| it.is_bound()), bypass) {
            (None, Some(annotation)) if self.is_server => {
                bypassed(self.member, annotation, flow);
                self.walk.deliver(self.member, flow)
            }
            (listener, _) => {
                flow.enter(self.member.proxy, &self.member.name);
                let closed = || Ending::fail(format!("it has no listener on port {port}"));
                self.accept(&*listener.ok_or_else(closed)?, flow)
            }
        }
    }

    fn decoded(&self) -> &'a Decoded {
        &self.walk.session.decoded
    }

    fn listener_at(&self, address: SocketAddr) -> Option<Rc<Listening>> {
        let any: IpAddr = match address {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let omitted = &self.resources.omitted_listeners;
        [address, (any, address.port()).into()].into_iter().find_map(|address| {
            let mut sets = self.resources.listeners.iter();
            let found = sets.find_map(|set| self.decoded().sockets(set).get(&address).cloned());
            found.filter(|it| omitted.iter().all(|name| *name != it.listener.name.as_str()))
        })
    }

    fn accept_on(&self, name: &str, flow: &mut Flow) -> Step {
        let found = self.resources.listeners.iter().find_map(|set| set.get(name));
        let found = found.ok_or_else(|| Ending::fail(format!("it has no listener {name}")))?;
        self.accept(&self.decoded().listener(found), flow)
    }

    fn accept(&self, listener: &Listening, flow: &mut Flow) -> Step {
        self.walk.pass(flow)?;
        for name in listener.listener.listener_filters.iter().map(|filter| &filter.name) {
            // A load balancer is taken to speak the PROXY protocol to a listener that wants it.
            let is_met = name.ends_with("proxy_protocol")
                && self.walk.directory.pod_at(flow.source).is_none();
            if !is_met && !FAMILIAR_LISTENER_FILTERS.iter().any(|known| name.ends_with(known)) {
                flow.doubt(
                    format!("the listener filter {name} changes that"),
                    self.cause_of_filter(name, flow),
                    true,
                );
            }
        }
        let Some((proto, chain)) = listener.choose(flow)? else {
            return Err(self.without_chain(flow));
        };
        if let Some(context) = &chain.tls {
            self.end_tls(context, flow)?;
        }
        for filter in &chain.filters {
            match &filter.action {
                Action::Http(manager) => return self.serve(manager, &proto.name, flow),
                Action::Tcp(proxy) => {
                    if let Some(cause) = self.stream_route(proto.metadata.as_ref(), flow) {
                        flow.note_by(routing::ROUTE, || (String::new(), Some(cause)));
                    }
                    return self.relay(proxy, flow);
                }
                _ => self.run(filter, &proto.name, None, flow)?,
            }
        }
        Err(Ending::unknown("its listener ends in a filter that is not known"))
    }

    fn without_chain(&self, flow: &Flow) -> Box<Ending> {
        let refusal = self.is_server.then(|| self.walk.without_mtls(self.member, flow)).flatten();
        refusal.unwrap_or_else(|| {
            Ending::fail(match flow.outer_tls() {
                _ if self.member.proxy == HopKind::Waypoint => {
                    format!("the waypoint does not serve {}", flow.destination)
                }
                Some(tls) if self.member.proxy == HopKind::Gateway => {
                    format!("no server on that port takes TLS for {:?}", tls.server_name)
                }
                Some(_) => "it comes in TLS, which that port does not take".into(),
                None => "it comes in plaintext, which that port does not take".into(),
            })
        })
    }

    fn relay(&self, proxy: &TcpProxy, flow: &mut Flow) -> Step {
        match proxy.tunneling_config.as_ref().map(|tunnel| tunnel.hostname.as_str()) {
            Some("%DOWNSTREAM_LOCAL_ADDRESS%") => {
                flow.layers.push(Layer::Connect(flow.destination))
            }
            Some(target) => {
                return Err(Ending::unknown(format!("it goes to {target} in another's tunnel")));
            }
            None => {}
        }
        let choices = match &proxy.cluster_specifier {
            Some(ClusterSpecifier::Cluster(name)) => vec![(1.0, name)],
            Some(ClusterSpecifier::WeightedClusters(weighted)) => {
                weighted.clusters.iter().map(|it| (it.weight.into(), &it.name)).collect()
            }
            None => return Err(Ending::fail("its listener names no cluster")),
        };
        self.walk.split(flow, choices, |name, flow| self.connect(name, None, flow))
    }
}
