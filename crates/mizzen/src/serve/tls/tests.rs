use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::{TlsConnector, client};

use super::*;

fn configs(version: &'static SupportedProtocolVersion) -> (ServerConfig, ClientConfig) {
    let identity = rcgen::generate_simple_self_signed(["server".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let server = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into());
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(default_provider().into())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    (server.unwrap(), client)
}

async fn sockets() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (listener.accept().await.unwrap().0, client)
}

async fn shake_hands(
    (server, client): (ServerConfig, ClientConfig),
) -> (io::Result<TlsStream>, io::Result<client::TlsStream<TcpStream>>) {
    let (accepted, dialled) = sockets().await;
    let connector = TlsConnector::from(Arc::new(client));
    tokio::join!(
        TlsStream::accept(server.into(), accepted),
        connector.connect("server".try_into().unwrap(), dialled)
    )
}

#[tokio::test]
async fn bytes_come_back_whole_however_they_are_cut_and_no_buffer_is_left() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sent = vec![0; 3 << 20];
    random.fill(&mut sent);
    for (version, record_size) in [(&TLS13, None), (&TLS13, Some(100)), (&TLS12, Some(3000))] {
        let mut configs = configs(version);
        configs.1.max_fragment_size = record_size;
        let (server, client) = shake_hands(configs).await;
        let (mut server, mut client) = (server.unwrap(), client.unwrap());
        if version == &TLS13 {
            client.get_mut().1.refresh_traffic_keys().unwrap();
        }
        let echoing = async {
            let (mut all, mut buffer) = (Vec::new(), vec![0; 50_000]);
            while let count @ 1.. =
                server.read(&mut buffer[..random.usize(1..50_000)]).await.unwrap()
            {
                all.extend_from_slice(&buffer[..count]);
            }
            let mut rest = &all[..];
            while !rest.is_empty() {
                let (first, second) = rest.split_at(random.usize(..rest.len().min(40_000)));
                let slices = [IoSlice::new(first), IoSlice::new(second)];
                rest = &rest[server.write_vectored(&slices).await.unwrap()..];
            }
            server.shutdown().await.unwrap();
        };
        let mut received = Vec::new();
        let talking = async {
            client.write_all(&sent).await.unwrap();
            client.shutdown().await.unwrap();
            // This fails unless the server's end is announced.
            client.read_to_end(&mut received).await.unwrap();
        };
        tokio::join!(echoing, talking);
        assert!(received == sent);
        let Session { unread, unsent, .. } = &server.session;
        assert_eq!([unread.capacity(), unsent.capacity(), server.incomplete.capacity()], [0; 3]);
    }
}

#[tokio::test]
async fn a_client_that_is_refused_is_told_why() {
    let mut configs = configs(&TLS13);
    (configs.0.alpn_protocols, configs.1.alpn_protocols) = (vec!["h2".into()], vec!["x".into()]);
    let (server, client) = shake_hands(configs).await;
    assert!(server.is_err());
    assert!(client.unwrap_err().to_string().contains("NoApplicationProtocol"));
}

#[tokio::test]
async fn a_handshake_that_stops_or_never_ends_fails() {
    let record = |byte| [22, 3, 3, 0, 1, byte];
    let endless = [1, 0, 0xff, 0].into_iter().chain([0; 20_000]).flat_map(record).collect();
    for (bytes, kind) in [
        (Vec::from(record(1)), io::ErrorKind::UnexpectedEof),
        (endless, io::ErrorKind::InvalidData),
    ] {
        let (accepted, mut dialled) = sockets().await;
        let accepting = TlsStream::accept(configs(&TLS13).0.into(), accepted);
        let (server, _) = tokio::join!(accepting, async move { dialled.write_all(&bytes).await });
        assert_eq!(server.err().map(|error| error.kind()), Some(kind));
    }
}
