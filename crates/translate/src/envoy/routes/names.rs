//! What the name of a route table says about its content.

use super::listing::ANY_PORT;
use crate::envoy::naming::ClusterName;

pub(super) struct TableName<'a> {
    pub(super) port: u16,
    /// Tells the listeners without a port apart. Empty for the others.
    pub(super) socket: &'a str,
    pub(super) extent: Extent<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent<'a> {
    /// Every host on the port.
    Port,
    /// One host under any name, for a listener that is bound to the host's address.
    Host(&'a str),
}

impl<'a> TableName<'a> {
    /// An Envoy's are `80`, `example.com:80`, `http_proxy` and `unix://...`. A gRPC client's are
    /// those of clusters.
    pub(super) fn parse(name: &'a str, is_proxyless: bool) -> Option<Self> {
        let (port, extent) = if is_proxyless {
            let ClusterName { port, host, .. } = ClusterName::parse(name)?;
            (Some(port).filter(|_| !host.is_empty())?, Extent::Port)
        } else if name == "http_proxy" || name.starts_with("unix://") {
            return Some(Self { port: ANY_PORT, socket: name, extent: Extent::Port });
        } else {
            name.rsplit_once(':')
                .map_or((name, Extent::Port), |(host, port)| (port, Extent::Host(host)))
        };
        let port = port.parse().ok().filter(|port| *port != ANY_PORT || !is_proxyless)?;
        Some(Self { port, socket: "", extent })
    }
}
