//! What callers without a credential can take from a running server.

#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::Arc;

use bytes::Bytes;
use h2::client::SendRequest;
use http::Request;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::support::{KilledOnDrop, command};

const ADS: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";
const CA: &str = "/istio.v1.auth.IstioCertificateService/CreateCertificate";
const VERSION: &str = "GET /version HTTP/1.1\r\nHost: localhost\r\n\r\n";
const UNIMPLEMENTED: &str = "12";
const RESOURCE_EXHAUSTED: &str = "8";

struct Server {
    /// By flag.
    ports: HashMap<String, SocketAddr>,
    _process: KilledOnDrop,
    folder: TempDir,
}

impl Server {
    /// It starts with too few open files for these tests, as under some container runtimes.
    fn start() -> Self {
        let state = tempfile::tempdir().unwrap();
        let ports = "--grpcAddr :0 --secureGRPCAddr :0 --httpsAddr :0 --monitoringAddr :0";
        let flags = "--httpAddr= --log_as_json --config examples/shop";
        let line = format!(r#"ulimit -Sn 256; exec "$0" serve {ports} {flags} --state-dir "$1""#);
        let mut serve = command("/bin/sh");
        serve.args(["-c", &line, env!("CARGO_BIN_EXE_mizzen")]).arg(state.path().join("state"));
        let mut child =
            KilledOnDrop(serve.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(child.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let port = |line: String| {
            let quoted_after = |words| line.split_once(words)?.1.split('"').next();
            let address = quoted_after(r#""address":""#)?.parse().ok()?;
            Some((quoted_after("listening for --")?.to_owned(), address))
        };
        let ports = (&mut log).filter_map(port).take(4).collect();
        std::thread::spawn(|| log.for_each(drop));
        Self { ports, _process: child, folder: state }
    }

    async fn connect_securely(&self, flag: &str, protocol: &str) -> TlsStream<TcpStream> {
        let mut roots = RootCertStore::empty();
        let root = CertificateDer::from_pem_file(self.folder.path().join("state/root-cert.pem"));
        roots.add(root.unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![protocol.as_bytes().to_vec()];
        let name = "istiod.istio-system.svc".try_into().unwrap();
        let stream = connect(1, self.ports[flag]).await;
        TlsConnector::from(Arc::new(config)).connect(name, stream).await.unwrap()
    }
}

/// Gives how many files this process may then open.
fn raise_open_file_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    limit.maximum.unwrap_or(u64::MAX)
}

/// From the loopback address that ends in `host`.
async fn connect(host: u8, to: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, host], 0).into()).unwrap();
    socket.connect(to).await.unwrap()
}

/// Empty if the connection is closed instead.
async fn status_line(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), request: &str) -> String {
    drop(stream.write_all(request.as_bytes()).await);
    drop(stream.flush().await);
    let mut line = [0; 12];
    stream
        .read_exact(&mut line)
        .await
        .map_or(String::new(), |_| String::from_utf8_lossy(&line).into())
}

#[tokio::test]
async fn a_flood_of_connections_from_one_address_shuts_out_no_other() {
    raise_open_file_limit();
    let (server, mut flood) = (Server::start(), Vec::new());
    for _ in 0..1001 {
        flood.push(connect(2, server.ports["monitoringAddr"]).await);
    }
    assert_eq!(status_line(&mut flood[1000], VERSION).await, "");
    assert_eq!(
        status_line(&mut connect(1, server.ports["monitoringAddr"]).await, VERSION).await,
        "HTTP/1.1 200"
    );
    assert_eq!(status_line(&mut flood[999], VERSION).await, "");
    assert_eq!(status_line(&mut flood[998], VERSION).await, "HTTP/1.1 200");
}

