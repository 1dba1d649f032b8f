//! Which of the servers that want one port of a router get it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use mizzen_api::networking::{Server, ServerTlsMode};
use mizzen_api::{Concern, Diagnostic, Protocol};
use mizzen_collections::{Shared, Text, text};

use super::{GatewayServer, Post, Prepared, VerifiedReference, references};
use crate::Context;

/// What the routers of one post run.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Served {
    /// Those with one number and address make one listener.
    pub ports: Vec<ServedPort>,
    /// The servers behind each route table, by its name.
    pub tables: BTreeMap<Text, Vec<Shared<GatewayServer>>>,
    /// As routes name them.
    pub gateways: Vec<Text>,
    /// Whether some server passes the mesh's TLS on to whichever service its server name stands for.
    pub relays: bool,
    /// Every credential name that its servers mention, as written and in order.
    pub credentials: Vec<Text>,
    /// In order.
    pub verified: Vec<VerifiedReference>,
    namespace: Text,
}

/// Servers that agree on a port, an address and a protocol. All HTTP ones agree.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ServedPort {
    /// Where the router listens, which a Service's target port may have decided.
    pub number: u16,
    /// Empty for every address.
    pub bind: Text,
    /// At least one.
    pub servers: Vec<Shared<GatewayServer>>,
}

impl Served {
    /// The names that a router whose credential shows this identity may ask for.
    pub fn verified_for<'a>(
        &'a self,
        namespace: &str,
        service_account: &'a str,
    ) -> impl Iterator<Item = &'a Text> + use<'a> {
        let own = if self.namespace == namespace { &self.verified[..] } else { &[] };
        let admits = move |it: &&VerifiedReference| {
            it.service_account.is_empty() || it.service_account == service_account
        };
        own.iter().filter(admits).map(|reference| &reference.name)
    }
}

impl GatewayServer {
    /// The name of its route table where it listens on `port`. Only one that speaks HTTP has any.
    pub fn table(&self, port: u16) -> Option<Text> {
        table_name(&self.server, &self.name, &self.namespace, port)
    }
}

/// The same for any server of the gateway with this name and namespace, even one that is left out.
pub fn table_name(server: &Server, name: &str, namespace: &str, port: u16) -> Option<Text> {
    let dot = if server.bind.is_empty() { "" } else { "." };
    let (declared, bind) = (&server.port, &server.bind);
    match server.protocol() {
        protocol if protocol.is_http() => Some(text!("http.{port}{dot}{bind}")),
        Protocol::Https if server.terminated_tls().is_some() => {
            Some(text!("https.{}.{}.{name}.{namespace}{dot}{bind}", declared.number, declared.name))
        }
        _ => None,
    }
}

#[derive(Default)]
struct Merger {
    served: Served,
    /// By port: the position of the servers that last opened it without TLS.
    plaintext: HashMap<u16, usize>,
    /// By port and host as written: the last server with TLS settings to name it.
    tls_hosts: HashMap<(u16, Text), Shared<GatewayServer>>,
}

/// `gateways` are in the order in which they prevail.
pub(super) fn merge(context: &Context<'_>, post: &Post, gateways: &[&Prepared]) -> Served {
    let mut merger = Merger::default();
    let (mut credentials, mut verified) = (BTreeSet::new(), BTreeSet::new());
    for Prepared { gateway, servers } in gateways {
        merger.served.gateways.extend(servers.first().map(|first| first.gateway.clone()));
        for own in servers {
            credentials.extend(references::credentials(&own.server).cloned());
            if !post.namespace.is_empty() && gateway.owner.namespace == post.namespace {
                verified.extend(references::verified(own, &gateway.owner));
            }
            for port in post.listening_ports(&gateway.selection, own.server.port.number) {
                if let Err(diagnostic) = merger.add(own, port) {
                    context.report(diagnostic.about(Concern::Conflict));
                }
            }
        }
    }
    Served {
        credentials: credentials.into_iter().collect(),
        verified: verified.into_iter().collect(),
        namespace: post.namespace.clone(),
        ..merger.served
    }
}

impl Merger {
    fn add(&mut self, own: &Shared<GatewayServer>, port: u16) -> Result<(), Box<Diagnostic>> {
        let server = &own.server;
        let left_out = |what: &str, winner: &GatewayServer| {
            format!(
                "a server of {} has {what} on port {port}, so this one is left out",
                winner.origin
            )
        };
        if server.tls.is_some() {
            for host in &server.hosts {
                let holder = self.tls_hosts.get(&(port, host.clone()));
                if let Some(holder) = holder.filter(|it| it.server.bind == server.bind) {
                    return Err(own.warning(left_out(host, holder)).into());
                }
            }
            let hosts = server.hosts.iter().map(|host| ((port, host.clone()), own.clone()));
            self.tls_hosts.extend(hosts);
            self.served.relays |= server.tls_mode() == Some(ServerTlsMode::AutoPassthrough);
        }

        let (ports, table) = (&mut self.served.ports, own.table(port));
        let plaintext = self.plaintext.get(&port).copied();
        let position = match plaintext.filter(|&open| ports[open].bind == server.bind) {
            Some(open) => {
                let first = &ports[open].servers[0];
                if !(first.server.protocol().is_http() && server.protocol().is_http()) {
                    return Err(own.warning(left_out(&first.server.port.protocol, first)).into());
                }
                Some(open)
            }
            None => {
                let users = table.as_ref().and_then(|name| self.served.tables.get(name));
                let rival = users.into_iter().flatten().find(|other| *other != own);
                if let Some(rival) = rival.filter(|_| server.takes_tls() && plaintext.is_none()) {
                    return Err(own.warning(left_out("the same port name", rival)).into());
                }
                let position = ports.iter().position(|it| {
                    (it.number, &it.bind) == (port, &server.bind)
                        && it.servers[0].server.port.protocol == server.port.protocol
                });
                if let Some(position) = position
                    && !server.takes_tls()
                    && plaintext.is_none()
                {
                    return Err(own.departure(left_out("TLS", &ports[position].servers[0])).into());
                }
                position
            }
        };
        match position {
            Some(position) => ports[position].servers.push(own.clone()),
            None => {
                if !server.takes_tls() {
                    self.plaintext.insert(port, ports.len());
                }
                let (bind, servers) = (server.bind.clone(), vec![own.clone()]);
                ports.push(ServedPort { number: port, bind, servers });
            }
        }
        if let Some(users) = table.map(|name| self.served.tables.entry(name).or_default())
            && users.last() != Some(own)
        {
            users.push(own.clone());
        }
        Ok(())
    }
}
