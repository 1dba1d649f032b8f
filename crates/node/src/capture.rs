//! The rules and routes that capture a pod's traffic.
//!
//! Each set of rules is one nftables table, replaced in one transaction. What a pod's annotations
//! say reaches it only as parsed numbers, addresses and checked names.

pub(crate) mod ambient;
pub(crate) mod istio;
mod netlink;
pub(crate) mod probes;
mod routing;
pub(crate) mod sidecar;

use anyhow::{Context, Result};
use mizzen_api::capture;
use mizzen_api::names::annotation::INTERCEPTION_MODE;
use tokio::process::Command;

use crate::netns::Netns;
use crate::pod::Options;

const VIRTUAL_INTERFACES: &str = "istio.io/reroute-virtual-interfaces";

const OUTBOUND_PORT: u16 = 15001;
const INBOUND_PORT: u16 = 15006;
const HBONE_PORT: u16 = 15008;
const DNS_PORT: u16 = 15053;

const NAT_INBOUND: &str = "type nat hook prerouting priority -100";
const NAT_OUTBOUND: &str = "type nat hook output priority -100";
const MARK_INBOUND: &str = "type filter hook prerouting priority -150";
/// A packet whose mark changes here is routed again.
const MARK_OUTBOUND: &str = "type route hook output priority -150";
const ZONE_INBOUND: &str = "type filter hook prerouting priority -300";
const ZONE_OUTBOUND: &str = "type filter hook output priority -300";

/// Each address family with its loopback address.
const LOOPBACKS: [(&str, &str); 2] = [("ip", "127.0.0.1"), ("ip6", "::1")];

pub(crate) fn is_option(annotation: &str) -> bool {
    annotation.starts_with(capture::PREFIX)
        || [VIRTUAL_INTERFACES, INTERCEPTION_MODE].contains(&annotation)
        || ambient::OPTIONS.contains(&annotation)
}

/// A script for nft that replaces a table.
struct Table {
    name: &'static str,
    body: String,
}

impl Table {
    fn new(name: &'static str) -> Self {
        Self { name, body: String::new() }
    }

    /// A chain without rules is left out, since each hook costs every packet.
    fn chain(&mut self, name: &str, hook: &str, rules: &[String]) {
        if !rules.is_empty() {
            self.body += &format!("chain {name} {{\n{hook}\n{}\n}}\n", rules.join("\n"));
        }
    }

    /// Deleting the table first would make nft wait some 10 ms for the kernel, even in a new pod.
    /// Flushing keeps chains, so a chain whose hook changes needs a new name.
    async fn write(&self, netns: &Netns) -> Result<()> {
        let Self { name, body } = self;
        let flush = format!("add table inet {name}\nflush table inet {name}\n");
        nft(netns, &format!("{flush}table inet {name} {{\n{body}}}\n")).await
    }
}

/// Adding it first makes this succeed where there is no such table.
fn deletion(table: &str) -> String {
    format!("add table inet {table}\ndelete table inet {table}\n")
}

async fn nft(netns: &Netns, script: &str) -> Result<()> {
    netns.run(Command::new("nft").args(["--file", "-"]), script).await.map(drop)
}

/// The items of an annotation that is a list with commas.
fn items<'a>(options: &'a Options, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    capture::items(options.get(name).map(String::as_str))
}

fn interfaces(options: &Options, name: &str) -> Result<Vec<String>> {
    let problem = |item| format!("annotation {name}: {item:.40?} is not the name of an interface");
    items(options, name).map(|item| interface(item).with_context(|| problem(item))).collect()
}

/// The name, quoted for nft. As in iptables, a last `+` stands for any ending.
fn interface(name: &str) -> Option<String> {
    let (stem, ending) = name.strip_suffix('+').map_or((name, ""), |stem| (stem, "*"));
    let is_plain = stem.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
    (is_plain && !stem.is_empty() && name.len() < 16).then(|| format!("\"{stem}{ending}\""))
}
