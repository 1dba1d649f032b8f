//! Lets the kubelet's probes bypass the mesh.
//!
//! Inside a pod they look like anything that the node forwards. So the node gives them a source
//! address of their own, which pods' rules let through.
//!
//! This table is written over netlink. nft would first read the sets of kube-proxy and the network,
//! and it crashes on some that another version wrote.

mod batch;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};
use rustix::net::netlink::NETFILTER;

use self::batch::Batch;
use super::netlink::Netlink;
use crate::netns::Netns;

pub(super) const SOURCES: [(&str, IpAddr); 2] = [
    ("ip", IpAddr::V4(Ipv4Addr::new(169, 254, 7, 127))),
    ("ip6", IpAddr::V6(Ipv6Addr::from_bits(0xfd16_9254_7127_1337_ffff_ffff_ffff_ffff))),
];

type Addresses = BTreeSet<IpAddr>;

pub(crate) struct Probes {
    kubelet_user: u32,
    /// `None` if the table is to be written whole. The socket is kept because closing one
    /// waits for the kernel to free what was deleted.
    written: RefCell<Option<(Netlink, Addresses)>>,
}

impl Probes {
    pub(crate) fn new(kubelet_user: u32) -> Self {
        Self { kubelet_user, written: RefCell::default() }
    }

    pub(crate) fn sync(&self, node: &Netns, wanted: Addresses) -> Result<()> {
        let edited = self.written.take().and_then(|(socket, old)| {
            let edits = Batch::default().delete(&(&old - &wanted)).add(&(&wanted - &old));
            edits.commit(&socket).is_ok().then_some(socket)
        });
        let socket = match edited {
            Some(socket) => socket,
            None => {
                self.write(node, &wanted).context("cannot write the node's rules for probes")?
            }
        };
        self.written.replace(Some((socket, wanted)));
        Ok(())
    }

    /// Notices if a reload of the node's firewall took the table, so that the next sync restores it.
    pub(crate) fn verify(&self) {
        let is_there = |(socket, all): &_| Batch::default().add(all).commit(socket).is_ok();
        self.written.replace(self.written.take().filter(is_there));
    }

    pub(crate) fn remove(&self, node: &Netns) -> Result<()> {
        let socket = Netlink::open(node, Some(NETFILTER))?;
        Batch::default().delete_table().commit(&socket).context("cannot remove the node's rules")
    }

    fn write(&self, node: &Netns, addresses: &Addresses) -> io::Result<Netlink> {
        let socket = Netlink::open(node, Some(NETFILTER))?;
        let mut batch = Batch::default().delete_table().create_table();
        for (_, source) in SOURCES {
            batch = batch.translate(self.kubelet_user, source);
        }
        batch.add(addresses).commit(&socket).map(|()| socket)
    }
}
