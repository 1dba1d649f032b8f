//! The figures of a run, as Markdown and as JSON.

mod measure;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::measure::{Launch, Load, Measure};
use crate::mesh::Shape;
use crate::meter;
use crate::options::{Contender, RunOptions};
use crate::workload::Workload;

const COMPARISON_LINES_SHOWN: usize = 30;

pub(crate) struct Report {
    setting: Setting,
    figures: IndexMap<Measure, BTreeMap<Contender, f64>>,
    pub comparison: Option<Comparison>,
}

#[derive(Serialize)]
struct Setting {
    workload: Workload,
    seed: u64,
    shape: Shape,
    samples: Vec<(&'static str, u32)>,
    churn_seconds: u32,
    stalled: usize,
    hardware: String,
}

/// The outcome of `mizzen compare`.
#[derive(Serialize)]
pub(crate) struct Comparison {
    pub exit_code: Option<i32>,
    pub printed: String,
}

#[derive(Serialize)]
struct Row<'a> {
    measure: String,
    figures: &'a BTreeMap<Contender, f64>,
    /// Mizzen's figure over each other one.
    ratios: BTreeMap<Contender, f64>,
    target: Option<String>,
    verdict: Option<&'static str>,
}

impl Report {
    pub(crate) fn new(options: &RunOptions) -> Result<Self> {
        let setting = Setting {
            workload: options.mesh.workload,
            seed: options.mesh.seed,
            shape: options.mesh.shape(),
            samples: options.changes().iter().map(|&(kind, count)| (kind.label(), count)).collect(),
            churn_seconds: options.churn_seconds(),
            stalled: options.stalled,
            hardware: hardware()?,
        };
        Ok(Self { setting, figures: IndexMap::new(), comparison: None })
    }

    pub(crate) fn record(&mut self, contender: Contender, measure: Measure, value: f64) {
        self.figures.entry(measure).or_default().insert(contender, value);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.figures.is_empty()
    }

    pub(crate) fn json(&self) -> Value {
        let rows: Vec<_> = self.rows().collect();
        json!({"setting": self.setting, "results": rows, "comparison": self.comparison})
    }

    pub(crate) fn markdown(&self) -> String {
        let Setting { workload, seed, shape, samples, churn_seconds, hardware, .. } = &self.setting;
        let Shape { clusters, namespaces, services, pods, sidecars, nodes, policies, skew, .. } =
            shape;
        let samples = samples.iter().map(|(kind, count)| format!("{kind}: {count} times. "));
        let samples = String::from_iter(samples);
        let mut text = format!(
            "{workload:?} workload, seed {seed}: {services} services, {pods} pods, \
             {sidecars} sidecars, {nodes} nodes, {policies} policies, {namespaces} namespaces, {clusters} clusters, skew {skew}.\n\
             {samples}{churn_seconds} s of churn. {hardware}.\n\n{}",
            self.table()
        );
        match &self.comparison {
            None => {}
            Some(Comparison { exit_code: Some(0), .. }) => {
                text += "\n`mizzen compare` finds no difference from istiod.\n";
            }
            Some(Comparison { exit_code, printed }) => {
                let outcome = if *exit_code == Some(1) { "finds differences" } else { "failed" };
                let lines: Vec<_> = printed.lines().take(COMPARISON_LINES_SHOWN).collect();
                text += &format!("\n`mizzen compare` {outcome}:\n\n    {}\n", lines.join("\n    "));
            }
        }
        text
    }

    fn table(&self) -> String {
        let rows: Vec<_> = self.rows().collect();
        let measured: BTreeSet<_> = rows.iter().flat_map(|row| row.figures.keys()).collect();
        let compared: BTreeSet<_> = rows.iter().flat_map(|row| row.ratios.keys()).collect();

        let mut heading = vec!["Measure".to_owned()];
        heading.extend(measured.iter().map(ToString::to_string));
        heading.extend(compared.iter().map(|peer| format!("Mizzen to {peer}")));
        heading.extend(["Target".into(), "Verdict".into()]);
        let mut lines = vec![heading.clone(), vec!["---".into(); heading.len()]];
        for row in &rows {
            let mut cells = vec![row.measure.clone()];
            let figures = measured
                .iter()
                .map(|contender| row.figures.get(contender).map(|&figure| rounded(figure)));
            let ratios =
                compared.iter().map(|peer| row.ratios.get(peer).map(|&ratio| fraction(ratio)));
            let judgement = [row.target.clone(), row.verdict.map(Into::into)];
            cells.extend(figures.chain(ratios).chain(judgement).map(Option::unwrap_or_default));
            lines.push(cells);
        }
        lines.iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.figures.iter().map(|(measure, figures)| {
            let figure = |contender| {
                let counts = contender != Contender::Floor || measure.is_bounded_by_floor();
                figures.get(&contender).copied().filter(|_| counts)
            };
            let target = measure.target();
            let peers = figures
                .iter()
                .filter(|&(&peer, &theirs)| peer != Contender::Mizzen && theirs > 0.0);
            let ratios = peers
                .filter_map(|(&peer, theirs)| Some((peer, figure(Contender::Mizzen)? / theirs)));
            Row {
                measure: measure.label(),
                figures,
                ratios: ratios.collect(),
                verdict: target.as_ref().and_then(|target| Some(target.judge(figure)?.label())),
                target: target.map(|target| target.label()),
            }
        })
    }
}

/// To three digits, or to a hundredth.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = [10.0, 100.0].iter().filter(|&&bound| value > 0.0 && value < bound).count();
    format!("{value:.decimals$}")
}

pub(crate) fn fraction(ratio: f64) -> String {
    if ratio > 0.0 && ratio < 0.9 { format!("1/{:.1}", 1.0 / ratio) } else { rounded(ratio) }
}

pub(crate) fn hardware() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let memory = meter::bytes_in(&fs::read_to_string("/proc/meminfo")?, "MemTotal:");
    Ok(format!(
        "{} cores of {}, {} GiB",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        memory.unwrap_or_default() >> 30,
    ))
}
