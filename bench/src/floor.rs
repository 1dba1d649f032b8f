//! The floor: a server that does only what no control plane can avoid. It reads the lists and
//! watches without parsing them, holds the connections, and replays responses that the generator
//! has worked out for it.

mod script;
mod watches;

use std::collections::HashMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::{self, StreamExt};
use http::Response;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;

pub(crate) use self::script::Script;
use self::script::{Cue, Prompter};
use crate::proxy::INDEX_HEADER;

struct Audience {
    opening: Vec<Cue>,
    streams: Mutex<HashMap<u64, mpsc::UnboundedSender<Bytes>>>,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long)]
    kubeconfig: PathBuf,
    /// The kubeconfig of another cluster.
    #[arg(long = "remote")]
    remotes: Vec<PathBuf>,
    #[arg(long = "secureGRPCAddr")]
    xds_address: SocketAddr,
    #[arg(long = "httpAddr")]
    readiness_address: SocketAddr,
    /// A control plane's other listeners, which the floor does not open.
    #[arg(long = "grpcAddr", aliases = ["monitoringAddr", "httpsAddr"])]
    unused_addresses: Vec<String>,
    /// A certificate and its key, in PEM.
    #[arg(long, env = "FLOOR_IDENTITY")]
    identity: PathBuf,
    #[arg(long, env = "FLOOR_SCRIPT")]
    script: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn serve(options: &Options) -> Result<()> {
    let mut prompter = Prompter::open(&options.script)?;
    let audience = Arc::new(Audience { opening: prompter.next_cues()?, streams: Mutex::default() });
    let own = watches::client(&options.kubeconfig).await?;
    let remotes = try_join_all(options.remotes.iter().map(|path| watches::client(path))).await?;
    let of_workloads =
        remotes.iter().chain([&own]).flat_map(|it| watches::OF_WORKLOADS.map(|path| (it, path)));
    let all = of_workloads.chain(watches::OF_CONFIG.map(|path| (&own, path)));
    let watches = all.map(|(client, path)| watches::list_then_watch(client, path));
    let mut events = stream::select_all(try_join_all(watches).await?.into_iter().map(Box::pin));

    let tls = acceptor(&options.identity)?;
    let proxies = TcpListener::bind(options.xds_address).await?;
    let probes = TcpListener::bind(options.readiness_address).await?;
    loop {
        tokio::select! {
            event = events.next() => {
                event.context("every watch has ended")??;
                prompter.next_cues()?.iter().for_each(|cue| audience.send(cue));
            }
            accepted = proxies.accept() => {
                tokio::spawn(replay(tls.clone(), accepted?.0, audience.clone()));
            }
            accepted = probes.accept() => {
                let ready = hyper::service::service_fn(async |_| anyhow::Ok(Response::new(String::new())));
                let server = hyper::server::conn::http1::Builder::new();
                tokio::spawn(server.serve_connection(TokioIo::new(accepted?.0), ready));
            }
        }
    }
}

impl Audience {
    fn send(&self, cue: &Cue) {
        let streams = self.streams.lock();
        let everyone = streams.values().take_while(|_| cue.proxies.is_empty());
        for stream in cue.proxies.iter().filter_map(|proxy| streams.get(proxy)).chain(everyone) {
            _ = stream.send(cue.responses.clone());
        }
    }
}

fn acceptor(identity: &Path) -> Result<TlsAcceptor> {
    let chain = vec![CertificateDer::from_pem_file(identity)?];
    let key = PrivateKeyDer::from_pem_file(identity)?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Arc::new(config).into())
}

async fn replay(tls: TlsAcceptor, socket: TcpStream, audience: Arc<Audience>) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut connection = h2::server::handshake(tls.accept(socket).await?).await?;
    let (request, mut respond) = connection.accept().await.context("no request")??;
    let proxy = request.headers().get(INDEX_HEADER).context("no index")?.to_str()?.parse()?;
    let (sender, mut news) = mpsc::unbounded_channel();
    audience.streams.lock().insert(proxy, sender);
    let mut requests = request.into_body();
    let head = Response::builder().header("content-type", "application/grpc").body(())?;
    let mut responses = respond.send_response(head, false)?;
    for cue in &audience.opening {
        if cue.proxies.is_empty() || cue.proxies.binary_search(&proxy).is_ok() {
            responses.send_data(cue.responses.clone(), false)?;
        }
    }
    loop {
        tokio::select! {
            biased;
            next = news.recv() => responses.send_data(next.context("the proxy has reconnected")?, false)?,
            closed = poll_fn(|context| connection.poll_closed(context)) => return Ok(closed?),
            request = requests.data() => {
                let length = request.context("the proxy has left")??.len();
                requests.flow_control().release_capacity(length)?;
            }
        }
    }
}
