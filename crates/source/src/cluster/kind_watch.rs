//! The list and watch of one kind.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use kube::api::{ApiResource, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use mizzen_api::{Diagnostic, Installation, Kind, Object, ObjectKey, Record, Update};
use mizzen_collections::text;

use super::Backoff;
use super::definitions::Defined;
use super::raw_object::RawObject;
use crate::{Sink, blocks_start, keep_last_good};

/// A page is held whole while it is parsed.
const PAGE_SIZE: u32 = 500;

/// A watch of a quiet kind gives no sign of working again, except that it stops failing.
const RECOVERED_AFTER: Duration = Duration::from_secs(10);

pub(super) struct KindWatch<S> {
    client: Client,
    installation: Installation,
    kind: Kind,
    /// For a kind of which one object is read.
    only: Option<ObjectKey>,
    sink: S,
    synced: bool,
    failing: bool,
    /// Kept for mesh config alone.
    last_good: Option<Object>,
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
            synced: false,
            failing: false,
            last_good: None,
        }
    }

    pub(super) fn of_only(self, key: ObjectKey) -> Self {
        Self { only: Some(key), ..self }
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
        let mut backoff = Backoff::new();
        for version in self.kind.info().versions.iter().cycle() {
            self.follow_version(version, &mut backoff).await;
        }
    }

    async fn follow_version(&mut self, version: &str, backoff: &mut Backoff) {
        let info = self.kind.info();
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(info.group, version, info.name),
            info.plural,
        );
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        let api: Api<RawObject> = if let Some(key) = &self.only {
            config = config.fields(&format!("metadata.name={}", key.name));
            Api::namespaced_with(self.client.clone(), &key.namespace, &resource)
        } else {
            Api::all_with(self.client.clone(), &resource)
        };

        let mut events = watcher::watcher(api, config).boxed();
        let mut listed = Vec::new();
        loop {
            let may_recover = self.synced && self.failing;
            let event = tokio::select! {
                Some(event) = events.next() => event,
                () = tokio::time::sleep(RECOVERED_AFTER), if may_recover => {
                    self.recover();
                    continue;
                }
            };
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.push(self.read(&object)),
                Ok(Event::InitDone) => self.list(std::mem::take(&mut listed)),
                Ok(Event::Apply(object)) => self.change(self.read(&object)),
                Ok(Event::Delete(object)) => self.change(Record::absent(self.read(&object).name)),
                Err(error) => {
                    if !self.failing {
                        *backoff = Backoff::new();
                    }
                    let status = status_of(&error);
                    // An expired version is routine: the watcher lists again.
                    if status != Some(410) {
                        self.fail(&error);
                    }
                    backoff.wait().await;
                    if matches!(status, Some(404 | 410))
                        && !matches!(error, watcher::Error::WatchError(_))
                    {
                        return;
                    }
                }
            }
        }
    }

    fn read(&self, object: &RawObject) -> Record {
        mizzen_validate::read_json(&self.installation, self.kind, &object.json)
    }

    fn list(&mut self, mut records: Vec<Record>) {
        self.recover();
        if self.kind == Kind::MeshConfig {
            match records.first_mut() {
                Some(record) if !self.synced && blocks_start(record) => return,
                Some(record) => self.remember(record),
                None => self.last_good = None,
            }
        }
        self.synced = true;
        (self.sink)(vec![Update::Listed {
            cluster: self.installation.cluster.clone(),
            kind: self.kind,
            records,
        }]);
    }

    fn change(&mut self, record: Record) {
        if self.kind == Kind::MeshConfig {
            // There is at most one, so its change is the whole list.
            return self.list(vec![record]);
        }
        self.recover();
        (self.sink)(vec![Update::Changed(record)]);
    }

    fn remember(&mut self, record: &mut Record) {
        match &self.last_good {
            Some(last_good) if record.unreadable => keep_last_good(record, last_good.clone()),
            _ => self.last_good = record.object.clone(),
        }
    }

    fn fail(&mut self, error: &watcher::Error) {
        self.failing = true;
        self.report(Some(error.to_string()));
    }

    fn recover(&mut self) {
        if std::mem::take(&mut self.failing) {
            self.report(None);
        }
    }

    fn report(&self, problem: Option<String>) {
        let source = match &self.only {
            Some(key) => text!("watch of {}", key.of_kind(self.kind)),
            None => text!("watch of {}", self.kind.info().plural),
        };
        let diagnostics =
            Vec::from_iter(problem.map(|problem| Diagnostic::error(source.clone(), "", problem)));
        (self.sink)(vec![Update::Health { source, diagnostics }]);
    }
}

fn status_of(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}
