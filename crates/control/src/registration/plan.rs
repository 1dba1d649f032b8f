//! What each entry needs next, and when.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use mizzen_api::ObjectKey;
use mizzen_collections::Text;

use super::Rules;
use super::stored::{Entry, Group};
use super::workload::{Refusal, Stream, Workload};
use crate::mirror::Objects;

/// How many grace periods a proxy gets to be heard of, where this replica did not see it leave.
const PATIENCE: u32 = 10;
/// Other replicas judge an entry by their own longest connection, which the charts make 30 minutes.
/// A stream that outlasts that has its time written again.
const RENEWAL: Duration = Duration::from_mins(35);
const AT_ONCE: Timestamp = Timestamp::MIN;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    ReportFailure,
    Claim,
    Create,
    ReportSuccess,
    Release,
    Delete,
    ForgetHealth,
}

/// Each step is paced apart, so that a new need does not wait out the failures of an old one.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Write {
    pub(super) step: Step,
    pub(super) key: ObjectKey,
}

impl fmt::Display for Write {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(formatter)
    }
}

/// The times when this replica could not have known where proxies were.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    started: Timestamp,
    cut_off_since: Option<Timestamp>,
    /// The end of the last long outage of the API server.
    recovered: Timestamp,
}

impl Clock {
    pub(super) fn new(started: Timestamp) -> Self {
        Self { started, cut_off_since: None, recovered: Timestamp::MIN }
    }

    pub(super) fn note_read(&mut self, is_answered: bool, now: Timestamp, grace: Duration) {
        if !is_answered {
            self.cut_off_since.get_or_insert(now);
        } else if self.cut_off_since.take().is_some_and(|since| after(since, grace) <= now) {
            self.recovered = now;
        }
    }
}

fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// Whether a stream may begin. `groups` is absent until they have been listed.
pub(super) fn admit(
    rules: &Rules,
    workload: &Workload,
    key: &ObjectKey,
    entries: &Objects<Entry>,
    groups: Option<&Objects<Group>>,
) -> Result<(), Refusal> {
    let Workload { namespace, account, .. } = workload;
    match entries.get(key) {
        Some(entry) if workload.wants(entry) && !workload.may_act_for(&entry.account) => {
            Err(Refusal::Denied(format!("WorkloadEntry {key} is not that of {account}")))
        }
        Some(_) => Ok(()),
        None if groups.is_none() && workload.application().is_some() => Ok(()),
        None => {
            workload.may_join(group_of(workload, groups))?;
            let (account, limit) = (format!("{namespace}/{account}"), rules.most_entries);
            let has_room = registered_by(workload, entries) < limit;
            has_room.then_some(()).ok_or(Refusal::Full { account, limit })
        }
    }
}

fn group_of<'a>(workload: &Workload, groups: Option<&'a Objects<Group>>) -> Option<&'a Group> {
    groups?.get(&workload.application()?.0)
}

fn registered_by(workload: &Workload, entries: &Objects<Entry>) -> usize {
    let first = crate::mirror::key(workload.namespace.clone(), Text::default());
    let beside = entries.range(first..).take_while(|(key, _)| key.namespace == workload.namespace);
    beside.filter(|(_, entry)| entry.is_registered && entry.account == workload.account).count()
}

