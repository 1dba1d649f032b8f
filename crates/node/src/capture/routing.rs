//! A pod's policy routes, over netlink. The layouts and numbers are those of rtnetlink(7).

use std::io;
use std::net::{IpAddr, Ipv6Addr};

use rustix::io::Errno;

use super::netlink::{ACK, CREATE, EXCLUSIVE, Netlink, attribute, message};
use crate::netns::Netns;

const IPV4: u8 = 2;
const IPV6: u8 = 10;
/// In every namespace.
const LOOPBACK_INDEX: u32 = 1;

const NEW_LINK: u16 = 16;
const NEW_ADDRESS: u16 = 20;
const NEW_ROUTE: u16 = 24;
const DELETE_ROUTE: u16 = 25;
const NEW_RULE: u16 = 32;
const DELETE_RULE: u16 = 33;

/// Delivers marked packets to the pod itself, whatever their destination.
pub(super) struct Loop {
    pub(super) mark: u32,
    pub(super) mask: u32,
    pub(super) table: u8,
    pub(super) priority: u32,
}

impl Loop {
    /// `ip rule: priority PRIORITY fwmark MARK/MASK lookup TABLE`
    fn rule(&self, family: u8) -> Vec<u8> {
        const TO_TABLE: u8 = 1;
        const PRIORITY: u16 = 6;
        const MARK: u16 = 10;
        const MASK: u16 = 16;
        let mut rule = vec![family, 0, 0, 0, self.table, 0, 0, TO_TABLE, 0, 0, 0, 0];
        for (kind, value) in [(PRIORITY, self.priority), (MARK, self.mark), (MASK, self.mask)] {
            rule.extend(attribute(kind, &value.to_ne_bytes()));
        }
        rule
    }

    /// `ip route: local default dev lo table TABLE`
    fn route(&self, family: u8) -> Vec<u8> {
        const BY_HAND: u8 = 3;
        const HOST_SCOPE: u8 = 254;
        const LOCAL: u8 = 2;
        const INTERFACE: u16 = 4;
        let mut route = vec![family, 0, 0, 0, self.table, BY_HAND, HOST_SCOPE, LOCAL, 0, 0, 0, 0];
        route.extend(attribute(INTERFACE, &LOOPBACK_INDEX.to_ne_bytes()));
        route
    }
}

pub(super) struct Routing(Netlink);

impl Routing {
    pub(super) fn open(netns: &Netns) -> io::Result<Self> {
        Netlink::open(netns, None).map(Self)
    }

    /// For IPv6 too, if the pod has such an address.
    pub(super) fn add_loop(&self, route: &Loop, addresses: &[IpAddr]) -> io::Result<()> {
        self.raise_loopback()?;
        let has_ipv6 = addresses.iter().any(IpAddr::is_ipv6);
        for family in [IPV4].into_iter().chain(has_ipv6.then_some(IPV6)) {
            self.create(NEW_ROUTE, &route.route(family))?;
            self.create(NEW_RULE, &route.rule(family))?;
        }
        Ok(())
    }

    pub(super) fn remove_loop(&self, route: &Loop) -> io::Result<()> {
        let absent = [Errno::NOENT, Errno::SRCH, Errno::AFNOSUPPORT, Errno::OPNOTSUPP];
        for family in [IPV4, IPV6] {
            self.request(DELETE_RULE, 0, &route.rule(family), &absent)?;
            self.request(DELETE_ROUTE, 0, &route.route(family), &absent)?;
        }
        Ok(())
    }

    pub(super) fn add_to_loopback(&self, address: Ipv6Addr) -> io::Result<()> {
        const LOCAL: u16 = 2;
        let header = [[IPV6, 128, 0, 0], LOOPBACK_INDEX.to_ne_bytes()].concat();
        self.create(NEW_ADDRESS, &[header, attribute(LOCAL, &address.octets())].concat())
    }

    /// A runtime may do this at the same time as it runs the plugins, and routes need it first.
    fn raise_loopback(&self) -> io::Result<()> {
        const UP: u32 = 1;
        self.request(NEW_LINK, 0, &[0, LOOPBACK_INDEX, UP, UP].map(u32::to_ne_bytes).concat(), &[])
    }

    fn create(&self, kind: u16, body: &[u8]) -> io::Result<()> {
        self.request(kind, CREATE | EXCLUSIVE, body, &[Errno::EXIST])
    }

    fn request(&self, kind: u16, flags: u16, body: &[u8], harmless: &[Errno]) -> io::Result<()> {
        match self.0.ask(&message(kind, flags | ACK, body)) {
            Err(error) if Errno::from_io_error(&error).is_some_and(|it| harmless.contains(&it)) => {
                Ok(())
            }
            outcome => outcome,
        }
    }
}
