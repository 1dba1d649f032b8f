//! An API server that is gone, hung, overloaded or forgetful.

use std::time::Duration;

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, Crds, http, wait};

use super::trial::{REPLICAS, Trial};
use crate::envoy::gate::Trouble;

/// More than the longest silence that a watch or a list bears.
const LONG_SILENCE: Duration = Duration::from_secs(150);

pub(super) async fn throttles(trial: &mut Trial<'_>) -> Result<()> {
    trial.gate.begin(Trouble::Throttling);
    trial.edit().await?;
    trial.gate.until_troubled("pods", 2).await?;
    trial.gate.begin(Trouble::EmptyWatches);
    trial.mesh.plane.process.logged(&["watch of pods", "ended as it begins"]).await?;
    trial.gate.end_trouble();
    trial.converge().await
}

/// The edit has to come by a new list.
pub(super) async fn expires_every_watch(trial: &mut Trial<'_>) -> Result<()> {
    trial.gate.begin(Trouble::ExpiredWatches);
    trial.edit().await?;
    trial.converge().await?;
    trial.gate.end_trouble();
    Ok(())
}

/// One replica lives through it, and one starts during it.
pub(super) async fn is_killed(trial: &mut Trial<'_>) -> Result<()> {
    let bed = trial.mesh.bed;
    trial.cluster_mut().stop_api_server();
    until_errors_stand(trial, true).await?;
    let mut late = trial.replica(REPLICAS[1])?.spawn(bed)?;
    late.process.logged(&["ERROR", "watch of pods"]).await?;
    trial.still_serves().await?;

    trial.cluster_mut().restart_api_server(bed).await?;
    trial.edit().await?;
    trial.converge().await?;
    late.until_ready().await?;
    until_errors_stand(trial, false).await
}

/// First in plain sight, and then while the control plane can see nothing.
pub(super) async fn loses_a_definition(trial: &mut Trial<'_>) -> Result<()> {
    let bed = trial.mesh.bed;
    let routes = || definition_of(bed, "VirtualService");
    trial.cluster().remove_crds(routes()?).await?;
    trial.converge().await?;
    let without_routes = trial.settled.clone();
    trial.cluster().install_crds(routes()?).await?;
    trial.edit().await?;
    trial.converge().await?;

    // A watch that resumes may tell of the deletion before it tells of the return.
    trial.passed_through = Some(without_routes);
    trial.gate.begin(Trouble::Throttling);
    trial.cluster().remove_crds(routes()?).await?;
    trial.cluster().install_crds(routes()?).await?;
    trial.edit().await?;
    trial.gate.end_trouble();
    trial.converge().await
}

pub(super) async fn loses_its_history(trial: &mut Trial<'_>) -> Result<()> {
    trial.gate.begin(Trouble::Throttling);
    trial.edit().await?;
    trial.cluster().compact_etcd().await?;
    let lists = trial.cluster().lists_served("pods").await?;
    trial.gate.end_trouble();
    wait::until("the pods to be listed again", async || {
        ensure!(trial.cluster().lists_served("pods").await? > lists);
        Ok(())
    })
    .await?;
    trial.converge().await
}

/// It keeps its connections and answers on none.
pub(super) async fn is_frozen(trial: &mut Trial<'_>) -> Result<()> {
    let noticed = async {
        wait::until_within(LONG_SILENCE, "the silence to be reported", async || {
            let log = trial.mesh.plane.process.log()?;
            ensure!(log.lines().any(|it| it.contains("of pods") && it.contains("sent nothing")));
            Ok(())
        })
        .await
    };
    trial.cluster().api_server().while_paused(noticed).await?;
    trial.edit().await?;
    trial.converge().await?;
    until_errors_stand(trial, false).await
}

/// The watches of one replica and the first lists of another never get another byte, as when a
/// load balancer forgets them. New connections work.
pub(super) async fn falls_silent(trial: &mut Trial<'_>) -> Result<()> {
    trial.gate.begin(Trouble::Silence);
    let mut late = trial.replica(REPLICAS[1])?.spawn(trial.mesh.bed)?;
    for kind in ["pods", "customresourcedefinitions"] {
        trial.gate.until_troubled(kind, 1).await?;
    }
    trial.gate.end_trouble();
    trial.edit().await?;
    trial.converge_within(LONG_SILENCE).await?;
    late.until_ready().await?;
    until_errors_stand(trial, false).await
}

pub(super) fn definition_of(bed: &Bed, kind: &str) -> Result<Crds> {
    for definition in Crds::Chart.definitions()? {
        if definition["spec"]["names"]["kind"] == kind {
            bed.write(format!("{kind}/definition.yaml"), definition.to_string())?;
        }
    }
    Ok(Crds::Folder(bed.path(kind)))
}

/// What an alert would see.
pub(super) async fn until_errors_stand(trial: &Trial<'_>, expected: bool) -> Result<()> {
    wait::until(&format!("errors to stand: {expected}"), async || {
        let metrics = trial.mesh.plane.metrics().await?;
        ensure!((http::metric(&metrics, "mizzen_diagnostics", &["error"]) > 0.0) == expected);
        Ok(())
    })
    .await
}
