//! The same with a pilot-agent among the clients, which comes over TLS with its token.

use anyhow::Result;
use mizzen_testbed::Bed;

use super::{there_and_back, under_istiod};
use crate::envoy::agent::Agent;

#[test]
fn loses_no_request_in_either_direction() -> Result<()> {
    Bed::run(async |bed| {
        let mut mesh = under_istiod(bed).await?;
        let agent = Agent::start(&mut mesh).await?;
        there_and_back(&mut mesh, Some(agent.host.clone())).await
    })
}
