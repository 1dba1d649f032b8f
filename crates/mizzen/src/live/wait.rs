//! `mizzen wait`: returns once every proxy that an object may affect has accepted it.
//!
//! Each round asks every replica, which answers as soon as its own proxies are done. It takes one
//! round in which all are, so that a proxy cannot slip through by moving between them.

mod report;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use mizzen_inspect::standing::State;
use tokio::time::{Instant, sleep};

use self::report::{Asked, Report, Verdict};
use super::replicas::{self, Replica};
use super::{Placed, Stage, Waitz};
use crate::Outcome;
use crate::object_name::ObjectName;
use crate::output::{self, Output};

/// Rounds grow from the first to the second, which no idle timeout on the way should cut short.
const ROUND: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// Between the starts of two rounds. It is also what a proxy that has no pod gets to come back in.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
/// Their names go into a URL.
const MOST_ASKED_ABOUT: usize = 100;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The object, as it is stored now
    #[arg(value_name = "KIND/NAMESPACE/NAME")]
    object: ObjectName,
    /// Wait for its deletion to be accepted
    #[arg(long)]
    deleted: bool,
    /// Do not wait for this proxy, named as `status` names it. Repeat it for more
    #[arg(long, value_name = "POD.NAMESPACE")]
    except: Vec<String>,
    /// How long to wait
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration, value_name = "TIME")]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    replicas: replicas::Arguments,
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    let (started, spinner) = (Instant::now(), output::progress("Asking the replicas", None));
    let replicas = arguments.replicas.replicas().await?;
    let (mut round, mut report) = (ROUND.0, Report::new(&arguments.object));
    loop {
        let (began, remaining) =
            (Instant::now(), arguments.timeout.saturating_sub(started.elapsed()));
        report = arguments.ask(&replicas.list().await?, round.min(remaining), &report).await?;
        // A replica that started during the round may have taken proxies.
        if report.verdict == Verdict::Accepted {
            let now = replicas.list().await?.into_iter().filter(|it| !it.is_terminating);
            now.for_each(|replica| report.expect(replica.name));
        }
        if report.verdict != Verdict::Pending || started.elapsed() >= arguments.timeout {
            break;
        }
        spinner.set_message(report.summary());
        sleep(SHORTEST_GAP.min(remaining).saturating_sub(began.elapsed())).await;
        round = (round * 2).min(ROUND.1);
    }
    drop(spinner);
    arguments.output.print(&report, |page| report.write(page))?;
    match report.verdict {
        Verdict::Accepted => Ok(Outcome::Clean),
        Verdict::Unreachable => bail!("a replica could not be reached"),
        _ => Ok(Outcome::Findings),
    }
}

impl Arguments {
    /// One round. It ends early if one replica's answer settles the matter.
    async fn ask(&self, replicas: &[Replica], takes: Duration, last: &Report) -> Result<Report> {
        let asked_about = Vec::from_iter(last.absent.iter().take(MOST_ASKED_ABOUT).cloned());
        let path = form_urlencoded::Serializer::new(String::new())
            .append_pair("object", &self.object.to_string())
            .append_pair("millis", &takes.as_millis().to_string())
            .append_pair("except", &self.except.join(","))
            .append_pair("pods", &asked_about.join(","))
            .extend_keys_only::<_, &str>(self.deleted.then_some("deleted"))
            .finish();
        let path = &format!("/debug/waitz?{path}");
        let asking = replicas.iter().map(async |it| (it, it.ask::<Waitz>(path, takes).await));
        let mut answers = FuturesUnordered::from_iter(asking);

        let (mut report, mut left, mut running) =
            (Report::new(&self.object), BTreeSet::new(), BTreeSet::new());
        let mut connected = BTreeSet::new();
        while let Some((replica, answer)) = answers.next().await {
            let name = replica.name.clone();
            let answer = match answer {
                Ok(Some(answer)) => answer,
                Ok(None) => {
                    report.replicas.push(Asked::pending(name, "it is not ready".to_owned()));
                    continue;
                }
                // Its proxies get a round in which to reach the others.
                Err(_) if replica.is_terminating => {
                    let is_news = !last.stopped.contains(&name);
                    report.stopped.insert(name.clone());
                    report
                        .replicas
                        .extend(is_news.then(|| Asked::pending(name, "it has stopped".into())));
                    continue;
                }
                Err(error) => {
                    report.replicas.push(Asked {
                        name,
                        lag: None,
                        error: Some(format!("{error:#}")),
                    });
                    return Ok(report.with(Verdict::Unreachable));
                }
            };
            (report.object, report.problems) = (answer.object, answer.problems);
            report.generation = report.generation.max(answer.generation);
            report.replicas.push(match answer.stage {
                Stage::Unknown(reason) => bail!("{reason}"),
                Stage::Unreadable => return Ok(report.with(Verdict::Unreadable)),
                Stage::Unseen(reason) => Asked::pending(name.clone(), reason),
                Stage::Seen => Asked { name: name.clone(), lag: None, error: None },
            });
            left.extend(answer.left);
            running.extend(answer.running);
            for standing in answer.proxies {
                connected.insert(standing.name.clone());
                match standing.state {
                    State::InSync => report.accepted += 1,
                    _ => report.proxies.push(Placed { standing, replica: name.clone() }),
                }
            }
            if report.proxies.iter().any(|proxy| proxy.standing.state == State::Rejecting) {
                return Ok(report.with(Verdict::Rejected));
            }
        }

        // One that leaves without accepting, perhaps by crashing, is waited for while its pod runs.
        let were_behind = last.proxies.iter().map(|proxy| &proxy.standing.name);
        let missing = were_behind.chain(&last.absent).filter(|name| !connected.contains(*name));
        let is_gone = |name: &String| asked_about.contains(name) && !running.contains(name);
        let (gone, absent): (BTreeSet<_>, _) = missing.cloned().partition(is_gone);
        (report.gone, report.absent) = (&last.gone | &gone, &absent | &left);
        let is_done = !report.replicas.is_empty()
            && report.replicas.iter().all(|replica| replica.lag.is_none())
            && report.proxies.is_empty()
            && report.absent.is_empty();
        Ok(report.with(if is_done { Verdict::Accepted } else { Verdict::Pending }))
    }
}
