//! `mizzen log-level`: showing and changing what the running replicas log.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::future::join_all;
use http::Method;
use serde::Serialize;

use super::replicas::{self, Replica};
use crate::Outcome;
use crate::logging::{self, Logz};
use crate::output::{Output, PLAIN};

const PATH: &str = "/debug/logz";

#[derive(Args)]
pub(crate) struct Arguments {
    /// A level, or a list such as `mizzen_xds:debug,mizzen_source:debug` [default: only show them]
    levels: Option<String>,
    /// How long until the levels are as at the start again
    #[arg(long = "for", default_value = "15m", requires = "levels", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Go back to the levels of the start now
    #[arg(long, conflicts_with = "levels")]
    reset: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    replicas: replicas::Arguments,
}

#[derive(Serialize)]
struct Answer {
    replica: String,
    #[serde(flatten)]
    levels: Logz,
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    let (method, path) = match arguments.levels.as_deref().or(arguments.reset.then_some("")) {
        Some(levels) => {
            logging::check_change(levels, arguments.duration)?;
            let duration = humantime::format_duration(arguments.duration).to_string();
            let mut query = form_urlencoded::Serializer::new(String::new());
            let query = query.extend_pairs([("levels", levels), ("for", &duration)]).finish();
            (Method::PUT, format!("{PATH}?{query}"))
        }
        None => (Method::GET, PATH.to_owned()),
    };
    let ask = async |replica: &Replica| {
        let body = replica.send(method.clone(), &path, Duration::ZERO).await?;
        let levels = serde_json::from_slice(&body.context("it is not ready")?)?;
        anyhow::Ok(Answer { replica: replica.name.clone(), levels })
    };
    let replicas = arguments.replicas.replicas().await?.list().await?;
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    for (replica, answer) in replicas.iter().zip(join_all(replicas.iter().map(ask)).await) {
        match answer {
            Ok(answer) => answers.push(answer),
            Err(_) if replica.is_terminating => {}
            Err(error) => failures.push(format!("{}: {error:#}", replica.name)),
        }
    }
    arguments.output.print(&answers, |page| {
        page.table(&["REPLICA", "AT START", "CHANGED TO", "FOR"], answers.iter().map(Answer::row));
    })?;
    ensure!(failures.is_empty(), "could not ask {}", failures.join("; "));
    Ok(Outcome::Clean)
}

impl Answer {
    fn row(&self) -> Vec<(crate::output::Style, String)> {
        let Logz { at_start, changed, seconds_left } = &self.levels;
        let left = seconds_left.map(|it| humantime::format_duration(Duration::from_secs(it)));
        let change = changed.clone().into_iter().chain(left.map(|it| it.to_string()));
        let cells = [self.replica.clone(), at_start.clone()].into_iter().chain(change);
        cells.map(|cell| (PLAIN, cell)).collect()
    }
}
