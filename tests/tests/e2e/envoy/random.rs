//! A real Envoy accepts all that it is sent for a random mesh, bad objects and all.

use std::fs;

use anyhow::{Context, Result};
use mizzen_meshgen::{Generator, SidecarMesh};
use mizzen_testbed::{Bed, Network, Program, controllers::Pod};
use serde_json::{Value, json};

use super::{
    proxy::{Envoy, Protocol, had_nothing_rejected},
    secrets::Secrets,
};
use crate::support::{number_from, source::Source};

#[test]
fn meshes_are_accepted() -> Result<()> {
    all_are_accepted(Generator::sidecar_mesh)
}

#[test]
fn routers_accept_their_meshes() -> Result<()> {
    all_are_accepted(|generator| {
        let mut mesh = generator.router_mesh();
        // A listener would wait for a Secret that is not there.
        let servers = mesh.objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/servers"));
        for server in servers.filter_map(Value::as_array_mut).flatten() {
            let Some(tls) = server.get_mut("tls").and_then(Value::as_object_mut) else { continue };
            let names = ["credentialName", "credentialNames", "caCertCredentialName"];
            if names.map(|name| tls.remove(name)).iter().any(Option::is_some) {
                tls.insert("credentialName".into(), "builtin://".into());
            }
        }
        // Nor is there any server of keys to fetch from.
        mesh.objects.retain(|object| !object.to_string().contains("jwksUri"));
        mesh
    })
}

#[test]
fn waypoints_accept_their_meshes() -> Result<()> {
    all_are_accepted(|generator| {
        let mut sidecars = generator.sidecar_mesh();
        // A cluster would wait for a Secret that is not there.
        sidecars.objects.retain(|object| !object.to_string().contains("credentialName"));
        generator.with_waypoints(sidecars)
    })
}

#[test]
fn telemetry_is_accepted() -> Result<()> {
    all_are_accepted(|generator| {
        let sidecars = generator.sidecar_mesh();
        generator.with_extensions(sidecars, |kind| kind == "Telemetry")
    })
}

fn all_are_accepted(mesh: fn(&mut Generator) -> SidecarMesh) -> Result<()> {
    let first = number_from("MIZZEN_FIRST_SEED", 0)?;
    let seeds = first..first + number_from("MIZZEN_MESHES", 8)?;
    let outcomes = seeds.map(|seed| {
        let mesh = mesh(&mut Generator::new(seed));
        Bed::run(async |bed| is_accepted(bed, seed, mesh).await)
            .with_context(|| format!("seed {seed}"))
    });
    let failures = Vec::from_iter(outcomes.filter_map(Result::err).map(|it| format!("{it:#}")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

async fn is_accepted(bed: &Bed, seed: u64, mesh: SidecarMesh) -> Result<()> {
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": mesh.objects}).to_string();
    // Envoy creates the sockets and logs that objects name.
    let own_files = format!("{}/", bed.path("files").display());
    fs::create_dir(&own_files)?;
    let objects = objects.replace("/var/run/", &own_files).replace("/var/log/", &own_files);
    // It reads a revocation list itself, and would reject one that is not there.
    let objects = objects.replace("/etc/keys/revoked.pem", "");
    bed.write("config/objects.json", objects)?;

    let host = Network::new(bed)?.add_host()?;
    // Listeners may name the addresses of the mesh's pods, which this host does not have.
    host.within(|| {
        let allow = |family| fs::write(format!("/proc/sys/net/{family}/ip_nonlocal_bind"), "1");
        Ok(["ipv4", "ipv6"].into_iter().try_for_each(allow)?)
    })?;
    // Its DNS clusters then fail to resolve at once, and not after a wait.
    host.within(|| Program::new("ip").args(["route", "delete", "default"]).succeed())?;
    let is_waypoint =
        |node: &Value| node["id"].as_str().is_some_and(|id| id.starts_with("waypoint"));
    let ambient = mesh.proxies.iter().any(is_waypoint).to_string();
    let plane = Source::Files.launch(bed)?.env("PILOT_ENABLE_AMBIENT", ambient).start(bed).await?;
    let pod = Pod::new("shop", "any", host.address);
    let secrets = Secrets::issued_to(bed, &Source::Files, &pod).await?;
    let protocol = if seed.is_multiple_of(2) { Protocol::Delta } else { Protocol::StateOfTheWorld };
    let node = mesh.proxies.into_iter().next().context("a mesh has a proxy")?;
    let mut envoy = Envoy::spawn(bed, &host, node, protocol, secrets)?;
    envoy.until_configured().await?;
    had_nothing_rejected(&plane)?;
    envoy.rejected_nothing().await
}
