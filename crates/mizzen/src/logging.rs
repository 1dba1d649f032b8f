//! Logs, as text or JSON, on standard error.

use std::io::{self, IsTerminal};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Registry, reload};

/// The start of the name of each of our crates.
const OWN_SCOPES: &str = "mizzen";
const LONGEST_CHANGE: Duration = Duration::from_hours(24);

static INSTALLED: OnceLock<Levels> = OnceLock::new();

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
    pub(crate) fn install(&self) -> Result<()> {
        let filter = filter(&self.levels, "")
            .with_context(|| format!("--log_output_level {:?}", self.levels))?;
        let (filter, handle) = reload::Layer::new(filter);
        let filtered = tracing_subscriber::registry().with(filter);
        let logs = tracing_subscriber::fmt::layer().with_writer(io::stderr);
        if self.as_json {
            filtered.with(logs.json().flatten_event(true)).init();
        } else {
            filtered.with(logs.with_ansi(io::stderr().is_terminal())).init();
        }
        INSTALLED.get_or_init(|| Levels {
            at_start: self.levels.clone(),
            handle,
            change: Mutex::default(),
        });
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        Ok(())
    }
}

/// The levels of a running server.
pub(crate) struct Levels {
    at_start: String,
    handle: reload::Handle<EnvFilter, Registry>,
    change: Mutex<Option<Change>>,
}

struct Change {
    levels: String,
    until: Instant,
    _undoing: JoinSet<()>,
}

/// `/debug/logz`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Logz {
    pub(crate) at_start: String,
    /// Those that lie over them for now.
    pub(crate) changed: Option<String>,
    pub(crate) seconds_left: Option<u64>,
}

impl Levels {
    pub(crate) fn installed() -> Option<&'static Self> {
        INSTALLED.get()
    }

    pub(crate) fn show(&self) -> Logz {
        let change = self.change.lock();
        let left = |it: &Change| it.until.saturating_duration_since(Instant::now()).as_secs();
        Logz {
            at_start: self.at_start.clone(),
            changed: change.as_ref().map(|it| it.levels.clone()),
            seconds_left: change.as_ref().map(left),
        }
    }

    /// Lays `levels` over those of the start, in place of any earlier change. Empty ones end it.
    pub(crate) fn change(&'static self, levels: &str, duration: Duration) -> Result<()> {
        check_change(levels, duration)?;
        let mut change = self.change.lock();
        // Under the levels of the start, so that a change cannot hide itself.
        self.handle.reload(filter(&self.at_start, "")?)?;
        match levels {
            "" => tracing::info!("the log levels are as at the start"),
            _ => tracing::warn!(levels, ?duration, "the log levels were changed"),
        }
        self.handle.reload(filter(&self.at_start, levels)?)?;
        *change = (!levels.is_empty()).then(|| {
            let (until, mut undoing) = (Instant::now() + duration, JoinSet::new());
            undoing.spawn(async move {
                sleep_until(until).await;
                drop(self.change("", Duration::ZERO));
            });
            Change { levels: levels.into(), until, _undoing: undoing }
        });
        Ok(())
    }
}

pub(crate) fn check_change(levels: &str, duration: Duration) -> Result<()> {
    ensure!(duration <= LONGEST_CHANGE, "a change lasts at most 24 hours");
    filter("", levels).map(drop)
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

/// A change reaches only our own scopes, since libraries log whole requests and answers.
fn filter(at_start: &str, change: &str) -> Result<EnvFilter> {
    // kube's own complaints repeat ours, with whole response bodies.
    let mut directives =
        vec!["info".to_owned(), "kube_client=off".to_owned(), "kube_runtime=off".to_owned()];
    for (scope, level) in entries(at_start)? {
        directives.push(scope.map_or(level.to_string(), |scope| format!("{scope}={level}")));
    }
    for (scope, level) in entries(change)? {
        let scope = scope.unwrap_or(OWN_SCOPES);
        let is_path = scope.bytes().all(|it| it.is_ascii_alphanumeric() || b"_:".contains(&it));
        ensure!(
            is_path && scope.starts_with(OWN_SCOPES),
            "{scope:?} is not one of Mizzen's scopes, such as mizzen_xds"
        );
        directives.push(format!("{scope}={level}"));
    }
    Ok(EnvFilter::try_new(directives.join(","))?)
}

/// Each level with its scope, which is absent for the default.
fn entries(levels: &str) -> Result<Vec<(Option<&str>, LevelFilter)>> {
    let entries = levels.split(',').filter(|entry| !entry.is_empty()).map(|entry| {
        let (scope, level) = entry.rsplit_once(':').unwrap_or(("default", entry));
        let level = match level {
            "none" => "off",
            "fatal" => "error",
            // Nothing of ours logs at this level, and a release build has none of the libraries' either.
            "trace" => "debug",
            level => level,
        };
        Ok((Some(scope).filter(|it| !matches!(*it, "default" | "all")), level.parse()?))
    });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_reaches_no_library() {
        let changed = filter("default:warn", "trace,mizzen_xds::hub:debug").unwrap().to_string();
        let mut directives = Vec::from_iter(changed.split(','));
        directives.sort();
        let own = ["mizzen=debug", "mizzen_xds::hub=debug", "warn"];
        assert_eq!(directives, [&["kube_client=off", "kube_runtime=off"][..], &own].concat());
        for refused in ["kube_client:trace", "mizzen[{a}]:trace", "mizzen=off h2:trace", "loud"] {
            assert!(filter("", refused).is_err(), "{refused}");
        }
    }
}
