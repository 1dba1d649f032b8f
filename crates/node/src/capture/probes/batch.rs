//! One transaction on the table for probes. The numbers are those of linux/netfilter/nf_tables.h.

use std::io;
use std::net::IpAddr;

use super::Addresses;
use crate::capture::netlink::{ACK, APPEND, CREATE, Netlink, attribute, message, nested};

const TABLE: &str = "mizzen-probes";
const CHAIN: &str = "probes";
/// Ahead of masquerading, since the first translation wins.
const PRIORITY: u32 = 99;

const NFTABLES: u8 = 10;
const BATCH_BEGIN: u16 = 16;
const BATCH_END: u16 = 17;
const NEW_TABLE: u8 = 0;
const DELETE_TABLE: u8 = 2;
const NEW_CHAIN: u8 = 3;
const NEW_RULE: u8 = 6;
const NEW_SET: u8 = 9;
const NEW_ELEMENTS: u8 = 12;
const DELETE_ELEMENTS: u8 = 14;

const INET: u8 = 1;
const POSTROUTING: u32 = 4;
const REGISTER: u32 = 1;

struct Family {
    number: u8,
    set: &'static str,
    /// Tells nft how to print the set.
    key_type: u32,
    /// Where the destination is in a packet's header.
    offset: u32,
}

const IPV4: Family = Family { number: 2, set: "pods-ip", key_type: 7, offset: 16 };
const IPV6: Family = Family { number: 10, set: "pods-ip6", key_type: 8, offset: 24 };

/// Each message's command, flags, and the attributes after the table's name.
#[derive(Default)]
pub(super) struct Batch(Vec<(u8, u16, Vec<Vec<u8>>)>);

fn text(kind: u16, text: &str) -> Vec<u8> {
    attribute(kind, &[text.as_bytes(), &[0]].concat())
}

fn number(kind: u16, number: u32) -> Vec<u8> {
    attribute(kind, &number.to_be_bytes())
}

fn value(kind: u16, bytes: &[u8]) -> Vec<u8> {
    nested(kind, &[attribute(1, bytes)])
}

fn octets(address: &IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn expression(name: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[text(1, name), nested(2, attributes)])
}

/// `meta KEY VALUE`
fn meta_is(key: u32, bytes: &[u8]) -> Vec<u8> {
    const EQUALS: u32 = 0;
    let load = expression("meta", &[number(1, REGISTER), number(2, key)]);
    [load, expression("cmp", &[number(1, REGISTER), number(2, EQUALS), value(3, bytes)])].concat()
}

impl Batch {
    fn with(mut self, command: u8, flags: u16, attributes: &[Vec<u8>]) -> Self {
        self.0.push((command, flags, attributes.into()));
        self
    }

    /// Adding it first makes this succeed where there is no such table.
    pub(super) fn delete_table(self) -> Self {
        self.with(NEW_TABLE, CREATE, &[]).with(DELETE_TABLE, 0, &[])
    }

    /// With `chain probes { type nat hook postrouting priority 99 }`.
    pub(super) fn create_table(self) -> Self {
        let hook = nested(4, &[number(1, POSTROUTING), number(2, PRIORITY)]);
        let chain = [text(3, CHAIN), hook, text(7, "nat")];
        self.with(NEW_TABLE, CREATE, &[]).with(NEW_CHAIN, CREATE, &chain)
    }

    /// A set of pods, and `meta l4proto tcp ip daddr @SET meta skuid USER snat to SOURCE`.
    pub(super) fn translate(self, user: u32, source: IpAddr) -> Self {
        const SOCKET_USER: u32 = 10;
        const FAMILY: u32 = 15;
        const PROTOCOL: u32 = 16;
        const TCP: u8 = 6;
        const NETWORK_HEADER: u32 = 1;
        const SOURCE_NAT: u32 = 0;
        let Family { number: family, set, key_type, offset } =
            if source.is_ipv4() { IPV4 } else { IPV6 };
        let source = octets(&source);
        let length = source.len() as u32;
        let definition =
            [text(2, set), number(4, key_type), number(5, length), number(10, family.into())];
        let destination =
            [number(1, REGISTER), number(2, NETWORK_HEADER), number(3, offset), number(4, length)];
        let nat = [number(1, SOURCE_NAT), number(2, family.into()), number(3, REGISTER)];
        let rule = [
            meta_is(FAMILY, &[family]),
            meta_is(PROTOCOL, &[TCP]),
            expression("payload", &destination),
            expression("lookup", &[text(1, set), number(2, REGISTER)]),
            meta_is(SOCKET_USER, &user.to_ne_bytes()),
            expression("immediate", &[number(1, REGISTER), value(2, &source)]),
            expression("nat", &nat),
        ];
        let rule = [text(2, CHAIN), nested(4, &rule)];
        self.with(NEW_SET, CREATE, &definition).with(NEW_RULE, CREATE | APPEND, &rule)
    }

    /// Some may be there already.
    pub(super) fn add(self, addresses: &Addresses) -> Self {
        self.elements(NEW_ELEMENTS, CREATE, addresses)
    }

    pub(super) fn delete(self, addresses: &Addresses) -> Self {
        self.elements(DELETE_ELEMENTS, 0, addresses)
    }

    fn elements(mut self, command: u8, flags: u16, addresses: &Addresses) -> Self {
        let (ipv4, ipv6): (Vec<_>, Vec<_>) = addresses.iter().partition(|it| it.is_ipv4());
        for (family, addresses) in [(IPV4, ipv4), (IPV6, ipv6)] {
            // An attribute holds at most 64 KiB.
            for some in addresses.chunks(1024) {
                let keys =
                    Vec::from_iter(some.iter().map(|it| nested(1, &[value(1, &octets(it))])));
                self = self.with(command, flags, &[text(2, family.set), nested(3, &keys)]);
            }
        }
        self
    }

    /// After a failure the socket may hold more verdicts, and must not be used again.
    pub(super) fn commit(self, socket: &Netlink) -> io::Result<()> {
        let Some(last) = self.0.len().checked_sub(1) else { return Ok(()) };
        let bracket = |kind| message(kind, 0, &[0, 0, 0, NFTABLES]);
        let mut bytes = bracket(BATCH_BEGIN);
        for (place, (command, flags, attributes)) in self.0.into_iter().enumerate() {
            let body = [vec![INET, 0, 0, 0], text(1, TABLE), attributes.concat()].concat();
            // Failures are reported unasked, and before this.
            let ack = if place == last { ACK } else { 0 };
            bytes.extend(message(u16::from_be_bytes([NFTABLES, command]), flags | ack, &body));
        }
        bytes.extend(bracket(BATCH_END));
        socket.ask(&bytes)
    }
}