#[tokio::test]
async fn a_request_over_http1_has_sixty_four_kibibytes_of_headers() {
    let server = Server::start();
    let of_size = |size: usize| {
        let start = "GET /ready HTTP/1.1\r\nHost: localhost\r\nNotes: ";
        format!("{start}{}\r\n\r\n", "n".repeat(size - start.len() - 4))
    };
    let (fitting, over) = (of_size(64 << 10), of_size((64 << 10) + 1));
    for (request, expected) in [
        // The monitoring port may answer before the server is ready.
        (fitting.as_str(), &["HTTP/1.1 200", "HTTP/1.1 503"][..]),
        (&over[..64 << 10], &["HTTP/1.1 431"][..]),
        // Closing with a byte unread resets the connection, which may lose the answer.
        (over.as_str(), &["HTTP/1.1 431", ""][..]),
    ] {
        let mut monitoring = connect(1, server.ports["monitoringAddr"]).await;
        let status = status_line(&mut monitoring, request).await;
        assert!(expected.contains(&status.as_str()), "monitoring: {status:?}, not {expected:?}");
        let mut webhooks = server.connect_securely("httpsAddr", "http/1.1").await;
        let status = status_line(&mut webhooks, request).await;
        assert!(expected.contains(&status.as_str()), "webhooks: {status:?}, not {expected:?}");
    }
}

#[tokio::test]
async fn the_tls_ports_hold_only_so_many_connections_that_say_nothing() {
    let (server, files) = (Server::start(), raise_open_file_limit());
    for (flag, most) in [("httpsAddr", 2000), ("secureGRPCAddr", 10_000)] {
        if files < most + 2000 {
            let is_ci = std::env::var("CI").is_ok_and(|value| value == "true");
            assert!(!is_ci, "--{flag} needs {} open files, and the limit is {files}", most + 2000);
            eprintln!("left out: --{flag}, for want of open files");
            continue;
        }
        let mut flood = Vec::new();
        for _ in 0..most {
            flood.push(TcpStream::connect(server.ports[flag]).await.unwrap());
        }
        let mut refused = TcpStream::connect(server.ports[flag]).await.unwrap();
        assert_eq!(refused.read(&mut [0]).await.unwrap(), 0, "--{flag}");
        let unanswered = flood.pop().unwrap().into_std().unwrap().peek(&mut [0]);
        assert_eq!(unanswered.unwrap_err().kind(), ErrorKind::WouldBlock, "--{flag}");
    }
}

async fn http2(host: u8, to: SocketAddr) -> SendRequest<Bytes> {
    let stream = connect(host, to).await;
    stream.set_nodelay(true).unwrap();
    let (client, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    client
}

/// Opens calls that send nothing. Gives the status of each, empty for one that goes on, and the
/// streams that keep them open.
async fn call(
    client: &SendRequest<Bytes>,
    path: &str,
    count: usize,
) -> (Vec<String>, impl Sized + use<>) {
    let (mut responses, mut statuses, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..count {
        let request = Request::post(format!("http://localhost{path}")).body(()).unwrap();
        responses.push(client.clone().ready().await.unwrap().send_request(request, false).unwrap());
    }
    for (response, requests) in responses {
        let response = response.await.unwrap();
        let status = response.headers().get("grpc-status");
        statuses.push(status.map_or("", |status| status.to_str().unwrap()).to_owned());
        open.push((response, requests));
    }
    (statuses, open)
}

#[tokio::test]
async fn only_so_many_calls_wait_on_a_connection_that_has_not_authenticated() {
    let server = Server::start();
    let stream = server.connect_securely("secureGRPCAddr", "h2").await;
    let (client, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);

    let mut waiting = Vec::new();
    for _ in 0..100 {
        let request = Request::post(format!("https://localhost{CA}")).body(()).unwrap();
        waiting.push(client.clone().ready().await.unwrap().send_request(request, false).unwrap());
    }
    assert_eq!(call(&client, "/unknown", 1).await.0, [RESOURCE_EXHAUSTED]);
    let (response, mut request) = waiting.pop().unwrap();
    request.send_data(Bytes::new(), true).unwrap();
    response.await.unwrap();
    assert_eq!(call(&client, "/unknown", 1).await.0, [UNIMPLEMENTED]);
}

#[tokio::test]
async fn an_address_has_only_so_many_streams_on_the_plaintext_port() {
    let (server, mut held) = (Server::start(), Vec::new());
    for _ in 0..10 {
        let (statuses, streams) = call(&http2(2, server.ports["grpcAddr"]).await, ADS, 1000).await;
        assert!(statuses.iter().all(String::is_empty));
        held.push(streams);
    }
    assert_eq!(
        call(&http2(2, server.ports["grpcAddr"]).await, ADS, 1).await.0,
        [RESOURCE_EXHAUSTED]
    );
    assert_eq!(call(&http2(3, server.ports["grpcAddr"]).await, ADS, 1).await.0, [""]);
}
