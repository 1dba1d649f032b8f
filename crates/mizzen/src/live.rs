//! The commands that ask every replica of a running Mizzen, and what a replica answers them.

pub(crate) mod bundle;
pub(crate) mod log_level;
mod replicas;
pub(crate) mod status;
pub(crate) mod wait;

use mizzen_inspect::standing::{ProxyStanding, Reason, State};
use serde::{Deserialize, Serialize};

use crate::output::{BAD, GOOD, Style, WARNING};

/// `/debug/statusz`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Statusz {
    pub(crate) proxies: Vec<ProxyStanding>,
    /// The remote ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) clusters: Vec<mizzen_source::remotes::Standing>,
}

/// `/debug/waitz`: how far one object has got on one replica.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Waitz {
    /// Its kind, namespace and name.
    pub(crate) object: String,
    /// Absent for a kind that has none.
    pub(crate) generation: Option<u32>,
    pub(crate) stage: Stage,
    /// Its errors and warnings.
    pub(crate) problems: Vec<String>,
    /// Those that it may affect.
    pub(crate) proxies: Vec<ProxyStanding>,
    /// Those that left before they had accepted it.
    pub(crate) left: Vec<String>,
    /// Of the proxies that were asked about, those whose pods run.
    pub(crate) running: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    /// There is nothing to wait for, and why.
    Unknown(String),
    #[default]
    Unreadable,
    /// Not in the graph yet, and why.
    Unseen(String),
    Seen,
}

/// A proxy, and the replica that it is connected to.
#[derive(Clone, Serialize)]
struct Placed {
    #[serde(flatten)]
    standing: ProxyStanding,
    replica: String,
}

fn style_of(state: State) -> Style {
    match state {
        State::InSync => GOOD,
        State::Pending => WARNING,
        State::Rejecting => BAD,
    }
}

fn describe(Reason { r#type, message, .. }: &Reason) -> String {
    let message = message.trim_end();
    if r#type.is_empty() { message.to_owned() } else { format!("{type}: {message}") }
}
