//! The command line.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::mesh::{ChangeKind, Mesh, Shape};
use crate::workload::Workload;
use crate::{export, floor, requests};

/// Measures control planes in turn, against one API server and one generated mesh.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: RunOptions,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Writes the mesh as files.
    Mesh {
        /// A new or empty folder.
        #[arg(long)]
        out: PathBuf,
        #[arg(long, value_enum, default_value = "yaml")]
        format: export::Format,
        #[command(flatten)]
        mesh: MeshOptions,
    },
    /// Measures how many requests a second of CPU answers.
    Requests(requests::Options),
    /// Measures how Mizzen's costs grow with ten times the mesh.
    Growth(crate::growth::Options),
    /// Keeps Mizzen under churn, and checks its memory and what it ends up serving.
    Soak(crate::soak::Options),
    /// Measures node agents as they enrol pods.
    Node(crate::node::Options),
    /// Draws the ratios in some runs' JSON results, as SVG.
    Chart {
        #[arg(required = true)]
        results: Vec<PathBuf>,
    },
    /// The floor, which a run starts as it would a control plane.
    #[command(name = "discovery", hide = true)]
    Floor(floor::Options),
}

#[derive(Args)]
pub(crate) struct RunOptions {
    /// The istiod binary to measure beside Mizzen.
    #[arg(long, env = "MIZZEN_ISTIOD")]
    istiod: Option<PathBuf>,
    #[arg(long, default_value = "target/release/mizzen")]
    pub mizzen: PathBuf,
    /// Measures only these.
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Start-up is always measured. The default depends on the workload.
    #[arg(long, value_enum, value_delimiter = ',')]
    phases: Vec<Phase>,
    /// Makes only these kinds of single change.
    #[arg(long, value_enum, value_delimiter = ',')]
    changes: Vec<ChangeKind>,
    /// How many single changes: of each kind, or of one, as in `10,route-edit=2`. The last wins.
    #[arg(long, value_delimiter = ',', value_parser = parse_samples)]
    samples: Vec<(Option<ChangeKind>, u32)>,
    #[arg(long, value_parser = value_parser!(u32).range(1..=3600))]
    churn_seconds: Option<u32>,
    /// Adds so many proxies that subscribe and then never read.
    #[arg(long, default_value_t = 0)]
    pub stalled: usize,
    /// How long proxies may hold wrong content before the run fails.
    #[arg(long, default_value_t = 420)]
    pub patience_seconds: u32,
    /// Ends each control plane with SIGTERM and not SIGKILL, so that an instrumented one saves its profile.
    #[arg(long)]
    pub graceful: bool,
    /// Runs `mizzen compare` against default istiod once it has been measured.
    #[arg(long)]
    pub compare: bool,
    /// Also writes the results to this file.
    #[arg(long)]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub mesh: MeshOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Mesh")]
pub(crate) struct MeshOptions {
    #[arg(long, value_enum, default_value = "ambient")]
    pub workload: Workload,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Multiplies every count of the workload that is not given below.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Spreads an ambient mesh's nodes, pods and ztunnels over so many API servers.
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=4))]
    clusters: u8,
    #[arg(long)]
    namespaces: Option<usize>,
    #[arg(long)]
    services: Option<usize>,
    #[arg(long)]
    pods: Option<usize>,
    /// In an ambient mesh, each has a ztunnel.
    #[arg(long)]
    nodes: Option<usize>,
    #[arg(long)]
    policies: Option<usize>,
    /// How uneven namespaces and services are in size, from 1 for even.
    #[arg(long)]
    skew: Option<f64>,
    /// Adds a mesh-wide EnvoyFilter and Telemetry.
    #[arg(long)]
    extensions: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Phase {
    /// From launch to every proxy configured.
    Start,
    /// Changes one at a time, each after the control plane has gone quiet.
    Single,
    /// A steady stream of pod changes.
    Churn,
    /// A restart with every proxy waiting.
    Storm,
    /// Pod changes while half of the proxies connect, and then during a mesh-wide edit.
    Contention,
    /// Mizzen's commands and HTTP pages, each on its own.
    Commands,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Contender {
    IstiodDefault,
    IstiodTuned,
    Mizzen,
    Floor,
}

impl fmt::Display for Contender {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::IstiodDefault => "default istiod",
            Self::IstiodTuned => "tuned istiod",
            Self::Mizzen => "Mizzen",
            Self::Floor => "floor",
        })
    }
}

