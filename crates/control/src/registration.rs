//! Keeping the WorkloadEntries of machines whose proxies are connected, as istiod does.
//!
//! No lock is taken. An entry's annotations name the replica that has its proxy, and each replica
//! compares them with the streams that it holds, so events may be seen in any order.

mod plan;
mod stored;
mod workload;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::api::Api;
use kube::runtime::watcher;
use mizzen_api::{Installation, ObjectKey};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use self::plan::{Clock, Write};
use self::stored::{Entry, Group, Health};
use self::workload::Stream;
pub use self::workload::{Application, Refusal, Tie, Workload};
pub use self::writes::Metrics;
use crate::Namespaces;
use crate::mirror::{Mirror, Objects};
use crate::pace::Pace;

/// After this a proxy is served unchecked. Each write checks for itself.
const LONGEST_LIST: Duration = Duration::from_secs(2);
const WRITES_AT_ONCE: usize = 16;
const TIME_PER_WRITE: Duration = Duration::from_millis(5);

pub struct Rules {
    pub installation: Installation,
    /// This one's name.
    pub replica: String,
    /// How long an entry outlasts its proxy's last stream.
    pub grace: Duration,
    pub max_connection_age: Option<Duration>,
    /// How many entries one service account may register.
    pub most_entries: usize,
}

pub struct Registrar {
    client: Client,
    rules: Rules,
    namespaces: Namespaces,
    pub metrics: Metrics,
    /// By entry, the oldest first.
    streams: watch::Sender<BTreeMap<ObjectKey, Vec<Stream>>>,
    last_number: AtomicU64,
    clock: watch::Sender<Clock>,
    asked: Notify,
    /// Absent until they are watched.
    copies: watch::Sender<Option<Copies>>,
}

type Copies = (watch::Receiver<Option<Objects<Entry>>>, watch::Receiver<Option<Objects<Group>>>);

/// A stream's hold on its entry, which ends when this is dropped.
pub struct Attendance {
    registrar: Arc<Registrar>,
    key: ObjectKey,
    number: u64,
}

impl Registrar {
    pub fn new(client: Client, rules: Rules, namespaces: Namespaces) -> Self {
        Self {
            client,
            rules,
            namespaces,
            metrics: Metrics::default(),
            streams: watch::Sender::default(),
            last_number: AtomicU64::new(0),
            clock: watch::Sender::new(Clock::new(Timestamp::now())),
            asked: Notify::new(),
            copies: watch::Sender::default(),
        }
    }

    /// Ties a stream to its entry. It waits for no write.
    pub async fn attend(self: Arc<Self>, workload: Workload) -> Result<Attendance, Refusal> {
        let (key, since) = (workload.entry_key()?, Timestamp::now());
        self.asked.notify_one();
        drop(timeout(LONGEST_LIST, self.listed(workload.application().is_some())).await);
        let is_served = self.namespaces.borrow().contains(&key.namespace);
        let verdict = self.read(|entries, groups| match is_served {
            true => plan::admit(&self.rules, &workload, &key, entries, groups),
            false => Err(workload.lacks_its_object()),
        });
        verdict.transpose()?;

        let number = self.last_number.fetch_add(1, Ordering::Relaxed);
        let stream = Stream { number, workload: Arc::new(workload), since, health: None };
        self.streams.send_modify(|streams| streams.entry(key.clone()).or_default().push(stream));
        Ok(Attendance { registrar: self, key, number })
    }

