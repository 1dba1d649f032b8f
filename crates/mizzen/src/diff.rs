//! `mizzen diff`: what applying some files would change.

mod paths;
mod proposal;
mod proxies;
mod report;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use mizzen_api::{Diagnostic, Severity, Subject};
use mizzen_explain::{Focus, reach};
use mizzen_inspect::changes::Ledger;
use mizzen_mesh::Settings;
use mizzen_source::files::Files;

use self::proposal::Proposal;
use self::report::Report;
use crate::Outcome;
use crate::cli::MeshArguments;
use crate::offline::{self, Evaluation};
use crate::output::{self, Output, harmless, located};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    proposal: proposal::Arguments,
    /// The mesh as it is: a manifest or a folder of them. Repeat it for more [default: the cluster]
    #[arg(long, value_name = "PATH", conflicts_with = "kubeconfig")]
    against: Vec<PathBuf>,
    #[command(flatten)]
    remotes: crate::remotes::RemoteFiles,
    #[command(flatten)]
    proxies: proxies::Arguments,
    /// Do not work out which paths become allowed or denied
    #[arg(long)]
    no_paths: bool,
    /// Print every proxy, resource and field, and whole values
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    mesh: MeshArguments,
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    offline::start();
    // A Service that is new has no slices yet.
    let settings = Settings { derives_endpoints: true, ..arguments.mesh.settings()? };
    let spinner = output::progress("Reading the mesh", None);
    let evaluation = match arguments.against.is_empty() {
        true => {
            Evaluation::of_cluster(settings.clone(), arguments.mesh.client("--against").await?)
                .await?
        }
        false => {
            let loaded = Files::load(settings.installation.clone(), arguments.against.clone())?;
            Evaluation::of_files(settings.clone(), loaded)
        }
    };
    let mut evaluation = evaluation.with_remotes(&arguments.remotes)?;
    let Proposal { files, updates, objects, mut notes } =
        arguments.proposal.read(&settings.installation, &evaluation)?;
    drop(spinner);
    let paths = |evaluation: &mut Evaluation| {
        let _spinner = output::progress("Following paths", None);
        (!arguments.no_paths).then(|| reach(&mut evaluation.pipeline, &settings, &Focus::default()))
    };

    let mut ledger = Ledger::default();
    let proxies = arguments.proxies.choose(&evaluation, &settings, &mut notes)?;
    let held_before = proxies.record(&mut evaluation, &mut ledger).await?;
    let (standing, paths_before) = (problems(&evaluation), paths(&mut evaluation));

    evaluation.pipeline.apply(updates.clone());
    if evaluation.files.is_none() {
        // The proposal may name the cluster's Secrets, and its own replace them.
        evaluation.read_secrets().await;
        evaluation.pipeline.apply(updates);
    }
    let held_after = proxies.record(&mut evaluation, &mut ledger).await?;
    let (raised, paths_after) = (problems(&evaluation), paths(&mut evaluation));

    let of_sources = standing.iter().filter(|it| !matches!(it.subject, Subject::Object(_)));
    for problem in of_sources {
        eprintln!("{}: {}", problem.severity.name(), harmless(&problem.to_string()));
    }
    let describe =
        |it: &Diagnostic| format!("{}: {}", it.severity.name(), located(it, Some(&files)));
    let report = Report {
        objects,
        problems: raised.difference(&standing).map(describe).collect(),
        proxies: held_after.iter().flatten().count(),
        audiences: ledger.audiences(proxies.pair(held_before, held_after))?,
        paths: paths_before.zip(paths_after).map(|(before, after)| paths::between(&before, &after)),
        notes,
    };
    arguments.output.print(&report, |page| report.write(page, arguments.all))?;
    Ok(if report.is_empty() { Outcome::Clean } else { Outcome::Findings })
}

fn problems(evaluation: &Evaluation) -> BTreeSet<Diagnostic> {
    let all = evaluation.pipeline.graph.diagnostics();
    all.filter(|diagnostic| diagnostic.severity != Severity::Note).cloned().collect()
}
