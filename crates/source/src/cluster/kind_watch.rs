//! The list and watch of one kind.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use kube::Client;
use kube::api::WatchEvent;
use mizzen_api::{Diagnostic, Installation, Kind, ObjectKey, Proxies, Record, Severity, Update};
use mizzen_collections::text;
use tokio::time::{Instant, timeout};

use super::definitions::Defined;
use super::encoded::Encoded;
use super::endpoint::Endpoint;
use super::mesh_config::LastGood;
use super::patience::{Backoff, LONGEST_OPENING, LONGEST_SILENCE, silence, within};
use super::route_guard::RouteGuard;
use super::{describe, status_of};
use crate::Sink;

pub(super) const FORBIDDEN: u16 = 403;
pub(super) const NOT_FOUND: u16 = 404;
pub(super) const GONE: u16 = 410;
/// What a server answers after etcd was restored from a backup.
pub(super) const VERSION_TOO_NEW: u16 = 504;

/// A watch of a quiet kind gives no sign of working again, except that it stops failing.
const RECOVERED_AFTER: Duration = Duration::from_secs(10);

pub(super) struct KindWatch<S> {
    client: Client,
    installation: Installation,
    kind: Kind,
    /// For a kind of which one object is read.
    only: Option<ObjectKey>,
    sink: S,
    starts_from_cache: bool,
    /// With one, a kind that cannot be listed counts as empty, and that is reported so.
    of_refusal: Option<Severity>,
    /// Whether the last attempt was refused.
    was_refused: bool,
    /// Closed while the kind may not be listed.
    guard: Option<RouteGuard>,
    /// Whether nothing is served until it has synced.
    holds_start: bool,
    was_listed: bool,
    synced: bool,
    failing: bool,
    /// Kept for mesh config alone.
    last_good: Option<LastGood>,
}

impl<S: Sink> KindWatch<S> {
    pub(super) fn new(client: Client, installation: Installation, kind: Kind, sink: S) -> Self {
        let only = match kind {
            Kind::MeshConfig => Some(installation.mesh_config_key()),
            Kind::InjectorConfig => Some(installation.injector_config_key()),
            _ => None,
        };
        Self {
            client,
            installation,
            kind,
            only,
            sink,
            starts_from_cache: false,
            of_refusal: None,
            was_refused: false,
            guard: None,
            holds_start: true,
            was_listed: false,
            synced: false,
            failing: false,
            last_good: (kind == Kind::MeshConfig).then(LastGood::default),
        }
    }

    pub(super) fn of_only(self, key: ObjectKey) -> Self {
        Self { only: Some(key), ..self }
    }

    pub(super) fn starting_from_cache(self, starts_from_cache: bool) -> Self {
        Self { starts_from_cache, ..self }
    }

    pub(super) fn in_remote_cluster(self) -> Self {
        Self { holds_start: false, ..self }
    }

    pub(super) fn doing_without(self, of_refusal: Option<Severity>) -> Self {
        Self { of_refusal, ..self }
    }

    pub(super) fn closing(self, guard: Option<RouteGuard>) -> Self {
        Self { guard, ..self }
    }

    pub(super) async fn run(mut self, mut defined: Defined) {
        let kind = self.kind;
        if kind.definition_name().is_none() {
            return self.follow().await;
        }
        let is = |wanted: bool| {
            move |kinds: &Option<BTreeSet<Kind>>| {
                kinds.as_ref().is_some_and(|kinds| kinds.contains(&kind) == wanted)
            }
        };
        while defined.wait_for(Option::is_some).await.is_ok() {
            tokio::select! {
                biased;
                () = defined.wait_for(is(false)).map(drop) => {}
                () = self.follow() => {}
            }
            tracing::debug!("the cluster does not define {}", kind.info().plural);
            self.list(Vec::new());
            defined.wait_for(is(true)).map(drop).await;
        }
    }

    /// Moves on to the next API version whenever the server does not have one.
    async fn follow(&mut self) {
        let (mut backoff, versions) = (Backoff::new(), self.kind.info().versions);
        loop {
            for version in versions {
                self.follow_version(version, &mut backoff).await;
            }
            self.refuse(format!("the cluster does not serve them at {}", versions.join(" or ")));
            backoff.wait().await;
        }
    }

    /// Returns if the server does not have `version`.
    async fn follow_version(&mut self, version: &str, backoff: &mut Backoff) {
        let endpoint = Endpoint::new(self.client.clone(), self.kind, version, self.only.as_ref());
        // The resource version to watch from. With none, the kind is listed.
        let mut position = None;
        loop {
            let (began, is_watching) = (Instant::now(), position.is_some());
            let outcome = match &mut position {
                None => self.relist(&endpoint).await.map(|listed| position = Some(listed)),
                Some(version) => {
                    let mut last = None;
                    let outcome = self.watch(&endpoint, version, &mut last).await;
                    // Read only now, since it takes one more pass over the object.
                    if let Some(object) = last {
                        position = object.version();
                    }
                    outcome
                }
            };
            let outcome = match outcome {
                Ok(()) if is_watching => backoff.after_watch(began).await,
                other => other,
            };
            let Err(error) = outcome else { continue };
            let status = status_of(&error);
            match status {
                NOT_FOUND => return,
                // An expired version is routine, unless no list gets to its end.
                GONE if is_watching || !backoff.is_prolonged() => {}
                FORBIDDEN if self.guard.is_some() && self.synced && self.of_refusal.is_none() => {
                    self.hold_routes(&error);
                    position = None;
                }
                FORBIDDEN => self.refuse(describe(&error)),
                _ => {
                    self.was_refused = false;
                    self.fail(describe(&error));
                }
            }
            backoff.wait().await;
            if matches!(status, GONE | VERSION_TOO_NEW) {
                position = None;
            }
        }
    }

