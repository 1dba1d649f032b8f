//! `mizzen completions`: a script that completes commands and flags in a shell.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::cli::Cli;
use crate::{Outcome, output};

#[derive(Args)]
pub(crate) struct Arguments {
    shell: Shell,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "mizzen", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(Outcome::Clean)
}
