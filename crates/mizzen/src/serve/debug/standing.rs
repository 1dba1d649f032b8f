//! Whether proxies have accepted what was due to them when the question was asked.

use std::sync::Arc;
use std::time::Duration;

use mizzen_inspect::standing::{ProxyStanding, Reason, State};
use mizzen_wire::type_url::short_name;
use mizzen_xds::{Connection, Lag, Standing};
use tokio::time::{Instant, sleep};

use super::{DebugPages, Refusal, Viewer};

/// A push that is on its way, and is accepted in this time, does not make a proxy pending.
const SETTLING: Duration = Duration::from_secs(1);
/// However late it is, every stream gets the chance to give an account.
const SHORTEST_INQUIRY: Duration = Duration::from_millis(250);
pub(super) const POLLING: Duration = Duration::from_millis(20);

pub(super) type Standings = Vec<(Arc<Connection>, Standing)>;

impl DebugPages {
    /// By name.
    pub(in crate::serve) async fn standings(
        &self,
        viewer: &Viewer,
    ) -> Result<Vec<ProxyStanding>, Refusal> {
        let is_shown = |proxy: &Connection| viewer.sees(&proxy.profile.namespace);
        let standings = self.follow(is_shown, Instant::now() + SETTLING, |_| false).await?;
        Ok(standings.iter().filter_map(describe).collect())
    }

    /// Returns when none of the chosen proxies has more to answer, one's standing `is_decisive`, or
    /// the time is up.
    pub(super) async fn follow(
        &self,
        is_chosen: impl Fn(&Connection) -> bool,
        deadline: Instant,
        is_decisive: fn(&Standing) -> bool,
    ) -> Result<Standings, Refusal> {
        self.engine.released().await.ok_or(Refusal::NOT_READY)?;
        let mut chosen = self.hub.connections();
        chosen.retain(|connection| is_chosen(connection));
        let (inquiry, deadline) =
            (self.hub.inquire(chosen), deadline.max(Instant::now() + SHORTEST_INQUIRY));
        loop {
            sleep(POLLING).await;
            let standings = inquiry.standings();
            let each = || standings.iter().map(|(_, standing)| standing);
            if each().all(is_settled) || each().any(is_decisive) || Instant::now() >= deadline {
                return Ok(standings);
            }
        }
    }
}

fn is_settled(standing: &Standing) -> bool {
    match standing {
        Standing::Accepted | Standing::Left => true,
        Standing::Behind(lags) => lags.iter().all(|(_, lag)| matches!(lag, Lag::Rejected(_))),
        Standing::Stalled => false,
    }
}

pub(super) fn is_rejecting(standing: &Standing) -> bool {
    let Standing::Behind(lags) = standing else { return false };
    lags.iter().any(|(_, lag)| matches!(lag, Lag::Rejected(_)))
}

/// Absent for one that has left.
pub(super) fn describe((proxy, standing): &(Arc<Connection>, Standing)) -> Option<ProxyStanding> {
    let reason = |type_url, state, message: &str| Reason {
        r#type: short_name(type_url).to_owned(),
        state,
        message: message.to_owned(),
    };
    let reasons = match standing {
        Standing::Left => return None,
        Standing::Accepted => Vec::new(),
        Standing::Stalled => vec![reason("", State::Pending, "it has yet to read what was sent")],
        Standing::Behind(lags) => Vec::from_iter(lags.iter().map(|(url, lag)| match lag {
            Lag::Unasked => reason(url, State::Pending, "it has yet to ask"),
            Lag::Unsent => reason(url, State::Pending, "a change is waiting to be sent"),
            Lag::Awaited(name) => reason(
                url,
                State::Pending,
                &format!("it waits for {name}, which is missing or unread"),
            ),
            Lag::Unanswered => reason(url, State::Pending, "sent, and not acknowledged"),
            Lag::Rejected(message) => reason(url, State::Rejecting, message),
        })),
    };
    Some(ProxyStanding {
        name: proxy.name.to_string(),
        namespace: proxy.profile.namespace.to_string(),
        kind: proxy.profile.kind.to_owned(),
        version: proxy.profile.version.to_string(),
        state: reasons.iter().map(|reason| reason.state).max().unwrap_or(State::InSync),
        reasons,
    })
}
