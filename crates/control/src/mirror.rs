//! A watched copy of the part of some objects that a writer cares about.

use std::collections::BTreeMap;
use std::time::Duration;

use backon::BackoffBuilder;
use futures::StreamExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::{self, Event};
use mizzen_api::ObjectKey;
use mizzen_collections::Text;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::request::{BACKOFF, has_code};

/// A page is held whole, as a tree of JSON values.
const PAGE_SIZE: u32 = 100;
const LONGEST_DELAY: Duration = Duration::from_secs(30);

pub(crate) type Objects<T> = BTreeMap<ObjectKey, T>;

pub(crate) struct Mirror<T> {
    /// `None` until the first list.
    objects: watch::Receiver<Option<Objects<T>>>,
    _watching: JoinSet<()>,
}

impl<T: PartialEq + Send + Sync + 'static> Mirror<T> {
    pub(crate) fn start(
        api: Api<DynamicObject>,
        selection: watcher::Config,
        slim: impl Fn(DynamicObject) -> T + Send + 'static,
    ) -> Self {
        let (sender, objects) = watch::channel(None);
        let mut watching = JoinSet::new();
        watching.spawn(follow(api, selection, slim, sender));
        Self { objects, _watching: watching }
    }

    /// Gives nothing until the objects have been listed.
    pub(crate) fn read<R>(&mut self, read: impl FnOnce(&Objects<T>) -> R) -> Option<R> {
        self.objects.borrow_and_update().as_ref().map(read)
    }

    /// The same, for a caller that reads everything again after each [`changed`](Self::changed).
    pub(crate) fn peek<R>(&self, read: impl FnOnce(&Objects<T>) -> R) -> Option<R> {
        self.objects.borrow().as_ref().map(read)
    }

    /// For a reader in another task.
    pub(crate) fn subscribe(&self) -> watch::Receiver<Option<Objects<T>>> {
        self.objects.clone()
    }

    /// Waits for a change since the last read.
    pub(crate) async fn changed(&mut self) {
        self.objects.changed().await.expect("a watch lasts as long as its mirror");
    }
}

pub(crate) fn named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Writers see one cluster, so their keys name none.
pub(crate) fn key(namespace: Text, name: Text) -> ObjectKey {
    ObjectKey { cluster: Text::default(), namespace, name }
}

fn key_of(object: &DynamicObject) -> ObjectKey {
    let text = |part: &Option<String>| Text::from(part.as_deref().unwrap_or_default());
    key(text(&object.metadata.namespace), text(&object.metadata.name))
}

async fn follow<T: PartialEq>(
    api: Api<DynamicObject>,
    selection: watcher::Config,
    slim: impl Fn(DynamicObject) -> T,
    sender: watch::Sender<Option<Objects<T>>>,
) {
    let url = api.resource_url().to_owned();
    let mut events = watcher::watcher(api, selection.page_size(PAGE_SIZE)).boxed();
    // kube's own backoff starts over at each attempt to list, so it never grows while lists fail.
    let backoff = BACKOFF.with_max_delay(LONGEST_DELAY);
    let mut delays = backoff.build();
    let (mut listed, mut is_failing) = (Objects::new(), false);
    let set = |sender: &watch::Sender<Option<Objects<T>>>, key: ObjectKey, new: Option<T>| {
        sender.send_if_modified(|objects| match (objects, new) {
            (Some(objects), new) if objects.get(&key) != new.as_ref() => {
                objects.remove(&key);
                objects.extend(new.map(|new| (key, new)));
                true
            }
            _ => false,
        });
    };
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => {}
            Ok(_) => delays = backoff.build(),
            Err(_) => tokio::time::sleep(delays.next().unwrap_or(LONGEST_DELAY)).await,
        }
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => drop(listed.insert(key_of(&object), slim(object))),
            Ok(Event::InitDone) => {
                is_failing = false;
                sender.send_replace(Some(std::mem::take(&mut listed)));
            }
            Ok(Event::Apply(object)) => set(&sender, key_of(&object), Some(slim(object))),
            Ok(Event::Delete(object)) => set(&sender, key_of(&object), None),
            Err(error) if is_failing || is_routine(&error) => {
                tracing::debug!(%error, "watching {url}")
            }
            Err(error) => {
                is_failing = true;
                tracing::warn!(%error, "cannot watch {url}");
            }
        }
    }
}

/// A kind that is not defined, or a version that has expired.
fn is_routine(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
            has_code(error, 404) || has_code(error, 410)
        }
        watcher::Error::WatchError(status) => status.code == 410,
        _ => false,
    }
}
