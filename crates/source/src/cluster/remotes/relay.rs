//! Between a remote cluster's watches and the graph.
//!
//! The first lists under a credential go on as one batch. So a cluster joins whole, and a rotation is
//! one diff, which is empty unless something has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mizzen_api::{Diagnostic, Kind, ObjectKey, Record, Severity, Update};
use mizzen_collections::{Text, text};
use parking_lot::Mutex;

use super::secrets::Offer;
use super::{Remotes, Standing, State};
use crate::Sink;
use crate::cluster::Purpose;

#[derive(Clone)]
pub(super) struct Relay<S>(Arc<Mutex<Inner<S>>>);

struct Inner<S> {
    id: Text,
    secret: Text,
    remotes: Remotes,
    /// Absent once the credential is retired, so that nothing follows a removal or a newer list.
    sink: Option<S>,
    /// Absent once every kind has been listed.
    gathered: Option<BTreeMap<Kind, HashMap<ObjectKey, Record>>>,
    /// The kinds that may not be listed, and are not waited for. What the graph has of them stays.
    excused: BTreeSet<Kind>,
    /// Whether the graph has its objects, from this credential or an earlier one.
    is_in_mesh: bool,
    /// The timeout, if it passed while lists were awaited.
    missed: Option<Duration>,
    /// By watch.
    problems: BTreeMap<Text, Vec<Diagnostic>>,
    /// A command may well run where only the control plane can reach the cluster.
    severity_of_outage: Severity,
}

pub(super) fn source_name(id: &str) -> Text {
    text!("cluster {id}")
}

impl<S: Sink> Relay<S> {
    pub(super) fn open(
        offer: &Offer,
        is_in_mesh: bool,
        purpose: Purpose,
        remotes: Remotes,
        sink: S,
    ) -> Self {
        let inner = Inner {
            id: offer.cluster.clone(),
            secret: offer.secret.clone(),
            remotes,
            sink: Some(sink),
            gathered: Some(BTreeMap::new()),
            excused: BTreeSet::new(),
            is_in_mesh,
            missed: None,
            problems: BTreeMap::new(),
            severity_of_outage: match purpose {
                Purpose::Serving => Severity::Error,
                Purpose::Reporting => Severity::Warning,
            },
        };
        inner.report();
        Self(Arc::new(Mutex::new(inner)))
    }

    pub(super) fn sink(&self) -> impl Sink + use<S> {
        let inner = self.0.clone();
        move |updates| inner.lock().receive(updates)
    }

    /// For the watch of one kind, which warns only when it does without that kind.
    pub(super) fn sink_of(&self, kind: Kind) -> impl Sink + use<S> {
        let inner = self.0.clone();
        move |updates: Vec<Update>| {
            let warns = |update: &Update| {
                matches!(update, Update::Health { diagnostics, .. }
                    if diagnostics.iter().any(|it| it.severity == Severity::Warning))
            };
            let mut inner = inner.lock();
            inner.excused.extend(updates.iter().any(warns).then_some(kind));
            inner.receive(updates)
        }
    }

    pub(super) fn rename(&self, secret: &Text) {
        let mut inner = self.0.lock();
        inner.secret = secret.clone();
        inner.report();
    }

    pub(super) fn stop_waiting(&self, waited: Duration) {
        let mut inner = self.0.lock();
        inner.missed = inner.gathered.is_some().then_some(waited);
        inner.report();
    }

    /// Whether the graph has the cluster's objects.
    pub(super) fn is_in_mesh(&self) -> bool {
        self.0.lock().is_in_mesh
    }

    pub(super) fn close(&self) {
        let mut inner = self.0.lock();
        (inner.sink, inner.gathered) = (None, None);
    }
}

impl<S: Sink> Inner<S> {
    fn receive(&mut self, updates: Vec<Update>) -> bool {
        let (mut batch, mut has_news) = (Vec::new(), false);
        for update in updates {
            match (update, &mut self.gathered) {
                (Update::Health { source, diagnostics }, _) => {
                    self.problems.insert(source, diagnostics);
                    has_news = true;
                }
                (Update::Listed { kind, records, .. }, Some(gathered)) => {
                    let by_key = records.into_iter().map(|it| (it.name.key.clone(), it));
                    gathered.insert(kind, by_key.collect());
                }
                (Update::Changed(record), Some(gathered)) if record.name.kind != Kind::Secret => {
                    let listed = gathered.entry(record.name.kind).or_default();
                    match record.object.is_some() || record.unreadable {
                        true => listed.insert(record.name.key.clone(), record),
                        false => listed.remove(&record.name.key),
                    };
                }
                (update, _) => batch.extend(update.of_remote()),
            }
        }
        let whole = self.gathered.take_if(|lists| {
            Kind::REMOTE.iter().all(|kind| lists.contains_key(kind) || self.excused.contains(kind))
        });
        if let Some(lists) = whole {
            batch.push(Update::Cluster { id: self.id.clone(), is_member: true });
            batch.extend(lists.into_iter().filter_map(|(kind, records)| {
                let (cluster, records) = (self.id.clone(), records.into_values().collect());
                Update::Listed { cluster, kind, records }.of_remote()
            }));
            (self.is_in_mesh, self.missed, has_news) = (true, None, true);
        }
        let is_heard = self.sink.as_ref().is_some_and(|sink| batch.is_empty() || sink(batch));
        if has_news {
            self.report();
        }
        is_heard
    }

    /// Every watch fails when the cluster does, so one error stands for all.
    fn report(&self) {
        let Some(sink) = &self.sink else { return };
        let source = source_name(&self.id);
        let (errors, lesser): (Vec<_>, Vec<_>) =
            self.problems.values().flatten().partition(|it| it.severity == Severity::Error);
        let lateness = self.missed.map(|waited| format!("it was not listed within {waited:?}"));
        let problem = errors.first().map(ToString::to_string).or(lateness);
        let state = match (&problem, self.is_in_mesh) {
            (Some(_), true) => State::Stale,
            (None, true) if self.gathered.is_none() => State::Synced,
            _ if self.missed.is_some() => State::Timeout,
            _ => State::Syncing,
        };
        let consequence = match self.is_in_mesh {
            true => "its last known objects stay in force",
            false => "none of its objects is known",
        };
        let outage =
            problem.iter().map(|it| (self.severity_of_outage, format!("{it}; {consequence}")));
        let all = outage.chain(lesser.into_iter().map(|it| (it.severity, it.to_string())));
        let diagnose = |(severity, message)| Diagnostic::new(severity, source.clone(), "", message);
        sink(vec![Update::Health {
            diagnostics: all.map(diagnose).collect(),
            source: source.clone(),
        }]);
        let (id, secret) = (self.id.to_string(), self.secret.to_string());
        self.remotes.post(&self.id, Some(Standing { id, secret, state, problem }));
    }
}
