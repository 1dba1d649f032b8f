//! `mizzen compare`: every difference between a running istiod's output and ours.

mod connected;
mod continuous;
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
use mizzen_wire::type_url::{ASSIGNMENT, EXTENSION_CONFIG};
use serde_json::json;
use tonic::transport::Channel;

use self::connected::Connection;
use self::findings::Findings;
pub(crate) use self::proxies::injected_pods;
use self::proxies::{Chosen, Proxies};
use crate::offline::{self, DUMPED_PROXY, Evaluation, Objects};
use crate::output::{self, Format};
use crate::{Outcome, ambientz};

const PATIENCE: Duration = Duration::from_secs(60);
/// Well over the quiet that istiod waits for before it acts on a change.
const SETTLING: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    peer: Peer,
    #[command(flatten)]
    proxies: Proxies,
    /// Keep comparing until interrupted, with this pause between rounds, and print what changes
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    every: Option<Duration>,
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
        crate::debug_client::bearer(self.token_file.as_deref())
    }
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    offline::start();
    let mut evaluation = arguments.objects.evaluate().await?;
    if let Some(pause) = arguments.every {
        return continuous::run(&arguments, evaluation, pause).await;
    }
    let mut findings = one_pass(&arguments, &mut evaluation).await?;
    // The two sides are read moments apart. What a change in between caused is gone the second time.
    if arguments.objects.are_live() && findings.unintended() > 0 {
        tokio::time::sleep(SETTLING).await;
        arguments.objects.refresh(&mut evaluation).await?;
        findings = one_pass(&arguments, &mut evaluation).await?.also_in(&findings);
    }
    output::print(&match arguments.output {
        Some(format) => format.text(&findings)?,
        None => findings.to_string(),
    })?;
    Ok(if findings.unintended() == 0 { Outcome::Clean } else { Outcome::Findings })
}

/// `serve` answers for a cluster that it has built no endpoints for, as a gRPC client's of a DNS
/// entry, with an empty assignment.
fn add_empty_assignments(ours: &mut Dump, theirs: &Dump) {
    let is_answered =
        |name: &String| theirs.0.get(ASSIGNMENT).is_some_and(|it| it.contains_key(name));
    for name in ours.references_to(ASSIGNMENT).into_iter().filter(is_answered) {
        let assignments = ours.0.entry(ASSIGNMENT.to_owned()).or_default();
        assignments.entry(name).or_insert_with_key(|name| json!({ "clusterName": name }));
    }
}

/// One evaluation of the objects, compared for one proxy after another.
struct Pass<'a> {
    arguments: &'a Arguments,
    evaluation: &'a mut Evaluation,
    channel: Option<Channel>,
    connections: Option<HashMap<String, Connection>>,
    findings: Findings,
}

async fn one_pass(arguments: &Arguments, evaluation: &mut Evaluation) -> Result<Findings> {
    let chosen = arguments.proxies.choose(evaluation)?;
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
        let (mut ours, theirs) = if !peer.debug {
            let ours = self.evaluation.dump_for(&proxy.node).await?;
            let fetch =
                over_xds::fetch(peer, self.channel().await?, proxy.node, &claims.traits, &ours);
            let theirs = peer.patiently(fetch).await;
            (ours, theirs.with_context(|| format!("asking as {}", claims.name))?)
        } else if is_ztunnel {
            let page = peer.patiently(over_debug::get(peer, "/debug/ambientz")).await?;
            (self.evaluation.dump()?, ambientz::read(&page)?)
        } else {
            let Some(dumps) = self.dump_connected(&claims.name, proxy).await? else {
                return Ok(());
            };
            dumps
        };
        ours.hide_pull_secrets();
        add_empty_assignments(&mut ours, &theirs);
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
        let connection = self.connections.as_ref().and_then(|all| all.get(name));
        let theirs = match connection {
            Some(connection) => peer.patiently(connection.fetch(peer)).await?,
            None => None,
        };
        let Some((connection, theirs)) = connection.zip(theirs) else {
            let absence = format!("{name} is not connected to {}", peer.against);
            ensure!(proxies.are_all() && proxy.is_inferred, absence);
            if self.arguments.every.is_none() {
                eprintln!("note: {absence}");
            }
            return Ok(None);
        };
        let node = if proxy.is_inferred { connection.complete(proxy.node)? } else { proxy.node };
        let mut ours = self.evaluation.dump_asking(&node, Some(connection.requested())).await?;
        // istiod's page has them without their names.
        ours.0.remove(EXTENSION_CONFIG);
        Ok(Some((ours, theirs)))
    }
}
