//! A real pilot-agent in front of Envoy gets its certificates, config and DNS table.

use std::{net::Ipv4Addr, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use mizzen_testbed::{Bed, Host, Process, Program, controllers::Pod, http, wait};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpStream, UdpSocket};

use super::{
    application::CALLER_HEADER,
    mesh::{Mesh, SERVICE_ADDRESS, call},
    security::server_mode,
    web::Connection,
};
use crate::certificates::test_ca::TestCa;
use crate::support::agent;
use crate::support::objects::{mesh_config, service_entry, sidecar_pod};
use crate::support::source::Source;

#[test]
fn gets_certificates_config_and_names() -> Result<()> {
    Bed::run(async |bed| {
        let mut mesh = Mesh::on_files(bed).await?;
        mesh.put(&server_mode("STRICT")?).await?;
        let Agent { host, pod, .. } = &Agent::start(&mut mesh).await?;

        mesh.until_plaintext_is(false).await?;
        wait::until("a request under the agent's certificate", async || {
            let reply = call(host, "/", &[]).await?;
            ensure!(reply.header(CALLER_HEADER).contains(&pod.spiffe_id()), "{reply:?}");
            Ok(())
        })
        .await?;

        until_resolves(host, "server.shop.svc.cluster.local", SERVICE_ADDRESS).await?;
        let entry = "{hosts: [db.example], addresses: [192.0.2.7], \
            ports: [{number: 5432, name: tcp, protocol: TCP}]}";
        mesh.put(&service_entry("db", entry)?).await?;
        until_resolves(host, "db.example", Ipv4Addr::new(192, 0, 2, 7)).await?;
        mesh.rejected_nothing().await
    })
}

#[test]
fn hands_envoy_the_roots_of_mesh_config() -> Result<()> {
    Bed::run(async |bed| {
        let launch = Source::Files.launch(bed)?.env("ISTIO_MULTIROOT_MESH", "true");
        let mut mesh = Mesh::start(bed, Source::Files, &launch).await?;
        let Agent { host, .. } = &Agent::start(&mut mesh).await?;

        let partner = TestCa::root("partner")?.certificate();
        let config = json!({"caCertificates": [{"pem": partner}]});
        mesh.put(&mesh_config("istio", &config.to_string())).await?;
        wait::until("the partner's root in Envoy", async || {
            let admin = host.within(|| Ok(std::net::TcpStream::connect("127.0.0.1:15000")?))?;
            admin.set_nonblocking(true)?;
            let mut admin = Connection::over(TcpStream::from_std(admin)?).await?;
            let target = "/config_dump?resource=dynamic_active_secrets";
            let dump: Value = serde_json::from_str(&admin.get("admin", target, &[]).await?.body)?;
            let secrets = dump["configs"].as_array().into_iter().flatten();
            let mut bundles = secrets.filter_map(|it| {
                let bundle = &it["secret"]["validation_context"]["trusted_ca"]["inline_bytes"];
                String::from_utf8(BASE64_STANDARD.decode(bundle.as_str()?).ok()?).ok()
            });
            ensure!(bundles.any(|bundle| bundle.contains(partner.trim())), "{dump}");
            Ok(())
        })
        .await
    })
}

/// A client pod whose sidecar is pilot-agent.
pub(super) struct Agent {
    pub(super) host: Arc<Host>,
    pod: Pod,
    _process: Process,
    /// Apart from the bed's, because Envoy reads no file under /dev.
    _folder: TempDir,
}

impl Agent {
    pub(super) async fn start(mesh: &mut Mesh<'_>) -> Result<Self> {
        let (host, folder) = (mesh.add_captured_host()?, tempfile::tempdir()?);
        let (pod, object) = sidecar_pod("carol", "v1", host.address);
        mesh.put(&object).await?;
        let mut process = host.spawn(&pilot_agent(mesh, &pod, folder.path()).await?, mesh.bed)?;
        let readiness = format!("http://{}:15021/healthz/ready", host.address);
        process.until_ready(async || http::get(&readiness).await.map(drop)).await?;
        Ok(Self { host: host.into(), pod, _process: process, _folder: folder })
    }
}

async fn pilot_agent(mesh: &Mesh<'_>, pod: &Pod, folder: &Path) -> Result<Program> {
    let Mesh { bed, source, .. } = mesh;
    let (token, root) = (source.token(bed, pod).await?, source.root_certificate(bed).await?);
    Ok(agent::sidecar(folder, token, root)?
        .env("PROXY_CONFIG_XDS_AGENT", "true")
        .env("POD_NAME", &pod.name)
        .env("POD_NAMESPACE", &pod.namespace)
        .env("SERVICE_ACCOUNT", &pod.account)
        .env("INSTANCE_IP", pod.address.to_string())
        .env("ISTIO_META_CLUSTER_ID", "Kubernetes")
        .env("ISTIO_META_DNS_CAPTURE", "true"))
}

/// Asks the agent's DNS proxy for an A record.
async fn until_resolves(host: &Host, name: &str, expected: Ipv4Addr) -> Result<()> {
    const ONE_QUESTION: [u8; 12] = [0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    const ROOT_TYPE_A_CLASS_IN: [u8; 5] = [0, 0, 1, 0, 1];
    let mut query = ONE_QUESTION.to_vec();
    for label in name.split('.') {
        query.push(label.len().try_into()?);
        query.extend(label.bytes());
    }
    query.extend(ROOT_TYPE_A_CLASS_IN);

    let socket = host.within(|| Ok(std::net::UdpSocket::bind("127.0.0.1:0")?))?;
    socket.set_nonblocking(true)?;
    let socket = UdpSocket::from_std(socket)?;
    wait::until(&format!("{name} to resolve"), async || {
        socket.send_to(&query, "127.0.0.1:15053").await?;
        let mut answer = Vec::with_capacity(512);
        // A name that is not in the table yet goes to a resolver that the bed cannot reach.
        let patience = std::time::Duration::from_millis(500);
        tokio::time::timeout(patience, socket.recv_buf(&mut answer)).await??;
        ensure!(answer.ends_with(&expected.octets()), "{answer:?}");
        Ok(())
    })
    .await
}
