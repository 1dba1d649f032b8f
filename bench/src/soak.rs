//! Keeps one Mizzen under churn for a long time. Its memory must level off, and what its proxies end
//! up with must be what a fresh start serves.

mod district;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use mizzen_testbed::http::metric;
use mizzen_testbed::{Bed, Cluster, ControlPlane, Crds, wait};
use mizzen_wire::json;
use tokio::time::{Instant, MissedTickBehavior, interval};
use tokio_rustls::TlsConnector;

use self::district::District;
use crate::authority::Authority;
use crate::mesh::{Mesh, Shape, Turnover};
use crate::meter::Meter;
use crate::proxy::{Holdings, Keeper};
use crate::workload::Workload;

const MINUTE: Duration = Duration::from_secs(60);
/// Most caches and histories have filled by then.
const BASELINE_MINUTE: usize = 10;
const MOST_GROWTH: f64 = 0.1;
/// Longer than any change is paced or held.
const QUIET: Duration = Duration::from_secs(6);
const SIDECARS: usize = 0;
const AMBIENT: usize = 1;

/// In which district, and what. With nothing, a proxy reconnects.
const CYCLE: [(usize, Option<Turnover>); 20] = {
    const AMBIENT_POD: (usize, Option<Turnover>) = (AMBIENT, Some(Turnover::Pod));
    let mut cycle = [AMBIENT_POD; 20];
    cycle[1] = (SIDECARS, Some(Turnover::Pod));
    cycle[3] = (SIDECARS, Some(Turnover::Policy));
    cycle[5] = (SIDECARS, None);
    cycle[7] = (SIDECARS, Some(Turnover::Route));
    cycle[9] = (AMBIENT, Some(Turnover::Policy));
    cycle[11] = (SIDECARS, Some(Turnover::Pod));
    cycle[13] = (SIDECARS, Some(Turnover::Service));
    cycle[15] = (AMBIENT, None);
    cycle[17] = (AMBIENT, Some(Turnover::Service));
    cycle
};

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u16).range(1..))]
    minutes: u16,
    /// Changes and reconnections a second.
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// The size of each half of the mesh, as a part of the workloads `sidecar` and `ambient`.
    #[arg(long, default_value_t = 0.1)]
    scale: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value = "target/release/mizzen")]
    mizzen: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let binary = options.mizzen.canonicalize();
    let binary = binary.with_context(|| format!("no binary at {}", options.mizzen.display()))?;
    let sidecars = options.generate(Workload::Sidecar, 0)?;
    let ambient = options.generate(Workload::Ambient, 1)?.moved_aside("ambient-");
    Bed::run(async |bed| {
        eprintln!("starting etcd and the API server");
        let (cluster, authority) = (Cluster::start(bed).await?, Authority::generate()?);
        cluster.install_crds(Crds::best()).await?;
        cluster.apply_object(authority.secret()).await?;
        let tls = TlsConnector::from(authority.client_config()?);
        let mut districts = [
            District::load(&cluster, sidecars, Workload::Sidecar.proxy_kind(), tls.clone()).await?,
            District::load(&cluster, ambient, Workload::Ambient.proxy_kind(), tls).await?,
        ];
        let launch = ControlPlane::discovery(binary, &cluster);
        let plane = launch.start(bed).await?;
        for district in &mut districts {
            district.connect().await?;
        }
        let [sidecars, ztunnels] = districts.each_ref().map(|it| it.keepers.len());
        println!("{sidecars} sidecars, {ztunnels} ztunnels, {} changes a second\n", options.rate);
        let memory = churn(options, &mut districts, &plane).await?;

        let mut keepers = Vec::new();
        for district in &mut districts {
            district.until_cached().await?;
            keepers.append(&mut district.keepers);
        }
        until_settled(&keepers).await?;
        let (clients, soaked): (Vec<_>, Vec<_>) =
            keepers.into_iter().map(Keeper::into_parts).unzip();
        plane.terminate().await?;
        let _fresh = launch.start(bed).await?;
        let keepers = Vec::from_iter(clients.into_iter().map(Keeper::connect));
        until_settled(&keepers).await?;
        let (sameness, level) = (compare(&soaked, keepers), judge(&memory));
        sameness.and(level)
    })
}