    /// Nothing is watched until a machine connects or `sighting` tells of an entry to clean up.
    pub async fn keep(&self, sighting: impl Future) {
        tokio::select! {
            () = self.asked.notified() => {}
            _ = sighting => {}
        }
        let everywhere = |kind| Api::all_with(self.client.clone(), &kind);
        let [for_entries, for_groups] = [(); 2].map(|()| self.rules.installation.clone());
        let mut entries =
            Mirror::start(everywhere(Entry::resource()), watcher::Config::default(), move |it| {
                Entry::of(&it, &for_entries)
            });
        let mut groups =
            Mirror::start(everywhere(Group::resource()), watcher::Config::default(), move |it| {
                Group::of(&it, &for_groups)
            });
        let (mut streams, mut namespaces) = (self.streams.subscribe(), self.namespaces.clone());
        let mut pace = Pace::new("WorkloadEntry");
        self.copies.send_replace(Some((entries.subscribe(), groups.subscribe())));
        loop {
            let agenda = entries.read(|entries| {
                let (streams, served) =
                    (streams.borrow_and_update(), namespaces.borrow_and_update());
                let survey = |groups: Option<&_>| {
                    plan::survey(
                        &self.rules,
                        &self.clock.borrow(),
                        entries,
                        groups,
                        &streams,
                        &served,
                    )
                };
                groups.read(|groups| survey(Some(groups))).unwrap_or_else(|| survey(None))
            });
            let (now, agenda) = (Timestamp::now(), agenda.unwrap_or_default());
            let (ripe, later): (Vec<_>, Vec<_>) = agenda.into_iter().partition(|it| it.0 <= now);
            let batch = fair_share(pace.due(ripe.into_iter().map(|(_, write)| write)));
            if batch.is_empty() {
                let first = later.iter().map(|(time, _)| time.duration_since(now)).min();
                let alarm = OptionFuture::from(first.map(|wait| sleep(wait.unsigned_abs())));
                tokio::select! {
                    () = entries.changed() => {}
                    () = groups.changed() => {}
                    Ok(()) = streams.changed() => {}
                    Ok(()) = namespaces.changed() => {}
                    Some(()) = alarm => {}
                    () = pace.next() => {}
                }
            }
            let rest = sleep(TIME_PER_WRITE * batch.len().max(1) as u32);
            let outcomes = join_all(batch.iter().map(|write| self.mend(&write.key))).await;
            batch.into_iter().zip(outcomes).for_each(|(write, outcome)| pace.note(write, outcome));
            rest.await;
        }
    }

    /// Gives nothing if the watches have ended.
    async fn listed(&self, needs_groups: bool) -> Option<()> {
        let mut copies = self.copies.subscribe();
        let (mut entries, mut groups) = copies.wait_for(Option::is_some).await.ok()?.clone()?;
        entries.wait_for(Option::is_some).await.ok()?;
        groups.wait_for(|groups| groups.is_some() || !needs_groups).await.ok().map(drop)
    }

    /// Entries that are written by hand do not wait for a list of groups, which may never come.
    fn read<R>(
        &self,
        read: impl FnOnce(&Objects<Entry>, Option<&Objects<Group>>) -> R,
    ) -> Option<R> {
        let (entries, groups) = self.copies.borrow().clone()?;
        let (entries, groups) = (entries.borrow(), groups.borrow());
        Some(read(entries.as_ref()?, groups.as_ref()))
    }
}

/// Namespaces take turns, so that one with restless proxies delays no other.
fn fair_share(due: impl IntoIterator<Item = Write>) -> Vec<Write> {
    let mut turns = BTreeMap::<_, usize>::new();
    let mut ranked = Vec::from_iter(due.into_iter().map(|write| {
        let turn = turns.entry(write.key.namespace.clone()).or_default();
        *turn += 1;
        (*turn, write)
    }));
    ranked.sort();
    ranked.into_iter().take(WRITES_AT_ONCE).map(|(_, write)| write).collect()
}

impl Attendance {
    /// `failure` is what the probe said, unless it passed.
    pub fn report(&self, failure: Option<&str>) {
        let health = Some(Health::new(failure));
        self.registrar.streams.send_if_modified(|streams| {
            let mut of_entry = streams.get_mut(&self.key).into_iter().flatten();
            let own = of_entry.find(|it| it.number == self.number && it.health != health);
            own.map(|stream| stream.health = health).is_some()
        });
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        self.registrar.streams.send_modify(|streams| {
            let mut others = streams.remove(&self.key).unwrap_or_default();
            others.retain(|stream| stream.number != self.number);
            streams.extend((!others.is_empty()).then(|| (self.key.clone(), others)));
        });
    }
}
