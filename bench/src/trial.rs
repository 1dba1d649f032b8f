//! Takes one control plane through the phases.

mod commands;
mod rig;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::rig::{Rig, Running};
use crate::mesh::ChangeKind;
use crate::meter::Meter;
use crate::options::{Contender, Phase};
use crate::report::{Comparison, Launch, Load, Measure, Report};
use crate::stage::Stage;
use crate::workload::Workload;

const CHURN_CHANGES_PER_SECOND: u32 = 20;
const CONTENDED_CHANGES: u32 = 20;

pub(crate) async fn run(
    stage: &Stage<'_>,
    contender: Contender,
    binary: &Path,
    report: &mut Report,
) -> Result<()> {
    let options = stage.options;
    let rig = Rig::new(stage, contender, binary).await?;
    let generator = Meter::of(std::process::id())?;
    let mut trial = Trial { rig, contender, report, generator };

    let mut running = trial.start(Launch::First).await?;
    trial.rig.until_quiet(&running).await?;
    let idle_cores = running.meter.idle_cores().await?;
    trial.record(Measure::IdleCpu, idle_cores * 1e3);
    for (kind, count) in options.changes() {
        trial.single(&running, idle_cores, kind, count).await?;
    }
    if options.has_phase(Phase::Churn) {
        trial.churn(&running, idle_cores, options.churn_seconds()).await?;
    }
    let memory = match options.mesh.workload {
        Workload::Small => Measure::IdleMemory,
        _ => Measure::PeakMemory(Launch::First),
    };
    trial.record(memory, mebibytes(running.meter.peak_memory()?));

    if options.has_phase(Phase::Storm) {
        trial.rig.stop(running).await?;
        running = trial.start(Launch::Storm).await?;
        trial.rig.until_quiet(&running).await?;
        trial.record(Measure::PeakMemory(Launch::Storm), mebibytes(running.meter.peak_memory()?));
    }
    // After the measurements, because serving it costs istiod memory and CPU.
    if options.compare && contender == Contender::IstiodDefault {
        trial.report.comparison = Some(compare(stage)?);
    }
    if options.has_phase(Phase::Commands) && contender == Contender::Mizzen {
        for (name, time) in commands::time(stage).await? {
            trial.record(Measure::Elapsed(name), milliseconds(time));
        }
    }
    trial.rig.stop(running).await?;
    // The target names no other peer.
    if options.has_phase(Phase::Contention)
        && matches!(contender, Contender::Mizzen | Contender::IstiodTuned)
    {
        trial.contention().await?;
    }
    trial.rig.restore_mesh().await
}

struct Trial<'a> {
    rig: Rig<'a>,
    contender: Contender,
    report: &'a mut Report,
    generator: Meter,
}

