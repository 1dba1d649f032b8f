//! Measures node agents in turn, as each puts a node's pods in the ambient mesh.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use mizzen_testbed::cni::{Machine, Sandbox, Site, StandIn};
use mizzen_testbed::{Bed, Process, wait};
use serde_json::json;

use crate::meter::Meter;

const LONGEST_ENROLMENT: Duration = Duration::from_secs(600);

#[derive(Args)]
pub(crate) struct Options {
    #[arg(long, default_value = "target/release/mizzen")]
    mizzen: PathBuf,
    /// istio-cni's agent, `install-cni`, with the plugin `istio-cni` beside it.
    #[arg(long, env = "MIZZEN_ISTIO_CNI")]
    istio_cni: Option<PathBuf>,
    /// A Linux bridge takes at most 1,023.
    #[arg(long, default_value_t = 250, value_parser = value_parser!(u16).range(1..=1000))]
    pods: u16,
    /// Labels the namespace of pods that already run, where the default starts pods one by one.
    #[arg(long)]
    by_label: bool,
}

struct Figures {
    time_per_pod: Duration,
    memory: u64,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &[]).await?;
        let machine = site.add_machine(1, false).await?;
        let agent = site.start_agent(&machine, &options.mizzen).await?;
        let ours = measure(&site, &machine, agent, options).await.context("measuring Mizzen")?;

        println!(
            "| Agent | Time for each of {} pods | Peak memory | Mizzen's share |",
            options.pods
        );
        println!("|---|---|---|---|");
        print_row("Mizzen", &ours, "");
        let Some(binary) = &options.istio_cni else { return Ok(()) };
        for (number, name, uses_nftables) in
            [(2, "istio-cni, iptables", false), (3, "istio-cni, nftables", true)]
        {
            let machine = site.add_machine(number, false).await?;
            let agent = site.start_istio_cni(&machine, binary, uses_nftables).await?;
            let theirs = measure(&site, &machine, agent, options).await;
            let theirs = theirs.with_context(|| format!("measuring {name}"))?;
            let time = ours.time_per_pod.div_duration_f64(theirs.time_per_pod);
            let memory = ours.memory as f64 / theirs.memory as f64;
            print_row(name, &theirs, &format!("{time:.2} of the time, {memory:.2} of the memory"));
        }
        Ok(())
    })
}

fn print_row(name: &str, figures: &Figures, share: &str) {
    let (time, memory) = (figures.time_per_pod.as_secs_f64() * 1e3, figures.memory as f64 / 1e6);
    println!("| {name} | {time:.1} ms | {memory:.1} MB | {share} |");
}

/// ztunnel's place is taken by a stand-in that accepts each pod at once. The bridge plugin is not timed.
async fn measure(
    site: &Site<'_>,
    machine: &Machine,
    agent: Process,
    options: &Options,
) -> Result<Figures> {
    let (cluster, meter) = (&site.cluster, Meter::of(agent.id())?);
    let ztunnel = StandIn::start(machine.ztunnel_socket(), false).await?;
    let namespace = cluster.create_namespace(&machine.name).await?;
    let label = "metadata: {labels: {istio.io/dataplane-mode: ambient}}";
    if !options.by_label {
        cluster.patch(&namespace, label).await?;
    }

    let [bridge, plugin] = &machine.plugins()?[..] else { anyhow::bail!("no plugin was added") };
    let (mut sandboxes, mut spent) = (Vec::new(), Duration::ZERO);
    for number in 0..options.pods {
        let metadata = json!({"namespace": machine.name, "name": format!("pod-{number}")});
        let mut sandbox = machine.create(cluster, json!({"metadata": metadata})).await?;
        machine.call("ADD", bridge.clone(), &mut sandbox).await?;
        if !options.by_label {
            let started = Instant::now();
            machine.call("ADD", plugin.clone(), &mut sandbox).await?;
            spent += started.elapsed();
        }
        machine.report_running(cluster, &sandbox).await?;
        sandboxes.push(sandbox);
    }
    if options.by_label {
        meter.until_quiet().await?;
        let started = Instant::now();
        cluster.patch(&namespace, label).await?;
        let has_all = async || {
            ensure!(ztunnel.pods().len() == sandboxes.len(), "it has {}", ztunnel.pods().len());
            Ok(())
        };
        wait::until_within(LONGEST_ENROLMENT, "ztunnel to have every pod", has_all).await?;
        until_annotated(site, &machine.name, &sandboxes).await?;
        spent = started.elapsed();
    }
    until_annotated(site, &machine.name, &sandboxes).await?;
    ensure!(ztunnel.pods().len() == sandboxes.len(), "ztunnel lacks some pods");
    Ok(Figures { time_per_pod: spent / u32::from(options.pods), memory: meter.peak_memory()? })
}

async fn until_annotated(site: &Site<'_>, namespace: &str, sandboxes: &[Sandbox]) -> Result<()> {
    let path = format!("/api/v1/namespaces/{namespace}/pods?resourceVersion=0");
    wait::until("every pod to be annotated", async || {
        let request = http::Request::get(&path).body(Vec::new())?;
        let list = site.cluster.client().request_text(request).await?;
        let count = list.matches(r#""ambient.istio.io/redirection":"enabled""#).count();
        ensure!(count == sandboxes.len(), "{count} are");
        Ok(())
    })
    .await
}
