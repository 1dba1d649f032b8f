//! `mizzen serve`: sources, the pipeline and the servers, wired together.

mod admission;
mod arguments;
mod arrivals;
mod backlog;
mod cork;
mod debug;
mod engine;
mod entrance;
mod gateway_hosts;
mod grpc;
mod health;
mod http2;
mod injector_files;
mod istiod_flags;
mod listen;
mod lobby;
mod metrics;
mod quota;
mod rejections;
mod remotes;
mod secrets;
mod security;
mod shards;
mod socket;
mod tls;
mod token_keys;
mod webhooks;
mod writers;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures::future::OptionFuture;
use mizzen_control::events::Recorder;
use mizzen_source::cluster;
use mizzen_source::files::{self, Files};
use mizzen_source::remotes::Remotes;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::admission::Admission;
pub(crate) use self::arguments::Arguments;
use self::debug::{DebugPages, Store, WebPage};
use self::engine::Engine;
use self::entrance::Entrance;
use self::grpc::Grpc;
use self::health::Health;
use self::listen::Ports;
use self::secrets::SecretService;
use self::security::{Keys, Security};
use self::shards::Shards;
use self::webhooks::Webhooks;
use self::writers::Writers;
use crate::Outcome;
use crate::cli::shell_word;

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    arguments.logs.install()?;
    for gap in arguments.gaps() {
        match gap {
            gap if gap.stops_start() => bail!("{gap}"),
            gap if gap.is_harmless() => tracing::info!("{gap}"),
            gap => tracing::warn!("{gap}"),
        }
    }
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (stopping, connections) = (CancellationToken::new(), TaskTracker::new());
    let mut tasks = JoinSet::new();
    let serving = async {
        start(&arguments, &mut tasks, &stopping, &connections).await?;
        first_failure(&mut tasks).await
    };
    tokio::select! {
        failure = serving => return failure,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    stopping.cancel();
    connections.close();
    drop(tokio::time::timeout(arguments.shutdown_duration, connections.wait()).await);
    Ok(Outcome::Clean)
}

type Tasks = JoinSet<anyhow::Error>;

/// Every task runs for ever. Without one, proxies would be served stale config or none.
async fn first_failure<T>(tasks: &mut Tasks) -> Result<T> {
    Err(tasks.join_next().await.context("nothing is running")??)
}