    async fn relist(&mut self, endpoint: &Endpoint) -> kube::Result<String> {
        // Only at the first try: a later list must not go back in time, or fail as that one did.
        let version = match std::mem::take(&mut self.starts_from_cache) {
            true => endpoint.cached_version().await?,
            false => None,
        };
        let (installation, kind) = (&self.installation, self.kind);
        let (records, version) =
            endpoint.list(version, |object| object.read(installation, kind)).await?;
        tracing::debug!(count = records.len(), version, "listed {}", kind.info().plural);
        self.was_listed = true;
        self.list(records);
        Ok(version)
    }

    /// Follows one watch to its end. It leaves the last object in `last`, unless a bookmark came
    /// after that and moved `version` on.
    async fn watch(
        &mut self,
        endpoint: &Endpoint,
        version: &mut String,
        last: &mut Option<Encoded<'static>>,
    ) -> kube::Result<()> {
        let mut events = within(LONGEST_OPENING, endpoint.watch(version)).await?;
        loop {
            let patience = if self.failing { RECOVERED_AFTER } else { LONGEST_SILENCE };
            let event = match timeout(patience, events.next()).await {
                Ok(Some(event)) => event?,
                Err(_) if self.failing => {
                    self.recover();
                    continue;
                }
                Err(_) => return Err(silence(patience)),
                Ok(None) => return Ok(()),
            };
            let (object, exists) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Bookmark(bookmark) => {
                    (*version, *last) = (bookmark.metadata.resource_version, None);
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            let record = object.read(&self.installation, self.kind);
            self.change(if exists { record } else { Record::absent(record.name) });
            *last = Some(object);
        }
    }

    fn list(&mut self, mut records: Vec<Record>) {
        self.recover();
        let is_starting = self.holds_start && !self.synced;
        if self.last_good.as_mut().is_some_and(|it| !it.admit(records.first_mut(), is_starting)) {
            return;
        }
        self.synced = true;
        (self.sink)(vec![Update::Listed {
            cluster: self.installation.cluster.clone(),
            kind: self.kind,
            records,
        }]);
    }

    fn change(&mut self, record: Record) {
        tracing::debug!(is_read = record.object.is_some(), "{} changed", record.name);
        if self.kind == Kind::MeshConfig {
            // There is at most one, so its change is the whole list.
            return self.list(vec![record]);
        }
        self.recover();
        (self.sink)(vec![Update::Changed(record)]);
    }

    fn fail(&mut self, problem: String) {
        self.failing = true;
        self.report(Some((Severity::Error, problem)));
    }

    /// For a kind that may not be listed, or that has no version that can be.
    fn refuse(&mut self, problem: String) {
        let is_repeated = std::mem::replace(&mut self.was_refused, true);
        match self.of_refusal.filter(|_| !self.was_listed) {
            Some(severity) if is_repeated => self.do_without(severity, &problem),
            // A server that is starting refuses for a moment.
            Some(_) => {}
            None if self.holds_start && !self.synced => {
                self.fail(format!("{problem}; nothing is served until they can be listed"));
            }
            None => self.fail(problem),
        }
    }

    fn hold_routes(&mut self, error: &kube::Error) {
        self.guard.iter().for_each(RouteGuard::close);
        self.fail(format!("{}; new and edited routes wait for them", describe(error)));
    }

    fn do_without(&mut self, severity: Severity, problem: &str) {
        self.failing = true;
        self.report(Some((severity, format!("{problem}; none has any effect"))));
        if self.holds_start && !std::mem::replace(&mut self.synced, true) {
            let (cluster, kind) = (self.installation.cluster.clone(), self.kind);
            (self.sink)(vec![Update::Listed { cluster, kind, records: Vec::new() }]);
        }
    }

    fn recover(&mut self) {
        if std::mem::take(&mut self.failing) {
            self.report(None);
        }
    }

    fn report(&self, problem: Option<(Severity, String)>) {
        let source = match &self.only {
            Some(key) => text!("watch of {}", key.of_kind(self.kind)),
            None => text!("watch of {}", self.kind.info().plural),
        };
        // ztunnel takes no BackendTLSPolicy.
        let proxies =
            if self.kind == Kind::BackendTlsPolicy { Proxies::Envoy } else { Proxies::All };
        let diagnose = |(severity, problem)| {
            Diagnostic::new(severity, source.clone(), "", problem).only_for(proxies)
        };
        let diagnostics = Vec::from_iter(problem.map(diagnose));
        (self.sink)(vec![Update::Health { source, diagnostics }]);
    }
}
