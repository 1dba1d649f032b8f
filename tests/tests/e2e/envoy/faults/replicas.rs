//! Replicas that are killed, frozen or replaced.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::trial::{REPLICAS, Trial};
use crate::support::number_from;

const LEADS: &str = "leading istio-namespace-controller-election";
/// About as long as an edit takes to reach the proxies.
const PUSH_TIME: Duration = Duration::from_millis(30);

/// In each round: as an edit is on its way, and twice while it starts.
pub(super) async fn are_killed(trial: &mut Trial<'_>, rounds: u64) -> Result<()> {
    let (bed, launch) = (trial.mesh.bed, trial.replica(REPLICAS[0])?);
    let (first, mut start_time) = (number_from("MIZZEN_FIRST_SEED", 0)?, Duration::from_secs(1));
    for seed in first..first + rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        trial.edit().await?;
        sleep(PUSH_TIME.mul_f64(random.f64())).await;
        trial.mesh.plane.process.kill();
        for _ in 0..2 {
            let _doomed = launch.spawn(bed)?;
            // Some live until the proxies are back.
            sleep(start_time.mul_f64(1.5 * random.f64())).await;
        }
        let began = Instant::now();
        trial.mesh.plane = launch.start(bed).await?;
        start_time = began.elapsed();
        trial.converge().await.with_context(|| format!("after the kills of seed {seed}"))?;
    }
    Ok(())
}

/// One is frozen until the other has its locks, and then the other is killed.
pub(super) async fn lose_their_leader(trial: &mut Trial<'_>) -> Result<()> {
    trial.mesh.plane.process.logged(&[LEADS]).await?;
    let mut other = trial.replica(REPLICAS[1])?.start(trial.mesh.bed).await?;
    let is_given_roots = async |trial: &Trial<'_>, namespace| {
        trial.cluster().create_namespace(namespace).await?;
        let roots = trial.cluster().root_certificate(namespace).await?;
        ensure!(roots == trial.cluster().root_certificate("shop").await?);
        Ok(())
    };
    trial.mesh.plane.process.while_paused(is_given_roots(trial, "while-frozen")).await?;
    trial.mesh.plane.process.logged(&[&format!("no longer {LEADS}")]).await?;
    other.process.logged(&[LEADS]).await?;
    other.process.kill();
    trial.edit().await?;
    is_given_roots(trial, "after-a-kill").await?;
    trial.converge().await
}

/// As a Deployment does it: the new replica is ready before the old one is told to stop.
pub(super) async fn are_replaced(trial: &mut Trial<'_>, binary: &Path) -> Result<()> {
    let free = REPLICAS[usize::from(trial.mesh.plane.port_offset == REPLICAS[0])];
    trial.binary = binary.to_owned();
    let new = trial.replica(free)?.start(trial.mesh.bed).await?;
    std::mem::replace(&mut trial.mesh.plane, new).terminate().await?;
    trial.converge().await?;
    trial.mesh.plane.process.logged(&[LEADS]).await?;
    super::authority::renew_all(trial).await?;
    trial.edit().await?;
    trial.converge().await
}
