//! Measures control planes in turn, against one API server and one generated mesh.
//!
//! A [`mesh::Mesh`] is drawn from a seed. [`manifest`] turns it into Kubernetes objects, which
//! [`store`] writes to etcd, and [`proxy`] turns it into the content that simulated proxies must end
//! up holding. A [`trial`] takes one control plane through the phases, and [`report`] holds its
//! figures against the targets.

mod authority;
mod chart;
mod export;
mod floor;
mod growth;
mod manifest;
mod mesh;
mod meter;
mod node;
mod options;
mod proxy;
mod report;
mod requests;
mod soak;
mod stage;
mod store;
mod trial;
mod workload;

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use mizzen_testbed::Bed;

use crate::options::{Command, CommandLine, RunOptions};
use crate::report::Report;
use crate::stage::Stage;

fn main() -> ExitCode {
    let CommandLine { command, run: options } = CommandLine::parse();
    let outcome = match command {
        None => run(&options),
        Some(Command::Mesh { mesh, out, format }) => {
            mesh.generate().and_then(|mesh| export::export(&mesh, &out, format))
        }
        Some(Command::Requests(options)) => requests::run(&options),
        Some(Command::Growth(options)) => growth::run(&options),
        Some(Command::Soak(options)) => soak::run(&options),
        Some(Command::Node(options)) => node::run(&options),
        Some(Command::Chart { results }) => chart::draw(&results).map(|svg| print!("{svg}")),
        Some(Command::Floor(options)) => floor::serve(&options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(options: &RunOptions) -> Result<()> {
    let contenders = options.contenders()?;
    let mesh = options.mesh.generate()?;
    let mut report = Report::new(options)?;
    let outcome = Bed::run(async |bed| {
        let stage = Stage::prepare(bed, options, mesh).await?;
        for (contender, binary) in &contenders {
            let trial = trial::run(&stage, *contender, binary, &mut report);
            trial.await.with_context(|| format!("measuring {contender}"))?;
        }
        Ok(())
    });
    // What was measured before a failure took minutes, and is still worth having.
    if !report.is_empty() {
        print!("{}", report.markdown());
        if let Some(path) = &options.json {
            fs::write(path, format!("{:#}\n", report.json()))
                .with_context(|| format!("writing {}", path.display()))?;
        }
    }
    outcome
}
