//! Sends a pod's traffic to its sidecar, as istio-cni would.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Context, Result, bail};
use ipnet::IpNet;
use mizzen_api::capture::{EXCLUDED_OUTBOUND, Inbound, PREFIX, PROXY_PORTS, Traffic};
use mizzen_api::names::annotation::INTERCEPTION_MODE;

use super::routing::{Loop, Routing};
use super::{
    DNS_PORT, HBONE_PORT, INBOUND_PORT, LOOPBACKS, MARK_INBOUND, MARK_OUTBOUND, NAT_INBOUND,
    NAT_OUTBOUND, OUTBOUND_PORT, Table, VIRTUAL_INTERFACES, ZONE_INBOUND, ZONE_OUTBOUND,
    interfaces,
};
use crate::netns::Netns;
use crate::pod::{Options, Proxy};

const TABLE: &str = "mizzen-sidecar";
/// istio-cni lets a pod scrape this port of others without its sidecar.
const MERGED_METRICS_PORT: u16 = 15020;
/// Envoy calls the application from these.
const PASSTHROUGH_IPV6: Ipv6Addr = Ipv6Addr::new(0, 0, 0, 0, 0, 0, 0, 6);
const FROM_PASSTHROUGH: [&str; 2] = ["ip saddr 127.0.0.6", "ip6 saddr ::6"];
const TRANSPARENT: Loop = Loop { mark: 1337, mask: u32::MAX, table: 133, priority: 32765 };
/// On what a transparent proxy sends to its own pod's address.
const SELF_CALL_MARK: u32 = 1338;

pub(crate) async fn apply(
    netns: &Netns,
    options: &Options,
    addresses: &[IpAddr],
    proxy: Proxy,
) -> Result<()> {
    let capture = Capture::read(options, proxy)?;
    let route = |routing: Routing| {
        if capture.is_transparent {
            routing.add_loop(&TRANSPARENT, addresses)?;
        }
        if addresses.iter().any(IpAddr::is_ipv6) {
            routing.add_to_loopback(PASSTHROUGH_IPV6)?;
        }
        Ok(())
    };
    Routing::open(netns).and_then(route).context("cannot add its routes")?;
    capture.table().write(netns).await
}

struct Capture {
    proxy: Proxy,
    is_transparent: bool,
    /// A match for the inbound ports that are captured, if any are.
    inbound: Option<String>,
    /// `None` is every address.
    included_ranges: Option<Vec<IpNet>>,
    excluded_ranges: Vec<IpNet>,
    included_ports: Option<String>,
    excluded_ports: Option<String>,
    virtual_interfaces: Vec<String>,
    excluded_interfaces: Vec<String>,
}

fn destination(range: &IpNet) -> String {
    format!("{} daddr {}", if range.addr().is_ipv4() { "ip" } else { "ip6" }, range.trunc())
}

/// Absent for no ports.
fn set(ports: impl IntoIterator<Item = u16>) -> Option<String> {
    let ports = Vec::from_iter(BTreeSet::from_iter(ports).iter().map(u16::to_string));
    (!ports.is_empty()).then(|| format!("{{ {} }}", ports.join(", ")))
}

impl Capture {
    fn read(options: &Options, proxy: Proxy) -> Result<Self> {
        let traffic = |name: &str| format!("{PREFIX}{name}");
        let read = Traffic::read(|name| options.get(name).map(String::as_str));
        if let Some(problem) = read.problem {
            bail!(problem);
        }
        let inbound = match read.inbound {
            Inbound::Only(ports) => set(ports).map(|ports| format!("tcp dport {ports}")),
            Inbound::AllBut(ports) => {
                set(ports.into_iter().chain(PROXY_PORTS)).map(|it| format!("tcp dport != {it}"))
            }
            Inbound::AllExcluded => None,
        };
        let virtual_interfaces = match options.contains_key(VIRTUAL_INTERFACES) {
            true => VIRTUAL_INTERFACES.into(),
            false => traffic("kubevirtInterfaces"),
        };
        Ok(Self {
            proxy,
            is_transparent: match options.get(INTERCEPTION_MODE).map(String::as_str) {
                None | Some("REDIRECT") => false,
                Some("TPROXY") => true,
                Some(_) => bail!("annotation {INTERCEPTION_MODE} is not REDIRECT, TPROXY or NONE"),
            },
            inbound,
            included_ranges: read.included_ranges,
            excluded_ranges: read.excluded_ranges,
            included_ports: set(read.included_ports),
            excluded_ports: match options.contains_key(EXCLUDED_OUTBOUND) {
                true => set(read.excluded_ports),
                false => set([MERGED_METRICS_PORT]),
            },
            virtual_interfaces: interfaces(options, &virtual_interfaces)?,
            excluded_interfaces: interfaces(options, &traffic("excludeInterfaces"))?,
        })
    }

    fn table(&self) -> Table {
        let mut table = Table::new(TABLE);
        table.chain("inbound", NAT_INBOUND, &self.inbound());
        table.chain("outbound", NAT_OUTBOUND, &self.outbound());
        if self.is_transparent {
            table.chain("transparent", MARK_INBOUND, &self.transparent_inbound());
            table.chain("replies", MARK_OUTBOUND, &self.transparent_outbound());
        }
        if self.proxy.drops_invalid {
            let drop = "meta l4proto tcp ct state invalid drop".into();
            table.chain("strays", "type filter hook prerouting priority -151", &[drop]);
        }
        if self.proxy.captures_dns {
            // The proxy's own query may have the same ports as the one that it is answering.
            let mut queries = Vec::new();
            for (owner, id) in self.owners() {
                queries.push(format!("udp dport 53 {owner} {id} ct zone set 1 accept"));
                queries.push(format!("udp sport {DNS_PORT} {owner} {id} ct zone set 2 accept"));
            }
            queries.push("udp dport 53 ct zone set 2".into());
            table.chain("queries", ZONE_OUTBOUND, &queries);
            table.chain("answers", ZONE_INBOUND, &["udp sport 53 ct zone set 1".into()]);
        }
        table
    }

