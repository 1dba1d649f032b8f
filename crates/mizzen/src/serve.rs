//! `mizzen serve`: sources, the pipeline and the servers, wired together.

mod admission;
mod advice;
mod allocator;
mod arguments;
mod arrivals;
mod backlog;
mod cork;
mod debug;
mod engine;
mod entrance;
mod first_attempts;
mod gateway_hosts;
mod grpc;
mod health;
mod http2;
mod injector_files;
mod istiod_flags;
mod listen;
mod lobby;
mod metrics;
mod options;
mod quota;
mod rejections;
mod remotes;
mod secrets;
mod security;
mod shards;
mod socket;
mod sources;
mod tasks;
mod tls;
mod token_keys;
mod webhooks;
mod writers;

use std::sync::Arc;

use anyhow::{Result, bail};
use mizzen_control::events::Recorder;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::admission::Admission;
use self::allocator::Frugality;
pub(crate) use self::arguments::Arguments;
use self::debug::{DebugPages, WebPage};
use self::engine::Engine;
use self::entrance::Entrance;
use self::grpc::Grpc;
use self::health::Health;
use self::listen::Ports;
use self::options::Options;
use self::secrets::SecretService;
use self::security::Security;
use self::shards::Shards;
use self::sources::LoadedFiles;
use self::tasks::{Tasks, first_failure, spawn_endless};
use self::webhooks::Webhooks;
use self::writers::Writers;
use crate::{Outcome, output};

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
    let mut tasks = Tasks::new();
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

async fn start(
    arguments: &Arguments,
    tasks: &mut Tasks,
    stopping: &CancellationToken,
    connections: &TaskTracker,
) -> Result<()> {
    let settings = arguments.settings()?;
    let options = Options::read(arguments, &settings)?;
    let fetcher = crate::token_keys::fetcher()?;
    let ports = Ports::reserve(arguments, arguments.serves_files())?;

    let loaded = LoadedFiles::load(arguments, &settings.installation)?;
    let frugality = Frugality::begin();
    let mut registry = Registry::with_prefix("mizzen");
    let (engine, hub) =
        Engine::start(&settings, options.sends_roots, loaded.local(), &mut registry, tasks)?;
    let (sources, synced) = sources::start(arguments, loaded, &engine, tasks).await?;
    let health = Arc::new(Health::new(
        options.health,
        registry,
        engine.clone(),
        hub.clone(),
        stopping.clone(),
    ));
    remotes::register_metrics(&sources.remotes, &mut health.istiod_registry.lock());
    let monitoring = ports.monitoring.as_ref().map(|port| port.address);
    for port in [ports.http, ports.monitoring].into_iter().flatten() {
        tasks.spawn(health.clone().serve(port.listen()?));
    }

    tokio::select! {
        () = synced => {}
        failure = first_failure(tasks) => return failure,
    }
    token_keys::start(fetcher, &engine, tasks).await;
    gateway_hosts::start(&engine, tasks).await;
    let secrets = SecretService::start(&sources, &engine, tasks).await;
    let security =
        Security::start(arguments, options.security, &sources, &engine, &health, tasks).await?;
    let (mut machines, mut recorder) = (None, None);
    if let (Some(client), Some(options)) = (sources.client(), &options.writers) {
        let mut writers = Writers {
            client,
            options,
            settings: &settings,
            injector: &engine.injector,
            remotes: &sources.remotes,
            tasks,
            stopping,
            unfinished: connections,
        };
        machines = writers.register_machines(&engine.desired, &mut health.istiod_registry.lock());
        writers.start(&engine.desired, &security);
        recorder = Some(Recorder::new(client.clone(), writers::identity()));
    }
    let tracer = rejections::Tracer::new(
        engine.clone(),
        recorder,
        settings.installation.cluster.clone(),
        &mut health.registry.lock(),
    );
    spawn_endless(tasks, "the tracing of rejections", tracer.follow(hub.rejections()));
    drop(frugality);
    let shards = Shards::start(tasks, connections.clone())?;
    let webhooks = Webhooks::new(
        options.injects,
        engine.injector.clone(),
        security.webhook_tls.clone(),
        &mut health.istiod_registry.lock(),
        stopping.clone(),
    );
    if let Some(port) = ports.webhooks {
        tasks.spawn(webhooks.serve(port.listen()?, shards.clone()));
    }
    let (store, remotes) = (sources.store(), sources.remotes.clone());
    let debug = Arc::new(DebugPages::new(&settings, engine.clone(), hub.clone(), store, remotes));
    let web = WebPage::new(debug.clone(), sources.files.clone());
    health.serve_debug(debug.clone(), web, security.authenticator.clone());
    let grpc = Arc::new(Grpc {
        hub: hub.clone(),
        admission: Admission {
            engine: engine.clone(),
            serves_ztunnel: settings.serves_node_proxies,
            serves_waypoints: settings.ambient,
            serves_remote_ambient: settings.ambient_multi_network && !settings.allow_waypoints,
            residence: remotes::Residence {
                local: settings.installation.cluster.clone(),
                aliases: arguments.aliases(),
            },
            debug,
            secrets,
            machines,
        },
        max_age: arguments.max_connection_age(),
        keepalive: arguments.keepalive(),
        stopping: stopping.clone(),
        shards,
        entrance: Entrance::default(),
        quota: Arc::default(),
    });
    let addresses = advice::Addresses {
        plain: ports.plain.as_ref().map(|port| port.address),
        secure: ports.secure.as_ref().map(|port| port.address),
        web: monitoring.filter(|_| health.serves_debug()),
    };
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

    if !settings.serves_node_proxies {
        tracing::warn!("ztunnel is refused, since PILOT_ENABLE_AMBIENT is not true");
    }
    health.set_ready();
    tracing::info!("ready");
    let Some(folder) = sources.state_folder() else { return Ok(()) };
    output::print(&advice::text(arguments, folder, addresses))
}
