//! The node agent. It is one task on one thread, so its state needs no locks except across awaits.

mod calls;
mod members;
mod monitoring;
mod reconcile;
mod view;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, MutexGuard, Notify};

use self::members::Member;
use self::monitoring::Metrics;
use self::view::View;
use crate::capture::probes::Probes;
use crate::cluster::Cluster;
use crate::install::Installer;
use crate::netns::Netns;
use crate::socket::{self, Listener};
use crate::zds::Ztunnels;
use crate::{Settings, call};

const TURNS: usize = 256;
/// Each takes several descriptors, of which a container may have only 1,024.
const CALLS_AT_ONCE: usize = 64;

struct Agent {
    settings: Settings,
    cluster: Cluster,
    node_netns: Netns,
    view: View,
    /// The ambient pods whose namespaces are at hand, by UID.
    members: RefCell<HashMap<String, Rc<Member>>>,
    /// The UIDs of the pods with sidecars that were given their rules lately.
    sidecars: RefCell<HashSet<String>>,
    /// When the runtime lately deleted a pod's sandbox. Its status says so only later.
    stopped: RefCell<HashMap<String, Instant>>,
    ztunnels: Ztunnels,
    probes: Probes,
    turns: Vec<Mutex<()>>,
    /// Told whenever there may be something to reconcile.
    changed: Notify,
    /// What must happen before it listens on its sockets.
    awaited: Cell<Option<&'static str>>,
    /// Why the plugin is not installed.
    obstacle: RefCell<Option<String>>,
    metrics: Metrics,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(settings: Settings) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let agent = Agent {
        cluster: Cluster::connect(settings.kubeconfig.as_deref()).await?,
        node_netns: Netns::current()?,
        view: View::default(),
        members: RefCell::default(),
        sidecars: RefCell::default(),
        stopped: RefCell::default(),
        ztunnels: Ztunnels::default(),
        probes: Probes::new(settings.kubelet_user),
        turns: (0..TURNS).map(|_| Mutex::default()).collect(),
        changed: Notify::new(),
        awaited: Some("the agent to start").into(),
        obstacle: Some("the plugin is being installed".to_owned()).into(),
        metrics: Metrics::new(),
        settings,
    };
    let Agent { settings, cluster, obstacle, .. } = &agent;
    let installer = Installer { settings, cluster, obstacle };
    tokio::select! {
        Err(failure) = agent.serve_http() => return Err(failure),
        Err(failure) = agent.work(&installer) => return Err(failure),
        never = agent.view.follow(cluster, &settings.node, &agent.changed) => match never {},
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    match installer.is_last().await {
        Ok(true) => {
            tracing::info!("no agent will follow this one, so the plugin is uninstalled");
            installer.uninstall()?;
            agent.probes.remove(&agent.node_netns)?;
        }
        Ok(false) => tracing::info!("the plugin stays for the next agent"),
        Err(error) => tracing::warn!("the plugin stays, in case another agent follows: {error:#}"),
    }
    Ok(())
}

fn listen(path: &Path) -> Result<Listener> {
    Listener::bind(path).with_context(|| format!("cannot listen on {}", path.display()))
}

impl Agent {
    async fn work(&self, installer: &Installer<'_>) -> Result<Infallible> {
        while socket::is_taken(&self.settings.ztunnel_socket)? {
            self.wait_for("the agent that holds ztunnel's socket to stop");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        // The plugin goes in first. Until the agent listens, it holds back the mesh's pods.
        tokio::select! {
            biased;
            failure = installer.run() => failure,
            failure = self.serve() => failure,
        }
    }

    async fn serve(&self) -> Result<Infallible> {
        let Settings { ztunnel_socket, state_dir, .. } = &self.settings;
        while !self.view.is_listed() {
            self.wait_for("the API server to list pods and namespaces");
            self.changed.notified().await;
        }
        // A ztunnel drops the pods that its snapshot lacks, so they are found before it can connect.
        self.restore()?;
        let ztunnels = (listen(ztunnel_socket)?.root_callers()).for_each_concurrent(None, |it| {
            self.ztunnels.serve(it, || self.snapshot(), &self.changed)
        });
        let plugins = (listen(&state_dir.join(call::SOCKET))?.root_callers())
            .for_each_concurrent(CALLS_AT_ONCE, |socket| self.answer(socket));
        self.awaited.set(None);
        tokio::select! {
            never = self.reconcile() => Ok(never),
            // istio-cni takes the path as it starts, whoever listens there. The next agent waits for it.
            () = socket::displacement(ztunnel_socket) => bail!("another agent has taken ztunnel's socket"),
            _ = async { tokio::join!(ztunnels, plugins) } => bail!("the sockets have closed"),
        }
    }

    fn wait_for(&self, what: &'static str) {
        if self.awaited.replace(Some(what)) != Some(what) {
            tracing::info!("waiting for {what}");
        }
    }

    /// One thing at a time is done to a pod. Some pods share a turn, so never hold two.
    async fn turn(&self, uid: &str) -> MutexGuard<'_, ()> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(uid);
        self.turns[hash as usize % TURNS].lock().await
    }
}