    fn owners(&self) -> [(&'static str, u32); 2] {
        [("meta skuid", self.proxy.user), ("meta skgid", self.proxy.group)]
    }

    fn past_excluded_interfaces(&self, side: &str) -> Vec<String> {
        self.excluded_interfaces.iter().map(|name| format!("{side} {name} accept")).collect()
    }

    fn redirections_by_range(&self) -> Vec<String> {
        let redirect = format!("meta l4proto tcp redirect to :{OUTBOUND_PORT}");
        match &self.included_ranges {
            Some(all) => all.iter().map(|it| format!("{} {redirect}", destination(it))).collect(),
            None => vec![redirect],
        }
    }

    fn inbound(&self) -> Vec<String> {
        let mut rules = Vec::new();
        // What comes from a VM or container inside the pod is on its way out.
        for name in &self.virtual_interfaces {
            let each = self.redirections_by_range().into_iter().chain(["accept".into()]);
            rules.extend(each.map(|rule| format!("iifname {name} {rule}")));
        }
        rules.extend(self.past_excluded_interfaces("iifname"));
        if let Some(ports) = self.inbound.as_ref().filter(|_| !self.is_transparent) {
            rules.push(format!("tcp dport {HBONE_PORT} accept"));
            rules.push(format!("{ports} redirect to :{INBOUND_PORT}"));
        }
        rules
    }

    fn outbound(&self) -> Vec<String> {
        let captures_dns = self.proxy.captures_dns;
        let captures_loopback =
            self.included_ranges.iter().flatten().any(|range| range.addr().is_loopback());
        let unless_dns = if captures_dns { "tcp dport != 53" } else { "" };

        let mut rules = self.past_excluded_interfaces("oifname");
        if let Some(ports) = &self.excluded_ports {
            rules.extend(["tcp", "udp"].map(|protocol| format!("{protocol} dport {ports} accept")));
        }
        rules.extend(FROM_PASSTHROUGH.map(|source| format!("oifname \"lo\" {source} accept")));
        for (owner, id) in self.owners() {
            // The proxy reaches its own pod as it does any other, through the inbound listener.
            rules.extend(LOOPBACKS.map(|(family, loopback)| {
                let to_itself = format!("oifname \"lo\" {family} daddr != {loopback}");
                let ports = format!("tcp dport != {HBONE_PORT} {unless_dns}");
                format!("{to_itself} {ports} {owner} {id} redirect to :{INBOUND_PORT}")
            }));
            if !captures_loopback {
                rules.push(format!("oifname \"lo\" {unless_dns} {owner} != {id} accept"));
            }
            rules.push(format!("{owner} {id} accept"));
        }
        if captures_dns {
            rules.extend(["tcp", "udp"].map(|it| format!("{it} dport 53 redirect to :{DNS_PORT}")));
        }
        rules.extend(LOOPBACKS.map(|(family, address)| format!("{family} daddr {address} accept")));
        rules.extend(self.excluded_ranges.iter().map(|it| format!("{} accept", destination(it))));
        if let Some(ports) = &self.included_ports {
            rules.push(format!("tcp dport {ports} redirect to :{OUTBOUND_PORT}"));
        }
        rules.extend(self.redirections_by_range());
        rules
    }

    fn transparent_inbound(&self) -> Vec<String> {
        let mark = TRANSPARENT.mark;
        let mut rules = self.past_excluded_interfaces("iifname");
        rules.push(format!("meta l4proto tcp meta mark {mark} ct mark set meta mark accept"));
        if let Some(ports) = &self.inbound {
            rules.extend(FROM_PASSTHROUGH.map(|source| format!("iifname \"lo\" {source} accept")));
            rules.push(format!("iifname \"lo\" meta mark != {SELF_CALL_MARK} accept"));
            let divert = format!("meta mark set {mark} accept");
            rules.push(format!("{ports} ct state related,established {divert}"));
            rules.extend(LOOPBACKS.map(|(family, loopback)| {
                let capture = format!("tproxy {family} to :{INBOUND_PORT}");
                format!("{family} daddr != {loopback} {ports} {capture} {divert}")
            }));
        }
        rules
    }

    fn transparent_outbound(&self) -> Vec<String> {
        let (mark, looped) = (TRANSPARENT.mark, "oifname \"lo\" meta l4proto tcp");
        let mut rules = self.past_excluded_interfaces("oifname");
        rules.push(format!("{looped} meta mark {mark} accept"));
        for (owner, id) in self.owners() {
            rules.extend(LOOPBACKS.map(|(family, loopback)| {
                let to_itself = format!("{looped} {family} daddr != {loopback}");
                format!("{to_itself} {owner} {id} meta mark set {SELF_CALL_MARK}")
            }));
        }
        rules.push(format!("meta l4proto tcp ct mark {mark} meta mark set ct mark"));
        rules
    }
}
