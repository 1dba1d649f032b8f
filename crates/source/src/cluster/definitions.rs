//! Which custom kinds the cluster has.
//!
//! A kind counts as absent only when its definition is, never because a list failed: taking an error
//! for "no policies" would open the mesh.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use mizzen_api::Kind;
use tokio::sync::watch;

use super::Backoff;

/// `None` until the definitions have been listed.
pub(super) type Defined = watch::Receiver<Option<BTreeSet<Kind>>>;

/// Definitions can carry a copy of their whole schema in an annotation.
const PAGE_SIZE: u32 = 50;

pub(super) fn watch(client: Client) -> (Defined, impl Future<Output = ()>) {
    let (sender, receiver) = watch::channel(None);
    let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client);
    let task = async move {
        let mut events =
            watcher::watcher(api, watcher::Config::default().page_size(PAGE_SIZE)).boxed();
        let (mut defined, mut backoff) = (BTreeSet::new(), Backoff::new());
        while let Some(event) = events.next().await {
            let is_complete = !matches!(event, Ok(Event::Init | Event::InitApply(_)));
            match event {
                Ok(Event::Init) => defined.clear(),
                Ok(Event::InitApply(definition) | Event::Apply(definition)) => {
                    defined.extend(kind_of(&definition))
                }
                Ok(Event::Delete(definition)) => {
                    defined.retain(|&kind| Some(kind) != kind_of(&definition))
                }
                Ok(Event::InitDone) => {}
                Err(error) => {
                    tracing::warn!("watching customresourcedefinitions: {error}");
                    backoff.wait().await;
                    continue;
                }
            }
            if is_complete {
                backoff = Backoff::new();
                sender.send_replace(Some(defined.clone()));
            }
        }
    };
    (receiver, task)
}

fn kind_of(definition: &PartialObjectMeta<CustomResourceDefinition>) -> Option<Kind> {
    let name = Some(definition.name_any());
    Kind::ALL.iter().copied().find(|kind| kind.definition_name() == name)
}
