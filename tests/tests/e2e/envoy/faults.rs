//! Faults under steady traffic. A [`Trial`] holds each to the same promises.

mod api_server;
mod authority;
mod balancer;
mod clients;
mod replicas;
mod rights;
mod trial;
mod witness;

use anyhow::{Context, Result};
use mizzen_testbed::{Bed, locate};

use self::trial::Trial;
use crate::support::number_from;

/// In one mesh, since starting it costs more than any of them.
#[test]
fn that_pass_quickly_cost_no_request() -> Result<()> {
    Bed::run(async |bed| {
        let trial = &mut Trial::start(bed, &[]).await?;
        rights::lack_backend_policies(trial).await.context("without BackendTLSPolicies")?;
        rights::are_withdrawn(trial).await.context("with the rights withdrawn")?;
        api_server::throttles(trial).await.context("while throttled")?;
        api_server::expires_every_watch(trial).await.context("with every watch expired")?;
        api_server::is_killed(trial).await.context("with the API server killed")?;
        api_server::loses_a_definition(trial).await.context("with a CRD deleted")?;
        clients::misbehave(trial).await.context("with clients that misbehave")?;
        authority::rotates(trial).await.context("as the CA rotated")?;
        replicas::are_killed(trial, number_from("MIZZEN_KILLS", 1)?).await?;
        replicas::lose_their_leader(trial).await.context("as the leader was lost")?;
        trial.finish().await
    })
}

#[test]
#[ignore = "it takes minutes"]
fn that_last_cost_no_request() -> Result<()> {
    Bed::run(async |bed| {
        // With its cache, the API server would not notice that etcd was compacted.
        let trial = &mut Trial::start(bed, &["--watch-cache=false"]).await?;
        api_server::loses_its_history(trial).await.context("with etcd compacted")?;
        api_server::is_frozen(trial).await.context("with the API server frozen")?;
        api_server::falls_silent(trial).await.context("with connections gone silent")?;
        replicas::are_killed(trial, number_from("MIZZEN_KILLS", 10)?).await?;
        trial.finish().await
    })
}

#[test]
#[ignore = "it makes dozens of RSA keys"]
fn while_the_ca_is_created_leave_one_root() -> Result<()> {
    Bed::run(async |bed| authority::is_created_between_kills(bed).await)
}

#[test]
fn of_another_build_rolled_in_and_out_cost_no_request() -> Result<()> {
    Bed::run(async |bed| {
        let trial = &mut Trial::start(bed, &[]).await?;
        for binary in [locate::other_build()?, locate::mizzen()?] {
            let rolling = replicas::are_replaced(trial, &binary).await;
            rolling.with_context(|| format!("rolling to {}", binary.display()))?;
        }
        trial.finish().await
    })
}
