//! Stock Envoys carry traffic under Mizzen's config and certificates.

mod agent;
mod application;
mod clusters;
mod edits;
mod example;
mod explain;
mod faults;
mod gate;
mod gateways;
mod issuer;
mod mesh;
mod mishaps;
mod networks;
mod patches;
mod plugins;
mod proxy;
mod random;
mod rejections;
mod rollout;
mod router;
mod routing;
mod secrets;
mod security;
mod stalls;
mod steady;
mod takeover;
mod telemetry;
mod waypoint;
mod web;

use anyhow::Result;
use mizzen_testbed::Bed;

use self::{gate::Gate, mesh::Mesh};
use crate::support::source::Source;

#[test]
fn route_and_obey_policy() -> Result<()> {
    Bed::run(async |bed| {
        let mut mesh = Mesh::on_files(bed).await?;
        security::check(&mesh).await?;
        mishaps::check(&mut mesh).await?;
        routing::check(&mesh).await?;
        mesh.rejected_nothing().await
    })
}

#[test]
fn stay_whole_through_edits_and_late_watches() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = crate::support::shop_cluster(bed).await?;
        let gate = Gate::open(cluster.client()).await?;
        let launch = gate.control_plane(bed)?;
        let mut mesh = Mesh::start(bed, Source::Cluster(Box::new(cluster)), &launch).await?;
        edits::check(&mesh, &gate).await?;
        stalls::check(&mut mesh, &gate, &launch).await?;
        mesh.rejected_nothing().await
    })
}
