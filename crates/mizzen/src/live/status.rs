//! `mizzen status`: whether each proxy has what it is meant to have.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use futures::future::join_all;
use mizzen_inspect::standing::{ProxyStanding, State};
use mizzen_source::remotes::{self, Standing};
use serde::Serialize;

use super::{Placed, Statusz, describe, replicas, style_of};
use crate::Outcome;
use crate::output::{self, BAD, GOOD, Output, PLAIN, Page, count};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Only the proxies of this namespace, or of this pod
    #[arg(value_name = "NAMESPACE[/POD]")]
    only: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    replicas: replicas::Arguments,
}

#[derive(Default, Serialize)]
struct Report {
    replicas: Vec<Asked>,
    proxies: Vec<Placed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    clusters: Vec<RemoteCluster>,
}

#[derive(Serialize)]
struct RemoteCluster {
    #[serde(flatten)]
    standing: Standing,
    replica: String,
}

#[derive(Serialize)]
struct Asked {
    name: String,
    /// Why its proxies are missing.
    error: Option<String>,
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    let spinner = output::progress("Asking the replicas", None);
    let replicas = arguments.replicas.replicas().await?.list().await?;
    let asking = replicas.iter().map(|it| it.ask("/debug/statusz", Duration::from_secs(1)));
    let answers = join_all(asking).await;
    drop(spinner);

    let mut report = Report::default();
    for (replica, answer) in replicas.into_iter().zip(answers) {
        let (proxies, error) = match answer.and_then(|it| it.context("it is not ready")) {
            Ok(Statusz { proxies, clusters }) => {
                let placed = |standing| RemoteCluster { standing, replica: replica.name.clone() };
                report.clusters.extend(clusters.into_iter().map(placed));
                (proxies, None)
            }
            Err(_) if replica.is_terminating => continue,
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        let shown = proxies.into_iter().filter(|proxy| arguments.shows(proxy));
        report
            .proxies
            .extend(shown.map(|it| Placed { standing: it, replica: replica.name.clone() }));
        report.replicas.push(Asked { name: replica.name, error });
    }
    report.proxies.sort_by_cached_key(|Placed { standing, .. }| {
        (standing.state, standing.namespace.clone(), standing.name.clone())
    });
    arguments.output.print(&report, |page| report.write(page))?;

    let failure = |it: &Asked| Some(format!("{}: {}", it.name, it.error.as_ref()?));
    let failures = Vec::from_iter(report.replicas.iter().filter_map(failure));
    ensure!(failures.is_empty(), "could not ask {}", failures.join("; "));
    ensure!(!report.replicas.is_empty(), "every replica is stopping");
    if let Some(only) = arguments.only.filter(|_| report.proxies.is_empty()) {
        bail!("no proxy of {only} is connected");
    }
    let is_clean = report.proxies.iter().all(|proxy| proxy.standing.state == State::InSync)
        && report.clusters.iter().all(RemoteCluster::is_synced);
    Ok(if is_clean { Outcome::Clean } else { Outcome::Findings })
}

impl Arguments {
    fn shows(&self, proxy: &ProxyStanding) -> bool {
        self.only.as_ref().is_none_or(|only| match only.split_once('/') {
            Some((namespace, pod)) => proxy.name == format!("{pod}.{namespace}"),
            None => proxy.namespace == *only,
        })
    }
}

impl RemoteCluster {
    fn is_synced(&self) -> bool {
        self.standing.state == remotes::State::Synced
    }
}

impl Report {
    /// Trouble comes last, where it stays on the screen.
    fn write(&self, page: &mut Page) {
        let rows = self.proxies.iter().flat_map(|Placed { standing, replica }| {
            let ProxyStanding { name, kind, version, state, reasons, .. } = standing;
            let mut reasons = reasons.iter().map(|reason| (PLAIN, describe(reason)));
            let mut first = Vec::from([name, kind, version, replica].map(|it| (PLAIN, it.clone())));
            first.push((style_of(*state), state.words().to_owned()));
            let blank = vec![(PLAIN, String::new()); first.len()];
            first.extend(reasons.next());
            let rest = reasons.map(move |reason| [&blank[..], &[reason]].concat());
            [first].into_iter().chain(rest)
        });
        if !self.proxies.is_empty() {
            page.table(&["PROXY", "KIND", "VERSION", "REPLICA", "STATE", "WHY"], rows).end();
        }
        let clusters = self.clusters.iter().map(|cluster| {
            let Standing { id, secret, state, problem } = &cluster.standing;
            let mut row = Vec::from([id, secret, &cluster.replica].map(|it| (PLAIN, it.clone())));
            row.push((if cluster.is_synced() { GOOD } else { BAD }, state.name().to_owned()));
            row.extend(problem.clone().map(|problem| (PLAIN, problem)));
            row
        });
        if !self.clusters.is_empty() {
            page.table(&["CLUSTER", "SECRET", "REPLICA", "STATE", "WHY"], clusters).end();
        }
        let answered = self.replicas.iter().filter(|replica| replica.error.is_none()).count();
        page.plain(count(self.proxies.len(), "proxy", "proxies"));
        page.plain(" on ").plain(count(answered, "replica", "replicas"));
        let by_state = self.proxies.chunk_by(|one, next| one.standing.state == next.standing.state);
        for (position, alike) in by_state.enumerate() {
            let state = alike[0].standing.state;
            page.plain(if position == 0 { ": " } else { ", " });
            page.put(style_of(state), format_args!("{} {}", alike.len(), state.words()));
        }
        page.end();
    }
}
