//! The node agent. It is one task on one thread, so its state needs no locks except across awaits.

mod calls;
mod members;
mod monitoring;
mod reconcile;
mod view;

use std::cell::RefCell;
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
    /// Why the agent is not ready.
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
        obstacle: Some("it is starting".to_owned()).into(),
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
            agent.probes.remove(&agent.node_netns).await?;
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
        let Settings { ztunnel_socket, state_dir, .. } = &self.settings;
        while socket::is_taken(ztunnel_socket)? {
            self.wait_for("the agent that holds ztunnel's socket to stop");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        while !self.view.is_listed() {
            self.wait_for("the API server to list pods and namespaces");
            self.changed.notified().await;
        }
        // A ztunnel drops the pods that its snapshot lacks, so they are found before it can connect.
        self.restore().await?;
        let ztunnels = (listen(ztunnel_socket)?.root_callers()).for_each_concurrent(None, |it| {
            self.ztunnels.serve(it, || self.snapshot(), &self.changed)
        });
        let plugins = (listen(&state_dir.join(call::SOCKET))?.root_callers())
            .for_each_concurrent(None, |socket| self.answer(socket));
        tokio::select! {
            failure = installer.run() => failure,
            never = self.reconcile() => Ok(never),
            _ = async { tokio::join!(ztunnels, plugins) } => bail!("the sockets have closed"),
        }
    }

    fn wait_for(&self, what: &str) {
        let obstacle = format!("waiting for {what}");
        if self.obstacle.replace(Some(obstacle.clone())).as_ref() != Some(&obstacle) {
            tracing::info!("{obstacle}");
        }
    }

    /// One thing at a time is done to a pod. Some pods share a turn, so never hold two.
    async fn turn(&self, uid: &str) -> MutexGuard<'_, ()> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(uid);
        self.turns[hash as usize % TURNS].lock().await
    }
}
