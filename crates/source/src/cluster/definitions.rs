//! Which custom kinds the cluster has.
//!
//! A kind counts as absent only when its definition is, never because a list failed: taking an error
//! for "no policies" would open the mesh.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use mizzen_api::{Diagnostic, Kind, Update};
use mizzen_collections::Text;
use tokio::sync::watch;
use tokio::time::timeout;

use super::kind_watch::GONE;
use super::patience::{Backoff, LONGEST_SILENCE, silence, watch_seconds};
use super::{describe, status_of};
use crate::Sink;

/// `None` until the definitions have been listed.
pub(crate) type Defined = watch::Receiver<Option<BTreeSet<Kind>>>;

type Definition = PartialObjectMeta<CustomResourceDefinition>;

/// Definitions can carry a copy of their whole schema in an annotation.
const PAGE_SIZE: u32 = 50;
const SOURCE: &str = "watch of customresourcedefinitions";

pub(crate) fn watch(client: Client, sink: impl Sink) -> (Defined, impl Future<Output = ()>) {
    let (sender, receiver) = watch::channel(None);
    let report = move |problem: Option<String>| {
        let source = Text::from(SOURCE);
        let diagnostics =
            Vec::from_iter(problem.map(|it| Diagnostic::error(source.clone(), "", it)));
        sink(vec![Update::Health { source, diagnostics }]);
    };
    let task = async move {
        let (mut backoff, mut is_failing) = (Backoff::new(), false);
        // Listing again after any error is what shows that it has passed.
        loop {
            let on_list = || {
                if std::mem::take(&mut is_failing) {
                    report(None);
                }
            };
            let error = follow(Api::all(client.clone()), &sender, on_list).await;
            if status_of(&error) != GONE || backoff.is_prolonged() {
                is_failing = true;
                report(Some(format!("{}; a new kind would go unnoticed", describe(&error))));
            }
            backoff.wait().await;
        }
    };
    (receiver, task)
}

async fn follow(
    api: Api<Definition>,
    sender: &watch::Sender<Option<BTreeSet<Kind>>>,
    mut on_list: impl FnMut(),
) -> kube::Error {
    let config = watcher::Config::default().page_size(PAGE_SIZE).timeout(watch_seconds());
    let mut events = watcher::watcher(api, config).boxed();
    // The watcher renews a silent watch by itself, but would wait for a list for ever.
    let (mut defined, mut patience) = (BTreeSet::new(), LONGEST_SILENCE);
    while let Ok(Some(event)) = timeout(patience, events.next()).await {
        match event {
            Ok(Event::Init) => continue,
            Ok(Event::InitApply(definition)) => {
                defined.extend(kind_of(&definition));
                continue;
            }
            Ok(Event::InitDone) => {
                patience = Duration::MAX;
                on_list();
            }
            Ok(Event::Apply(definition)) => defined.extend(kind_of(&definition)),
            Ok(Event::Delete(definition)) => {
                defined.retain(|&kind| Some(kind) != kind_of(&definition))
            }
            Err(error) => return cause_of(error),
        }
        sender.send_replace(Some(defined.clone()));
    }
    silence(patience)
}

fn cause_of(error: watcher::Error) -> kube::Error {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error,
        watcher::Error::WatchError(status) => kube::Error::Api(status),
        other => kube::Error::Service(other.into()),
    }
}

fn kind_of(definition: &Definition) -> Option<Kind> {
    let name = Some(definition.name_any());
    Kind::ALL.iter().copied().find(|kind| kind.definition_name() == name)
}
