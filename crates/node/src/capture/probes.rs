//! Lets the kubelet's probes bypass the mesh.
//!
//! Inside a pod they look like anything that the node forwards. So the node gives them a source
//! address of their own, which pods' rules let through.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result};
use tokio::sync::Mutex;

use super::{Table, deletion, nft, set};
use crate::netns::Netns;

pub(super) const SOURCES: [(&str, &str); 2] =
    [("ip", "169.254.7.127"), ("ip6", "fd16:9254:7127:1337:ffff:ffff:ffff:ffff")];

const TABLE: &str = "mizzen-probes";
/// Ahead of masquerading, since the first translation wins.
const HOOK: &str = "type nat hook postrouting priority 99";

type Addresses = BTreeSet<IpAddr>;

pub(crate) struct Probes {
    kubelet_user: u32,
    /// `None` if the table is to be written whole.
    written: Mutex<Option<Addresses>>,
}

impl Probes {
    pub(crate) fn new(kubelet_user: u32) -> Self {
        Self { kubelet_user, written: Mutex::default() }
    }

    /// `wanted` is called when it is this caller's turn, so one run of nft serves all who waited.
    pub(crate) async fn sync(&self, node: &Netns, wanted: impl Fn() -> Addresses) -> Result<()> {
        let mut written = self.written.lock().await;
        let wanted = wanted();
        let is_edited = match written.take() {
            Some(old) => old == wanted || nft(node, &edits(&old, &wanted)).await.is_ok(),
            None => false,
        };
        if !is_edited {
            let script = deletion(TABLE) + &self.table(&wanted).definition();
            nft(node, &script).await.context("cannot write the node's rules")?;
        }
        *written = Some(wanted);
        Ok(())
    }

    /// Notices if a reload of the node's firewall took the table, so that the next sync restores it.
    pub(crate) async fn verify(&self, node: &Netns) {
        let mut written = self.written.lock().await;
        if super::check(node, TABLE).await.is_err() {
            *written = None;
        }
    }

    pub(crate) async fn remove(&self, node: &Netns) -> Result<()> {
        nft(node, &deletion(TABLE)).await
    }

    fn table(&self, addresses: &Addresses) -> Table {
        let mut table = Table::new(TABLE);
        for (family, kind) in [("ip", "ipv4_addr"), ("ip6", "ipv6_addr")] {
            let pods: Vec<_> = addresses.iter().filter(|it| family_of(it) == family).collect();
            let elements =
                if pods.is_empty() { String::new() } else { format!("elements = {}\n", set(pods)) };
            table.body += &format!("set pods-{family} {{\ntype {kind}\n{elements}}}\n");
        }
        let user = self.kubelet_user;
        let rules = SOURCES.map(|(family, source)| {
            let probe = format!("meta l4proto tcp {family} daddr @pods-{family} meta skuid {user}");
            format!("{probe} snat {family} to {source}")
        });
        table.chain("probes", HOOK, &rules);
        table
    }
}

fn family_of(address: &IpAddr) -> &'static str {
    if address.is_ipv4() { "ip" } else { "ip6" }
}

fn edits(old: &Addresses, new: &Addresses) -> String {
    let edit = |address| {
        let verb = if new.contains(address) { "add" } else { "delete" };
        format!("{verb} element inet {TABLE} pods-{} {{ {address} }}\n", family_of(address))
    };
    old.symmetric_difference(new).map(edit).collect()
}
