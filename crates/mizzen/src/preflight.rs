//! `mizzen preflight`: what would stop working if Mizzen took the place of an istiod.

mod deployment;
mod kinds;
mod listing;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use mizzen_api::{Diagnostic, Kind, Severity, Subject};
use mizzen_mesh::Settings;
use mizzen_source::files::{Contents, Files};
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use serde::Serialize;

use self::survey::Survey;
use crate::offline::{Evaluation, Objects};
use crate::output::{self, Format};
use crate::{Outcome, compare, injected_node, logging};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Print the findings as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    objects: Objects,
}

#[derive(Default, Serialize)]
struct Report {
    /// What would stop working or work otherwise, or could not be checked.
    blockers: BTreeSet<String>,
    notes: BTreeSet<String>,
}

impl Report {
    fn block(&mut self, subject: &str, message: impl std::fmt::Display) {
        self.blockers.insert(format!("{subject}: {message}"));
    }

    fn note(&mut self, subject: &str, message: impl std::fmt::Display) {
        self.notes.insert(format!("{subject}: {message}"));
    }

    fn text(&self) -> String {
        let notes = self.notes.iter().map(|note| format!("note: {note}\n"));
        let blockers = self.blockers.iter().map(|blocker| format!("blocker: {blocker}\n"));
        let verdict = match self.blockers.len() {
            0 => "Nothing was found that would stop working.\n".to_owned(),
            1 => "1 thing stands in the way of a switch.\n".to_owned(),
            count => format!("{count} things stand in the way of a switch.\n"),
        };
        notes.chain(blockers).chain([verdict]).collect()
    }
}

pub(crate) async fn run(Arguments { output, objects }: Arguments) -> Result<Outcome> {
    logging::install_quiet();
    let mut report = Report::default();
    let revision = objects.mesh.revision.as_deref().filter(|name| !name.is_empty());
    let mut survey = Survey::new(&objects.mesh.namespace, revision.unwrap_or("default"));
    let (istiod, evaluation) = if objects.are_live() {
        let client = objects.mesh.client("-f").await?;
        listing::visit_all(&client, &mut survey, &mut report).await?;
        ensure!(survey.istiod()?.is_some(), "{}", survey.absence());
        let istiod = deployment::check(&survey, &objects.mesh, &mut report)?;
        let evaluation = Evaluation::of_cluster(istiod.settings.clone(), client).await?;
        (istiod, evaluation)
    } else {
        let contents = Contents::read(objects.files.clone())?;
        contents.for_each_object(|object| survey.visit(&object));
        let istiod = deployment::check(&survey, &objects.mesh, &mut report)?;
        let loaded = Files::of(istiod.settings.installation.clone(), contents)?;
        let evaluation = Evaluation::of_files(istiod.settings.clone(), loaded);
        (istiod, evaluation)
    };
    let mut evaluation = evaluation.with_remotes(&objects.remotes)?;
    survey.conclude(&evaluation.pipeline, &istiod, &mut report);
    check_injector(&evaluation, &istiod.settings, &mut report);
    check_objects(&mut evaluation, &istiod.settings, &mut report);
    output::print(&output.map_or_else(|| Ok(report.text()), |format| format.text(&report))?)?;
    Ok(if report.blockers.is_empty() { Outcome::Clean } else { Outcome::Findings })
}

fn check_injector(
    Evaluation { pipeline, .. }: &Evaluation,
    settings: &Settings,
    report: &mut Report,
) {
    let key = settings.installation.injector_config_key();
    if let Some(map) =
        pipeline.graph.view().get(pipeline.mesh.inputs.injector_configs.collection(), &key)
    {
        let subject = key.of_kind(Kind::InjectorConfig).to_string();
        for problem in mizzen_inject::unsupported(&map.data.config, &map.data.values) {
            report.block(&subject, problem);
        }
    }
}

/// Reports what `serve` would, once the pods that have sidecars had connected.
fn check_objects(evaluation: &mut Evaluation, settings: &Settings, report: &mut Report) {
    let mut proxies = Vec::new();
    for (id, pod) in compare::injected_pods(evaluation).iter().enumerate() {
        let claims = injected_node::of(&evaluation.pipeline, settings, pod);
        match claims.and_then(|node| Ok(node::claims(&node)?)) {
            Ok(claims) => proxies.push((id as _, Some(Arc::new(claims)))),
            Err(error) => report.block(&format!("Pod {pod}"), format_args!("{error:#}")),
        }
    }
    evaluation.pipeline.apply_with_proxies([], proxies);
    for diagnostic in evaluation.pipeline.graph.diagnostics() {
        let located = output::located(diagnostic, evaluation.files.as_ref());
        match diagnostic.severity {
            _ if changes_behaviour(&evaluation.pipeline, diagnostic) => {
                report.blockers.insert(located)
            }
            Severity::Error | Severity::Warning => report.notes.insert(located),
            Severity::Note => false,
        };
    }
}

/// istiod serves most invalid objects as Mizzen does, so an error alone changes nothing. It does in
/// mesh config, of which istiod then takes none, and in an object or a file that is left out.
fn changes_behaviour(pipeline: &Pipeline, diagnostic: &Diagnostic) -> bool {
    let is_served = match &diagnostic.subject {
        Subject::Object(object) => {
            object.kind != Kind::MeshConfig
                && mizzen_inspect::metadata_of(pipeline, object).is_some()
        }
        Subject::Named(_) => false,
    };
    diagnostic.departs
        || diagnostic.is_about_unhonoured_setting()
        || (diagnostic.severity == Severity::Error && !is_served)
}