/// Every write that is needed, with the time from which it may be made.
pub(super) fn survey(
    rules: &Rules,
    clock: &Clock,
    entries: &Objects<Entry>,
    groups: Option<&Objects<Group>>,
    streams: &BTreeMap<ObjectKey, Vec<Stream>>,
    namespaces: &BTreeSet<Text>,
) -> Vec<(Timestamp, Write)> {
    let mut agenda = Vec::from_iter(entries.iter().filter_map(|(key, entry)| {
        let holder = streams.get(key).and_then(|streams| holder(entry, streams));
        let (time, step) = next(rules, clock, entry, holder)?;
        Some((time, Write { step, key: key.clone() }))
    }));
    let mut counts = BTreeMap::new();
    for (key, streams) in streams.iter().filter(|(key, _)| !entries.contains_key(key)) {
        let Some(Stream { workload, .. }) = founder(groups, streams) else { continue };
        let count = (counts.entry((&workload.namespace, &workload.account)))
            .or_insert_with(|| registered_by(workload, entries));
        if *count < rules.most_entries {
            *count += 1;
            agenda.push((AT_ONCE, Write { step: Step::Create, key: key.clone() }));
        }
    }
    agenda.retain(|(_, write)| namespaces.contains(&write.key.namespace));
    agenda
}

/// The newest stream that may create the entry.
pub(super) fn founder<'a>(
    groups: Option<&Objects<Group>>,
    streams: &'a [Stream],
) -> Option<&'a Stream> {
    streams.iter().rfind(|it| it.workload.may_join(group_of(&it.workload, groups)).is_ok())
}

/// The newest stream that may speak for the entry.
pub(super) fn holder<'a>(entry: &Entry, streams: &'a [Stream]) -> Option<&'a Stream> {
    streams.iter().rfind(|it| it.workload.wants(entry) && it.workload.may_act_for(&entry.account))
}

pub(super) fn next(
    rules: &Rules,
    clock: &Clock,
    entry: &Entry,
    holder: Option<&Stream>,
) -> Option<(Timestamp, Step)> {
    match holder {
        Some(stream) => while_held(&rules.replica, entry, stream),
        None => once_left(rules, clock, entry),
    }
}

/// The newest connection wins. A stream that is open outweighs any note of a departure, which may
/// be that of the proxy's last replica.
fn while_held(replica: &str, entry: &Entry, stream: &Stream) -> Option<(Timestamp, Step)> {
    let stored = entry.connected.map(|since| (since, entry.controller.as_str()));
    if stored < Some((stream.since, replica)) {
        return Some((AT_ONCE, Step::Claim));
    }
    let (since, _) = stored.filter(|(_, controller)| *controller == replica)?;
    Some(match stream.health.as_ref().filter(|_| stream.health != entry.health) {
        Some(news) if news.passes => (AT_ONCE, Step::ReportSuccess),
        Some(_) => (AT_ONCE, Step::ReportFailure),
        None => (after(since, RENEWAL), Step::Claim),
    })
}

/// What to write as the time of a connection. One from long ago would have others delete the entry.
pub(super) fn stamp(stream: &Stream, now: Timestamp) -> Timestamp {
    stream.since.max(now - Duration::from_mins(1))
}

fn once_left(rules: &Rules, clock: &Clock, entry: &Entry) -> Option<(Timestamp, Step)> {
    let patience = rules.grace.saturating_mul(PATIENCE);
    let (settled, is_ours) = (after(clock.started, patience), entry.controller == *rules.replica);
    let end = match (entry.connected, entry.disconnected) {
        // An earlier process of this name wrote that, and its proxies are on their way back.
        (Some(since), _) if is_ours && since < clock.started => {
            return Some((settled, Step::Release));
        }
        (Some(_), _) if is_ours => return Some((AT_ONCE, Step::Release)),
        (None, Some(left)) if is_ours && left >= clock.started => after(left, rules.grace),
        _ if !entry.is_ours_to_clean => return None,
        // No stream lasts this long, so its replica has gone without a word.
        (Some(since), _) => {
            after(since, rules.max_connection_age?.saturating_mul(3) / 2).max(settled)
        }
        (None, left) => after(left?, patience).max(settled),
    };
    let step = match entry {
        Entry { is_registered: true, .. } => Step::Delete,
        Entry { health: Some(_), controller, .. } if !controller.is_empty() => Step::ForgetHealth,
        _ => return None,
    };
    // Other replicas' claims may still be waiting to be tried again.
    Some((end.max(after(clock.recovered, patience)), step))
}
