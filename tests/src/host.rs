//! Test hosts: network namespaces on one bridge, each standing for a pod or a machine.

use std::{
    fs::File,
    net::{Ipv4Addr, SocketAddr},
    os::fd::{AsRawFd, OwnedFd},
    process,
};

use anyhow::Result;
use nix::sched::{CloneFlags, setns};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::{
    Bed, Process, Program,
    bed::{enter_new_network, ip},
};

/// Where hosts reach the bed, and so the control plane.
pub const BED_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

/// The bed's bridge. A bed has at most one.
pub struct Network {
    last_address: Ipv4Addr,
}

impl Network {
    pub fn new(_bed: &Bed) -> Result<Self> {
        // Otherwise it borrows a port's address, and hosts lose their gateway when that port goes.
        ip("link add name pods address 02:00:00:00:00:01 up type bridge")?;
        ip(&format!("address add {BED_ADDRESS}/16 dev pods"))?;
        Ok(Self { last_address: BED_ADDRESS })
    }

    /// A new host with the next free address.
    pub fn add_host(&mut self) -> Result<Host> {
        let address = Ipv4Addr::from_bits(self.last_address.to_bits() + 1);
        self.last_address = address;
        let host = Host { address, ..Host::unconnected()? };
        let path = host.namespace_path();
        let link = format!("host{:x}", address.to_bits());
        ip(&format!("link add {link} type veth peer name eth0 netns {path}"))?;
        ip(&format!("link set {link} master pods up"))?;

        host.within(|| {
            ip(&format!("address add {address}/16 dev eth0"))?;
            ip("link set eth0 up")?;
            // Capture rules see a packet for a service address only if it has a route.
            ip(&format!("route add default via {BED_ADDRESS}"))
        })?;
        Ok(host)
    }
}

pub struct Host {
    namespace: File,
    pub address: Ipv4Addr,
}

/// A host whose address is not known.
impl From<OwnedFd> for Host {
    fn from(namespace: OwnedFd) -> Self {
        Self { namespace: namespace.into(), address: Ipv4Addr::UNSPECIFIED }
    }
}

impl Host {
    /// A new host that has only loopback.
    pub(crate) fn unconnected() -> Result<Self> {
        let namespace = returning_here(|| enter_new_network().and_then(|()| current_namespace()))?;
        Ok(OwnedFd::from(namespace).into())
    }

    /// A path by which other programs can open its namespace.
    pub(crate) fn namespace_path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.namespace.as_raw_fd())
    }

    /// Runs `action` on this host. The sockets and processes that it makes stay there.
    pub fn within<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        returning_here(|| {
            setns(&self.namespace, CloneFlags::CLONE_NEWNET)?;
            action()
        })
    }

    pub fn spawn(&self, program: &Program, bed: &Bed) -> Result<Process> {
        self.within(|| program.spawn(bed))
    }

    pub fn listen(&self, port: u16) -> Result<TcpListener> {
        let socket = self.socket()?;
        socket.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
        Ok(socket.listen(128)?)
    }

    pub async fn connect(&self, destination: SocketAddr) -> Result<TcpStream> {
        Ok(self.socket()?.connect(destination).await?)
    }

    /// Loads an nftables ruleset, such as a proxy's capture rules.
    pub fn load_rules(&self, ruleset: &str) -> Result<()> {
        self.within(|| Program::new("nft").args([ruleset]).succeed())
    }

    fn socket(&self) -> Result<TcpSocket> {
        self.within(|| Ok(TcpSocket::new_v4()?))
    }
}

/// Runs `action`, which moves this thread to another namespace, and then moves it back.
fn returning_here<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    let here = current_namespace()?;
    let outcome = action();
    setns(here, CloneFlags::CLONE_NEWNET)?;
    outcome
}

fn current_namespace() -> Result<File> {
    Ok(File::open("/proc/thread-self/ns/net")?)
}
