//! The thread that owns the pipeline. It is the graph's only writer.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use mizzen_api::mesh_config::ExtraRoot;
use mizzen_api::{Severity, Update};
use mizzen_collections::{Change, Text};
use mizzen_inject::Injector;
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::{ProxyClaims, ProxyId};
use mizzen_source::Sink;
use mizzen_source::files::Files;
use mizzen_source::keys::Wanted;
use mizzen_translate::envoy::sds::RequestId;
use mizzen_translate::ztunnel::{address_handles, workload_handles};
use mizzen_translate::{Pipeline, ProxyChange, Resources};
use mizzen_web::History;
use mizzen_wire::{Handles, Resource, type_url};
use mizzen_xds::{Hub, Publisher, ResourceType, Roster, Supply};
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::sync::{oneshot, watch};
use tonic::Status;

use super::arrivals::{Arrivals, Reply};
use super::backlog::{Backlog, Round};
use super::metrics::Events;
use super::secrets::{Asking, SecretDesk};
use super::writers::Desired;
use super::{Tasks, spawn_thread};
use crate::offline::located;

enum Message {
    Updates(Vec<Update>),
    Connect(Arc<ProxyClaims>, Reply),
    Roots(Resource),
    Secrets(RequestId, Option<Asking>),
    Query(Box<dyn FnOnce(&Pipeline) + Send>),
    Released(oneshot::Sender<()>),
}

#[derive(Clone)]
pub(super) struct Engine {
    messages: Sender<Message>,
    synced: watch::Receiver<bool>,
    pub(super) trust_domain: watch::Receiver<Text>,
    pub(super) wanted_keys: watch::Receiver<Wanted>,
    pub(super) wanted_hosts: watch::Receiver<mizzen_source::hosts::Wanted>,
    pub(super) wanted_secrets: watch::Receiver<mizzen_source::cluster::Wanted>,
    pub(super) extra_roots: watch::Receiver<Vec<ExtraRoot>>,
    /// Whether there is a feed for [`publish_roots`](Self::publish_roots).
    pub(super) sends_roots: bool,
    pub(super) injector: Arc<Injector>,
    pub(super) desired: Desired,
    pub(super) events: Events,
    pub(super) history: Arc<Mutex<History>>,
}

