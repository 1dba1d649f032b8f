//! Requests sent back to back, and how many of them a second of a control plane's CPU answers.

mod ca;
mod webhook;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::{Args, ValueEnum, value_parser};
use futures::future::try_join_all;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use mizzen_testbed::control_plane::{Launch, SERVER_NAME};
use mizzen_testbed::{Bed, Cluster, ControlPlane, Crds};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::authority::Authority;
use crate::meter::Meter;
use crate::report;

/// Otherwise istiod's client would hold it to 80 token reviews a second.
const UNTHROTTLED: [&str; 2] = ["--kubernetesApiQPS=100000", "--kubernetesApiBurst=100000"];

#[derive(Args)]
pub(crate) struct Options {
    kind: Kind,
    /// The istiod binary to measure beside Mizzen.
    #[arg(long, env = "MIZZEN_ISTIOD")]
    istiod: Option<PathBuf>,
    #[arg(long, default_value = "target/release/mizzen")]
    mizzen: PathBuf,
    /// How many are measured. A tenth as many go first, to warm up.
    #[arg(long, default_value_t = 3000, value_parser = value_parser!(u32).range(1..))]
    requests: u32,
    /// Each has one request under way at a time.
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
    /// How many tokens ask for certificates in turn. With as many as requests, each has to be reviewed.
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u16).range(1..))]
    callers: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// P-256 certificate requests with a token, under an RSA-2048 root.
    Ca,
    /// Reviews of a Deployment's pod, 7 KB each.
    Webhook,
}

/// One kind of request.
trait Load: Sized {
    /// What is counted, in the plural.
    const UNIT: &str;
    /// How many times istiod's rate Mizzen should reach.
    const TARGET: f64;
    const PORT: u16;
    /// Mizzen is measured once for each.
    const VARIANTS: &[&str] = &[""];

    /// Runs before any control plane starts.
    async fn prepare(cluster: &Cluster, options: &Options) -> Result<Self>;

    /// Runs before each start. istiod has no variant.
    async fn arrange(&self, _cluster: &Cluster, _variant: Option<&str>) -> Result<()> {
        Ok(())
    }

    fn request(&self, number: usize) -> Result<http::Request<Bytes>>;

    /// A wrong answer fails the run.
    fn check(&self, number: usize, body: &[u8]) -> Result<()>;
}

struct Rates {
    per_core: f64,
    per_second: f64,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let table = Bed::run(async |bed| match options.kind {
        Kind::Ca => compare::<ca::Certificates>(bed, options).await,
        Kind::Webhook => compare::<webhook::Injections>(bed, options).await,
    })?;
    print!("{table}");
    Ok(())
}

async fn compare<L: Load>(bed: &Bed, options: &Options) -> Result<String> {
    let cluster = Cluster::start(bed).await?;
    cluster.install_crds(Crds::best()).await?;
    let authority = Authority::generate()?;
    cluster.apply_object(authority.secret()).await?;
    let (load, tls) =
        (L::prepare(&cluster, options).await?, TlsConnector::from(authority.client_config()?));

    let Options { requests, connections, .. } = options;
    let mut table = format!(
        "{requests} requests on {connections} connections; {}\n\n\
         | | {unit} a second per core | {unit} a second | Times istiod's per core (target {}) |\n\
         |---|---|---|---|\n",
        report::hardware()?,
        L::TARGET,
        unit = L::UNIT,
    );
    let istiod = options.istiod.iter().map(|binary| (binary, None));
    let mizzen = L::VARIANTS.iter().map(|&variant| (&options.mizzen, Some(variant)));
    let mut reference = None;
    for (binary, variant) in istiod.chain(mizzen) {
        let name = variant.map_or("istiod".to_owned(), |it| format!("Mizzen {it}").trim().into());
        let flags = if variant.is_none() { &UNTHROTTLED[..] } else { &[] };
        let launch = ControlPlane::discovery(binary, &cluster).args(flags);
        load.arrange(&cluster, variant).await?;
        let rates = measure(bed, &launch, &load, &tls, options).await;
        let Rates { per_core, per_second } = rates.with_context(|| format!("measuring {name}"))?;
        let ratio = reference.map(|theirs: f64| format!("{:.1}", per_core / theirs));
        let ratio = ratio.unwrap_or_default();
        table += &format!("| {name} | {per_core:.0} | {per_second:.0} | {ratio} |\n");
        reference = reference.or(variant.is_none().then_some(per_core));
    }
    Ok(table)
}

async fn measure<L: Load>(
    bed: &Bed,
    launch: &Launch,
    load: &L,
    tls: &TlsConnector,
    options: &Options,
) -> Result<Rates> {
    let plane = launch.start(bed).await?;
    let meter = Meter::of(plane.process.id())?;
    meter.until_quiet().await?;
    let mut senders = try_join_all((0..options.connections).map(|_| connect(tls, L::PORT))).await?;
    let count = usize::try_from(options.requests)?;
    send(load, &mut senders, count.div_ceil(10)).await?;

    let (mark, began) = (meter.mark()?, Instant::now());
    send(load, &mut senders, count).await?;
    let (cpu, elapsed) = (meter.cpu_since(&mark, 0.0)?, began.elapsed());
    drop(senders);
    plane.terminate().await?;
    let rate = |time: std::time::Duration| f64::from(options.requests) / time.as_secs_f64();
    Ok(Rates { per_core: rate(cpu), per_second: rate(elapsed) })
}

async fn connect(tls: &TlsConnector, port: u16) -> Result<SendRequest<Full<Bytes>>> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    socket.set_nodelay(true)?;
    let socket = TokioIo::new(tls.connect(SERVER_NAME.try_into()?, socket).await?);
    let (sender, connection) = http2::handshake(TokioExecutor::new(), socket).await?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn send(
    load: &impl Load,
    senders: &mut [SendRequest<Full<Bytes>>],
    count: usize,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let numbers = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
    let conversations = senders.iter_mut().map(|sender| async {
        for number in numbers().take_while(|&number| number < count) {
            let response = sender.send_request(load.request(number)?.map(Full::new)).await?;
            let (head, body) = response.into_parts();
            let body = body.collect().await?.to_bytes();
            ensure!(
                head.status.is_success(),
                "{}: {}",
                head.status,
                String::from_utf8_lossy(&body)
            );
            load.check(number, &body)
                .with_context(|| format!("the answer with {:?}", head.headers))?;
        }
        Ok(())
    });
    try_join_all(conversations).await.map(drop)
}
