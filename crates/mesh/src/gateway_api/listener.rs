//! One listener: its status, what routes see of it, and its server if it is valid.

use std::sync::Arc;

use mizzen_api::Kind;
use mizzen_api::gateway::{
    FromNamespaces, Listener, ListenerReport, Role, RouteKind, RouteNamespaces, TlsMode, Topic,
};
use mizzen_api::networking::{Server, ServerPort};
use mizzen_collections::{Text, text};

use super::listeners::{Group, Holder, Member, Section};
use super::verdicts::{Fault, verdict};
use super::{Converter, GENERATED};
use crate::Context;
use crate::gateways::{self, Owner, Selection};

impl Converter {
    pub(super) fn member(
        &self,
        context: &Context<'_>,
        holder: &Holder<'_>,
        group: &mut Group,
        (position, listener): (usize, &Listener),
    ) -> Member {
        let key = holder.object.key.sibling(&text!(
            "{}~{GENERATED}~{}",
            holder.object.key.name,
            listener.name
        ));
        let secured = self.server_tls(context, holder, listener, &mut group.certificates);
        let unsupported = self.unsupported(listener, group.role);
        let (kinds, unknown_kinds) = route_kinds(listener);
        let unresolved = unknown_kinds.as_ref().or(secured.as_ref().err());
        let unprogrammed = secured.is_err().then(|| Fault::new("Invalid", "its TLS is not usable"));
        let report = ListenerReport {
            name: listener.name.clone(),
            kinds: kinds.iter().map(|&kind| kind.into()).collect(),
            attached_routes: 0,
            verdicts: vec![
                verdict(Topic::Accepted, unsupported.as_ref()),
                verdict(Topic::Conflicted, None),
                verdict(Topic::Programmed, unprogrammed.as_ref()),
                verdict(Topic::ResolvedRefs, unresolved),
            ],
        };
        let is_gateway = group.role.routes_on(listener.port);
        for fault in unsupported.iter().chain(unresolved).filter(|_| is_gateway) {
            context.report(fault.diagnostic(&holder.object, format!("spec.listeners[{position}]")));
        }
        let section = Section {
            name: listener.name.clone(),
            binding: text!("{key}"),
            hostname: listener.hostname.clone(),
            port: listener.port,
            protocol: listener.protocol.clone(),
            kinds,
            namespaces: listener.allowed_routes.namespaces.clone(),
        };
        let server = secured.ok().filter(|_| is_gateway && unsupported.is_none()).map(|secured| {
            let (number, protocol) = (listener.port, listener.protocol.clone());
            let namespace = group.gateway.namespace.clone();
            let gateway = gateways::Gateway {
                origin: holder.object.clone(),
                created: Some(holder.metadata.age().created.as_second()),
                servers: vec![Server {
                    port: ServerPort { number, protocol, name: "default".into() },
                    hosts: holder.hosts(context, listener),
                    tls: secured.tls,
                    ..Server::default()
                }],
                owner: Owner {
                    namespace: namespace.clone(),
                    service_account: group.backing.service_account.clone(),
                    granted: secured.granted,
                },
                selection: Selection::Services {
                    namespace,
                    hostnames: group.backing.services.clone(),
                },
            };
            (key, Arc::new(gateway))
        });
        Member { section, report, server }
    }

    fn unsupported(&self, listener: &Listener, role: Role) -> Option<Fault> {
        let tls = listener.tls.as_ref().map(|tls| tls.mode);
        let message = match (role, listener.protocol.as_str(), listener.port) {
            (Role::EastWest, "HBONE", 15008) if tls == Some(TlsMode::Terminate) => return None,
            (Role::EastWest, "TLS", port) if tls == Some(TlsMode::Passthrough) && port != 15008 => {
                return None;
            }
            (Role::EastWest, ..) => {
                "an east-west gateway terminates HBONE on port 15008, and passes TLS through on others".into()
            }
            (Role::Waypoint, "HBONE", 15008) => return None,
            (Role::Waypoint, ..) => "a waypoint listens only for HBONE, on port 15008".into(),
            (_, "TCP", _) if !self.has_alpha_kinds => {
                "the protocol TCP needs PILOT_ENABLE_ALPHA_GATEWAY_API=true".into()
            }
            (_, "HTTP" | "HTTPS" | "TLS" | "TCP", 0) => "it has no port".into(),
            (_, "HTTP" | "HTTPS" | "TLS" | "TCP", _) => return None,
            (_, other, _) => format!("the protocol {other:?} is not HTTP, HTTPS, TLS or TCP"),
        };
        Some(Fault::new("UnsupportedProtocol", message))
    }
}

impl Holder<'_> {
    /// Each as `namespace/host`, for the namespaces whose routes may attach.
    fn hosts(&self, context: &Context<'_>, listener: &Listener) -> Vec<Text> {
        let RouteNamespaces { from, selector } = &listener.allowed_routes.namespaces;
        let mut namespaces = match from {
            FromNamespaces::All => vec!["*"],
            FromNamespaces::Same => vec![self.object.key.namespace.as_str()],
            FromNamespaces::Selector => (selector.iter())
                .flat_map(|selector| context.selected(self.namespaces, &(), &selector.0))
                .map(|(key, _)| key.name.as_str())
                .collect(),
        };
        if namespaces.is_empty() {
            namespaces.push("~");
        }
        let host = if listener.hostname.is_empty() { "*" } else { listener.hostname.as_str() };
        namespaces.into_iter().map(|namespace| text!("{namespace}/{host}")).collect()
    }
}

/// Those that a listener takes, and a fault if it asks for others.
fn route_kinds(listener: &Listener) -> (Vec<Kind>, Option<Fault>) {
    let terminates = listener.tls.as_ref().is_some_and(|tls| tls.mode == TlsMode::Terminate);
    let mut kinds = match listener.protocol.as_str() {
        "HTTP" | "HTTPS" => vec![Kind::HttpRoute, Kind::GrpcRoute],
        "TLS" if terminates => vec![Kind::TlsRoute, Kind::TcpRoute],
        "TLS" => vec![Kind::TlsRoute],
        "TCP" => vec![Kind::TcpRoute],
        _ => Vec::new(),
    };
    let asked = &listener.allowed_routes.kinds;
    kinds.retain(|&kind| asked.is_empty() || asked.contains(&RouteKind::from(kind)));
    let message = "allowedRoutes names a kind that its protocol cannot carry";
    let fault = (kinds.len() < asked.len()).then(|| Fault::new("InvalidRouteKinds", message));
    (kinds, fault)
}