async fn start(
    arguments: &Arguments,
    tasks: &mut Tasks,
    stopping: &CancellationToken,
    connections: &TaskTracker,
) -> Result<()> {
    let is_local = !arguments.config.is_empty();
    let settings = arguments.settings()?;
    let installation = settings.installation.clone();
    let serves_ztunnel = settings.serves_node_proxies;
    let serves_waypoints = settings.ambient;
    let fetcher = crate::token_keys::fetcher()?;
    let ports = Ports::reserve(arguments, is_local)?;

    let loaded = is_local
        .then(|| Files::load_sparing(installation.clone(), arguments.config.clone()))
        .transpose()?;
    let loaded = loaded.map(|(files, initial)| (Arc::new(Mutex::new(files)), initial));
    let remote_files = arguments.remote_files.load(&installation, !is_local)?;
    let mut registry = Registry::with_prefix("mizzen");
    let files = loaded.as_ref().map(|(files, _)| files.clone());
    let (engine, hub) = Engine::start(&settings, files.clone(), &mut registry, tasks)?;
    remotes::watch_files(remote_files, &engine, tasks)?;
    let (remotes, mut remotes_synced) = (Remotes::default(), None);
    let keys = match loaded {
        Some((files, initial)) => {
            let sink = engine.sink();
            spawn_thread(tasks, "files", move || Ok(files::watch(&files, initial, sink)?))?;
            Keys::Folder(arguments.state.open()?)
        }
        None => {
            let client = arguments.mesh.client("--config").await?;
            let watching = cluster::watch(client.clone(), installation.clone(), engine.sink());
            tasks.spawn(async {
                watching.await;
                anyhow!("a watch stopped")
            });
            injector_files::follow(engine.injector.clone(), tasks)?;
            if !arguments.single_cluster {
                let holder = remotes::holder_of_secrets(&client)?;
                let synced = remotes::follow(&remotes, holder, &installation, &engine, tasks)?;
                remotes_synced = Some(synced);
            }
            Keys::Cluster(client)
        }
    };
    let health = Arc::new(Health::new(registry, engine.clone(), hub.clone(), stopping.clone())?);
    remotes::register_metrics(&remotes, &mut health.istiod_registry.lock());
    let monitoring = ports.monitoring.as_ref().map(|port| port.address);
    for port in [ports.http, ports.monitoring].into_iter().flatten() {
        tasks.spawn(health.clone().serve(port.listen()?));
    }

    let synced = async {
        engine.synced().await;
        OptionFuture::from(remotes_synced).await;
        // The remote clusters' lists may be behind the local one's.
        engine.query(|_| ()).await;
    };
    tokio::select! {
        () = synced => {}
        failure = first_failure(tasks) => return failure,
    }
    token_keys::start(fetcher, &engine, tasks).await;
    gateway_hosts::start(&engine, tasks).await;
    let secrets =
        SecretService::start(&keys, &remotes, files.clone(), &installation, &engine, tasks).await;
    let security =
        Security::start(arguments, &installation, &keys, &remotes, &engine, &health, tasks).await?;
    let mut machines = None;
    if let (Keys::Cluster(client), false) = (&keys, arguments.read_only) {
        let (settings, injector) = (&settings, &engine.injector);
        let mut writers = Writers {
            client,
            settings,
            injector,
            remotes: &remotes,
            tasks,
            stopping,
            unfinished: connections,
        };
        let (age, metrics) = (arguments.max_connection_age, &health.istiod_registry);
        machines = writers.register_machines(&engine.desired, age, &mut metrics.lock())?;
        writers.start(&engine.desired, &security)?;
    }
    let recorder = match &keys {
        Keys::Cluster(client) if !arguments.read_only => {
            Some(Recorder::new(client.clone(), writers::identity()))
        }
        _ => None,
    };
    let tracer = rejections::Tracer::new(
        engine.clone(),
        recorder,
        installation.cluster.clone(),
        &mut health.registry.lock(),
    );
    spawn_endless(tasks, "the tracing of rejections", tracer.follow(hub.rejections()));
    // What the lists were read into would otherwise become connections' buffers, which are mostly
    // never written and so cost nothing in fresh memory.
    mimalloc::collect(true);
    let shards = Shards::start(tasks, connections.clone())?;
    let webhooks = Webhooks::new(
        engine.injector.clone(),
        security.webhook_tls.clone(),
        &mut health.istiod_registry.lock(),
        stopping.clone(),
    )?;
    if let Some(port) = ports.webhooks {
        tasks.spawn(webhooks.serve(port.listen()?, shards.clone()));
    }
    let store = match &keys {
        Keys::Cluster(client) => {
            Store::Cluster(cluster::Reader { client: client.clone(), installation })
        }
        Keys::Folder(_) => Store::Files(arguments.config.clone()),
    };
    let debug = Arc::new(DebugPages::new(&settings, engine.clone(), hub.clone(), store, remotes));
    let web = WebPage::new(debug.clone(), files);
    health.serve_debug(debug.clone(), web, security.authenticator.clone())?;
    let grpc = Arc::new(Grpc {
        hub: hub.clone(),
        admission: Admission {
            engine: engine.clone(),
            serves_ztunnel,
            serves_waypoints,
            serves_remote_ambient: settings.ambient_multi_network && !settings.allow_waypoints,
            residence: remotes::Residence {
                local: settings.installation.cluster.clone(),
                aliases: arguments.aliases(),
            },
            debug,
            secrets,
            machines,
        },
        // To istiod, zero is no limit.
        max_age: arguments.max_connection_age.filter(|age| !age.is_zero()),
        keepalive: http2::Keepalive {
            interval: arguments.ping_interval.max(std::time::Duration::from_secs(1)),
            wait: arguments.ping_wait.max(std::time::Duration::from_secs(1)),
        },
        stopping: stopping.clone(),
        shards,
        entrance: Entrance::default(),
        quota: Arc::default(),
    });
    let advice = advice(
        arguments,
        &keys,
        [&ports.plain, &ports.secure].map(|port| port.as_ref().map(|port| port.address)),
        monitoring.filter(|_| health.serves_debug()),
    );
    for (port, security) in [(ports.plain, None), (ports.secure, Some(Arc::new(security)))] {
        if let Some(port) = port {
            tasks.spawn(grpc.clone().serve(port.listen()?, security));
        }
    }
    let stopping = stopping.clone();
    tokio::spawn(async move {
        stopping.cancelled().await;
        hub.close();
    });

    if !serves_ztunnel {
        tracing::warn!("ztunnel is refused, since PILOT_ENABLE_AMBIENT is not true");
    }
    health.set_ready();
    tracing::info!("ready");
    advice.map_or(Ok(()), |advice| crate::offline::print(&advice))
}

fn spawn_endless(
    tasks: &mut Tasks,
    activity: &'static str,
    work: impl Future<Output = ()> + Send + 'static,
) {
    tasks.spawn(async move {
        work.await;
        anyhow!("{activity} stopped")
    });
}

fn spawn_thread(
    tasks: &mut Tasks,
    name: &'static str,
    work: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<()> {
    let (sender, ended) = oneshot::channel();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || sender.send(work()))?;
    tasks.spawn(async move {
        ended
            .await
            .ok()
            .and_then(Result::err)
            .unwrap_or_else(|| anyhow!("it panicked"))
            .context(format!("the {name} thread stopped"))
    });
    Ok(())
}

/// What to try next, for someone who has just started Mizzen on files.
fn advice(
    arguments: &Arguments,
    keys: &Keys,
    [plain, secure]: [Option<std::net::SocketAddr>; 2],
    web: Option<std::net::SocketAddr>,
) -> Option<String> {
    let Keys::Folder(folder) = keys else { return None };
    let program = std::env::args_os()
        .next()
        .map_or_else(|| "mizzen".to_owned(), |path| shell_word(path.as_ref()));
    let files: String =
        arguments.config.iter().map(|path| format!(" -f {}", shell_word(path))).collect();
    let mut advice = format!(
        "\nMizzen is serving your files, and follows edits to them. In another terminal, try:\n\n  # See what a ztunnel is sent\n  {program} render --ztunnel any-node{files}\n"
    );
    if let Some(address) = plain {
        advice += &format!(
            "\n  # Fetch it over xDS as a ztunnel would, and check it against the files\n  {program} compare --against {address}{files}\n"
        );
    }
    if let Some(address) = secure {
        let (root, state) = (shell_word(&folder.root_cert_path()), arguments.state.as_flag());
        advice += &format!(
            "\n  # Make a token for a real ztunnel, which connects to https://{address}\n  # and trusts {root}\n  {program} token NAMESPACE/ACCOUNT{state} > token\n"
        );
    }
    if let Some(address) = web {
        advice += &format!("\nOr look around at http://localhost:{}/ui\n", address.port());
    }
    Some(advice + "\nPress Ctrl-C to stop.\n\n")
}