struct Worker {
    pipeline: Pipeline,
    /// In the order of the hub's feeds. That of the roots comes after them.
    outputs: Vec<Resources>,
    publisher: Publisher,
    roster: Roster<ProxyId>,
    arrivals: Arrivals,
    backlog: Backlog,
    /// Each with whether the feeds' round, and the endpoints', is still to come.
    awaiting_rounds: Vec<([bool; 2], oneshot::Sender<()>)>,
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

impl Engine {
    pub(super) fn start(
        settings: &Settings,
        files: Option<Arc<Mutex<Files>>>,
        registry: &mut Registry,
        tasks: &mut Tasks,
    ) -> anyhow::Result<(Self, Arc<Hub>)> {
        let pipeline = Pipeline::new(settings);
        let ztunnel = pipeline.ztunnel;
        let (mut types, outputs): (Vec<_>, _) = [
            (
                ResourceType {
                    url: type_url::AUTHORIZATION,
                    is_dependency: true,
                    handles: |_| Handles::default(),
                },
                ztunnel.authorizations,
            ),
            (
                ResourceType {
                    url: type_url::ADDRESS,
                    is_dependency: false,
                    handles: address_handles,
                },
                ztunnel.addresses,
            ),
            (
                ResourceType {
                    url: type_url::WORKLOAD,
                    is_dependency: false,
                    handles: workload_handles,
                },
                ztunnel.workloads,
            ),
        ]
        .into_iter()
        .unzip();
        let sends_roots = crate::environment::flag("ISTIO_MULTIROOT_MESH", false)?;
        types.extend(sends_roots.then_some(ResourceType {
            url: type_url::PROXY_CONFIG,
            is_dependency: true,
            handles: |_| Handles::default(),
        }));
        let (hub, publisher) = Hub::new(types, registry);
        let commit_seconds = Histogram::new(exponential_buckets(0.000_1, 4.0, 9));
        registry.register(
            "commit_seconds",
            "How long each batch of changes took to evaluate",
            commit_seconds.clone(),
        );

        let (messages, inbox) = mpsc::channel();
        let worker = Worker {
            desired: Desired::new(settings, &pipeline.mesh),
            history: Arc::new(Mutex::new(History::new(&pipeline))),
            pipeline,
            outputs,
            publisher,
            roster: Roster::default(),
            arrivals: Arrivals::default(),
            backlog: Backlog::new(),
            awaiting_rounds: Vec::new(),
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
        let engine = Self {
            messages,
            synced: worker.synced.subscribe(),
            trust_domain: worker.trust_domain.subscribe(),
            wanted_keys: worker.wanted_keys.subscribe(),
            wanted_hosts: worker.wanted_hosts.subscribe(),
            wanted_secrets: worker.secrets.wanted.subscribe(),
            extra_roots: worker.extra_roots.subscribe(),
            sends_roots,
            injector: worker.injector.clone(),
            desired: worker.desired.clone(),
            events: worker.events.clone(),
            history: worker.history.clone(),
        };
        spawn_thread(tasks, "engine", move || {
            worker.run(&inbox);
            Ok(())
        })?;
        Ok((engine, hub))
    }

    pub(super) fn sink(&self) -> impl Sink + use<> {
        let messages = self.messages.clone();
        move |updates| messages.send(Message::Updates(updates)).is_ok()
    }

    pub(super) fn publish_roots(&self, roots: Resource) {
        drop(self.messages.send(Message::Roots(roots)));
    }

    /// With nothing, the stream has ended.
    pub(super) fn ask_for_secrets(&self, stream: RequestId, asking: Option<Asking>) {
        drop(self.messages.send(Message::Secrets(stream, asking)));
    }

    /// Waits for the first whole commit.
    pub(super) async fn synced(&self) {
        if self.synced.clone().wait_for(|&synced| synced).await.is_err() {
            std::future::pending().await
        }
    }

    /// Waits for the commit that builds this proxy's resources.
    pub(super) fn connect(
        &self,
        claims: Arc<ProxyClaims>,
    ) -> impl Future<Output = Result<Supply, Status>> + use<> {
        let (reply, answer) = oneshot::channel();
        drop(self.messages.send(Message::Connect(claims, reply)));
        async { answer.await.map_err(|_| Status::unavailable("no configuration could be built")) }
    }

    /// Waits until streams have been handed all that has been committed, some of which is paced.
    pub(super) async fn released(&self) -> Option<()> {
        let (sender, answer) = oneshot::channel();
        self.messages.send(Message::Released(sender)).ok()?;
        answer.await.ok()
    }

    /// Reads the graph between two commits.
    pub(super) async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Pipeline) -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        self.messages
            .send(Message::Query(Box::new(|pipeline| drop(sender.send(read(pipeline))))))
            .ok()?;
        answer.await.ok()
    }
}

impl Worker {
    fn run(mut self, inbox: &Receiver<Message>) {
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
                    Message::Roots(roots) => {
                        let change = Change { key: roots.name(), old: None, new: Some(&roots) };
                        self.publisher.stage(self.outputs.len(), change);
                    }
                    Message::Secrets(id, asking) => self.secrets.push(id, asking, &self.arrivals),
                    Message::Query(query) => queries.push(query),
                    Message::Released(reply) => self.awaiting_rounds.push(([true; 2], reply)),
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
        let [feeds, endpoints] = [self.publisher.release(now), self.roster.release(now)];
        let released = self.awaiting_rounds.extract_if(.., |(awaited, _)| {
            *awaited = [awaited[0] && feeds.is_some(), awaited[1] && endpoints.is_some()];
            *awaited == [false; 2]
        });
        released.for_each(|(_, reply)| _ = reply.send(()));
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
        self.events.count(&commit, &inputs, &envoy, &self.outputs);
        self.roster.commit(commit.changes(envoy.assignments), commit.changes(envoy.resources));
        self.secrets.note(&commit, sds, envoy.ecds);
        for (feed, &output) in self.outputs.iter().enumerate() {
            commit.changes(output).for_each(|change| self.publisher.stage(feed, change));
        }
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
            let changed: usize =
                self.outputs[..2].iter().map(|&output| commit.changes(output).count()).sum();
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
