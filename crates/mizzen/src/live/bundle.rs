//! `mizzen support-bundle`: what each replica says of itself, in a folder that can be passed on.
//!
//! It asks for no Secret, no object of the mesh and no proxy's config, since any may hold credentials.

mod redaction;

use std::fs::{self, DirBuilder};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::future::join_all;
use http::Method;
use serde_json::Value;

use self::redaction::{keep_plain_settings, scrub, scrub_json};
use super::replicas::{self, Replica};
use crate::cli::shell_word;
use crate::{Outcome, output};

const PAGES: [&str; 8] =
    ["diagnosticz", "statusz", "syncz", "connections", "clusterz", "networkz", "patchz", "logz"];
const PAGE_TIME: Duration = Duration::from_secs(20);

#[derive(Args)]
pub(crate) struct Arguments {
    /// The folder to create
    #[arg(default_value = "mizzen-support")]
    folder: PathBuf,
    #[command(flatten)]
    replicas: replicas::Arguments,
}

/// A file's name, and its content or why there is none.
type Part = (String, Result<String>);

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    let folder = &arguments.folder;
    ensure!(!folder.exists(), "{} exists already; name a new folder", folder.display());
    let spinner = output::progress("Asking the replicas", None);
    let replicas = arguments.replicas.replicas().await?.list().await?;
    let gathered = join_all(replicas.iter().map(gather)).await;
    drop(spinner);

    create_private(folder).with_context(|| folder.display().to_string())?;
    let (mut written, mut missing) = (0, String::new());
    for (replica, parts) in replicas.iter().zip(gathered) {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '-';
        let own = replica.name.replace(|it| !is_plain(it), "_");
        fs::create_dir_all(folder.join(&own))?;
        for (name, content) in parts {
            match content {
                Ok(content) => {
                    fs::write(folder.join(&own).join(name), content)?;
                    written += 1;
                }
                Err(error) => missing += &scrub(&format!("{own}/{name}: {error:#}\n")),
            }
        }
    }
    if !missing.is_empty() {
        fs::write(folder.join("missing.txt"), &missing)?;
        missing.lines().for_each(|line| eprintln!("missing: {}", output::harmless(line)));
    }
    ensure!(written > 0, "no replica answered");
    output::print(&format!(
        "Wrote {} to {}. They name your pods, services and addresses, and a rejection may quote config: read them before you pass them on.\n",
        output::count(written, "file", "files"),
        shell_word(folder),
    ))?;
    Ok(if missing.is_empty() { Outcome::Clean } else { Outcome::Findings })
}

async fn gather(replica: &Replica) -> Vec<Part> {
    let text = async |path: &str| {
        let body = replica.send(Method::GET, path, PAGE_TIME).await?;
        anyhow::Ok(String::from_utf8_lossy(&body.context("it is not ready")?).into_owned())
    };
    let page = async |name: &str| {
        anyhow::Ok(serde_json::from_str::<Value>(&text(&format!("/debug/{name}")).await?)?)
    };
    let as_text = |text: String| scrub(&text);
    let as_json = |value: Value| format!("{:#}\n", scrub_json(value));
    let as_settings = |value: Value| as_json(keep_plain_settings(value));

    let mut parts = vec![("version.txt".to_owned(), text("/version").await.map(as_text))];
    // One that is hung would take as long again for each page.
    if parts[0].1.is_ok() {
        parts.push(("metrics.txt".into(), text("/metrics").await.map(as_text)));
        parts.push(("mesh.json".into(), page("mesh").await.map(as_settings)));
        for name in PAGES {
            parts.push((format!("{name}.json"), page(name).await.map(as_json)));
        }
    }
    if let Some(pod) = replica.pod() {
        let object = pod.object().await;
        let containers =
            object.iter().filter_map(|it| it["status"]["containerStatuses"].as_array());
        let has_restarted = containers.flatten().any(|it| it["restartCount"].as_u64() > Some(0));
        parts.push(("pod.json".into(), object.map(|it| as_json(redaction::pod(&it)))));
        parts.push(("log.txt".into(), pod.log(false).await.map(as_text)));
        if has_restarted {
            parts.push(("previous-log.txt".into(), pod.log(true).await.map(as_text)));
        }
    }
    parts
}

fn create_private(folder: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.create(folder)
}
