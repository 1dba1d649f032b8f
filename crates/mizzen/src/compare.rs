//! `mizzen compare`: every difference between a running istiod's output and ours.

mod over_debug;
mod over_xds;

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use http::{HeaderValue, Uri};
use mizzen_inspect::{Difference, compare, mark_intended};
use serde_json::json;

use crate::Outcome;
use crate::offline::{self, Format, Objects, ProxyChoice};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    peer: Peer,
    #[command(flatten)]
    proxy: ProxyChoice,
    /// Print the differences as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    objects: Objects,
}

#[derive(Args)]
struct Peer {
    /// istiod's xDS port: HOST:15010, or https://HOST:15012 with --root-cert and --token-file
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    against: Uri,
    /// Read istiod's debug endpoint instead: port 15014 or 8080, as a port-forward gives it
    #[arg(long)]
    debug: bool,
    /// The mesh's root certificate
    #[arg(long, value_name = "FILE", conflicts_with = "debug")]
    root_cert: Option<PathBuf>,
    /// The name in istiod's certificate [default: istiod.NAMESPACE.svc]
    #[arg(long, value_name = "NAME", conflicts_with = "debug")]
    server_name: Option<String>,
    /// A token for audience istio-ca, of an account in the control plane's namespace
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<Uri> {
    let address: Uri =
        if text.contains("://") { text.parse()? } else { format!("http://{text}").parse()? };
    ensure!(
        matches!(address.scheme_str(), Some("http" | "https")) && address.port().is_some(),
        "expected [http:// or https://]HOST:PORT"
    );
    Ok(address)
}

impl Peer {
    fn is_secure(&self) -> bool {
        self.against.scheme_str() == Some("https")
    }

    fn authorization(&self) -> Result<Option<HeaderValue>> {
        let Some(path) = &self.token_file else { return Ok(None) };
        let header =
            || anyhow::Ok(format!("Bearer {}", std::fs::read_to_string(path)?.trim()).parse()?);
        header().map(Some).with_context(|| path.display().to_string())
    }
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    offline::start();
    let (mut compared, mut differences) = one_pass(&arguments).await?;
    // The two sides are read moments apart. What a change in between caused is gone the second time.
    if arguments.objects.are_live()
        && differences.iter().any(|difference| difference.intended.is_none())
    {
        let place = |difference: &Difference| {
            (difference.type_url.clone(), difference.name.clone(), difference.field.clone())
        };
        let before: std::collections::HashSet<_> = differences.iter().map(place).collect();
        (compared, differences) = one_pass(&arguments).await?;
        differences.retain(|difference| before.contains(&place(difference)));
    }

    let unintended = differences.iter().filter(|difference| difference.intended.is_none()).count();
    let text = match arguments.output {
        Some(format) => {
            format.text(&json!({ "resources": compared, "differences": differences }))?
        }
        None => {
            let mut text = String::new();
            differences.iter().try_for_each(|difference| writeln!(text, "{difference}"))?;
            let intended = differences.len() - unintended;
            text + &format!(
                "{compared} resources compared: {unintended} differences, and {intended} more that are intended\n"
            )
        }
    };
    offline::print(&text)?;
    Ok(if unintended == 0 { Outcome::Clean } else { Outcome::Findings })
}

async fn one_pass(
    Arguments { peer, proxy, objects, .. }: &Arguments,
) -> Result<(usize, Vec<Difference>)> {
    let installation = objects.mesh.settings()?.installation;
    let node = proxy.node(&installation.namespace)?;
    let evaluation = objects.evaluate().await?;
    let ours = evaluation.dump()?;
    let fetch = async {
        if peer.debug {
            over_debug::fetch(peer).await
        } else {
            over_xds::fetch(peer, &installation, node, ours.0.keys()).await
        }
    };
    let theirs =
        tokio::time::timeout(PATIENCE, fetch).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let theirs = theirs.with_context(|| format!("reading from {}", peer.against))?;
    let mut differences = compare(&ours, &theirs);
    mark_intended(&evaluation.pipeline, &mut differences);
    Ok((ours.resource_count().max(theirs.resource_count()), differences))
}
