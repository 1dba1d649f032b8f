//! Hearing that a wanted object has changed, from a watch of metadata alone.

use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Error, Result};
use mizzen_api::{Diagnostic, Kind, ObjectRef, Update};
use mizzen_collections::text;
use serde::Deserialize;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use super::{Reader, TIMEOUT, Wanted};
use crate::Sink;
use crate::cluster::endpoint::Event;
use crate::cluster::kind_watch::{GONE, VERSION_TOO_NEW};
use crate::cluster::patience::{
    Backoff, LONGEST_OPENING, LONGEST_SILENCE, silence, watch_seconds, within,
};
use crate::cluster::{describe, status_of};

/// How often everything is read again while there is no watch, as under a Role for one namespace.
const POLL_INTERVAL: Duration = Duration::from_secs(30);

pub(super) enum Notice {
    Changed(ObjectRef),
    /// This is the first notice.
    AnyMayHaveChanged,
}

#[derive(Deserialize)]
struct Head {
    metadata: Names,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Names {
    name: String,
    namespace: String,
    resource_version: String,
}

struct Watch<'a, S> {
    reader: &'a Reader,
    kind: Kind,
    request: Request,
    wanted: watch::Receiver<Wanted>,
    notices: mpsc::UnboundedSender<Notice>,
    sink: S,
    /// The version to watch from.
    position: Option<String>,
    is_failing: bool,
}

pub(super) async fn watch(
    reader: &Reader,
    kind: Kind,
    wanted: watch::Receiver<Wanted>,
    notices: mpsc::UnboundedSender<Notice>,
    sink: impl Sink,
) {
    let request = Request::new(format!("/api/v1/{}", kind.info().plural));
    let (position, is_failing) = (None, false);
    let mut watch = Watch { reader, kind, request, wanted, notices, sink, position, is_failing };
    let (mut backoff, mut next_poll) = (Backoff::new(), Instant::now());
    loop {
        let began = Instant::now();
        let outcome = match watch.position.clone() {
            None => watch.begin().await,
            Some(position) => match watch.follow(&position).await {
                Ok(()) => backoff.after_watch(began).await,
                failure => failure,
            },
        };
        let Err(error) = outcome else { continue };
        let status = status_of(&error);
        if matches!(status, GONE | VERSION_TOO_NEW) {
            watch.position = None;
        }
        if status != GONE {
            watch.report(Some(&error));
            if Instant::now() >= next_poll {
                next_poll = Instant::now() + POLL_INTERVAL;
                drop(watch.notices.send(Notice::AnyMayHaveChanged));
            }
        }
        backoff.wait().await;
    }
}

impl<S: Sink> Watch<'_, S> {
    /// Learns the present version from the shortest list that there is.
    async fn begin(&mut self) -> Result<()> {
        let request = self.request.list_metadata(&ListParams::default().limit(1));
        let listing = self.reader.client.request_text(request.map_err(Error::BuildRequest)?);
        let body = within(TIMEOUT, listing).await?;
        self.position = Some(names_in(&body)?.resource_version);
        drop(self.notices.send(Notice::AnyMayHaveChanged));
        Ok(())
    }

    /// Follows one watch to its end.
    async fn follow(&mut self, position: &str) -> Result<()> {
        let params = WatchParams::default().timeout(watch_seconds());
        let request =
            self.request.watch_metadata(&params, position).map_err(Error::BuildRequest)?;
        let opening = self.reader.client.request_events(request);
        let mut events = within(LONGEST_OPENING, opening).await?.boxed();
        let mut patience = if self.is_failing { TIMEOUT } else { LONGEST_SILENCE };
        loop {
            let event: Event = match timeout(patience, events.next()).await {
                Ok(Some(event)) => event?,
                // A quiet kind gives no sign of working again, except that it stops failing.
                Err(_) if self.is_failing => {
                    self.report(None);
                    patience = LONGEST_SILENCE;
                    continue;
                }
                Err(_) => return Err(silence(patience)),
                Ok(None) => return Ok(()),
            };
            self.position = Some(match event {
                WatchEvent::Added(json)
                | WatchEvent::Modified(json)
                | WatchEvent::Deleted(json) => {
                    let Names { name, namespace, resource_version } = names_in(json.get())?;
                    let key = self.reader.installation.key(namespace.into(), name.into());
                    let object = key.of_kind(self.kind);
                    if self.wanted.borrow().contains(&object) {
                        drop(self.notices.send(Notice::Changed(object)));
                    }
                    resource_version
                }
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(Error::Api(status)),
            });
            self.report(None);
            patience = LONGEST_SILENCE;
        }
    }

    fn report(&mut self, error: Option<&Error>) {
        if std::mem::replace(&mut self.is_failing, error.is_some()) == error.is_some() {
            return;
        }
        let source = text!("watch of {}", self.kind.info().plural);
        let diagnose = |error| {
            let message =
                format!("{}; changes may take {POLL_INTERVAL:?} to be seen", describe(error));
            Diagnostic::warning(source.clone(), "", message)
        };
        (self.sink)(vec![Update::Health {
            diagnostics: Vec::from_iter(error.map(diagnose)),
            source,
        }]);
    }
}

fn names_in(json: &str) -> Result<Names> {
    let Head { metadata } = serde_json::from_str(json).map_err(Error::SerdeError)?;
    match metadata.resource_version.is_empty() {
        true => Err(Error::SerdeError(serde::de::Error::missing_field("metadata.resourceVersion"))),
        false => Ok(metadata),
    }
}
