//! What VirtualServices, DestinationRules and ServiceEntries do to real requests.

use std::cell::Cell;

use anyhow::{Result, ensure};

use super::{
    application::{self, Application},
    mesh::{Mesh, call, request},
};
use crate::support::objects::{
    VERSION_SUBSETS, mesh_config, server_routes, server_rule, service_entry, split,
};

pub(super) const TO_V1: &str = "route: [{destination: {host: server, subset: v1}}]";
pub(super) const TO_V2: &str = "route: [{destination: {host: server, subset: v2}}]";

pub(super) async fn check(mesh: &Mesh<'_>) -> Result<()> {
    mesh.put(&server_rule(VERSION_SUBSETS)?).await?;
    follows_weights(mesh).await?;

    let routes = [
        format!("{{match: [{{headers: {{x-user: {{exact: tester}}}}}}], {TO_V2}}}"),
        on_path("/fail-twice/retried", "retries: {attempts: 2, retryOn: 5xx}"),
        on_path("/hang", "timeout: 0.1s"),
        on_path("/aborted", "fault: {abort: {httpStatus: 418, percentage: {value: 100}}}"),
        on_path("/delayed", "fault: {delay: {fixedDelay: 0.01s, percentage: {value: 100}}}"),
        on_path("/mirrored", "mirror: {host: server, subset: v2}"),
        format!("{{{TO_V1}}}"),
    ];
    mesh.put(&server_routes(&routes.join(", "))?).await?;
    mesh.until_answered_by("/", &[], &["v1"]).await?;
    mesh.until_answered_by("/", &[("x-user", "tester")], &["v2"]).await?;
    retries(mesh).await?;
    times_out_and_injects_faults(mesh).await?;
    mirrors(mesh).await?;

    mesh.remove(&server_routes("")?).await?;
    ejects_an_outlier(mesh).await?;
    leaves_only_by_an_entry(mesh).await
}

fn on_path(prefix: &str, fields: &str) -> String {
    format!("{{match: [{{uri: {{prefix: {prefix}}}}}], {fields}, {TO_V1}}}")
}

async fn follows_weights(mesh: &Mesh<'_>) -> Result<()> {
    for (v1, v2, versions) in [(100, 0, &["v1"][..]), (50, 50, &["v1", "v2"]), (0, 100, &["v2"])] {
        mesh.put(&server_routes(&split(v1, v2))?).await?;
        mesh.until_answered_by("/", &[], versions).await?;
    }
    mesh.put(&server_routes(&split(90, 10))?).await?;
    mesh.until("a tenth of the requests to reach v2", async |client| {
        let mut share = 0;
        for _ in 0..200 {
            share += usize::from(call(client, "/", &[]).await?.body == "v2");
        }
        ensure!((5..=40).contains(&share), "{share} of 200");
        Ok(())
    })
    .await
}

async fn retries(mesh: &Mesh<'_>) -> Result<()> {
    let number = Cell::new(0);
    for (route, status, attempts) in [("plain", 500, 1), ("retried", 200, 3)] {
        mesh.until(&format!("{attempts} attempts"), async |client| {
            let path = format!("/fail-twice/{route}/{}", number.replace(number.get() + 1));
            let reply = call(client, &path, &[]).await?;
            let asked = mesh.applications[0].times_asked(&path).await;
            ensure!((reply.status, asked) == (status, attempts), "{reply:?} after {asked}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn times_out_and_injects_faults(mesh: &Mesh<'_>) -> Result<()> {
    for client in &mesh.clients {
        for (path, status) in [("/hang", 504), ("/aborted", 418), ("/delayed", 200)] {
            assert_eq!(call(&client.host, path, &[]).await?.status, status, "{path}");
        }
        assert_eq!(client.envoy.count("fault.delays_injected").await?, 1);
    }
    assert_eq!(mesh.applications[0].times_asked("/aborted").await, 0);
    Ok(())
}

async fn mirrors(mesh: &Mesh<'_>) -> Result<()> {
    mesh.until("a copy to reach v2", async |client| {
        let path = format!("/mirrored/{}", client.address);
        ensure!(call(client, &path, &[]).await?.body == "v1");
        ensure!(mesh.applications[1].times_asked(&path).await > 0);
        Ok(())
    })
    .await
}

async fn ejects_an_outlier(mesh: &Mesh<'_>) -> Result<()> {
    mesh.until_answered_by("/", &[], &["v1", "v2"]).await?;
    let detection = "{consecutive5xxErrors: 2, baseEjectionTime: 600s, maxEjectionPercent: 50}";
    mesh.put(&server_rule(&format!("trafficPolicy: {{outlierDetection: {detection}}}"))?).await?;
    mesh.until_answered_by("/fail-on/v1", &[], &["v2"]).await?;
    for client in &mesh.clients {
        assert_eq!(client.envoy.count("outlier_detection.ejections_active").await?, 1);
    }
    Ok(())
}

async fn leaves_only_by_an_entry(mesh: &Mesh<'_>) -> Result<()> {
    Application::start(&mesh.outsider, "outside")?;
    let (address, port) = (mesh.outsider.address, application::PORT);
    let until_reachable = async |host: &str, expected: bool| {
        mesh.until(&format!("{host} to be reachable: {expected}"), async |client| {
            let reply = request(client, (address, port).into(), host, "/", &[]).await;
            ensure!(reply.is_ok_and(|reply| reply.body == "outside") == expected);
            Ok(())
        })
        .await
    };
    until_reachable("partner.example", true).await?;
    mesh.put(&mesh_config("istio", "outboundTrafficPolicy: {mode: REGISTRY_ONLY}")).await?;
    until_reachable("partner.example", false).await?;

    let entry = format!(
        "{{hosts: [partner.example], ports: [{{number: {port}, name: http, protocol: HTTP}}], \
        resolution: STATIC, endpoints: [{{address: {address}}}]}}"
    );
    mesh.put(&service_entry("partner", &entry)?).await?;
    until_reachable("partner.example", true).await?;
    until_reachable("stranger.example", false).await
}
