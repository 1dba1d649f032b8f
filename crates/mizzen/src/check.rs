//! `mizzen check`: validation and lints.

mod report;

use std::collections::HashMap;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, ValueEnum};
use mizzen_api::{Kind, Position, Severity};
use mizzen_check::{Check, Code, Finding, Name, Seen, Subject, Survey};
use mizzen_mesh::Settings;
use mizzen_source::files::{Files, Origin};
use parking_lot::Mutex;

use self::report::Report;
use crate::Outcome;
use crate::listing::Listing;
use crate::offline::{self, Evaluation, Objects};
use crate::output::{self, Output};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Exit with 1 on a finding that is at least this severe
    #[arg(long, value_name = "SEVERITY", default_value = "warning")]
    fail_on: Threshold,
    /// Leave out the findings with these codes
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = codes(), hide_possible_values = true)]
    allow: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    objects: Objects,
}

#[derive(Clone, Copy, ValueEnum)]
enum Threshold {
    Error,
    Warning,
    Note,
}

fn codes() -> PossibleValuesParser {
    let value = |code: &Code| PossibleValue::new(code.name()).aliases(code.istio_codes());
    PossibleValuesParser::new(Code::ALL.iter().map(value))
}

/// The objects, as they are written and in the graph.
struct Reading {
    survey: Survey,
    settings: Settings,
    evaluation: Evaluation,
    origins: HashMap<Name, Origin>,
    /// About the kinds that may not be listed.
    gaps: Vec<Finding>,
}

pub(crate) async fn run(
    Arguments { fail_on, allow, output, objects }: Arguments,
) -> Result<Outcome> {
    offline::start();
    let Reading { survey, settings, evaluation, origins, gaps } =
        if objects.are_live() { read_cluster(&objects).await? } else { read_files(&objects)? };
    let mut evaluation = evaluation.with_remotes(&objects.remotes)?;
    let count = survey.object_count();
    let check = Check::new(survey, &mut evaluation.pipeline, settings.clone(), objects.are_live());
    if objects.are_live() {
        evaluation.read_secrets_and(check.secrets(&evaluation.pipeline)).await;
    }
    let mut findings = check.findings(&evaluation.pipeline);
    findings.extend(gaps);
    findings.retain(|finding| !allow.iter().any(|word| finding.is_called(word)));
    let threshold = Severity::ALL[fail_on as usize];
    let fails = findings.iter().any(|finding| finding.severity <= threshold);
    let locate =
        |finding: &Finding| position(finding, evaluation.files.as_ref()?, &origins, &settings);
    let report = Report::new(count, findings, locate);
    output.print(&report, |page| report.write(page))?;
    // The process is about to end, and freeing a large mesh piece by piece takes a while.
    std::mem::forget((evaluation, check));
    Ok(if fails { Outcome::Findings } else { Outcome::Clean })
}

fn read_files(objects: &Objects) -> Result<Reading> {
    let (settings, seen) = (objects.mesh.settings()?, Mutex::new(Vec::new()));
    let observe = |origin, object: &_| {
        Seen::of(object).into_iter().zip([origin]).for_each(|it| seen.lock().push(it))
    };
    let loaded =
        Files::load_observing(settings.installation.clone(), objects.files.clone(), &observe)?;
    let mut seen: Vec<(Seen, Origin)> = seen.into_inner();
    seen.sort_unstable_by(|(_, left), (_, right)| left.cmp(right));
    let origins = seen.iter().map(|(seen, origin)| (seen.name.clone(), origin.clone())).collect();
    let survey = seen.into_iter().map(|(seen, _)| seen).collect();
    let settings = suited(settings, &survey);
    let evaluation = Evaluation::of_files(settings.clone(), loaded);
    Ok(Reading { survey, settings, evaluation, origins, gaps: Vec::new() })
}

async fn read_cluster(objects: &Objects) -> Result<Reading> {
    let (settings, client) = (objects.mesh.settings()?, objects.mesh.client("-f").await?);
    let bar =
        output::progress("Reading the cluster", Some(mizzen_check::kinds().count() as u64 + 1));
    let (mut seen, mut gaps) = (Vec::new(), Vec::new());
    let own_maps = format!("namespaces/{}/configmaps", settings.installation.namespace);
    for (group, kind, plural) in mizzen_check::kinds() {
        let plural = if kind == "ConfigMap" { &own_maps } else { plural };
        let listing = Listing { group, kind, plural, labels: "" };
        match listing.visit(&client, |object| seen.extend(Seen::of(object))).await {
            Err(kube::Error::Api(status)) if status.code == 403 => gaps.push(Finding {
                subject: Subject::Named(kind.into()),
                field: String::new(),
                code: Code::Unreadable,
                severity: Severity::Warning,
                istio_codes: &[],
                message: format!("this kind is not checked: {}", status.message),
            }),
            outcome => outcome.with_context(|| format!("listing {plural}"))?,
        }
        bar.inc(1);
    }
    let survey = Survey::from_iter(seen);
    let settings = suited(settings, &survey);
    let evaluation = Evaluation::of_cluster(settings.clone(), client).await?;
    Ok(Reading { survey, settings, evaluation, origins: HashMap::new(), gaps })
}

/// Objects that ask for ambient mode are checked as if the control plane had it, and the others as
/// if there were no ztunnel.
fn suited(mut settings: Settings, survey: &Survey) -> Settings {
    settings.ambient |= survey.uses_ambient_mode();
    (settings.gateway_classes.waypoints, settings.serves_node_proxies) =
        (settings.ambient, settings.ambient);
    settings
}

fn position(
    finding: &Finding,
    files: &Files,
    origins: &HashMap<Name, Origin>,
    settings: &Settings,
) -> Option<Position> {
    let name = match &finding.subject {
        Subject::Object(name) => name,
        Subject::Named(place) => return files.position_named(place),
    };
    // What stands in for a broken policy was never seen as an object.
    let of_stand_in = || {
        let key = settings.installation.key(name.namespace.clone(), name.name.clone());
        files.position(&key.of_kind(Kind::find(&name.group, &name.kind)?), &finding.field)
    };
    origins.get(name).map(|origin| files.position_in(origin, &finding.field)).or_else(of_stand_in)
}
