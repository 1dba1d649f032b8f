//! Sends a pod's traffic to the ports that ztunnel opens inside it.

use std::net::IpAddr;

use anyhow::{Context, Result};
use mizzen_api::names::parse_bool;

use super::probes::SOURCES;
use super::routing::{Loop, Routing};
use super::{
    DNS_PORT, HBONE_PORT, INBOUND_PORT, LOOPBACKS, MARK_INBOUND, MARK_OUTBOUND, NAT_INBOUND,
    NAT_OUTBOUND, OUTBOUND_PORT, Table, VIRTUAL_INTERFACES, ZONE_INBOUND, ZONE_OUTBOUND,
};
use crate::netns::Netns;
use crate::pod::Options;

const BYPASS_INBOUND: &str = "ambient.istio.io/bypass-inbound-capture";
const DNS_CAPTURE: &str = "ambient.istio.io/dns-capture";
pub(super) const OPTIONS: [&str; 2] = [BYPASS_INBOUND, DNS_CAPTURE];

const TABLE: &str = "mizzen-ambient";
/// ztunnel marks its own sockets.
const FROM_ZTUNNEL: &str = "meta mark & 0xfff == 0x539";
const NOT_FROM_ZTUNNEL: &str = "meta mark & 0xfff != 0x539";
/// ztunnel calls the application from the client's address, so replies must be turned back to it.
const REPLIES: Loop = Loop { mark: 0x111, mask: 0xfff, table: 100, priority: 32764 };

pub(crate) async fn apply(
    netns: &Netns,
    options: &Options,
    addresses: &[IpAddr],
    captures_dns_by_default: bool,
) -> Result<()> {
    let routed = Routing::open(netns).and_then(|routing| routing.add_loop(&REPLIES, addresses));
    rules(options, captures_dns_by_default).write(netns).await?;
    routed.context("cannot add its routes")
}

/// Names what [`apply`] would leave out. A slip must not keep a running pod from being captured.
pub(crate) fn validate(options: &Options) -> Result<()> {
    super::interfaces(options, VIRTUAL_INTERFACES).map(drop)
}

/// Lets new connections pass, while those that ztunnel has can still be closed.
pub(crate) async fn release(netns: &Netns) -> Result<()> {
    let mut table = Table::new(TABLE);
    // The kernel stops translating once no rule asks for it, reachable or not.
    table.chain("outbound", NAT_OUTBOUND, &["accept".into(), "redirect".into()]);
    mark_replies(&mut table);
    table.write(netns).await
}

pub(crate) async fn remove(netns: &Netns) -> Result<()> {
    super::nft(netns, &super::deletion(TABLE)).await?;
    (Routing::open(netns).and_then(|routing| routing.remove_loop(&REPLIES)))
        .context("cannot remove its routes")
}

pub(crate) async fn check(netns: &Netns) -> Result<()> {
    super::nft(netns, &format!("list table inet {TABLE}\n")).await.context("its rules are missing")
}

fn mark_replies(table: &mut Table) {
    let Loop { mark, mask, .. } = REPLIES;
    let remember = format!("{FROM_ZTUNNEL} ct mark set ct mark & {} | {mark}", !mask);
    table.chain("calls", MARK_INBOUND, &[remember]);
    let recall = format!("ct mark & {mask} == {mark} meta mark set ct mark");
    table.chain("replies", MARK_OUTBOUND, &[recall]);
}

fn rules(options: &Options, captures_dns_by_default: bool) -> Table {
    let switch = |name: &str| options.get(name).and_then(|text| parse_bool(text));
    let captures_dns = switch(DNS_CAPTURE).unwrap_or(captures_dns_by_default);
    let to_loopback = LOOPBACKS.map(|(family, address)| format!("{family} daddr {address} accept"));
    let Loop { mark: reply, mask, .. } = REPLIES;

    let mut inbound = Vec::new();
    // What comes from a VM or container inside the pod is on its way out.
    for name in super::items(options, VIRTUAL_INTERFACES).filter_map(super::interface) {
        inbound.push(format!("iifname {name} meta l4proto tcp redirect to :{OUTBOUND_PORT}"));
    }
    if switch(BYPASS_INBOUND) != Some(true) {
        inbound.extend(SOURCES.map(|(family, probe)| format!("{family} saddr {probe} accept")));
        inbound.extend(to_loopback.clone());
        inbound.push(format!(
            "tcp dport != {HBONE_PORT} {NOT_FROM_ZTUNNEL} redirect to :{INBOUND_PORT}"
        ));
    }

    let mut outbound = vec![format!("{FROM_ZTUNNEL} accept")];
    outbound.extend(SOURCES.map(|(family, probe)| format!("{family} daddr {probe} accept")));
    outbound.extend(to_loopback);
    if captures_dns {
        outbound.push(format!("oifname != \"lo\" udp dport 53 redirect to :{DNS_PORT}"));
        outbound.push(format!("tcp dport 53 redirect to :{DNS_PORT}"));
    }
    outbound.extend([
        format!("meta mark & {mask} == {reply} accept"),
        "oifname \"lo\" accept".into(),
        format!("meta l4proto tcp redirect to :{OUTBOUND_PORT}"),
    ]);

    let mut table = Table::new(TABLE);
    table.chain("inbound", NAT_INBOUND, &inbound);
    table.chain("outbound", NAT_OUTBOUND, &outbound);
    mark_replies(&mut table);
    if captures_dns {
        // ztunnel's own query may have the same ports as the one that it is answering.
        let query = format!("udp dport 53 {FROM_ZTUNNEL} ct zone set 1");
        table.chain("queries", ZONE_OUTBOUND, &[query]);
        let answer = format!("udp sport 53 {NOT_FROM_ZTUNNEL} ct zone set 1");
        table.chain("answers", ZONE_INBOUND, &[answer]);
    }
    table
}
