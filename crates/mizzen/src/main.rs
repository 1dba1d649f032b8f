//! The `mizzen` command: flags, wiring and servers. It holds no mesh logic.

mod ambientz;
mod cli;
mod compare;
mod environment;
mod inject;
mod injected_node;
mod logging;
mod offline;
mod preflight;
mod render;
mod serve;
mod support;
mod token;
mod token_keys;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How a command that did its job ends.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Clean,
    Findings,
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    let mut builder = match command {
        // Its graph and its connections have threads of their own.
        Command::Serve(_) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(arguments) => serve::run(*arguments).await,
            Command::Render(arguments) => render::run(arguments).await,
            Command::Inject(arguments) => inject::run(arguments).await,
            Command::Compare(arguments) => compare::run(arguments).await,
            Command::Preflight(arguments) => preflight::run(arguments).await,
            Command::Token(arguments) => token::run(&arguments),
        }
    });
    runtime.shutdown_background();
    outcome
}
