//! No proxy is without its policy while the control plane's view of some kind lags.

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{control_plane::Launch, wait};

use super::{
    application::{self, Application},
    gate::Gate,
    mesh::{Mesh, call, request},
    proxy::{Protocol, had_nothing_rejected},
    security::{on_server, server_mode},
};
use crate::support::objects::server_routes;

const FORBIDDEN: &str = "/admin";
/// How many more times each proxy is turned away, or served, before a held kind is let through.
const RECONNECTIONS: u64 = 3;

pub(super) async fn check(mesh: &mut Mesh<'_>, gate: &Gate, launch: &Launch) -> Result<()> {
    mesh.put(&server_mode("STRICT")?).await?;
    mesh.put(&on_server("DENY", &format!("to: [{{operation: {{paths: [{FORBIDDEN}]}}}}]"))?)
        .await?;
    mesh.until_plaintext_is(false).await?;
    mesh.until_status(FORBIDDEN, &[], 403).await?;

    let kinds = gate.watched_kinds();
    assert!(kinds.contains("authorizationpolicies") && kinds.contains("pods"), "{kinds:?}");
    for kind in kinds {
        had_nothing_rejected(&mesh.plane)?;
        mesh.plane.process.kill();
        gate.hold(&kind);
        mesh.plane = launch.spawn(mesh.bed)?;
        tokio::select! {
            outcome = start_late(mesh, gate, &kind) => outcome,
            outcome = keeps_policy(mesh) => outcome,
        }
        .with_context(|| format!("with {kind} late"))?;
    }
    guards_a_pod_it_has_not_seen(mesh, gate).await
}

/// Ends when the clients have a route that only the new control plane can have sent.
async fn start_late(mesh: &Mesh<'_>, gate: &Gate, kind: &str) -> Result<()> {
    gate.until_keeping_each_waiting().await?;
    for _ in 0..RECONNECTIONS {
        until_servers_have_knocked(mesh).await?;
    }
    gate.release(kind);

    let marked = format!("headers: {{response: {{set: {{x-late: {kind}}}}}}}");
    mesh.put(&server_routes(&format!("{{route: [{{destination: {{host: server}}}}], {marked}}}"))?)
        .await?;
    mesh.until("the new control plane's route", async |client| {
        ensure!(call(client, "/", &[]).await?.header("x-late") == kind);
        Ok(())
    })
    .await?;
    for server in &mesh.servers {
        server.envoy.until_connected().await?;
    }
    mesh.until_status(FORBIDDEN, &[], 403).await
}

/// Waits until each server's proxy has tried the control plane again, or is connected to it.
async fn until_servers_have_knocked(mesh: &Mesh<'_>) -> Result<()> {
    const FAILURES: &str = "cluster_manager.cds.update_failure";
    for server in &mesh.servers {
        let before = server.envoy.count(FAILURES).await?;
        wait::until("a proxy to try again", async || {
            let is_connected = server.envoy.is_connected().await?;
            ensure!(is_connected || server.envoy.count(FAILURES).await? > before);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// Ends only in failure.
async fn keeps_policy(mesh: &Mesh<'_>) -> Result<()> {
    loop {
        for (client, server) in mesh.clients.iter().zip(&mesh.servers) {
            let reply = call(&client.host, FORBIDDEN, &[]).await?;
            ensure!(reply.status == 403, "a forbidden request got {reply:?}");
            ensure!(!mesh.admits_plaintext(&server.host).await, "plaintext was admitted");
        }
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
}

async fn guards_a_pod_it_has_not_seen(mesh: &mut Mesh<'_>, gate: &Gate) -> Result<()> {
    gate.hold("pods");
    let mut late = mesh.add_sidecar("server", "v3", Protocol::Delta).await?;
    let application = Application::start(&late.host, "v3")?;
    late.envoy.until_configured().await?;
    assert!(!mesh.admits_plaintext(&late.host).await);
    assert_eq!(application.times_asked("/").await, 0);
    gate.release("pods");

    // The refusal was the policy's doing: under PERMISSIVE only the forbidden path stays closed.
    mesh.put(&server_mode("PERMISSIVE")?).await?;
    let address = (late.host.address, application::PORT).into();
    wait::until("the late pod to admit plaintext", async || {
        ensure!(mesh.admits_plaintext(&late.host).await);
        Ok(())
    })
    .await?;
    assert_eq!(request(&mesh.outsider, address, "server", FORBIDDEN, &[]).await?.status, 403);
    late.envoy.rejected_nothing().await
}
