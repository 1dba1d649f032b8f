//! Secrets and ConfigMaps, each read by its name while the graph wants it.
//!
//! One watch of a kind's metadata says which to read again, so the content of the others never
//! leaves the API server. Nothing is asked for until something of the kind is wanted.

mod agenda;
mod notices;

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use futures::future::{OptionFuture, join};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};
use kube::Client;
use kube::api::GetParams;
use kube::core::Request;
use mizzen_api::{Diagnostic, Installation, Kind, ObjectRef, Record, Severity, Update};
use mizzen_collections::text;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use self::agenda::Agenda;
use self::notices::Notice;
use super::kind_watch::NOT_FOUND;
use super::{describe, status_of};
use crate::Sink;

const MOST_AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(15);
/// What could not be read is tried again after the first, and the second for each such object.
const RETRY: (Duration, Duration) = (Duration::from_secs(2), Duration::from_millis(10));

pub type Wanted = BTreeSet<ObjectRef>;

#[derive(Clone)]
pub struct Reader {
    pub client: Client,
    pub installation: Installation,
}

impl Reader {
    /// Keeps `sink` supplied until the future is dropped. Each of `untried`'s clones is dropped when
    /// all that was wanted of its kind has been tried once.
    pub async fn follow(
        self,
        wanted: watch::Receiver<Wanted>,
        sink: impl Sink,
        untried: impl Clone,
    ) {
        let of_kind = |kind| self.follow_kind(kind, wanted.clone(), sink.clone(), untried.clone());
        let both = join(of_kind(Kind::Secret), of_kind(Kind::ConfigMap));
        drop(untried);
        both.await;
    }

    /// Makes one attempt at each.
    pub async fn snapshot(&self, wanted: Wanted) -> Vec<Update> {
        let reading = stream::iter(wanted).map(|object| self.read(object)).buffered(MOST_AT_ONCE);
        let update = |(object, outcome): (ObjectRef, kube::Result<Record>)| match outcome {
            Ok(record) => Update::Changed(record),
            Err(error) => health(object.kind, Severity::Note, Some(&error)),
        };
        reading.map(update).collect().await
    }

    async fn follow_kind<U>(
        &self,
        kind: Kind,
        mut wanted: watch::Receiver<Wanted>,
        sink: impl Sink,
        untried: U,
    ) {
        let is_needed = |wanted: &Wanted| wanted.iter().any(|object| self.is_own(kind, object));
        let untried = is_needed(&wanted.borrow()).then_some(untried);
        if wanted.wait_for(is_needed).await.is_err() {
            return;
        }
        let (sender, notices) = mpsc::unbounded_channel();
        let watching = notices::watch(self, kind, wanted.clone(), sender, sink.clone());
        tokio::select! {
            () = watching => {}
            () = self.keep_reading(kind, wanted, notices, sink, untried) => {}
        }
    }

    async fn keep_reading<U>(
        &self,
        kind: Kind,
        mut wanted: watch::Receiver<Wanted>,
        mut notices: mpsc::UnboundedReceiver<Notice>,
        sink: impl Sink,
        mut untried: Option<U>,
    ) {
        let (mut agenda, mut running) = (Agenda::default(), FuturesUnordered::new());
        let is_own = |object: &ObjectRef| self.is_own(kind, object);
        let update = |agenda: &mut Agenda, wanted: &mut watch::Receiver<Wanted>| {
            let dropped = agenda.want(is_own, &wanted.borrow_and_update());
            if !dropped.is_empty() {
                sink(dropped.into_iter().map(Record::absent).map(Update::Changed).collect());
            }
        };
        // The graph may have these from an earlier reader, and must lose them if they are dropped.
        update(&mut agenda, &mut wanted);
        // What is read before the watch begins would have to be read again.
        notices.recv().await;
        update(&mut agenda, &mut wanted);
        let (mut retry_at, mut is_failing) = (None, false);
        loop {
            while running.len() < MOST_AT_ONCE
                && let Some(object) = agenda.next()
            {
                running.push(self.read(object));
            }
            if running.is_empty() {
                untried.take();
                if agenda.failed.is_empty() && std::mem::take(&mut is_failing) {
                    sink(vec![health(kind, Severity::Warning, None)]);
                }
            }
            if retry_at.is_none() && running.is_empty() && !agenda.failed.is_empty() {
                retry_at = Some(Instant::now() + RETRY.0 + RETRY.1 * agenda.failed.len() as u32);
            }
            tokio::select! {
                changed = wanted.changed() => {
                    let Ok(()) = changed else { return };
                    update(&mut agenda, &mut wanted);
                }
                Some(notice) = notices.recv() => match notice {
                    Notice::Changed(object) => agenda.hasten(object),
                    Notice::AnyMayHaveChanged => agenda.extend(agenda.wanted.clone()),
                },
                Some(()) = OptionFuture::from(retry_at.map(sleep_until)) => {
                    retry_at = None;
                    agenda.extend(agenda.failed.clone());
                }
                Some((object, outcome)) = running.next() => {
                    if !agenda.finish(object, outcome.is_ok()) {
                        continue;
                    }
                    match outcome {
                        Ok(record) => drop(sink(vec![Update::Changed(record)])),
                        // What was read before stays in force.
                        Err(error) if !std::mem::replace(&mut is_failing, true) => {
                            sink(vec![health(kind, Severity::Warning, Some(&error))]);
                        }
                        Err(_) => {}
                    }
                }
            }
        }
    }

    fn is_own(&self, kind: Kind, object: &ObjectRef) -> bool {
        object.kind == kind && object.key.cluster == self.installation.cluster
    }

    async fn read(&self, object: ObjectRef) -> (ObjectRef, kube::Result<Record>) {
        let outcome = match timeout(TIMEOUT, self.get(&object)).await {
            Ok(Err(error)) if status_of(&error) == NOT_FOUND => {
                Ok(Record::not_found(object.clone()))
            }
            Ok(outcome) => outcome,
            Err(_) => Err(kube::Error::Service(io::Error::from(io::ErrorKind::TimedOut).into())),
        };
        (object, outcome)
    }

    pub(super) async fn get(&self, object: &ObjectRef) -> kube::Result<Record> {
        let ObjectRef { kind, key } = object;
        // The names come from users and proxies, and go into a path.
        if !is_name(&key.namespace) || !is_name(&key.name) {
            return Ok(Record::not_found(object.clone()));
        }
        let path = format!("/api/v1/namespaces/{}/{}", key.namespace, kind.info().plural);
        let request = Request::new(path).get(&key.name, &GetParams::default());
        // The client's typed calls log a body that they cannot parse.
        let body = self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await?;
        let json: &RawValue = serde_json::from_str(&body).map_err(kube::Error::SerdeError)?;
        let record = Record::from_json(&self.installation, *kind, json);
        match record.name == *object && record.object.is_some() {
            true => Ok(record),
            false => Err(kube::Error::Service("the answer is not the object".into())),
        }
    }
}

pub(super) fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    text.len() <= 253 && text.starts_with(char::is_alphanumeric) && text.bytes().all(is_allowed)
}

fn health(kind: Kind, severity: Severity, error: Option<&kube::Error>) -> Update {
    let source = text!("reading of {}", kind.info().plural);
    let diagnose = |error| {
        let message = format!("{}; proxies keep the certificates that they have", describe(error));
        Diagnostic::new(severity, source.clone(), "", message)
    };
    Update::Health { diagnostics: Vec::from_iter(error.map(diagnose)), source }
}
