//! The addresses of network gateways that are known by a host name, as many load balancers are.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use futures::{StreamExt, stream};
use mizzen_api::{Diagnostic, Update};
use mizzen_collections::{Text, text};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use crate::Sink;

/// The shortest that istiod keeps an answer. The system's resolver does not say how long one holds.
const REFRESH_INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(5);
const MOST_AT_ONCE: usize = 16;

pub type Wanted = BTreeSet<Text>;

/// Tries each name once.
pub async fn snapshot(wanted: Wanted) -> Vec<Update> {
    Known::default().refresh(wanted, look_up).await
}

/// Keeps what is wanted fresh, until nobody is listening. `attempted` is told after the first round.
pub async fn follow(
    mut wanted: watch::Receiver<Wanted>,
    sink: impl Sink,
    attempted: oneshot::Sender<()>,
) {
    let (mut known, mut attempted, mut due) = (Known::default(), Some(attempted), Instant::now());
    loop {
        let mut hosts = wanted.borrow_and_update().clone();
        let mut updates = known.keep_only(&hosts);
        if Instant::now() >= due {
            due = Instant::now() + REFRESH_INTERVAL;
        } else {
            hosts.retain(|host| !known.0.contains_key(host));
        }
        updates.extend(known.refresh(hosts, look_up).await);
        if !updates.is_empty() && !sink(updates) {
            return;
        }
        if let Some(attempted) = attempted.take() {
            attempted.send(()).ok();
        }
        if let Ok(Err(_)) = timeout_at(due, wanted.changed()).await {
            return;
        }
    }
}

/// The last good answer for each name.
#[derive(Default)]
struct Known(BTreeMap<Text, Vec<IpAddr>>);

impl Known {
    fn keep_only(&mut self, wanted: &Wanted) -> Vec<Update> {
        let gone = self.0.extract_if(.., |host, _| !wanted.contains(host));
        gone.flat_map(|(host, _)| [health(&host, None), Update::Addresses { host, resolved: None }])
            .collect()
    }

    async fn refresh<Answer: Future<Output = io::Result<Vec<IpAddr>>>>(
        &mut self,
        hosts: Wanted,
        resolve: impl Fn(Text) -> Answer,
    ) -> Vec<Update> {
        let hosts = Vec::from_iter(hosts);
        let attempts = stream::iter(hosts.iter().cloned().map(resolve).collect::<Vec<_>>());
        let answers: Vec<_> = attempts.buffered(MOST_AT_ONCE).collect().await;
        let mut updates = Vec::new();
        for (host, answer) in hosts.into_iter().zip(answers) {
            let addresses = self.0.entry(host.clone()).or_default();
            let failure = answer.map(|found| *addresses = found).err();
            // Servers shuffle their answers.
            addresses.sort();
            addresses.dedup();
            updates.push(health(&host, failure));
            updates.push(Update::Addresses { host, resolved: Some(addresses.clone()) });
        }
        updates
    }
}

async fn look_up(host: Text) -> io::Result<Vec<IpAddr>> {
    // With no final dot, a Service in a namespace named like the domain would answer first.
    let name = format!("{}.", host.trim_end_matches('.'));
    let found = timeout(LONGEST_ATTEMPT, tokio::net::lookup_host((name, 0))).await??;
    Ok(found.map(|socket| socket.ip()).collect())
}

fn health(host: &Text, failure: Option<io::Error>) -> Update {
    let source = text!("the network gateway {host}");
    let describe = |error| {
        Diagnostic::warning(
            source.clone(),
            "",
            format!("{error}; its last addresses, if any, stay"),
        )
    };
    Update::Health { diagnostics: Vec::from_iter(failure.map(describe)), source }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failed_look_up_keeps_the_last_addresses_until_the_name_is_not_wanted() {
        let (host, mut known) = (Text::from("gate.example.com"), Known::default());
        let wanted = Wanted::from([host.clone()]);
        let [one, two] = [[192, 0, 2, 1], [192, 0, 2, 2]].map(IpAddr::from);
        let at = |resolved| Update::Addresses { host: host.clone(), resolved };

        let found = known.refresh(wanted.clone(), |_| async move { Ok(vec![two, one, two]) }).await;
        assert_eq!(found, [health(&host, None), at(Some(vec![one, two]))]);
        let down = || io::Error::other("no answer");
        let stale = known.refresh(wanted.clone(), |_| async move { Err(down()) }).await;
        assert_eq!(stale, [health(&host, Some(down())), at(Some(vec![one, two]))]);

        assert_eq!(known.keep_only(&wanted), []);
        assert_eq!(known.keep_only(&Wanted::new()), [health(&host, None), at(None)]);
    }
}
