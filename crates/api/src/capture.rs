//! Which of a pod's connections its annotations have redirected to its sidecar.

use std::net::SocketAddr;
use std::str::FromStr;

use ipnet::IpNet;

/// Of the annotations on traffic.
pub const PREFIX: &str = "traffic.sidecar.istio.io/";
pub const INCLUDED_RANGES: &str = "traffic.sidecar.istio.io/includeOutboundIPRanges";
pub const EXCLUDED_RANGES: &str = "traffic.sidecar.istio.io/excludeOutboundIPRanges";
pub const INCLUDED_OUTBOUND: &str = "traffic.sidecar.istio.io/includeOutboundPorts";
pub const EXCLUDED_OUTBOUND: &str = "traffic.sidecar.istio.io/excludeOutboundPorts";
pub const INCLUDED_INBOUND: &str = "traffic.sidecar.istio.io/includeInboundPorts";
pub const EXCLUDED_INBOUND: &str = "traffic.sidecar.istio.io/excludeInboundPorts";

/// The agent's, and Envoy's for readiness and metrics.
pub const PROXY_PORTS: [u16; 3] = [15020, 15021, 15090];

pub struct Traffic {
    pub inbound: Inbound,
    /// `None` is every address.
    pub included_ranges: Option<Vec<IpNet>>,
    pub excluded_ranges: Vec<IpNet>,
    /// Captured whether or not the address is included.
    pub included_ports: Vec<u16>,
    pub excluded_ports: Vec<u16>,
    /// What is wrong with the first item that cannot be read. All such are left out.
    pub problem: Option<String>,
}

/// Exclusions count only beside an inclusion of all.
pub enum Inbound {
    Only(Vec<u16>),
    AllBut(Vec<u16>),
    AllExcluded,
}

/// Those of an annotation that is a list.
pub fn items(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl Traffic {
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        let is_star = |name| annotation(name).map(|list| list.trim() == "*");
        let mut lists = Lists { annotation: &annotation, problem: None };
        Self {
            inbound: match (is_star(INCLUDED_INBOUND), is_star(EXCLUDED_INBOUND)) {
                (Some(false), _) => Inbound::Only(lists.read(INCLUDED_INBOUND, "a port")),
                (_, Some(true)) => Inbound::AllExcluded,
                _ => Inbound::AllBut(lists.read(EXCLUDED_INBOUND, "a port")),
            },
            included_ranges: (is_star(INCLUDED_RANGES) == Some(false))
                .then(|| lists.read(INCLUDED_RANGES, "a range")),
            excluded_ranges: lists.read(EXCLUDED_RANGES, "a range"),
            included_ports: lists.read(INCLUDED_OUTBOUND, "a port"),
            excluded_ports: lists.read(EXCLUDED_OUTBOUND, "a port"),
            problem: lists.problem,
        }
    }

    pub fn goes_by_address(&self) -> bool {
        self.included_ranges.iter().flatten().chain(&self.excluded_ranges).next().is_some()
    }

    /// The annotation that lets a connection to `destination` leave without the sidecar.
    pub fn outbound_bypass(&self, destination: SocketAddr) -> Option<&'static str> {
        let (address, port) = (destination.ip(), destination.port());
        let has_address = |ranges: &Vec<IpNet>| ranges.iter().any(|it| it.contains(&address));
        let is_included = self.included_ranges.as_ref().is_none_or(has_address)
            || self.included_ports.contains(&port);
        (self.excluded_ports.contains(&port).then_some(EXCLUDED_OUTBOUND))
            .or(has_address(&self.excluded_ranges).then_some(EXCLUDED_RANGES))
            .or((!is_included).then_some(INCLUDED_RANGES))
    }

    /// The same for a connection that arrives.
    pub fn inbound_bypass(&self, port: u16) -> Option<&'static str> {
        match &self.inbound {
            Inbound::Only(ports) => (!ports.contains(&port)).then_some(INCLUDED_INBOUND),
            Inbound::AllBut(ports) => ports.contains(&port).then_some(EXCLUDED_INBOUND),
            Inbound::AllExcluded => Some(EXCLUDED_INBOUND),
        }
    }
}

struct Lists<F> {
    annotation: F,
    problem: Option<String>,
}

impl<'a, F: Fn(&str) -> Option<&'a str>> Lists<F> {
    fn read<T: FromStr>(&mut self, name: &str, kind: &str) -> Vec<T> {
        let mut list = Vec::new();
        for item in items((self.annotation)(name)) {
            match item.parse() {
                Ok(parsed) => list.push(parsed),
                Err(_) if self.problem.is_some() => {}
                Err(_) => {
                    self.problem = Some(format!("annotation {name}: {item:.40?} is not {kind}"));
                }
            }
        }
        list
    }
}
