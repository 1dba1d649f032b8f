//! Mizzen takes istiod's place under traffic, and istiod takes it back.

mod agent;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{Bed, ControlPlane, Host, control_plane::Launch, locate, wait};
use serde_json::Value;

use super::{
    mesh::{Mesh, always, call},
    proxy::Protocol,
    security::{on_server, server_mode},
    steady::Traffic,
};
use crate::support::{
    objects::{VERSION_SUBSETS, server_routes, server_rule},
    shop_cluster,
    source::Source,
};

const FORBIDDEN: &str = "/admin";
/// Every sidecar answers this path itself, with the name of the last edit that it was sent.
const LAST_EDIT: &str = "/last-edit";

#[test]
fn loses_no_request_in_either_direction() -> Result<()> {
    Bed::run(async |bed| there_and_back(&mut under_istiod(bed).await?, None).await)
}

/// Both get the same flags and variables, as when only a Deployment's image changes.
fn launch(bed: &Bed, binary: PathBuf) -> Launch {
    ControlPlane::discovery_with(binary, &bed.path("kubeconfig"))
        .args(["--shutdownDuration=1s"])
        .env("CLOUD_PLATFORM", "none")
        .env("PILOT_ENABLE_AMBIENT", "false")
        // A stock Envoy lacks these filters. With no mesh config, it is sent no stats filter either.
        .env("PILOT_ENABLE_ALPN_FILTER", "false")
        .env("PILOT_ENABLE_METADATA_EXCHANGE", "false")
}

/// A mesh with strict mTLS, a policy and a route, whose CA istiod has made.
async fn under_istiod(bed: &Bed) -> Result<Mesh<'_>> {
    let source = Source::Cluster(Box::new(shop_cluster(bed).await?));
    let denial = on_server("DENY", &format!("to: [{{operation: {{paths: [{FORBIDDEN}]}}}}]"))?;
    for object in [server_mode("STRICT")?, denial, server_rule(VERSION_SUBSETS)?] {
        source.put(bed, &object).await?;
    }
    let mesh = Mesh::start(bed, source, &launch(bed, locate::istiod()?)).await?;
    mesh.put(&routes("at-first", "v1")?).await?;
    Ok(mesh)
}

async fn there_and_back(mesh: &mut Mesh<'_>, extra_client: Option<Arc<Host>>) -> Result<()> {
    let clients = mesh.clients.iter().map(|client| client.host.clone());
    let clients = Vec::from_iter(clients.chain(extra_client));
    let servers = mesh.servers.iter().map(|server| server.host.clone());
    let everyone = Vec::from_iter(servers.chain(clients.clone()));
    until_edit_arrives(&everyone, "at-first").await?;
    let root = mesh.source.root_certificate(mesh.bed).await?;

    let (traffic, mut version) = (Traffic::start(clients), "v1");
    traffic.until_answered_by(version).await?;
    for (name, binary, next) in
        [("mizzen", locate::mizzen()?, "v2"), ("istiod", locate::istiod()?, "v1")]
    {
        let switch = async {
            mesh.plane.process.stop().await?;
            traffic.until_answered_by(version).await?;
            mesh.plane = launch(mesh.bed, binary).start(mesh.bed).await?;
            // Until all are back, an edit could hide what the new control plane sends first.
            until_reconnected(mesh).await?;
            traffic.until_answered_by(version).await?;

            mesh.put(&routes(name, next)?).await?;
            until_edit_arrives(&everyone, name).await?;
            traffic.until_answered_by(next).await?;
            admits_a_new_pod(mesh, name).await?;
            ensure!(mesh.source.root_certificate(mesh.bed).await? == root, "the root has changed");
            keeps_policy(mesh).await?;
            servers_drained_nothing(mesh).await?;
            mesh.rejected_nothing().await
        };
        switch.await.with_context(|| format!("switching to {name}"))?;
        version = next;
    }
    println!("{} requests were answered during both switches", traffic.stop(version).await?);
    Ok(())
}

/// Retries are off, because they would hide a lost request.
fn routes(edit: &str, version: &str) -> Result<Value> {
    let answer = format!("directResponse: {{status: 200, body: {{string: {edit}}}}}");
    let route = format!("route: [{{destination: {{host: server, subset: {version}}}}}]");
    server_routes(&format!(
        "{{match: [{{uri: {{exact: {LAST_EDIT}}}}}], {answer}}}, {{{route}, retries: {{attempts: 0}}}}"
    ))
}

async fn until_edit_arrives(hosts: &[Arc<Host>], edit: &str) -> Result<()> {
    for host in hosts {
        wait::until(&format!("{} to have the edit {edit}", host.address), async || {
            let reply = call(host, LAST_EDIT, &[]).await?;
            ensure!(reply.body == edit, "{reply:?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn until_reconnected(mesh: &Mesh<'_>) -> Result<()> {
    for sidecar in mesh.sidecars() {
        sidecar.envoy.until_connected().await?;
    }
    Ok(())
}

/// Its certificate is from the new control plane, and the servers' from the first.
async fn admits_a_new_pod(mesh: &mut Mesh<'_>, name: &str) -> Result<()> {
    let mut newcomer = mesh.add_sidecar(&format!("under-{name}"), "v1", Protocol::Delta).await?;
    newcomer.envoy.until_configured().await?;
    always(&newcomer.host, "/", &[], 200).await
}

/// A server whose listener was replaced would have asked its clients to close their connections.
async fn servers_drained_nothing(mesh: &Mesh<'_>) -> Result<()> {
    for client in &mesh.clients {
        let closed = client.envoy.count("cluster.outbound.*upstream_cx_close_notify").await?;
        ensure!(closed == 0, "{} was asked to close {closed} connections", client.host.address);
    }
    Ok(())
}

async fn keeps_policy(mesh: &Mesh<'_>) -> Result<()> {
    for (client, server) in mesh.clients.iter().zip(&mesh.servers) {
        always(&client.host, FORBIDDEN, &[], 403).await?;
        ensure!(!mesh.admits_plaintext(&server.host).await, "plaintext was admitted");
    }
    Ok(())
}