impl Options {
    fn generate(&self, workload: Workload, seed_offset: u64) -> Result<Mesh> {
        let (full, part) = (workload.shape(), |count| (count as f64 * self.scale).ceil() as usize);
        let shape = Shape {
            namespaces: part(full.namespaces),
            services: part(full.services),
            pods: part(full.pods),
            sidecars: part(full.sidecars),
            nodes: part(full.nodes),
            policies: part(full.policies),
            ..full
        };
        Mesh::generate(shape, self.seed.wrapping_add(seed_offset))
    }
}

/// Prints a row for each minute, and returns the median memory of each in MiB.
async fn churn(
    options: &Options,
    districts: &mut [District<'_>; 2],
    plane: &ControlPlane,
) -> Result<Vec<f64>> {
    let (meter, mut random) =
        (Meter::of(plane.process.id())?, fastrand::Rng::with_seed(options.seed));
    let mut ticks = interval(Duration::from_secs(1) / options.rate);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (began, mut serial, mut medians) = (Instant::now(), 0, Vec::new());
    println!(
        "| Minute | Changes | Memory, MiB | CPU, % of a core | Entries in the graph | Streams lost |"
    );
    println!("|---|---|---|---|---|---|");
    for minute in 1..=u32::from(options.minutes) {
        let (mark, mut samples, mut lost) = (meter.mark()?, Vec::new(), Vec::new());
        while samples.is_empty() || ticks.tick().await < began + MINUTE * minute {
            let (district, what) = CYCLE[serial as usize % CYCLE.len()];
            serial += 1;
            let district = &mut districts[district];
            lost.extend(district.keepers.iter().flat_map(Keeper::take_failures));
            match what {
                Some(what) => district.turn_over(what, serial).await?,
                None => {
                    let chosen = random.usize(..district.keepers.len());
                    district.keepers[chosen].reconnect();
                }
            }
            samples.push(meter.memory()?);
        }
        samples.sort_unstable();
        let memory = samples[samples.len() / 2] as f64 / f64::from(1 << 20);
        let cpu = 100.0 * meter.cpu_since(&mark, 0.0)?.div_duration_f64(MINUTE);
        let entries = metric(&plane.metrics().await?, "mizzen_collection_entries", &[]);
        println!("| {minute} | {serial} | {memory:.1} | {cpu:.1} | {entries} | {} |", lost.len());
        lost.first().inspect(|reason| eprintln!("warning: a stream was lost: {reason}"));
        medians.push(memory);
    }
    println!();
    Ok(medians)
}

async fn until_settled(keepers: &[Keeper]) -> Result<()> {
    wait::until_within(wait::START_UP, "the proxies to settle", async || {
        let Some(late) = keepers.iter().find(|it| !it.is_settled(QUIET)) else { return Ok(()) };
        anyhow::bail!("{} has not; its failures: {:?}", late.name(), late.take_failures())
    })
    .await
}

fn compare(soaked: &[Holdings], fresh: Vec<Keeper>) -> Result<()> {
    let (mut resources, mut differences) = (0, Vec::new());
    for (soaked, (client, fresh)) in soaked.iter().zip(fresh.into_iter().map(Keeper::into_parts)) {
        resources += fresh.len();
        let keys = fresh.keys().chain(soaked.keys().filter(|key| !fresh.contains_key(key)));
        let differing = keys.filter(|key| soaked.get(key) != fresh.get(key));
        differences.extend(differing.map(|key @ (type_url, name)| {
            let [soaked, fresh] = [soaked, &fresh].map(|holdings| match holdings.get(key) {
                Some(held) => json::from_encoded(type_url, &held.body)
                    .map_or_else(|error| error.to_string(), |json| json.to_string()),
                None => "nothing".into(),
            });
            format!(
                "{name} in {}\n  soaked: {soaked:.2000}\n  fresh: {fresh:.2000}",
                client.node.id
            )
        }));
    }
    let (count, proxies) = (differences.len(), soaked.len());
    println!("Of {resources} resources in {proxies} proxies, {count} differ from a fresh start's.");
    ensure!(differences.is_empty(), "these differ:\n{}", differences[..count.min(5)].join("\n"));
    Ok(())
}

fn judge(memory: &[f64]) -> Result<()> {
    let Some([baseline, .., last]) = memory.get(BASELINE_MINUTE - 1..) else {
        println!("Memory is judged against minute {BASELINE_MINUTE}, so this run is too short.");
        return Ok(());
    };
    let growth = last / baseline - 1.0;
    println!("Memory changed by {:+.1}% after minute {BASELINE_MINUTE}.", 100.0 * growth);
    ensure!(growth <= MOST_GROWTH, "memory grew from {baseline:.1} to {last:.1} MiB");
    Ok(())
}
