//! How far the departure of a Gateway's server, a TLS route or a Service's port reaches on a router.

use std::collections::BTreeSet;

use mizzen_api::kubernetes::TargetPort;
use mizzen_api::networking::{Server, ServerTlsMode};
use mizzen_api::{Casualty, Diagnostic, Kind, ObjectKey, ObjectRef, host};
use mizzen_collections::{Labels, Text};
use mizzen_mesh::gateways::{Selection, table_name};
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};
use serde_json::Value;

use crate::Difference;

/// The part of a router's resources that one departure can shape.
pub(super) enum Reach<'a> {
    Server {
        server: &'a Server,
        /// Where this router listens for it.
        ports: BTreeSet<u16>,
        tables: Vec<Text>,
        /// Whether it is served, with one of its TLS settings left out.
        is_mended: bool,
    },
    /// Some of these were taken or malformed.
    Names { server_names: Vec<&'a str>, listener: Option<&'a str> },
    /// Gateway API's listeners have one name each, so one that loses it has no filter chain.
    Listeners { server_names: Vec<&'a str>, listener: Option<&'a str> },
    /// istiod moves the servers for these ports to port 0, and so to a Unix socket.
    Ports(BTreeSet<u16>),
}

impl<'a> Reach<'a> {
    pub(super) fn of(
        pipeline: &'a Pipeline,
        router: ProxyId,
        object: &'a ObjectRef,
        Diagnostic { field, casualty, .. }: &'a Diagnostic,
    ) -> Option<Self> {
        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let post = view.get(mesh.gateways.posts, &router)?;
        let listener = match casualty {
            Some(Casualty::ServerNameOn(listener)) => Some(listener.as_str()),
            _ => None,
        };
        match (object.kind, field.as_str()) {
            (Kind::IstioGateway, _) => {
                let (position, within) = field.strip_prefix("spec.servers[")?.split_once(']')?;
                let gateway = view.get(mesh.gateways.all, &object.key)?;
                let server = gateway.servers.get(position.parse::<usize>().ok()?)?;
                let ports = post.listening_ports(&gateway.selection, server.port.number);
                let ObjectKey { name, namespace, .. } = &object.key;
                let table = |&port: &u16| table_name(server, name, namespace, port);
                let tables = ports.iter().filter_map(table).collect();
                Some(Self::Server { server, ports, tables, is_mended: !within.is_empty() })
            }
            (Kind::VirtualService, "spec.tls") => {
                let rules = &view.get(mesh.objects.virtual_services, &object.key)?.spec.tls;
                let names = rules.iter().flat_map(|it| &it.matches).flat_map(|it| &it.sni_hosts);
                Some(Self::Names { server_names: names.map(|it| it.as_str()).collect(), listener })
            }
            (Kind::TlsRoute, "spec.tls") => {
                let names = view.get(mesh.objects.tls_routes, &object.key)?.spec.hostnames.iter();
                Some(Self::Names { server_names: names.map(|it| it.as_str()).collect(), listener })
            }
            (Kind::Gateway | Kind::ListenerSet, "spec") => {
                let all = view.all(mesh.gateways.all).into_iter();
                let own =
                    all.filter(|(_, it)| it.origin == *object).flat_map(|(_, it)| &it.servers);
                Some(Self::Listeners { server_names: own.flat_map(hosts).collect(), listener })
            }
            (Kind::Service, "spec.ports.targetPort") => {
                let targets = &view.get(mesh.proxies.routers, &router)?.targets;
                let is_resolved = |number| {
                    targets
                        .iter()
                        .any(|it| it.service.origin == *object && it.port.number == number)
                };
                let written =
                    view.get(mesh.objects.everywhere.services, &object.key)?.spec.ports.iter();
                let named = written.filter(|it| matches!(it.target(), TargetPort::Name(_)));
                let any = Selection::Labels(Labels::default());
                let ports = named.filter(|it| !is_resolved(it.port)).flat_map(|it| {
                    post.listening_ports(&any, it.port).into_iter().chain([0, it.port])
                });
                Some(Self::Ports(ports.collect()))
            }
            _ => None,
        }
    }

    pub(super) fn covers(&self, difference: &Difference) -> bool {
        let Difference { type_url, name, field, .. } = difference;
        let (server, ports, tables) = match self {
            Self::Ports(ports) => {
                return is_listener_on(difference, ports)
                    || table_port(difference).is_some_and(|port| ports.contains(&port));
            }
            Self::Listeners { .. } if difference.ours.is_some() => return false,
            Self::Names { server_names, listener } | Self::Listeners { server_names, listener } => {
                return type_url == LISTENER
                    && *listener == Some(name.as_str())
                    && concerns_names(difference, server_names);
            }
            Self::Server { server, ports, is_mended: true, .. } => {
                return is_listener_on(difference, ports)
                    && field.contains(".transportSocket.")
                    && concerns_names(difference, &hosts(server));
            }
            Self::Server { server, ports, tables, .. } => (server, ports, tables),
        };
        // Another server may take the place of one that is left out: its port, or its table's name.
        let takes_its_place = |chain: &Value| {
            let text = chain.to_string();
            !server.takes_tls() || tables.iter().any(|table| text.contains(&format!("\"{table}\"")))
        };
        match type_url.as_str() {
            LISTENER if is_listener_on(difference, ports) => {
                let mut sides = difference.ours.iter().chain(&difference.theirs);
                concerns_names(difference, &hosts(server))
                    || (field == "filterChains[]" && sides.any(takes_its_place))
            }
            ROUTE => {
                let is_on_port = table_port(difference)
                    .is_some_and(|port| port == server.port.number || ports.contains(&port));
                (is_on_port && field.is_empty())
                    || tables.iter().any(|table| table == name.as_str())
            }
            CLUSTER | ASSIGNMENT => {
                server.tls_mode() == Some(ServerTlsMode::AutoPassthrough)
                    && name.starts_with("outbound_.")
                    && field.is_empty()
            }
            _ => false,
        }
    }
}

fn hosts(server: &Server) -> Vec<&str> {
    server.scoped_hosts().map(|(_, host)| host).collect()
}

fn table_port(difference: &Difference) -> Option<u16> {
    difference.name.split('.').nth(1).filter(|_| difference.type_url == ROUTE)?.parse().ok()
}

fn is_listener_on(difference: &Difference, ports: &BTreeSet<u16>) -> bool {
    let port = difference.name.rsplit_once('_').and_then(|(_, port)| port.parse().ok());
    difference.type_url == LISTENER && port.is_some_and(|port| ports.contains(&port))
}

/// Whether a difference in a listener can come of a filter chain for some of these names.
fn concerns_names(difference: &Difference, names: &[&str]) -> bool {
    let Some(rest) = difference.field.strip_prefix("filterChains[") else {
        // The listener is there for its chains, and inspects TLS for them.
        return difference.field.is_empty() || difference.field.starts_with("listenerFilters");
    };
    let condition = match difference.ours.as_ref().or(difference.theirs.as_ref()) {
        Some(chain) if rest == "]" => chain["filterChainMatch"].clone(),
        // A chain has no name, so a path tells it by its condition.
        _ => {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            values.next().and_then(Result::ok).unwrap_or_default()
        }
    };
    let Some(served) = condition["serverNames"].as_array() else { return true };
    served.iter().filter_map(Value::as_str).any(|served| {
        names.iter().any(|name| host::overlaps(&served.to_lowercase(), &name.to_lowercase()))
    })
}
