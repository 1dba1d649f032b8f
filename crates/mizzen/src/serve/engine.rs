//! The handle to the thread that owns the pipeline.

mod feeds;
mod worker;

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use mizzen_api::Update;
use mizzen_api::mesh_config::ExtraRoot;
use mizzen_collections::Text;
use mizzen_inject::Injector;
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::ProxyClaims;
use mizzen_source::Sink;
use mizzen_source::files::Files;
use mizzen_source::keys::Wanted;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::sds::RequestId;
use mizzen_web::History;
use mizzen_wire::Resource;
use mizzen_xds::{Hub, Supply};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::{oneshot, watch};
use tonic::Status;

use self::worker::Worker;
use super::arrivals::Reply;
use super::metrics::Events;
use super::secrets::Asking;
use super::tasks::{Tasks, spawn_thread};
use super::writers::Desired;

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

impl Engine {
    pub(super) fn start(
        settings: &Settings,
        sends_roots: bool,
        files: Option<Arc<Mutex<Files>>>,
        registry: &mut Registry,
        tasks: &mut Tasks,
    ) -> anyhow::Result<(Self, Arc<Hub>)> {
        let (worker, hub) = Worker::new(settings, sends_roots, files, registry)?;
        let (messages, inbox) = mpsc::channel();
        let engine = worker.handle(messages);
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

    /// Waits until the engine has taken in all that was sent to it before.
    pub(super) async fn caught_up(&self) {
        self.query(|_| ()).await;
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
