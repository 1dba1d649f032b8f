//! `mizzen inject`: workloads with the sidecar added.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use mizzen_api::{Kind, Severity, Update};
use mizzen_inject::{Injector, Options};
use mizzen_mesh::Settings;
use mizzen_source::cluster;
use mizzen_source::files::{Contents, Files};
use serde_json::{Value, json};

use crate::cli::MeshArguments;
use crate::offline::{self, CLUSTER_PATIENCE};
use crate::output::{self, Format};
use crate::{Outcome, environment};

/// The kinds that hold the injector's settings.
const SETTINGS: [Kind; 3] = [Kind::MeshConfig, Kind::InjectorConfig, Kind::ProxyConfig];

#[derive(Args)]
pub(crate) struct Arguments {
    /// A manifest, a folder of them or - for standard input. Repeat it for more
    #[arg(short = 'f', long = "file", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    /// Take the ConfigMaps, ProxyConfigs and Nodes from here, and not from the manifests
    #[arg(long, value_name = "PATH", conflicts_with_all = ["live", "kubeconfig"])]
    settings: Vec<PathBuf>,
    /// Take them from the cluster, as --kubeconfig does too
    #[arg(long)]
    live: bool,
    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    mesh: MeshArguments,
}

pub(crate) fn injector(settings: &Settings) -> Result<Injector> {
    const NATIVE: &str = "ENABLE_NATIVE_SIDECARS";
    let chosen = environment::text(NATIVE).filter(|choice| choice != "auto");
    Ok(Injector::new(Options {
        installation: settings.installation.clone(),
        domain_suffix: settings.domain_suffix.clone(),
        native_sidecars: chosen.map(|_| environment::flag(NATIVE, false)).transpose()?,
        is_on_openshift: environment::text("PLATFORM").is_some_and(|name| name == "openshift"),
        compliance_policy: environment::text("COMPLIANCE_POLICY").unwrap_or_default(),
    }))
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    offline::start();
    let settings = arguments.mesh.settings()?;
    let installation = || settings.installation.clone();
    let (contents, mut objects) = (Contents::read(arguments.files)?, Vec::new());
    contents
        .for_each_document(|document| objects.extend((!document.is_null()).then_some(document)));
    let (mut files, mut updates) = Files::of(installation(), contents)?;
    refuse_broken_files(&updates)?;
    if arguments.live || arguments.mesh.kubeconfig.is_some() {
        let client = arguments.mesh.client("--settings").await?;
        (updates, _) = cluster::snapshot(client, installation(), CLUSTER_PATIENCE).await?;
    } else if !arguments.settings.is_empty() {
        (files, updates) = Files::load(installation(), arguments.settings)?;
        refuse_broken_files(&updates)?;
    }

    let injector = injector(&settings)?;
    let mut outcome = Outcome::Clean;
    for update in &updates {
        if report_settings(update, &files)? == Outcome::Findings {
            outcome = Outcome::Findings;
        }
        for problem in injector.apply(update) {
            eprintln!("error: {problem}");
            outcome = Outcome::Findings;
        }
    }
    objects.iter_mut().try_for_each(|object| inject(&injector, object))?;
    output::print(&match arguments.output {
        Format::Yaml => {
            let documents = objects.iter().map(|object| Format::Yaml.text(object));
            documents.collect::<Result<Vec<_>>>()?.join("---\n")
        }
        Format::Json if objects.len() == 1 => Format::Json.text(&objects[0])?,
        Format::Json => {
            Format::Json.text(&json!({ "apiVersion": "v1", "kind": "List", "items": objects }))?
        }
    })?;
    Ok(outcome)
}

/// Output that lacked an object could be applied with `--prune`.
fn refuse_broken_files(updates: &[Update]) -> Result<()> {
    for update in updates {
        if let Update::Health { diagnostics, .. } = update
            && let Some(fault) = diagnostics.first()
        {
            bail!("{fault}");
        }
    }
    Ok(())
}

fn report_settings(update: &Update, files: &Files) -> Result<Outcome> {
    let mut outcome = Outcome::Clean;
    let Update::Listed { kind, records, .. } = update else { return Ok(outcome) };
    for record in records.iter().filter(|_| SETTINGS.contains(kind)) {
        for diagnostic in record.diagnostics.iter().filter(|it| it.severity != Severity::Note) {
            eprintln!(
                "{}: {}",
                diagnostic.severity.name(),
                output::located(diagnostic, Some(files))
            );
            outcome = Outcome::Findings;
        }
        ensure!(!record.unreadable, "{} cannot be read", record.name);
    }
    Ok(outcome)
}

fn inject(injector: &Injector, object: &mut Value) -> Result<()> {
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, metadata) = (word(&object["kind"]), &object["metadata"]);
    let path = format!("{}/{}", word(&metadata["namespace"]), word(&metadata["name"]));
    let name = format!("{kind} {}", path.trim_start_matches('/'));
    let version = object["apiVersion"].clone();
    let items = match object {
        Value::Array(items) => items,
        list if kind.ends_with("List") && list["items"].is_array() => {
            list["items"].as_array_mut().context("items")?
        }
        workload => {
            if let Some(skip) = injector.inject_object(workload).context(name.clone())? {
                eprintln!("note: {name} gets no sidecar, since {skip}");
            }
            return Ok(());
        }
    };
    for item in items.iter_mut().filter(|item| item.is_object()) {
        // The API server leaves the kind out of the items of a typed list.
        if item["kind"].is_null() {
            (item["kind"], item["apiVersion"]) =
                (kind.trim_end_matches("List").into(), version.clone());
        }
        inject(injector, item)?;
    }
    Ok(())
}
