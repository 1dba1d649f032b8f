//! The thread that owns the pipeline. It is the graph's only writer.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use mizzen_api::mesh_config::ExtraRoot;
use mizzen_api::{Severity, Update};
use mizzen_collections::Text;
use mizzen_inject::Injector;
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::ProxyId;
use mizzen_source::files::Files;
use mizzen_source::keys::Wanted;
use mizzen_translate::{Pipeline, ProxyChange};
use mizzen_web::History;
use mizzen_xds::{Hub, Roster};
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::sync::{oneshot, watch};

use super::feeds::Feeds;
use super::{Engine, Message};
use crate::output::located;
use crate::serve::arrivals::Arrivals;
use crate::serve::backlog::{Backlog, Round};
use crate::serve::metrics::Events;
use crate::serve::secrets::SecretDesk;
use crate::serve::writers::Desired;

pub(super) struct Worker {
    pipeline: Pipeline,
    feeds: Feeds,
    roster: Roster<ProxyId>,
    arrivals: Arrivals,
    backlog: Backlog,
    waiters: Vec<Waiter>,
    synced: watch::Sender<bool>,
    trust_domain: watch::Sender<Text>,
    wanted_keys: watch::Sender<Wanted>,
    wanted_hosts: watch::Sender<mizzen_source::hosts::Wanted>,
    secrets: SecretDesk,
    extra_roots: watch::Sender<Vec<ExtraRoot>>,
    injector: Arc<Injector>,
    desired: Desired,
    files: Option<Arc<Mutex<Files>>>,
    commit_seconds: Histogram,
    history: Arc<Mutex<History>>,
    events: Events,
}

/// A caller of [`Engine::released`], and the rounds that are still to come for it.
struct Waiter {
    awaits_feeds: bool,
    awaits_endpoints: bool,
    reply: oneshot::Sender<()>,
}

impl Worker {
    pub(super) fn new(
        settings: &Settings,
        sends_roots: bool,
        files: Option<Arc<Mutex<Files>>>,
        registry: &mut Registry,
    ) -> anyhow::Result<(Self, Arc<Hub>)> {
        let pipeline = Pipeline::new(settings);
        let (feeds, hub) = Feeds::new(pipeline.ztunnel, sends_roots, registry);
        let commit_seconds = Histogram::new(exponential_buckets(0.000_1, 4.0, 9));
        registry.register(
            "commit_seconds",
            "How long each batch of changes took to evaluate",
            commit_seconds.clone(),
        );
        let worker = Self {
            desired: Desired::new(settings, &pipeline.mesh),
            history: Arc::new(Mutex::new(History::new(&pipeline))),
            pipeline,
            feeds,
            roster: Roster::default(),
            arrivals: Arrivals::default(),
            backlog: Backlog::new(),
            waiters: Vec::new(),
            synced: watch::Sender::new(false),
            trust_domain: watch::Sender::new(Text::default()),
            wanted_keys: watch::Sender::default(),
            wanted_hosts: watch::Sender::default(),
            secrets: SecretDesk::default(),
            extra_roots: watch::Sender::default(),
            injector: Arc::new(crate::inject::injector(settings)?),
            files,
            commit_seconds,
            events: Events::default(),
        };
        Ok((worker, hub))
    }

    pub(super) fn handle(&self, messages: Sender<Message>) -> Engine {
        Engine {
            messages,
            synced: self.synced.subscribe(),
            trust_domain: self.trust_domain.subscribe(),
            wanted_keys: self.wanted_keys.subscribe(),
            wanted_hosts: self.wanted_hosts.subscribe(),
            wanted_secrets: self.secrets.wanted.subscribe(),
            extra_roots: self.extra_roots.subscribe(),
            sends_roots: self.feeds.sends_roots(),
            injector: self.injector.clone(),
            desired: self.desired.clone(),
            events: self.events.clone(),
            history: self.history.clone(),
        }
    }

