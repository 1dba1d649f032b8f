//! Updates on their way into the graph, and when each may enter.
//!
//! An edit to services or routes rebuilds and resends whole route tables, so a stream of them is
//! committed in rounds. To the graph that is no more than a slow watch. Policy never waits.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mizzen_api::{Kind, Update};
use mizzen_xds::Pacer;

const ROUTING: [Kind; 4] =
    [Kind::Service, Kind::ServiceEntry, Kind::VirtualService, Kind::DestinationRule];

pub(super) struct Backlog {
    /// Updates wait until every kind has been listed.
    unlisted: BTreeSet<Kind>,
    ready: Vec<Update>,
    routing: Vec<Update>,
    pacer: Pacer,
    /// How many proxies the last round of routing edits concerned, of the rounds that concerned any.
    proxies: usize,
}

pub(super) struct Round {
    pub(super) updates: Vec<Update>,
    pub(super) is_paced: bool,
}

impl Backlog {
    pub(super) fn new() -> Self {
        let (ready, routing, proxies) = Default::default();
        let unlisted = Kind::ALL.iter().copied().collect();
        Self { unlisted, ready, routing, pacer: Pacer::FOR_ROUTING, proxies }
    }

    pub(super) fn is_synced(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// A batch is never split, and the updates of one kind keep their order.
    pub(super) fn push(&mut self, batch: Vec<Update>) {
        for update in &batch {
            if let Update::Listed { kind, .. } = update {
                self.unlisted.remove(kind);
            }
        }
        let only_changes = |kinds: &[Kind]| {
            let is_one = |it: &Update| it.change().is_some_and(|it| kinds.contains(&it.name.kind));
            batch.iter().all(is_one)
        };
        if self.is_synced() && only_changes(&ROUTING) {
            return self.routing.extend(batch);
        }
        // Endpoints change all the time, so they pass routing edits without taking them along.
        if !only_changes(&Kind::ENDPOINTS) {
            self.ready.append(&mut self.routing);
        }
        self.ready.extend(batch);
    }

    pub(super) fn take(&mut self, now: Instant) -> Round {
        if !self.is_synced() {
            // A source's own problems are committed, so that they are seen.
            let problems = self.ready.extract_if(.., |it| matches!(it, Update::Health { .. }));
            return Round { updates: problems.collect(), is_paced: false };
        }
        let is_paced = self.wait(now) == Some(Duration::ZERO);
        if is_paced {
            self.ready.extend(std::mem::take(&mut self.routing));
        }
        Round { updates: std::mem::take(&mut self.ready), is_paced }
    }

    /// Takes note that a paced round changed the resources of so many proxies.
    pub(super) fn record_round(&mut self, now: Instant, proxies: usize) {
        if proxies > 0 {
            self.proxies = proxies;
            self.pacer.record_round(now, proxies);
        }
    }

    /// How long until the routing edits that wait may be taken.
    pub(super) fn wait(&mut self, now: Instant) -> Option<Duration> {
        (!self.routing.is_empty()).then(|| self.pacer.delay(now, self.proxies))
    }
}

#[cfg(test)]
mod tests {
    use mizzen_api::{Installation, Record};

    use super::*;

    fn change(kind: Kind) -> Update {
        let key = Installation::default().key("shop".into(), "web".into());
        Update::Changed(Record::absent(key.of_kind(kind)))
    }

    /// One whose last rounds each went to a thousand proxies.
    fn busy_backlog(now: Instant) -> Backlog {
        let mut backlog = Backlog::new();
        let listed = |&kind| Update::Listed { cluster: "c".into(), kind, records: Vec::new() };
        backlog.push(Kind::ALL.iter().map(listed).collect());
        backlog.take(now);
        for proxies in [1000, 1000, 0, 1000] {
            backlog.push(vec![change(Kind::Service)]);
            assert_eq!(backlog.take(now).updates, [change(Kind::Service)]);
            backlog.record_round(now, proxies);
        }
        backlog
    }

    #[test]
    fn after_a_burst_routing_edits_wait_for_their_round_and_endpoints_pass_them() {
        let now = Instant::now();
        let mut backlog = busy_backlog(now);
        let kinds = [Kind::VirtualService, Kind::Pod, Kind::DestinationRule];
        kinds.into_iter().for_each(|kind| backlog.push(vec![change(kind)]));
        assert_eq!(backlog.take(now).updates, [change(Kind::Pod)]);
        let wait = backlog.wait(now).unwrap();
        assert!(wait <= Duration::from_millis(750));
        assert_eq!(backlog.take(now + wait).updates, [kinds[0], kinds[2]].map(change));
        assert_eq!(backlog.wait(now + wait), None);
    }

    #[test]
    fn a_policy_or_a_mixed_batch_goes_at_once_behind_all_that_waited() {
        let now = Instant::now();
        for kinds in [&[Kind::AuthorizationPolicy][..], &[Kind::Pod, Kind::Service]] {
            let (mut backlog, batch) = (busy_backlog(now), kinds.iter().copied().map(change));
            backlog.push(vec![change(Kind::Service)]);
            backlog.push(batch.clone().collect());
            let expected = Vec::from_iter([change(Kind::Service)].into_iter().chain(batch));
            assert_eq!(backlog.take(now).updates, expected);
        }
    }
}
