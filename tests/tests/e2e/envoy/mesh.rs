//! Two clients and two versions of a server behind sidecars, and a host outside the mesh. One of
//! each pair speaks delta ADS and the other state-of-the-world.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, ensure};
use mizzen_meshgen::node_of;
use mizzen_testbed::{
    BED_ADDRESS, Bed, ControlPlane, Host, Network, control_plane::Launch,
    controllers::endpoint_slice_of, wait,
};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{
    application::{self, Application},
    proxy::{Envoy, Protocol, had_nothing_rejected},
    secrets::Secrets,
    web::{Connection, Reply},
};
use crate::support::{
    objects::{service, sidecar_pod},
    source::Source,
};

pub(super) const SERVICE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);
/// A pod tells the application's packets from Envoy's by their user. A user namespace may have only
/// one, so here the application's carry this traffic class.
const APPLICATION_DSCP: u32 = 8;
/// An even split sends so many requests all one way once in 500 million times.
const SAMPLE: usize = 30;

pub(super) struct Sidecar {
    pub(super) host: Arc<Host>,
    pub(super) envoy: Envoy,
}

pub(super) struct Mesh<'bed> {
    pub(super) bed: &'bed Bed,
    pub(super) source: Source,
    pub(super) network: Network,
    pub(super) plane: ControlPlane,
    /// Under the accounts `alice` and `bob`.
    pub(super) clients: Vec<Sidecar>,
    /// The versions `v1` and `v2`.
    pub(super) servers: Vec<Sidecar>,
    pub(super) applications: Vec<Application>,
    pub(super) outsider: Host,
}

impl<'bed> Mesh<'bed> {
    pub(super) async fn on_files(bed: &'bed Bed) -> Result<Self> {
        Self::start(bed, Source::Files, &Source::Files.launch(bed)?).await
    }

    pub(super) async fn start(bed: &'bed Bed, source: Source, launch: &Launch) -> Result<Self> {
        let mut network = Network::new(bed)?;
        let service = server_service()?;
        source.put(bed, &service).await?;
        let mut mesh = Self {
            plane: launch.start(bed).await?,
            outsider: network.add_host()?,
            clients: Vec::new(),
            servers: Vec::new(),
            applications: Vec::new(),
            bed,
            source,
            network,
        };

        let mut pods = Vec::new();
        for (client, version, protocol) in
            [("alice", "v1", Protocol::Delta), ("bob", "v2", Protocol::StateOfTheWorld)]
        {
            let client = mesh.add_sidecar(client, version, protocol).await?;
            let server = mesh.add_sidecar("server", version, protocol).await?;
            pods.push(sidecar_pod("server", version, server.host.address).1);
            mesh.applications.push(Application::start(&server.host, version)?);
            mesh.clients.push(client);
            mesh.servers.push(server);
        }
        mesh.put(&endpoint_slice_of(&service, &pods)?).await?;
        for sidecar in mesh.clients.iter_mut().chain(&mut mesh.servers) {
            sidecar.envoy.until_configured().await?;
        }
        mesh.until_answered_by("/", &[], &["v1", "v2"]).await?;
        Ok(mesh)
    }

    /// Creates a pod and starts its Envoy, without waiting for it.
    pub(super) async fn add_sidecar(
        &mut self,
        app: &str,
        version: &str,
        protocol: Protocol,
    ) -> Result<Sidecar> {
        let host = self.add_captured_host()?;
        let (pod, object) = sidecar_pod(app, version, host.address);
        self.put(&object).await?;
        let issue = async || Secrets::issued_to(self.bed, &self.source, &pod).await;
        let secrets = wait::until("a certificate", issue).await?;
        let envoy = Envoy::spawn(self.bed, &host, node_of(&object), protocol, secrets)?;
        Ok(Sidecar { host: host.into(), envoy })
    }

    pub(super) fn add_captured_host(&mut self) -> Result<Host> {
        let host = self.network.add_host()?;
        capture(&host)?;
        Ok(host)
    }

    pub(super) async fn put(&self, object: &Value) -> Result<()> {
        self.source.put(self.bed, object).await
    }

    pub(super) async fn remove(&self, object: &Value) -> Result<()> {
        self.source.remove(self.bed, object).await
    }

