//! `mizzen render`: what a proxy would be sent.

use anyhow::{Result, ensure};
use clap::Args;

use crate::Outcome;
use crate::offline::{self, Objects, ProxyChoice};
use crate::output::{self, Format};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    proxy: ProxyChoice,
    /// How to print the resources
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    objects: Objects,
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    offline::start();
    ensure!(
        arguments.proxy.is_given(),
        "name a proxy with --proxy NAMESPACE/POD, --ztunnel NODE or --node FILE"
    );
    let mut evaluation = arguments.objects.evaluate().await?;
    let node = arguments.proxy.node(&evaluation)?;
    output::print(&arguments.output.text(&evaluation.dump_for(&node).await?)?)?;
    Ok(evaluation.report())
}