impl Trial<'_> {
    async fn start(&mut self, launch: Launch) -> Result<Running> {
        eprintln!("{}: {}", self.contender, launch.label());
        let slots = self.rig.prepare_launch(self.rig.clients())?;
        let sent_before = self.rig.ledger.lock().traffic.bytes;
        let own = self.generator.mark()?;
        let launched = Instant::now();
        let running = self.rig.launch(self.rig.clients()).await?;
        let ready = launched.elapsed();
        self.rig.until_settled(&running).await?;
        let cpu = running.meter.cpu()?;
        let own_cpu = self.generator.cpu_since(&own, 0.0)?;

        let sent = self.rig.ledger.lock().traffic.bytes - sent_before;
        let configured = self.rig.delay(launched, &slots).unwrap_or_default();
        self.record(Measure::TimeToReady(launch), ready.as_secs_f64());
        self.record(Measure::TimeToConfigured(launch), configured.as_secs_f64());
        self.record(Measure::CpuToConfigured(launch), cpu.as_secs_f64());
        self.record(Measure::SentAtLaunch(launch), mebibytes(sent));
        self.record(Measure::GeneratorCpuAtLaunch(launch), own_cpu.as_secs_f64());
        Ok(running)
    }

    async fn single(
        &mut self,
        running: &Running,
        idle_cores: f64,
        kind: ChangeKind,
        count: u32,
    ) -> Result<()> {
        let mut costs = Vec::new();
        let changes = async |rig: &mut Rig<'_>| {
            let mut delays = Vec::new();
            for _ in 0..count {
                let mark = running.meter.mark()?;
                let (written, slots) = rig.change(kind).await?;
                rig.until_quiet(running).await?;
                costs.push(running.meter.cpu_since(&mark, idle_cores)?);
                delays.extend(rig.delay(written, &slots));
            }
            Ok(delays)
        };
        let load = Load::Single(kind);
        self.measure_changes(running, idle_cores, load, count, changes).await?;
        self.record(Measure::MedianCpu(load), percentile_ms(&mut costs, 50));
        Ok(())
    }

    async fn churn(&mut self, running: &Running, idle_cores: f64, seconds: u32) -> Result<()> {
        let count = seconds * CHURN_CHANGES_PER_SECOND;
        let changes = async |rig: &mut Rig<'_>| change_pods(rig, running, count).await;
        self.measure_changes(running, idle_cores, Load::Churn, count, changes).await
    }

    /// Starts afresh, so that nothing has been built yet for the proxies of the storm.
    async fn contention(&mut self) -> Result<()> {
        eprintln!("{}: contention", self.contender);
        let clients = self.rig.clients();
        let (early, late) = clients.split_at(clients.len().div_ceil(2));
        self.rig.prepare_launch(early)?;
        let mut running = self.rig.launch(early).await?;
        self.rig.until_quiet(&running).await?;

        self.rig.ledger.lock().timed = early.len();
        self.rig.prepare_launch(late)?;
        self.rig.connect(&mut running, late);
        let delays = change_pods(&mut self.rig, &running, CONTENDED_CHANGES).await?;
        self.record_delays(Load::DuringStorm, delays);

        self.rig.ledger.lock().timed = clients.len();
        self.rig.change(ChangeKind::MeshWide).await?;
        let delays = change_pods(&mut self.rig, &running, CONTENDED_CHANGES).await?;
        self.record_delays(Load::DuringMeshWideEdit, delays);
        self.rig.stop(running).await
    }

    fn record_delays(&mut self, load: Load, mut delays: Vec<Duration>) {
        if !delays.is_empty() {
            self.record(Measure::MedianDelay(load), percentile_ms(&mut delays, 50));
            self.record(Measure::DelayP99(load), percentile_ms(&mut delays, 99));
        }
    }

    /// `changes` makes `count` changes, waits for quiet, and returns their delays.
    async fn measure_changes(
        &mut self,
        running: &Running,
        idle_cores: f64,
        load: Load,
        count: u32,
        changes: impl AsyncFnOnce(&mut Rig<'_>) -> Result<Vec<Duration>>,
    ) -> Result<()> {
        eprintln!("{}: {}, {count} changes", self.contender, load.label());
        let before = self.rig.ledger.lock().traffic;
        let (mark, own) = (running.meter.mark()?, self.generator.mark()?);
        let delays = changes(&mut self.rig).await?;
        let cpu = running.meter.cpu_since(&mark, idle_cores)?;
        let own_cpu = self.generator.cpu_since(&own, 0.0)?;
        let after = self.rig.ledger.lock().traffic;

        self.record(Measure::MeanCpu(load), milliseconds(cpu / count));
        if delays.is_empty() {
            let resources = (after.resources - before.resources) as f64;
            self.record(Measure::ResourcesSent(load), resources / f64::from(count));
        } else {
            self.record_delays(load, delays);
            let kibibytes = (after.bytes - before.bytes) as f64 / 1024.0;
            self.record(Measure::Sent(load), kibibytes / f64::from(count));
        }
        self.record(Measure::GeneratorCpu(load), milliseconds(own_cpu / count));
        Ok(())
    }

    fn record(&mut self, measure: Measure, value: f64) {
        eprintln!("    {}: {value:.2}", measure.label());
        self.report.record(self.contender, measure, value);
    }
}

/// Makes them at the pace of churn, waits for quiet, and returns their delays.
async fn change_pods(rig: &mut Rig<'_>, running: &Running, count: u32) -> Result<Vec<Duration>> {
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / CHURN_CHANGES_PER_SECOND);
    let mut made = Vec::new();
    for _ in 0..count {
        ticks.tick().await;
        made.push(rig.change(ChangeKind::Pod).await?);
    }
    rig.until_quiet(running).await?;
    Ok(made.iter().filter_map(|(written, slots)| rig.delay(*written, slots)).collect())
}

fn compare(stage: &Stage<'_>) -> Result<Comparison> {
    eprintln!("comparing Mizzen's output with istiod's");
    let output = commands::compare(stage).output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ok(Comparison { exit_code: output.status.code(), printed })
}

/// By nearest rank, so the 99th of up to a hundred values is the worst.
fn percentile_ms(values: &mut [Duration], percent: usize) -> f64 {
    values.sort();
    milliseconds(values[(values.len() * percent).div_ceil(100) - 1])
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
