//! `mizzen token`: a credential for a proxy that has no cluster to give it one.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use mizzen_identity::ServiceAccount;

use crate::cli::StateArguments;
use crate::{Outcome, output};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The identity that the token proves
    #[arg(value_name = "NAMESPACE/ACCOUNT")]
    account: ServiceAccount,
    /// The pod of a shared ztunnel, which ties the token to that pod's node
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// How long the token is good for
    #[arg(long, default_value = "24h", value_parser = humantime::parse_duration, value_name = "DURATION")]
    lifetime: Duration,
    #[command(flatten)]
    state: StateArguments,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let mut token = arguments.state.open()?.tokens()?.mint(
        &arguments.account,
        arguments.pod.as_deref(),
        arguments.lifetime,
    )?;
    // ztunnel puts its token file into a header byte for byte.
    if io::stdout().is_terminal() {
        token.push('\n');
    }
    output::print(&token)?;
    Ok(Outcome::Clean)
}
