//! Edits that control planes are known to have got wrong.

use anyhow::{Result, ensure};
use mizzen_testbed::wait;
use serde_json::json;

use super::{
    mesh::{Mesh, SERVICE_ADDRESS, call, server_service},
    proxy::Protocol,
    routing::{TO_V1, TO_V2},
};
use crate::support::objects::{VERSION_SUBSETS, server_routes, server_rule};

pub(super) async fn check(mesh: &mut Mesh<'_>) -> Result<()> {
    mesh.put(&server_rule(VERSION_SUBSETS)?).await?;
    a_missing_header_passes_without_headers(mesh).await?;
    a_bad_regex_costs_only_its_rule(mesh).await?;
    a_removed_port_is_withdrawn(mesh).await
}

async fn a_missing_header_passes_without_headers(mesh: &Mesh<'_>) -> Result<()> {
    let unless_tester = "match: [{withoutHeaders: {x-user: {exact: tester}}}]";
    mesh.put(&server_routes(&format!("{{{unless_tester}, {TO_V1}}}, {{{TO_V2}}}"))?).await?;
    mesh.until_answered_by("/", &[], &["v1"]).await?;
    mesh.until_answered_by("/", &[("x-user", "tester")], &["v2"]).await
}

async fn a_bad_regex_costs_only_its_rule(mesh: &mut Mesh<'_>) -> Result<()> {
    let bad = ["(?=/).*", r"(/)\1", "(.{1000}){1000}", &"[^a]{1000}".repeat(40)];
    let bad = bad.map(|regex| format!("{{match: [{{uri: {{regex: '{regex}'}}}}], {TO_V1}}}, "));
    mesh.put(&server_routes(&format!("{}{{{TO_V2}}}", bad.concat()))?).await?;
    mesh.until_answered_by("/", &[], &["v2"]).await?;
    mesh.plane.process.logged(&["spec.http[0].match[0].uri.regex"]).await?;

    // A proxy that starts now has no earlier table to fall back on.
    let mut fresh = mesh.add_sidecar("dave", "v1", Protocol::Delta).await?;
    fresh.envoy.until_configured().await?;
    wait::until("the new proxy to route", async || {
        ensure!(call(&fresh.host, "/", &[]).await?.body == "v2");
        Ok(())
    })
    .await?;
    fresh.envoy.rejected_nothing().await
}

async fn a_removed_port_is_withdrawn(mesh: &Mesh<'_>) -> Result<()> {
    let (narrow, mut wide) = (server_service()?, server_service()?);
    let added = json!({"name": "tcp", "port": 9000, "targetPort": 9090});
    wide["spec"]["ports"] = json!([narrow["spec"]["ports"][0], added]);
    let resources = [
        ("clusters", "outbound|9000||server.shop.svc.cluster.local"),
        ("clusters", "inbound|9090||"),
        ("listeners", &format!("{SERVICE_ADDRESS}_9000")),
    ];
    for (service, has_port) in [(wide, true), (narrow, false)] {
        mesh.put(&service).await?;
        for server in &mesh.servers {
            for (page, name) in resources {
                server.envoy.until_listed(page, name, has_port).await?;
            }
        }
    }
    Ok(())
}
