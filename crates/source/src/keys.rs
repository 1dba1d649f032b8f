//! The key sets that RequestAuthentications name, fetched for as long as the graph wants them.

mod addresses;
mod download;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, AbortHandle, SelectAll, Stream};
use mizzen_api::Update;
use mizzen_api::security::{FetchedKeys, KeySource, public_keys};
use mizzen_collections::{Text, text};
use serde::Deserialize;
use tokio::sync::{Semaphore, oneshot, watch};

pub use self::addresses::AddressFilter;
use self::download::{Downloader, Error};
use crate::Sink;

/// Whatever timeout a rule asks for.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const MOST_AT_ONCE: usize = 64;

/// Each source, with how long an attempt may take.
pub type Wanted = BTreeMap<KeySource, Duration>;

#[derive(Clone, Debug)]
pub struct FetchSettings {
    pub addresses: AddressFilter,
    pub refresh_interval: Duration,
    /// A file of roots to trust beside the system's, if it exists.
    pub extra_roots: PathBuf,
}

impl Default for FetchSettings {
    fn default() -> Self {
        Self {
            addresses: AddressFilter::default(),
            refresh_interval: Duration::from_secs(20 * 60),
            extra_roots: "/cacerts/extra.pem".into(),
        }
    }
}

pub struct Fetcher {
    downloader: Downloader,
    refresh_interval: Duration,
    attempts: Semaphore,
}

impl Fetcher {
    pub fn new(settings: FetchSettings) -> Self {
        Self {
            downloader: Downloader::new(settings.addresses, settings.extra_roots),
            refresh_interval: settings.refresh_interval,
            attempts: Semaphore::new(MOST_AT_ONCE),
        }
    }

    /// Tries each source once.
    pub async fn snapshot(&self, wanted: Wanted) -> Vec<Update> {
        let attempts = wanted.into_iter().map(async |(source, timeout)| {
            let fetched = Some(self.attempt(&source, timeout, None).await);
            Update::Keys { source, fetched }
        });
        futures::future::join_all(attempts).await
    }

    /// Keeps what is wanted fresh, until nobody is listening. `attempted` is told when every source
    /// has first had an attempt.
    pub async fn follow(
        self,
        mut wanted: watch::Receiver<Wanted>,
        sink: impl Sink,
        attempted: oneshot::Sender<()>,
    ) {
        let mut following = BTreeMap::<KeySource, AbortHandle>::new();
        let mut outcomes = SelectAll::new();
        let mut untried = wanted.borrow().clone();
        let mut attempted = Some(attempted);
        wanted.mark_changed();
        loop {
            if let Some(attempted) = attempted.take_if(|_| untried.is_empty()) {
                attempted.send(()).ok();
            }
            let mut updates = Vec::new();
            tokio::select! {
                changed = wanted.changed() => {
                    if changed.is_err() {
                        return;
                    }
                    let current = wanted.borrow_and_update().clone();
                    for (source, handle) in following.extract_if(.., |source, _| !current.contains_key(source)) {
                        handle.abort();
                        untried.remove(&source);
                        updates.push(Update::Keys { source, fetched: None });
                    }
                    for source in current.into_keys() {
                        following.entry(source).or_insert_with_key(|source| {
                            let (refreshes, handle) = stream::abortable(self.refreshes(source.clone(), wanted.clone()));
                            outcomes.push(Box::pin(refreshes));
                            handle
                        });
                    }
                }
                Some((source, fetched)) = outcomes.next() => {
                    untried.remove(&source);
                    updates.push(Update::Keys { source, fetched: Some(fetched) });
                }
            }
            if !updates.is_empty() && !sink(updates) {
                return;
            }
        }
    }

    /// An attempt now, and more for ever: seldom after a success, sooner after a failure.
    fn refreshes(
        &self,
        source: KeySource,
        wanted: watch::Receiver<Wanted>,
    ) -> impl Stream<Item = (KeySource, FetchedKeys)> {
        stream::unfold((None, Duration::ZERO, FIRST_RETRY), move |(last_good, wait, retry)| {
            let (source, wanted) = (source.clone(), wanted.clone());
            async move {
                tokio::time::sleep(wait).await;
                let timeout = wanted.borrow().get(&source).copied().unwrap_or(LONGEST_ATTEMPT);
                let fetched = self.attempt(&source, timeout, last_good).await;
                let (wait, retry) = match fetched.failure {
                    Some(_) => (retry.min(self.refresh_interval), LONGEST_RETRY.min(retry * 2)),
                    None => (self.refresh_interval, FIRST_RETRY),
                };
                let last_good = fetched.keys.clone();
                Some(((source, fetched), (last_good, wait, retry)))
            }
        })
    }

    async fn attempt(
        &self,
        source: &KeySource,
        timeout: Duration,
        last_good: Option<Text>,
    ) -> FetchedKeys {
        let _turn = self.attempts.acquire().await;
        let timeout = timeout.min(LONGEST_ATTEMPT);
        let outcome = tokio::time::timeout(timeout, self.fetch(source)).await;
        match outcome.unwrap_or(Err(Error::Timeout(timeout))) {
            // Servers shuffle their keys, and a changed listener drains its connections.
            Ok(keys) if last_good.as_ref().is_some_and(|last| same_keys(last, &keys)) => {
                FetchedKeys { keys: last_good, failure: None }
            }
            Ok(keys) => FetchedKeys { keys: Some(keys), failure: None },
            Err(error) => FetchedKeys { keys: last_good, failure: Some(text!("{error}")) },
        }
    }

    async fn fetch(&self, source: &KeySource) -> Result<Text, Error> {
        #[derive(Deserialize)]
        struct OpenIdConfiguration {
            jwks_uri: Text,
        }
        let uri = match source {
            KeySource::Uri(uri) => uri.clone(),
            KeySource::Discovery(issuer) => {
                let issuer = issuer.strip_suffix('/').unwrap_or(issuer);
                let uri = format!("{issuer}/.well-known/openid-configuration");
                serde_json::from_slice::<OpenIdConfiguration>(&self.downloader.get(&uri).await?)
                    .map_err(|_| Error::NoKeysUri)?
                    .jwks_uri
            }
        };
        let body = self.downloader.get(&uri).await?;
        str::from_utf8(&body).ok().and_then(public_keys).ok_or(Error::NoKeys)
    }
}

fn same_keys(left: &str, right: &str) -> bool {
    let members = |set: &str| {
        let set: serde_json::Value = serde_json::from_str(set).unwrap_or_default();
        let keys = set["keys"].as_array().into_iter().flatten();
        std::collections::BTreeSet::from_iter(keys.map(ToString::to_string))
    };
    members(left) == members(right)
}