impl RunOptions {
    /// Each contender with its binary, checked before any time goes into a cluster.
    pub(crate) fn contenders(&self) -> Result<Vec<(Contender, PathBuf)>> {
        let chosen: &[_] = match (&self.only[..], &self.istiod) {
            ([], Some(_)) => Contender::value_variants(),
            ([], None) => &[Contender::Mizzen, Contender::Floor],
            (only, _) => only,
        };
        ensure!(
            self.mesh.clusters == 1 || !self.has_phase(Phase::Commands),
            "commands are timed on one cluster only"
        );
        if self.compare {
            ensure!(chosen.contains(&Contender::IstiodDefault), "--compare needs default istiod");
            self.binary(Contender::Mizzen)?;
        }
        chosen.iter().map(|&contender| Ok((contender, self.binary(contender)?))).collect()
    }

    fn binary(&self, contender: Contender) -> Result<PathBuf> {
        let path = match contender {
            Contender::Mizzen => self.mizzen.clone(),
            Contender::Floor => std::env::current_exe()?,
            _ => self.istiod.clone().context("name istiod's binary with --istiod")?,
        };
        path.canonicalize()
            .with_context(|| format!("no binary for {contender} at {}", path.display()))
    }

    pub(crate) fn has_phase(&self, phase: Phase) -> bool {
        let phases =
            if self.phases.is_empty() { self.mesh.workload.phases() } else { &self.phases };
        phases.contains(&phase)
    }

    /// The kinds of single change to make, and how many of each.
    pub(crate) fn changes(&self) -> Vec<(ChangeKind, u32)> {
        let workload = self.mesh.workload;
        let kinds = if self.changes.is_empty() { workload.changes() } else { &self.changes };
        let counted = kinds.iter().filter(|_| self.has_phase(Phase::Single)).map(|&kind| {
            let given = self.samples.iter().rfind(|(of, _)| of.is_none_or(|of| of == kind));
            (kind, given.map_or(workload.samples(kind), |&(_, count)| count))
        });
        counted.collect()
    }

    /// Zero without that phase.
    pub(crate) fn churn_seconds(&self) -> u32 {
        let seconds = self.churn_seconds.unwrap_or(self.mesh.workload.churn_seconds());
        if self.has_phase(Phase::Churn) { seconds } else { 0 }
    }
}

fn parse_samples(text: &str) -> Result<(Option<ChangeKind>, u32), String> {
    let (kind, count) = match text.split_once('=') {
        Some((kind, count)) => (Some(ChangeKind::from_str(kind, false)?), count),
        None => (None, text),
    };
    Ok((kind, count.parse::<NonZeroU32>().map_err(|error| error.to_string())?.get()))
}

impl MeshOptions {
    pub(crate) fn shape(&self) -> Shape {
        let full = self.workload.shape();
        let count = |given: Option<usize>, full: usize| {
            given.unwrap_or((full as f64 * self.scale).ceil() as usize)
        };
        Shape {
            clusters: self.clusters.into(),
            namespaces: count(self.namespaces, full.namespaces),
            services: count(self.services, full.services),
            pods: count(self.pods, full.pods),
            sidecars: count(None, full.sidecars),
            scoped: full.scoped,
            extended: self.extensions,
            has_gateway: full.has_gateway,
            nodes: count(self.nodes, full.nodes),
            policies: count(self.policies, full.policies),
            skew: self.skew.unwrap_or(full.skew),
        }
    }

    pub(crate) fn generate(&self) -> Result<Mesh> {
        Mesh::generate(self.shape(), self.seed)
    }
}
