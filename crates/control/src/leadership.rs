//! Choosing one writer among replicas, revisions and any istiod beside them, on istiod's own locks.

mod lock;

use std::time::Duration;

use kube::api::{Api, DynamicObject, PostParams};
use kube::{Client, ResourceExt};
use mizzen_api::names::label;
use mizzen_collections::Text;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use self::lock::Lock;
use self::lock::Record;
use crate::request::{describe, has_code, now, resource, timely};
use crate::webhooks::{self, Hooks};

const DEFAULT_TAG: &str = "istio-revision-tag-default";
/// Starts the key of a control plane that runs in another cluster.
const REMOTE: char = '^';
const RELEASE_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Candidate {
    pub client: Client,
    pub namespace: Text,
    /// No other running control plane may have the same.
    pub identity: String,
    pub revision: Text,
    /// Whether the lock is in a remote cluster, where a control plane of that cluster goes first.
    pub is_remote: bool,
    /// How long others wait for a silent leader. It renews four times as often, and stops writing
    /// after half of this without a renewal.
    pub duration: Duration,
}

impl Candidate {
    /// Runs `work` afresh whenever this replica holds `lock`, and drops it when that ends. After
    /// `stop` it frees the lock, so that a successor need not wait it out.
    pub async fn lead<Work: Future<Output = ()>>(
        self,
        lock: Lock,
        stop: impl Future<Output = ()>,
        work: impl Fn() -> Work + Sync,
    ) {
        let api = Api::namespaced_with(self.client.clone(), &self.namespace, &lock.resource());
        let name = &lock.name(&self.revision);
        let (held, seen) = (None, None);
        let mut election =
            Election { candidate: self, lock, name, api, held, seen, is_failing: false };
        let serving = async {
            loop {
                let won = election.win().await;
                tracing::info!("leading {name}");
                tokio::select! {
                    biased;
                    () = election.defend(won) => tracing::info!("no longer leading {name}"),
                    () = work() => return,
                }
            }
        };
        tokio::select! {
            () = serving => {}
            () = stop => {}
        }
        if !matches!(timeout(RELEASE_WAIT, election.release()).await, Ok(Ok(()))) {
            tracing::debug!("{name} is left to expire");
        }
    }
}

struct Election<'a> {
    candidate: Candidate,
    lock: Lock,
    name: &'a str,
    api: Api<DynamicObject>,
    /// The lock as we last wrote it, which saves reading it before a renewal.
    held: Option<DynamicObject>,
    /// Another's record, and since when it has stood by our clock. Theirs may differ.
    seen: Option<(Record, Instant)>,
    is_failing: bool,
}

impl Election<'_> {
    /// Gives a time no later than the winning write.
    async fn win(&mut self) -> Instant {
        loop {
            let began = Instant::now();
            if self.attempt().await == Some(true) {
                return began;
            }
            sleep(self.candidate.duration / 4).await;
        }
    }

    /// Returns once the lock is lost, or may soon be.
    async fn defend(&mut self, mut renewed: Instant) {
        let duration = self.candidate.duration;
        let mut pause = duration / 4;
        loop {
            let renewal = async {
                sleep(pause).await;
                (Instant::now(), self.attempt().await)
            };
            match timeout_at(renewed + duration / 2, renewal).await {
                Ok((began, Some(true))) => (renewed, pause) = (began, duration / 4),
                Ok((_, None)) => pause = duration / 30,
                Ok((_, Some(false))) | Err(_) => return,
            }
        }
    }

    /// Whether the lock is ours, if that could be found out.
    async fn attempt(&mut self) -> Option<bool> {
        let outcome = timely(self.claim()).await;
        let failure = outcome.as_ref().err().filter(|error| !has_code(error, 409));
        if let Some(error) = failure.filter(|_| !self.is_failing) {
            tracing::warn!(error = describe(error), "cannot take part in {}", self.name);
        }
        self.is_failing = failure.is_some();
        outcome.ok()
    }

    async fn claim(&mut self) -> kube::Result<bool> {
        let stored = match self.held.take() {
            Some(held) => Some(held),
            None => self.api.get_opt(self.name).await?,
        };
        let last = stored.as_ref().map(|stored| self.lock.read(stored)).unwrap_or_default();
        let is_ours = last.holder_identity == self.candidate.identity;
        if !is_ours && !self.may_take(&last).await? {
            return Ok(false);
        }
        let Candidate { identity, revision, is_remote, .. } = &self.candidate;
        let record = Record {
            holder_identity: identity.clone(),
            holder_key: if *is_remote {
                format!("{REMOTE}{revision}")
            } else {
                revision.to_string()
            },
            lease_duration_seconds: self.candidate.duration.as_secs(),
            acquire_time: if is_ours { last.acquire_time } else { now() },
            renew_time: now(),
            leader_transitions: last.leader_transitions + u64::from(!is_ours && stored.is_some()),
        };
        self.held = Some(self.write(stored, &record).await?);
        Ok(true)
    }

    async fn may_take(&mut self, theirs: &Record) -> kube::Result<bool> {
        self.seen.take_if(|(seen, _)| seen != theirs);
        let (_, since) = self.seen.get_or_insert_with(|| (theirs.clone(), Instant::now()));
        if theirs.holder_identity.is_empty()
            || since.elapsed() > Duration::from_secs(theirs.lease_duration_seconds)
        {
            return Ok(true);
        }
        if self.lock.is_per_revision() {
            return Ok(false);
        }
        // As among istiods, the default revision goes before others, and a local before a remote.
        let (key, revision) = (&theirs.holder_key, self.candidate.revision.as_str());
        if key.trim_start_matches(REMOTE) == revision {
            return Ok(key.starts_with(REMOTE) && !self.candidate.is_remote);
        }
        let kind = resource(webhooks::GROUP, Hooks::Injection.kind());
        let tags = Api::<DynamicObject>::all_with(self.candidate.client.clone(), &kind);
        let tag = tags.get_opt(DEFAULT_TAG).await?;
        Ok(tag
            .is_some_and(|tag| tag.labels().get(label::REVISION).is_some_and(|it| it == revision)))
    }

    async fn release(&mut self) -> kube::Result<()> {
        let Some(stored) = self.api.get_opt(self.name).await? else { return Ok(()) };
        let last = self.lock.read(&stored);
        if last.holder_identity == self.candidate.identity {
            let (holder_identity, holder_key) = Default::default();
            let free = Record { holder_identity, holder_key, lease_duration_seconds: 1, ..last };
            self.write(Some(stored), &free).await?;
        }
        Ok(())
    }

    async fn write(
        &self,
        stored: Option<DynamicObject>,
        record: &Record,
    ) -> kube::Result<DynamicObject> {
        let (name, exists) = (self.name, stored.is_some());
        let mut object = stored.unwrap_or_else(|| DynamicObject::new(name, &self.lock.resource()));
        self.lock.write(&mut object, record);
        if exists {
            self.api.replace(name, &PostParams::default(), &object).await
        } else {
            self.api.create(&PostParams::default(), &object).await
        }
    }
}
