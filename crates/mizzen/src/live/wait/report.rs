//! Where a wait has got to.

use std::collections::BTreeSet;

use mizzen_inspect::standing::State;
use serde::Serialize;

use crate::live::{Placed, describe, style_of};
use crate::object_name::ObjectName;
use crate::output::{BAD, GOOD, NAME, Page, WARNING, count};

const MOST_LISTED: usize = 20;

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) object: String,
    pub(super) generation: Option<u32>,
    pub(super) verdict: Verdict,
    /// How many proxies have accepted it.
    pub(super) accepted: usize,
    /// Those that have not.
    pub(super) proxies: Vec<Placed>,
    /// Those that left without accepting it, and are waited for.
    pub(super) absent: BTreeSet<String>,
    /// Those that left so, and have no running pod.
    pub(super) gone: BTreeSet<String>,
    pub(super) replicas: Vec<Asked>,
    /// The terminating ones that no longer answer.
    #[serde(skip)]
    pub(super) stopped: BTreeSet<String>,
    pub(super) problems: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Verdict {
    Accepted,
    /// It is printed only once the time is up.
    #[default]
    Pending,
    Rejected,
    Unreadable,
    Unreachable,
}

#[derive(Serialize)]
pub(super) struct Asked {
    pub(super) name: String,
    /// Why it has not begun to send the object.
    pub(super) lag: Option<String>,
    pub(super) error: Option<String>,
}

impl Asked {
    pub(super) fn pending(name: String, reason: String) -> Self {
        Self { name, lag: Some(reason), error: None }
    }
}

impl Report {
    pub(super) fn new(object: &ObjectName) -> Self {
        Self { object: object.to_string(), ..Self::default() }
    }

    pub(super) fn with(mut self, verdict: Verdict) -> Self {
        self.replicas.sort_by(|one, other| one.name.cmp(&other.name));
        self.proxies.sort_by_cached_key(|Placed { standing, .. }| {
            (standing.state != State::Rejecting, standing.name.clone())
        });
        Self { verdict, ..self }
    }

    /// Takes a verdict back if this replica has had no part in it.
    pub(super) fn expect(&mut self, replica: String) {
        if self.replicas.iter().all(|asked| asked.name != replica) {
            self.replicas.push(Asked::pending(replica, "it has just started".to_owned()));
            self.verdict = Verdict::Pending;
        }
    }

    pub(super) fn summary(&self) -> String {
        let all = self.accepted + self.proxies.len() + self.absent.len();
        let behind = self.replicas.iter().filter(|replica| replica.lag.is_some()).count();
        let accepted =
            format!("accepted by {} of {}", self.accepted, count(all, "proxy", "proxies"));
        match behind {
            0 => accepted,
            _ => format!("{accepted}, with {} behind", count(behind, "replica", "replicas")),
        }
    }

    pub(super) fn write(&self, page: &mut Page) {
        page.put(NAME, &self.object);
        if let Some(generation) = self.generation {
            page.plain(format_args!(", generation {generation}"));
        }
        page.plain(": ");
        match self.verdict {
            Verdict::Accepted => page.put(GOOD, "accepted").plain(format_args!(
                " by {} on {}",
                count(self.accepted, "proxy", "proxies"),
                count(self.replicas.len(), "replica", "replicas"),
            )),
            Verdict::Pending => page.put(WARNING, "timed out").plain(", ").plain(self.summary()),
            Verdict::Rejected => page.put(BAD, "rejected"),
            Verdict::Unreadable => page.put(BAD, "it cannot be read"),
            Verdict::Unreachable => page.put(BAD, "not known"),
        };
        page.end();
        for Asked { name, lag, error } in &self.replicas {
            if let Some(reason) = lag.as_ref().or(error.as_ref()) {
                page.line(format_args!("  replica {name}: {reason}"));
            }
        }
        for Placed { standing, replica } in self.proxies.iter().take(MOST_LISTED) {
            page.plain(format_args!("  {} on {replica} is ", standing.name));
            page.put(style_of(standing.state), standing.state.words()).end();
            for reason in &standing.reasons {
                page.plain("    ").line(describe(reason));
            }
        }
        if self.proxies.len() > MOST_LISTED {
            page.line(format_args!("  and {} more", self.proxies.len() - MOST_LISTED));
        }
        for (names, fate) in [(&self.absent, "is not back"), (&self.gone, "has no running pod")] {
            for name in names {
                page.line(format_args!("  {name} left without accepting it, and {fate}"));
            }
        }
        for problem in &self.problems {
            page.plain("  ").put(WARNING, problem).end();
        }
    }
}
