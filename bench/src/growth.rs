//! How Mizzen's costs grow with an ambient mesh. It reads files, since an API server that holds
//! 200,000 pods takes more of the machine than all else together.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, ControlPlane, Program, wait};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tokio::task::JoinSet;

use crate::mesh::{ChangeKind, Mesh, Shape, Subject, cluster_id};
use crate::meter::Meter;
use crate::options::MeshOptions;
use crate::proxy::{Client, Ledger, ProxyKind, Ztunnel};
use crate::{authority, manifest};

const FACTOR: usize = 10;
const POD_CHANGES: usize = 15;
const OBJECTS_IN_A_FILE: usize = 5000;
/// Each measure, and how many times it may grow.
const MEASURES: [(&str, f64); 4] = [
    ("One pod: CPU, ms", 2.0),
    ("Peak memory, MiB", 12.0),
    ("Start to configured, s", 12.0),
    ("The same in CPU, s", 12.0),
];

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value = "target/release/mizzen")]
    mizzen: PathBuf,
    /// How often to start on each mesh. The median counts.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,
    #[command(flatten)]
    mesh: MeshOptions,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let small = options.mesh.shape();
    let is_ambient = small.sidecars == 0 && !small.has_gateway;
    ensure!(is_ambient && small.clusters == 1, "growth is of the ambient workload in one cluster");
    let large = Shape {
        namespaces: small.namespaces * FACTOR,
        services: small.services * FACTOR,
        pods: small.pods * FACTOR,
        policies: small.policies * FACTOR,
        ..small
    };
    let of = |shape| {
        let mesh = Mesh::generate(shape, options.mesh.seed)?;
        Bed::run(async |bed| medians(bed, options, &mesh).await)
    };
    let (before, after) = (of(small)?, of(large)?);
    println!("| | {} pods | {} pods | Times | Target |", small.pods, large.pods);
    println!("|---|---|---|---|---|");
    for ((name, limit), (before, after)) in MEASURES.iter().zip(before.iter().zip(after)) {
        let times = after / before;
        let verdict = if times <= *limit { "met" } else { "missed" };
        println!("| {name} | {before:.1} | {after:.1} | {times:.1} | {limit}: {verdict} |");
    }
    Ok(())
}

async fn medians(bed: &Bed, options: &Options, mesh: &Mesh) -> Result<[f64; 4]> {
    let (folder, state) = (bed.path("mesh"), bed.path("state"));
    fs::create_dir(&folder)?;
    let launch = ControlPlane::on_files(&options.mizzen, &folder, &state);
    // Making the root is no part of a start.
    launch.start(bed).await?.terminate().await?;
    let clients = clients(&options.mizzen, &state, mesh)?;

    eprintln!("writing {} objects", mesh.subjects().count());
    let mut changed = mesh.clone();
    let changes = (0..POD_CHANGES).map(|_| changed.change(ChangeKind::Pod));
    let changing = BTreeSet::from_iter(changes.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    let lasting = Vec::from_iter(mesh.subjects().filter(|it| !changing.contains(it)));
    for (number, subjects) in lasting.chunks(OBJECTS_IN_A_FILE).enumerate() {
        write(&folder.join(format!("{number}.json")), mesh, subjects)?;
    }

    let mut runs = Vec::new();
    for _ in 0..options.repeats {
        changing.iter().try_for_each(|&subject| write_alone(&folder, mesh, subject))?;
        let mut ledger = Ledger::new(&Ztunnel, clients.len());
        ledger.expect(mesh, mesh.subjects());
        clients.iter().for_each(|client| ledger.doubt(client.index));
        let (launched, ledger) = (Instant::now(), Arc::new(Mutex::new(ledger)));
        let mut plane = launch.start(bed).await?;
        let mut proxies =
            JoinSet::from_iter(clients.iter().map(|client| client.clone().run(ledger.clone())));
        let meter = Meter::of(plane.process.id())?;
        until_settled(&ledger).await?;
        let (time, cpu) = (launched.elapsed(), meter.cpu()?);
        let pod = pod_cost(&folder, mesh.clone(), &ledger, &meter).await?;
        let memory = meter.peak_memory()? as f64 / f64::from(1 << 20);
        let figures = [pod.as_secs_f64() * 1e3, memory, time.as_secs_f64(), cpu.as_secs_f64()];
        for ((name, _), figure) in MEASURES.iter().zip(figures) {
            eprintln!("    {name}: {figure:.2}");
        }
        runs.push(figures);
        proxies.shutdown().await;
        plane.process.kill();
    }
    Ok(std::array::from_fn(|measure| {
        runs.sort_by(|left, right| left[measure].total_cmp(&right[measure]));
        runs[runs.len() / 2][measure]
    }))
}

fn clients(mizzen: &Path, state: &Path, mesh: &Mesh) -> Result<Vec<Client>> {
    let tls = authority::trusting(CertificateDer::from_pem_file(state.join("root-cert.pem"))?)?;
    let clients = Ztunnel.pods(mesh).into_iter().enumerate().map(|(index, pod)| {
        let app = &mesh.apps[pod.app];
        let minting = Program::new(mizzen)
            .args(["token", &format!("{}/{}", app.namespace, app.name)])
            .flag("--pod", &pod.name)
            .flag("--state-dir", state);
        let (node, token) = (Ztunnel.node(mesh, pod), minting.stdout()?);
        Ok(Client {
            index,
            kind: &Ztunnel,
            node,
            cluster: cluster_id(0),
            token,
            tls: tls.clone().into(),
        })
    });
    clients.collect()
}

async fn pod_cost(
    folder: &Path,
    mut mesh: Mesh,
    ledger: &Mutex<Ledger>,
    meter: &Meter,
) -> Result<Duration> {
    meter.until_quiet().await?;
    let (idle_cores, mut costs) = (meter.idle_cores().await?, Vec::new());
    for _ in 0..POD_CHANGES {
        let subjects = mesh.change(ChangeKind::Pod)?;
        ledger.lock().expect(&mesh, subjects.clone());
        let mark = meter.mark()?;
        subjects.into_iter().try_for_each(|subject| write_alone(folder, &mesh, subject))?;
        until_settled(ledger).await?;
        meter.until_quiet().await?;
        costs.push(meter.cpu_since(&mark, idle_cores)?);
    }
    costs.sort();
    Ok(costs[costs.len() / 2])
}

async fn until_settled(ledger: &Mutex<Ledger>) -> Result<()> {
    let probe = async || {
        ensure!(ledger.lock().is_settled());
        Ok(())
    };
    let settled = wait::until_within(wait::START_UP, "the proxies", probe).await;
    settled.map_err(|error| error.context(ledger.lock().complaint()))
}

/// An object that changes has a file of its own, so that an edit is as small as a watch's event.
fn write_alone(folder: &Path, mesh: &Mesh, subject: Subject) -> Result<()> {
    let subjects = Vec::from_iter(mesh.has(subject).then_some(subject));
    write(&folder.join(format!("{subject:?}.json")), mesh, &subjects)
}

fn write(path: &Path, mesh: &Mesh, subjects: &[Subject]) -> Result<()> {
    let objects = subjects.iter().map(|&subject| manifest::object(mesh, subject, 0));
    let items = Vec::from_iter(objects.map(manifest::as_saved));
    Ok(fs::write(path, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?)
}
