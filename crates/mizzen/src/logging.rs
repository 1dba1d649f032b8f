//! Logs, as text or JSON, on standard error.

use std::io::{self, IsTerminal};

use anyhow::Context;
use clap::Args;
use tracing_subscriber::EnvFilter;

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Logs")]
pub(crate) struct Arguments {
    /// A level, or istiod's `scope:level` list, such as `default:warn,mizzen_xds:debug`
    #[arg(
        long = "log_output_level",
        env = "MIZZEN_LOG",
        default_value = "default:info",
        value_name = "LEVELS"
    )]
    levels: String,
    /// Write each log record as one JSON object
    #[arg(long = "log_as_json", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set, value_name = "BOOL")]
    as_json: bool,
}

impl Arguments {
    pub(crate) fn install(&self) -> anyhow::Result<()> {
        let filter = filter(&self.levels)
            .with_context(|| format!("--log_output_level {:?}", self.levels))?;
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        if self.as_json {
            logs.json().flatten_event(true).init();
        } else {
            logs.with_ansi(io::stderr().is_terminal()).init();
        }
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        Ok(())
    }
}

/// For commands whose own output says what went wrong. Sources still log what only they know.
pub(crate) fn install_quiet() {
    let filter = EnvFilter::new("off,mizzen_source=warn");
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(false)
        .without_time()
        .init();
}

fn filter(levels: &str) -> anyhow::Result<EnvFilter> {
    // kube's own complaints repeat ours, with whole response bodies.
    let mut directives =
        vec!["info".to_owned(), "kube_client=off".to_owned(), "kube_runtime=off".to_owned()];
    for entry in levels.split(',').filter(|entry| !entry.is_empty()) {
        let (scope, level) = entry.rsplit_once(':').unwrap_or(("default", entry));
        let level: tracing::level_filters::LevelFilter = match level {
            "none" => "off",
            "fatal" => "error",
            level => level,
        }
        .parse()?;
        directives.push(if matches!(scope, "default" | "all") {
            level.to_string()
        } else {
            format!("{scope}={level}")
        });
    }
    Ok(EnvFilter::try_new(directives.join(","))?)
}
