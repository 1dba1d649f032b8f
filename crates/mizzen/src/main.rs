//! The `mizzen` command: flags, wiring and servers. It holds no mesh logic.

mod ambientz;
mod check;
mod cli;
mod compare;
mod completions;
mod debug_client;
mod diff;
mod environment;
mod explain;
mod gateway_hosts;
mod inject;
mod listing;
mod live;
mod logging;
#[cfg(target_os = "linux")]
mod node;
mod object_name;
mod offline;
mod output;
mod preflight;
mod remotes;
mod render;
mod serve;
mod support;
mod token;
mod token_keys;

use std::process::ExitCode;

use clap::Parser;
use mizzen_inspect::injected_node;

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
    #[cfg(target_os = "linux")]
    if mizzen_node::plugin::is_called() {
        return mizzen_node::plugin::main();
    }
    match run(Cli::parse().command) {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Err(error) => {
            let message = format!("{error:#}");
            eprintln!(
                "error: {}",
                Vec::from_iter(message.lines().map(output::harmless)).join("\n")
            );
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    let mut builder = match command {
        // Its graph and its connections have threads of their own.
        Command::Serve(_) => tokio::runtime::Builder::new_current_thread(),
        #[cfg(target_os = "linux")]
        Command::Node(_) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(arguments) => serve::run(*arguments).await,
            Command::Explain(arguments) => explain::run(arguments).await,
            Command::Render(arguments) => render::run(arguments).await,
            Command::Inject(arguments) => inject::run(arguments).await,
            Command::Compare(arguments) => compare::run(arguments).await,
            Command::Preflight(arguments) => preflight::run(arguments).await,
            Command::Check(arguments) => check::run(arguments).await,
            Command::Diff(arguments) => diff::run(arguments).await,
            Command::Status(arguments) => live::status::run(arguments).await,
            Command::Wait(arguments) => live::wait::run(arguments).await,
            Command::LogLevel(arguments) => live::log_level::run(arguments).await,
            Command::SupportBundle(arguments) => live::bundle::run(arguments).await,
            #[cfg(target_os = "linux")]
            Command::Node(arguments) => node::run(*arguments).await,
            Command::Token(arguments) => token::run(&arguments),
            Command::Completions(arguments) => completions::run(&arguments),
        }
    });
    runtime.shutdown_background();
    outcome
}
