//! `mizzen node`.

use clap::Args;

use crate::{Outcome, logging};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    settings: mizzen_node::Settings,
    #[command(flatten)]
    logs: logging::Arguments,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    arguments.logs.install()?;
    mizzen_node::run(arguments.settings).await?;
    Ok(Outcome::Clean)
}
