//! A client and a server behind ztunnels, and a host outside the mesh.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, ControlPlane, Host, Network, Ztunnel, controllers::Pod, wait};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::support::{objects::service, source::Source};

const SERVER_PORTS: [u16; 2] = [8080, 9090];
const SERVICE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);

/// A way to reach the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Path {
    /// From the client to a port of the server's own address.
    Mtls(u16),
    /// From the client to the Service, which leads to port 8080.
    Service,
    /// From outside the mesh.
    Plaintext(u16),
}

pub(super) const EVERY_PATH: [Path; 5] = [
    Path::Service,
    Path::Mtls(8080),
    Path::Mtls(9090),
    Path::Plaintext(8080),
    Path::Plaintext(9090),
];

pub(super) struct Mesh<'bed> {
    bed: &'bed Bed,
    source: Source,
    client: Host,
    server: Host,
    outsider: Host,
    pub(super) server_ztunnel: Ztunnel,
    _client_ztunnel: Ztunnel,
    _plane: ControlPlane,
}

impl<'bed> Mesh<'bed> {
    pub(super) async fn start(bed: &'bed Bed, source: Source) -> Result<Self> {
        let mut network = Network::new(bed)?;
        let (client, server) = (network.add_host()?, network.add_host()?);
        let client_pod = Pod::new("shop", "client", client.address);
        let server_pod = Pod::new("shop", "server", server.address).on_node("node-2");
        let service = service("server", &SERVICE_ADDRESS.to_string())?;
        for object in [client_pod.object(), server_pod.object(), service] {
            source.put(bed, &object).await?;
        }
        for port in SERVER_PORTS {
            tokio::spawn(echo(server.listen(port)?));
        }

        let plane = source.launch(bed)?.without_plaintext().start(bed).await?;
        let root = source.root_certificate(bed).await?;
        let ztunnel = async |host: &Host, pod: &Pod| {
            Ztunnel::start(bed, host, pod, &root, &source.token(bed, pod).await?).await
        };
        Ok(Self {
            _client_ztunnel: ztunnel(&client, &client_pod).await?,
            server_ztunnel: ztunnel(&server, &server_pod).await?,
            _plane: plane,
            outsider: network.add_host()?,
            bed,
            source,
            client,
            server,
        })
    }

    /// Adds `policies` and waits until exactly the paths `open` carry traffic. Then removes them
    /// and waits until every path does, which shows that it was the policies that closed the rest.
    pub(super) async fn under(&self, policies: &[Value], open: &[Path]) -> Result<()> {
        for policy in policies {
            self.source.put(self.bed, policy).await?;
        }
        self.until_open(open).await?;
        for policy in policies {
            self.source.remove(self.bed, policy).await?;
        }
        self.until_open(&EVERY_PATH).await
    }

    pub(super) async fn until_open(&self, expected: &[Path]) -> Result<()> {
        let as_expected = async || {
            for path in EVERY_PATH {
                let is_open = self.carries(path).await?;
                let state = if is_open { "open" } else { "closed" };
                ensure!(is_open == expected.contains(&path), "{path:?} is {state}");
            }
            Ok(())
        };
        wait::until(&format!("only {expected:?} to be open"), as_expected).await
    }

    async fn carries(&self, path: Path) -> Result<bool> {
        let (from, to): (_, SocketAddr) = match path {
            Path::Mtls(port) => (&self.client, (self.server.address, port).into()),
            Path::Service => (&self.client, (SERVICE_ADDRESS, 80).into()),
            Path::Plaintext(port) => (&self.outsider, (self.server.address, port).into()),
        };
        // A ztunnel accepts every connection, and closes those that it denies.
        let mut stream = from.connect(to).await?;
        let echoed = async {
            stream.write_u64(42).await?;
            stream.read_u64().await
        };
        Ok(echoed.await.is_ok_and(|reply| reply == 42))
    }
}

async fn echo(listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        let (mut reader, mut writer) = stream.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
    }
}
