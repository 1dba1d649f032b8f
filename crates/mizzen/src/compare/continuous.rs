//! `mizzen compare --every`: one round after another, for as long as a trial lasts.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::findings::Findings;
use super::{Arguments, one_pass};
use crate::offline::Evaluation;
use crate::output::{self, Format};
use crate::{Outcome, token_keys};

#[derive(Serialize)]
struct Report<'a> {
    time: String,
    #[serde(flatten)]
    findings: &'a Findings,
}

/// Ends with findings if an unintended difference ever stood for two rounds.
pub(super) async fn run(
    arguments: &Arguments,
    mut evaluation: Evaluation,
    pause: Duration,
) -> Result<Outcome> {
    ensure!(arguments.objects.can_be_refreshed(), "--every cannot read standard input again");
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (mut outcome, mut printed, mut failure) = (Outcome::Clean, None::<Findings>, None);
    // A mistake in the flags shows at once. Later failures may pass, as when istiod restarts.
    let mut previous = one_pass(arguments, &mut evaluation).await?;
    loop {
        let round = async {
            tokio::time::sleep(pause).await;
            arguments.objects.refresh(&mut evaluation).await?;
            // The issuer may have changed its keys since we fetched them.
            if previous.unintended() > 0 {
                token_keys::forget(&mut evaluation.pipeline);
            }
            one_pass(arguments, &mut evaluation).await
        };
        let round = tokio::select! {
            round = round => round,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        };
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        match round {
            Ok(latest) => {
                // The two sides hear of a change moments apart, so one sighting means nothing.
                let standing = latest.clone().also_in(&previous);
                if standing.unintended() > 0 {
                    outcome = Outcome::Findings;
                }
                let has_resumed = failure.take().is_some();
                if has_resumed || printed.as_ref().is_none_or(|it| !it.has_places_of(&standing)) {
                    print(arguments.output, &Report { time, findings: &standing })?;
                    printed = Some(standing);
                }
                previous = latest;
            }
            Err(error) => {
                let message = format!("{error:#}");
                if failure.as_ref() != Some(&message) {
                    eprintln!("{time} warning: {message}; trying again");
                }
                failure = Some(message);
            }
        }
    }
    ensure!(
        outcome == Outcome::Findings || failure.is_none(),
        "the last round failed, so the trial is not clean"
    );
    ensure!(printed.is_some(), "stopped before two rounds were done");
    Ok(outcome)
}

fn print(format: Option<Format>, report: &Report<'_>) -> Result<()> {
    output::print(&match format {
        Some(Format::Json) => serde_json::to_string(report)? + "\n",
        Some(Format::Yaml) => format!("---\n{}", Format::Yaml.text(report)?),
        None => format!("== {}\n{}", report.time, report.findings),
    })
}