    pub(super) fn run(mut self, inbox: &Receiver<Message>) {
        let mut next_round = None;
        loop {
            let first = match inbox.recv_timeout(next_round.unwrap_or(Duration::MAX)) {
                Ok(message) => Some(message),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let mut queries = Vec::new();
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Updates(updates) => self.receive(updates),
                    Message::Connect(claims, reply) => self.arrivals.push(claims, reply),
                    Message::Roots(roots) => self.feeds.stage_roots(&roots),
                    Message::Secrets(id, asking) => self.secrets.push(id, asking, &self.arrivals),
                    Message::Query(query) => queries.push(query),
                    Message::Released(reply) => self.waiters.push(Waiter {
                        awaits_feeds: true,
                        awaits_endpoints: true,
                        reply,
                    }),
                }
            }
            let (is_synced, now) = (self.backlog.is_synced(), Instant::now());
            let Round { updates, is_paced } = self.backlog.take(now);
            if !updates.is_empty() || !self.secrets.changes.is_empty() {
                let proxies = self.commit(updates, Vec::new());
                if is_paced {
                    self.backlog.record_round(now, proxies);
                }
            }
            next_round = self.release();
            if self.move_proxies() {
                next_round = Some(Duration::ZERO);
            }
            self.synced
                .send_if_modified(|synced| std::mem::replace(synced, is_synced) != is_synced);
            queries.into_iter().for_each(|query| query(&self.pipeline));
        }
    }

    /// Starts the rounds that are due. Gives how long until there is more to do.
    fn release(&mut self) -> Option<Duration> {
        let now = Instant::now();
        let (feeds, endpoints) = (self.feeds.release(now), self.roster.release(now));
        let released = self.waiters.extract_if(.., |waiter| {
            waiter.awaits_feeds &= feeds.is_some();
            waiter.awaits_endpoints &= endpoints.is_some();
            !waiter.awaits_feeds && !waiter.awaits_endpoints
        });
        released.for_each(|waiter| _ = waiter.reply.send(()));
        let waits = [self.backlog.wait(now), feeds, endpoints, self.roster.next_sweep(now)];
        waits.into_iter().flatten().min()
    }

    /// Commits one batch of the proxies that have connected, and those that have long left. Says
    /// whether there were any.
    fn move_proxies(&mut self) -> bool {
        let mut gone = Vec::new();
        let were_waiting = self.arrivals.are_waiting();
        if were_waiting {
            let (started, batch) = (Instant::now(), self.arrivals.next_batch());
            if !batch.new.is_empty() {
                self.commit(Vec::new(), batch.new.clone());
            }
            gone = self.arrivals.answer(batch, started.elapsed(), &mut self.roster);
            self.events.internal_errors.inc_by(gone.len() as u64);
        }
        gone.extend(self.roster.sweep(Instant::now()));
        let removals = Vec::from_iter(gone.iter().map(|&id| self.arrivals.forget(id)));
        if !removals.is_empty() {
            self.commit(Vec::new(), removals);
        }
        were_waiting || !gone.is_empty()
    }

    fn receive(&mut self, updates: Vec<Update>) {
        let problems = updates.iter().flat_map(|update| self.injector.apply(update));
        problems.for_each(|problem| tracing::error!("{problem}"));
        self.backlog.push(updates);
    }

    /// Gives the number of proxies whose own resources changed.
    fn commit(&mut self, batch: Vec<Update>, proxies: Vec<ProxyChange>) -> usize {
        let (started, trust_domain) = (Instant::now(), self.pipeline.mesh.config.trust_domain);
        let (envoy, wanted_keys) = (self.pipeline.envoy, self.pipeline.mesh.policies.wanted_keys);
        let (inputs, config) = (self.pipeline.mesh.inputs, self.pipeline.mesh.config.whole);
        let (sds, requests) = (self.pipeline.sds, std::mem::take(&mut self.secrets.changes));
        let hosts = self.pipeline.mesh.networks.wanted_hosts;
        let commit = self.pipeline.apply_all(batch, proxies, requests);
        self.events.count(&commit, &inputs, &envoy, self.feeds.outputs());
        self.roster.commit(commit.changes(envoy.assignments), commit.changes(envoy.resources));
        self.secrets.note(&commit, sds, envoy.ecds);
        self.feeds.stage(&commit);
        if let Some(changed) =
            commit.changes(trust_domain.collection()).find_map(|change| change.new)
        {
            self.trust_domain.send_replace(changed.clone());
        }
        if let Some(config) = commit.changes(config.collection()).find_map(|change| change.new) {
            self.extra_roots.send_replace(config.ca_certificates.clone());
        }
        if commit.changes(hosts).next().is_some() {
            let wanted = commit.view().all(hosts).into_iter().map(|(host, ())| host.clone());
            self.wanted_hosts.send_replace(wanted.collect());
        }
        for change in commit.changes(wanted_keys) {
            self.wanted_keys.send_modify(|wanted| {
                wanted.remove(change.key);
                wanted.extend(change.new.map(|&timeout| (change.key.clone(), timeout)));
            });
        }
        self.desired.note(&commit);
        self.commit_seconds.observe(started.elapsed().as_secs_f64());
        if *self.synced.borrow() {
            self.history.lock().note(&commit, started.elapsed());
        }
        if self.files.is_some() && *self.synced.borrow() {
            let changed = self.feeds.changes_for_ztunnel(&commit);
            if changed > 0 {
                tracing::info!(resources = changed, "an edit changed what proxies are sent");
            }
        }
        for diagnostic in commit.raised() {
            let message =
                located(diagnostic, self.files.as_ref().map(|files| files.lock()).as_deref());
            match diagnostic.severity {
                Severity::Error => tracing::error!("{message}"),
                Severity::Warning => tracing::warn!("{message}"),
                Severity::Note => tracing::info!("{message}"),
            }
        }
        commit.changes(envoy.resources).count()
    }
}