    /// Waits until `check` holds for each client.
    pub(super) async fn until(
        &self,
        what: &str,
        check: impl AsyncFn(&Host) -> Result<()>,
    ) -> Result<()> {
        for client in &self.clients {
            wait::until(what, async || check(&client.host).await).await?;
        }
        Ok(())
    }

    /// Waits until a run of requests all succeed, and are answered by exactly `versions`.
    pub(super) async fn until_answered_by(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        versions: &[&str],
    ) -> Result<()> {
        self.until(&format!("{versions:?} to answer {path} {headers:?}"), async |client| {
            let mut seen = BTreeSet::new();
            for _ in 0..SAMPLE {
                let reply = call(client, path, headers).await?;
                ensure!(reply.status == 200 && versions.contains(&&*reply.body), "{reply:?}");
                seen.insert(reply.body);
            }
            ensure!(seen.len() == versions.len(), "only {seen:?} answered");
            Ok(())
        })
        .await
    }

    /// Waits until every client gets `status` from every server.
    pub(super) async fn until_status(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        status: u16,
    ) -> Result<()> {
        let what = format!("{status} for {path} {headers:?}");
        self.until(&what, async |client| always(client, path, headers, status).await).await
    }

    /// Whether a request from outside the mesh reaches the application at `server`.
    pub(super) async fn admits_plaintext(&self, server: &Host) -> bool {
        let address = (server.address, application::PORT).into();
        request(&self.outsider, address, "server", "/", &[]).await.is_ok_and(|it| it.status == 200)
    }

    pub(super) async fn until_plaintext_is(&self, admitted: bool) -> Result<()> {
        for server in &self.servers {
            wait::until(&format!("plaintext to be admitted: {admitted}"), async || {
                ensure!(self.admits_plaintext(&server.host).await == admitted);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    pub(super) fn sidecars(&self) -> impl Iterator<Item = &Sidecar> {
        self.clients.iter().chain(&self.servers)
    }

    pub(super) async fn rejected_nothing(&self) -> Result<()> {
        had_nothing_rejected(&self.plane)?;
        for sidecar in self.sidecars() {
            sidecar.envoy.rejected_nothing().await?;
        }
        Ok(())
    }
}

/// Traffic from the bed itself is left alone, like a kubelet's probes.
pub(super) fn capture(host: &Host) -> Result<()> {
    host.load_rules(&format!(
        "table ip capture {{
            chain inbound {{
                type nat hook prerouting priority -100;
                ip saddr != {BED_ADDRESS} meta l4proto tcp redirect to :15006
            }}
            chain outbound {{
                type nat hook output priority -100;
                ip dscp {APPLICATION_DSCP} meta l4proto tcp redirect to :15001
            }}
        }}"
    ))
}

pub(super) fn server_service() -> Result<Value> {
    let mut service = service("server", &SERVICE_ADDRESS.to_string())?;
    service["spec"]["ports"][0]["name"] = json!("http");
    Ok(service)
}

/// Fails unless a run of requests, long enough to reach each server, all get `status`.
pub(super) async fn always(
    client: &Host,
    path: &str,
    headers: &[(&str, &str)],
    status: u16,
) -> Result<()> {
    for _ in 0..SAMPLE {
        let reply = call(client, path, headers).await?;
        ensure!(reply.status == status, "{reply:?}");
    }
    Ok(())
}

/// A request to the Service.
pub(super) async fn call(client: &Host, path: &str, headers: &[(&str, &str)]) -> Result<Reply> {
    request(client, (SERVICE_ADDRESS, 80).into(), "server", path, headers).await
}

/// A request from the application of `client`, on a new connection.
pub(super) async fn request(
    client: &Host,
    address: SocketAddr,
    host: &str,
    path: &str,
    headers: &[(&str, &str)],
) -> Result<Reply> {
    let reply = async { connect(client, address).await?.get(host, path, headers).await };
    wait::once("a reply", reply).await?
}

/// A connection of the application of `client`.
pub(super) async fn connect(client: &Host, address: SocketAddr) -> Result<Connection> {
    let socket = client.within(|| Ok(TcpSocket::new_v4()?))?;
    socket.set_tos_v4(APPLICATION_DSCP << 2)?;
    Connection::over(socket.connect(address).await?).await
}
