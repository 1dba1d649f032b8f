//! `mizzen compare`: every difference between a running istiod's output and ours.

mod connected;
mod findings;
mod over_debug;
mod over_xds;
mod proxies;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use http::{HeaderValue, Uri};
use mizzen_inspect::{Dump, compare, mark_intended, mark_intended_for_envoy};
use mizzen_mesh::proxies::ProxyKind;
use mizzen_translate::envoy::node;
use tonic::transport::Channel;

use self::connected::Connection;
use self::findings::Findings;
use self::proxies::{Chosen, Proxies};
use crate::Outcome;
use crate::offline::{self, DUMPED_PROXY, Evaluation, Format, Objects};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    peer: Peer,
    #[command(flatten)]
    proxies: Proxies,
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
    /// Read istiod's debug endpoints instead: port 15014 or 8080, as a port-forward gives it.
    /// They know only the sidecars that are connected to that replica
    #[arg(long)]
    debug: bool,
    /// The mesh's root certificate
    #[arg(long, value_name = "FILE", conflicts_with = "debug")]
    root_cert: Option<PathBuf>,
    /// The name in istiod's certificate [default: istiod.NAMESPACE.svc]
    #[arg(long, value_name = "NAME", conflicts_with = "debug")]
    server_name: Option<String>,
    /// A token for audience istio-ca, of an account in the control plane's namespace. To ask over
    /// xDS as a sidecar, that of the sidecar's own account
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

    async fn patiently<T>(&self, reading: impl Future<Output = Result<T>>) -> Result<T> {
        let read = tokio::time::timeout(PATIENCE, reading).await;
        read.unwrap_or_else(|elapsed| Err(elapsed.into()))
            .with_context(|| format!("reading from {}", self.against))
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
    let mut findings = one_pass(&arguments).await?;
    // The two sides are read moments apart. What a change in between caused is gone the second time.
    if arguments.objects.are_live() && findings.unintended() > 0 {
        findings = one_pass(&arguments).await?.also_in(&findings);
    }
    offline::print(&match arguments.output {
        Some(format) => format.text(&findings)?,
        None => findings.to_string(),
    })?;
    Ok(if findings.unintended() == 0 { Outcome::Clean } else { Outcome::Findings })
}

/// One evaluation of the objects, compared for one proxy after another.
struct Pass<'a> {
    arguments: &'a Arguments,
    evaluation: Evaluation,
    channel: Option<Channel>,
    connections: Option<HashMap<String, Connection>>,
    findings: Findings,
}

async fn one_pass(arguments: &Arguments) -> Result<Findings> {
    let evaluation = arguments.objects.evaluate().await?;
    let chosen = arguments.proxies.choose(&evaluation)?;
    let (channel, connections, findings) = Default::default();
    let mut pass = Pass { arguments, evaluation, channel, connections, findings };
    for proxy in chosen {
        pass.compare(proxy).await?;
    }
    ensure!(
        pass.findings.has_compared_any(),
        "none of the proxies is connected to {}",
        arguments.peer.against
    );
    Ok(pass.findings)
}

impl Pass<'_> {
    async fn compare(&mut self, proxy: Chosen) -> Result<()> {
        let peer = &self.arguments.peer;
        let claims = node::claims(&proxy.node)?;
        let is_ztunnel = claims.traits.kind == ProxyKind::Ztunnel;
        let (ours, theirs) = if !peer.debug {
            let ours = self.evaluation.dump_for(&proxy.node).await?;
            let fetch =
                over_xds::fetch(peer, self.channel().await?, proxy.node, &claims.traits, &ours);
            let theirs = peer.patiently(fetch).await;
            (ours, theirs.with_context(|| format!("asking as {}", claims.name))?)
        } else if is_ztunnel {
            (self.evaluation.dump()?, peer.patiently(over_debug::fetch(peer)).await?)
        } else {
            let Some(dumps) = self.dump_connected(&claims.name, proxy).await? else {
                return Ok(());
            };
            dumps
        };
        let (pipeline, mut differences) = (&self.evaluation.pipeline, compare(&ours, &theirs));
        if is_ztunnel {
            mark_intended(pipeline, &mut differences);
        } else {
            mark_intended_for_envoy(pipeline, DUMPED_PROXY, [&ours, &theirs], &mut differences);
        }
        let compared = ours.resource_count().max(theirs.resource_count());
        self.findings.add((!is_ztunnel).then_some(claims.name), compared, differences);
        Ok(())
    }

    async fn channel(&mut self) -> Result<Channel> {
        let Arguments { peer, objects, .. } = self.arguments;
        if let Some(channel) = &self.channel {
            return Ok(channel.clone());
        }
        let installation = objects.mesh.settings()?.installation;
        let channel = peer.patiently(over_xds::connect(peer, &installation)).await?;
        Ok(self.channel.insert(channel).clone())
    }

    /// Ours and theirs, unless the proxy is passed over.
    async fn dump_connected(&mut self, name: &str, proxy: Chosen) -> Result<Option<(Dump, Dump)>> {
        let Arguments { peer, proxies, .. } = self.arguments;
        if self.connections.is_none() {
            self.connections = Some(peer.patiently(connected::list(peer)).await?);
        }
        let Some(connection) = self.connections.as_ref().and_then(|all| all.get(name)) else {
            let absence = format!("{name} is not connected to {}", peer.against);
            ensure!(proxies.are_all() && proxy.is_inferred, absence);
            eprintln!("note: {absence}");
            return Ok(None);
        };
        let node = if proxy.is_inferred { connection.complete(proxy.node)? } else { proxy.node };
        let ours = self.evaluation.dump_asking(&node, Some(connection.requested())).await?;
        Ok(Some((ours, peer.patiently(connection.fetch(peer)).await?)))
    }
}
