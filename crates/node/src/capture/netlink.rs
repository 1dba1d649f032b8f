//! Requests to the kernel, as netlink(7) lays them out.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, socket_with};

use crate::netns::Netns;

pub(super) const ACK: u16 = 0x4;
pub(super) const EXCLUSIVE: u16 = 0x200;
pub(super) const CREATE: u16 = 0x400;
pub(super) const APPEND: u16 = 0x800;

const REQUEST: u16 = 0x1;
const NESTED: u16 = 0x8000;
const HEADER_LENGTH: usize = 16;

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

pub(super) fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | NESTED, &attributes.concat())
}

pub(super) fn message(kind: u16, flags: u16, body: &[u8]) -> Vec<u8> {
    let length = ((HEADER_LENGTH + body.len()) as u32).to_ne_bytes();
    [&length[..], &kind.to_ne_bytes(), &(flags | REQUEST).to_ne_bytes(), &[0; 8], body].concat()
}

pub(super) struct Netlink(File);

impl Netlink {
    /// `None` is the protocol for routes.
    pub(super) fn open(netns: &Netns, protocol: Option<Protocol>) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let open = || Ok(socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)?);
        netns.within(open).map(|socket| Self(socket.into()))
    }

    /// Gives the first verdict on `messages`, which has come by the time that the write returns.
    pub(super) fn ask(&self, messages: &[u8]) -> io::Result<()> {
        (&self.0).write_all(messages)?;
        let mut verdict = [0; HEADER_LENGTH + 4];
        (&self.0).read_exact(&mut verdict)?;
        let [.., a, b, c, d] = verdict;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(-code)),
        }
    }
}
