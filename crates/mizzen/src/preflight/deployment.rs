//! istiod's flags, variables and mounts, read as `serve` would read them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Parser;
use mizzen_mesh::Settings;
use serde_json::Value;

use super::Report;
use super::survey::{Survey, describe, items, text};
use crate::cli::{Cli, Command, MeshArguments};
use crate::support::{Gap, Support};
use crate::{environment, token_keys};

const INJECTION_FOLDER: &str = "/var/lib/istio/inject";

pub(super) struct Istiod {
    pub(super) settings: Settings,
    /// Whether Mizzen would have the plaintext port as it has.
    pub(super) keeps_plaintext: bool,
}

pub(super) fn check(survey: &Survey, own: &MeshArguments, report: &mut Report) -> Result<Istiod> {
    let Some(deployment) = survey.istiod()? else {
        report.note("flags and variables", format_args!("not checked: {}", survey.absence()));
        return Ok(Istiod { settings: own.settings()?, keeps_plaintext: false });
    };
    let subject = describe(deployment);
    let mut containers = items(&deployment["spec"]["template"]["spec"]["containers"]).iter();
    let container = containers.find(|container| container["name"] == "discovery");
    let container =
        container.with_context(|| format!("{subject} has no container named discovery"))?;
    environment::adopt(variables(container, &subject, report))?;

    // These three come first, so that the parser does not take them from our own environment.
    let given = |name, default: &str| environment::text(name).unwrap_or_else(|| default.to_owned());
    let start = [
        "mizzen".to_owned(),
        "discovery".to_owned(),
        format!("--namespace={}", own.namespace),
        format!("--revision={}", given("REVISION", "")),
        format!("--clusterID={}", given("CLUSTER_ID", "Kubernetes")),
    ];
    if !container["command"].is_null() {
        report.block(&subject, "command: it names a program that Mizzen's image does not have");
    }
    let flags = items(&container["args"]).iter().map(|argument| text(argument).to_owned());
    let flags = flags.skip_while(|argument| argument == "discovery" || argument == "serve");
    let parsed = Cli::try_parse_from(start.iter().cloned().chain(flags)).or_else(|error| {
        let reason = error.to_string();
        let reason = reason.lines().next().unwrap_or_default().trim_start_matches("error: ");
        report.block(&subject, format_args!("Mizzen would not start: {reason}"));
        Cli::try_parse_from(start)
    })?;
    let Command::Serve(arguments) = parsed.command else {
        unreachable!("the command is named above")
    };

    arguments.gaps().iter().for_each(|gap| report_gap(gap, &subject, report));
    for mount in items(&container["volumeMounts"]).iter().map(|mount| text(&mount["mountPath"])) {
        if Path::new("/").join(&arguments.mesh_config_file).starts_with(mount) {
            let message = "mesh config is read from a file there. Only the ConfigMap was checked";
            report.note(&subject, format_args!("{mount}: {message}"));
        }
        if mount.starts_with(INJECTION_FOLDER) {
            let message = "templates are read from files there. Only the ConfigMap was checked";
            report.note(&subject, format_args!("{mount}: {message}"));
        }
    }
    let settings =
        token_keys::fetcher().and_then(|_| arguments.mesh.settings()).unwrap_or_else(|error| {
            report.block(&subject, format_args!("Mizzen would not start: {error:#}"));
            Settings { installation: arguments.mesh.installation(), ..Settings::default() }
        });
    Ok(Istiod { settings, keeps_plaintext: arguments.decides_plaintext() })
}

fn variables(container: &Value, subject: &str, report: &mut Report) -> BTreeMap<String, String> {
    if !items(&container["envFrom"]).is_empty() {
        report.block(subject, "envFrom: its variables cannot be checked; list them under env");
    }
    let mut variables = BTreeMap::new();
    for variable in items(&container["env"]) {
        let name = text(&variable["name"]);
        match (variable["valueFrom"].is_null(), environment::support_of(name)) {
            (true, _) => {
                drop(variables.insert(name.to_owned(), text(&variable["value"]).to_owned()))
            }
            (false, None | Some(Support::Needless)) => {}
            (false, Some(Support::Honoured)) => {
                report.note(subject, format_args!("{name} has a valueFrom, and counted as unset"))
            }
            (false, Some(_)) => {
                report.block(subject, format_args!("{name} has a valueFrom, and is not honoured"))
            }
        }
    }
    variables
}

fn report_gap(gap: &Gap, subject: &str, report: &mut Report) {
    match gap {
        gap if gap.is_harmless() => report.note(subject, gap),
        gap if gap.stops_start() => {
            report.block(subject, format_args!("Mizzen would not start: {gap}"))
        }
        gap => report.block(subject, gap),
    }
}
