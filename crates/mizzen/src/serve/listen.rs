//! The ports that are served.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::Arguments;

/// Every proxy of the mesh may connect in the same instant.
const BACKLOG: u32 = 4096;
/// The kernel would otherwise queue megabytes for each slow proxy, and charge them to the container.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;

/// A port that is bound, so that a clash shows at once, but refuses connections until it listens.
pub(super) struct Port {
    flag: &'static str,
    pub(super) address: SocketAddr,
    socket: TcpSocket,
}

pub(super) struct Ports {
    pub(super) plain: Option<Port>,
    pub(super) secure: Option<Port>,
    pub(super) webhooks: Option<Port>,
    pub(super) http: Option<Port>,
    pub(super) monitoring: Option<Port>,
}

impl Ports {
    pub(super) fn reserve(arguments: &Arguments, is_local: bool) -> Result<Self> {
        raise_open_file_limit();
        let reserve = |flag, written: &str| {
            let port =
                (!written.is_empty()).then(|| Port::bind(flag, written, is_local)).transpose();
            port.with_context(|| format!("cannot listen on {written} (--{flag})"))
        };
        Ok(Self {
            plain: reserve(
                "grpcAddr",
                arguments.plain_address.as_deref().unwrap_or(if is_local { ":15010" } else { "" }),
            )?,
            secure: reserve("secureGRPCAddr", &arguments.secure_address)?,
            webhooks: reserve(
                "httpsAddr",
                arguments.webhook_address.as_deref().unwrap_or(if is_local {
                    ""
                } else {
                    ":15017"
                }),
            )?,
            http: reserve("httpAddr", &arguments.http_address)?,
            monitoring: reserve("monitoringAddr", &arguments.monitoring_address)?,
        })
    }
}

impl Port {
    fn bind(flag: &'static str, written: &str, is_local: bool) -> Result<Self> {
        let at = |address: SocketAddr| {
            let socket =
                if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            Ok(Self { flag, address: socket.local_addr()?, socket })
        };
        match written.strip_prefix(':').map(str::parse::<u16>).transpose()? {
            Some(port) if is_local => at((Ipv4Addr::LOCALHOST, port).into()),
            // The IPv6 wildcard takes both families, where the node has IPv6 at all.
            Some(port) => at((Ipv6Addr::UNSPECIFIED, port).into())
                .or_else(|_| at((Ipv4Addr::UNSPECIFIED, port).into())),
            None => at(written.to_socket_addrs()?.next().context("the host has no address")?),
        }
    }

    pub(super) fn listen(self) -> Result<TcpListener> {
        let Self { flag, address, socket } = self;
        let listener = socket
            .listen(BACKLOG)
            .with_context(|| format!("cannot listen on {address} (--{flag})"))?;
        tracing::info!(%address, "listening for --{flag}");
        Ok(listener)
    }
}

/// Container runtimes may start a process with a soft limit of 1,024, and each proxy needs a file.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!(%error, limit = limit.current, "cannot raise the limit on open files");
    }
}

fn tune(stream: &TcpStream) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(stream).set_tcp_notsent_lowat(UNSENT_BYTES)?;
    stream.set_nodelay(true)
}

/// Accepting fails when descriptors run out, which passes.
pub(super) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await.and_then(|(stream, _)| tune(&stream).map(|()| stream)) {
            Ok(stream) => return stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
