//! An audience's outbound listeners, cut down to what Envoy accepts.

use std::net::IpAddr;

use foldhash::HashSet;
use mizzen_api::mesh_config::OutboundMode;
use mizzen_api::{Casualty, Diagnostic, ObjectRef, Protocol};
use mizzen_collections::{Text, text};

use super::condition::{Claims, Condition};
use super::connection_manager::HttpStyle;
use super::draft::Draft;
use super::outbound::{Action, Outbound};
use super::planner::Planner;
use super::socket;
use crate::envoy::filters::istio::Direction;
use crate::envoy::naming::{BLACK_HOLE, HBONE_PORT, PASSTHROUGH};
use crate::envoy::routes::Backend;

pub(super) struct Plan {
    pub listeners: Vec<Outbound>,
    /// The address and position of each listener for a single endpoint of headless services.
    pub instances: Vec<(IpAddr, usize)>,
    /// The cluster for the traffic to destinations that the mesh does not know.
    pub fallback: Text,
}

impl Planner<'_, '_> {
    /// `sidecar` is the object that the scope comes from, if any.
    pub(super) fn plan(&self, sidecar: Option<&ObjectRef>) -> Plan {
        let mut plan = Plan {
            listeners: Vec::from_iter(self.http_proxy()),
            instances: Vec::new(),
            fallback: self.fallback(),
        };
        // Envoy rejects a listener at an address that another has, whether or not they bind it.
        let mut taken = self.fixed_places();
        taken.extend(plan.listeners.iter().flat_map(|proxy| {
            proxy.addresses.iter().filter_map(|address| place(address, proxy.port))
        }));
        let mut drafts = self.drafts();
        // Every listener's first address comes before any listener's further ones.
        drafts.retain(|draft| self.take(&mut taken, draft, &draft.addresses[0], sidecar));
        for mut draft in drafts {
            let mut further = draft.addresses.split_off(1);
            further.retain(|address| self.take(&mut taken, &draft, address, sidecar));
            draft.addresses.extend(further);
            let instance = place(&draft.addresses[0], draft.port).filter(|_| draft.is_instance);
            plan.instances.extend(instance.map(|(address, _)| (address, plan.listeners.len())));
            plan.listeners.push(self.finish(draft, &plan.fallback));
        }
        plan
    }

    /// Claims one of a listener's addresses, or reports why it cannot have it.
    fn take(
        &self,
        taken: &mut HashSet<(IpAddr, u16)>,
        draft: &Draft,
        address: &Text,
        sidecar: Option<&ObjectRef>,
    ) -> bool {
        let port = draft.port;
        let fault = if !socket::is_valid(address, port) {
            "is not a place to listen on"
        } else if place(address, port).is_some_and(|place| !taken.insert(place)) {
            "another listener has"
        } else {
            return true;
        };
        let is_chosen = self.scope.egress.iter().any(|egress| egress.listener.bind == *address);
        let first_origin = draft.chains.first().map(|chain| &chain.origin);
        if let Some(culprit) = sidecar.filter(|_| is_chosen).or(first_origin) {
            let message =
                format!("sidecars get no listener for port {port} of {address}, which {fault}");
            let departure = Diagnostic::departure(culprit.clone(), "spec", message);
            self.context.report(departure.costing(Casualty::Listener(text!("{address}_{port}"))));
        }
        false
    }

    fn fallback(&self) -> Text {
        let policy = &self.scope.outbound_policy;
        match (policy.mode, &policy.egress_proxy) {
            (OutboundMode::RegistryOnly, _) => BLACK_HOLE.into(),
            (OutboundMode::AllowAny, None) => PASSTHROUGH.into(),
            (OutboundMode::AllowAny, Some(proxy)) => Backend::default().cluster(proxy, 0),
        }
    }

    /// Where the listeners are that do not come from services.
    fn fixed_places(&self) -> HashSet<(IpAddr, u16)> {
        let options = self.options;
        let mut places = HashSet::default();
        let mut reserve = |addresses: &[Text], ports: &[u16]| {
            for address in addresses {
                places.extend(ports.iter().filter_map(|&port| place(address, port)));
            }
        };
        reserve(
            &self.wildcards[..1],
            &[options.traits.status_port, options.traits.prometheus_port],
        );
        if options.is_intercepted() {
            reserve(
                &options.capture_addresses(),
                &[options.mesh.outbound_port, options.mesh.inbound_port],
            );
        }
        if options.accepts_hbone() {
            reserve(&self.wildcards, &[HBONE_PORT]);
        }
        places
    }

    fn http_proxy(&self) -> Option<Outbound> {
        let port = self.options.traits.http_proxy_port.unwrap_or(self.options.mesh.http_proxy_port);
        let addresses = socket::loopbacks(self.view.ip_mode);
        let style = HttpStyle {
            takes_absolute_urls: true,
            ..HttpStyle::new(Direction::Outbound, Protocol::HttpProxy)
        };
        (port != 0).then(|| Outbound {
            name: text!("{}_{port}", addresses[0]),
            addresses,
            port,
            binds: true,
            chains: vec![(
                Condition::default(),
                None,
                Action::Http { routes: "http_proxy".into(), style },
            )],
            inspects_tls: false,
            fallback: None,
        })
    }

    fn finish(&self, draft: Draft, fallback: &Text) -> Outbound {
        let inspects_tls =
            draft.chains.iter().any(|chain| !chain.condition.server_names.is_empty());
        let last_default =
            draft.chains.iter().rposition(|chain| chain.condition.matches_everything());
        let mut claims = Claims::default();
        let mut chains = Vec::new();
        for (position, chain) in draft.chains.into_iter().enumerate() {
            let named = chain.named;
            if chain.condition.matches_everything() {
                chains.extend((Some(position) == last_default).then_some((
                    chain.condition,
                    named,
                    chain.action,
                )));
            } else if let Err(remains) = claims.claim(&chain.condition) {
                let message = format!(
                    "on port {}, the server names and subnets that are malformed or already matched are left out",
                    draft.port
                );
                self.context.report(Diagnostic::departure(chain.origin, "spec", message));
                let remains = remains.into_iter();
                chains.extend(
                    remains.map(|condition| (condition, named.clone(), chain.action.clone())),
                );
            } else {
                chains.push((chain.condition, named, chain.action));
            }
        }
        Outbound {
            name: text!("{}_{}", draft.addresses[0], draft.port),
            addresses: draft.addresses,
            port: draft.port,
            binds: draft.binds,
            chains,
            inspects_tls,
            fallback: last_default.is_none().then(|| fallback.clone()),
        }
    }
}

fn place(address: &Text, port: u16) -> Option<(IpAddr, u16)> {
    Some((address.parse().ok()?, port))
}
