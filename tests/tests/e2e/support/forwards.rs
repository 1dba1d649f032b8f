//! The part of a kubelet's API behind a port-forward over WebSocket. Every pod is at 127.0.0.1.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use http::HeaderValue;
use mizzen_testbed::{Cluster, controllers::NODE};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

const ADDRESS: (&str, u16) = ("127.0.0.1", 10250);
/// The first byte of each message.
const DATA: u8 = 0;
const ERROR: u8 = 1;

/// Serves until the bed ends, and counts the calls. The API server does not check a kubelet's certificate.
pub(crate) async fn serve(cluster: &Cluster) -> Result<Arc<AtomicUsize>> {
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": ADDRESS.0}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": ADDRESS.1}},
    });
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": status});
    cluster.apply_object(node).await?;
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = config.with_single_cert(vec![own.cert.der().clone()], key.into())?;
    let (tls, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind(ADDRESS).await?);
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            counted.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(forward(tls.clone(), caller));
        }
    });
    Ok(calls)
}

#[expect(clippy::result_large_err, reason = "tungstenite sets the callback's type")]
async fn forward(tls: TlsAcceptor, caller: TcpStream) -> Result<()> {
    let mut port = None;
    let greet = |request: &Request, mut response: Response| {
        port = request.uri().query().and_then(|it| it.strip_prefix("port=")?.parse::<u16>().ok());
        let protocol = HeaderValue::from_static("v4.channel.k8s.io");
        response.headers_mut().insert("sec-websocket-protocol", protocol);
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(tls.accept(caller).await?, greet).await?;
    let (port, on) = (port.context("no port")?, |channel, bytes: &[u8]| {
        Message::binary([&[channel], bytes].concat())
    });
    for channel in [DATA, ERROR] {
        socket.send(on(channel, &port.to_le_bytes())).await?;
    }
    let mut pod = match TcpStream::connect((ADDRESS.0, port)).await {
        Ok(pod) => pod,
        Err(error) => {
            socket.send(on(ERROR, error.to_string().as_bytes())).await?;
            socket.close(None).await?;
            while let Some(Ok(_)) = socket.next().await {}
            return Ok(());
        }
    };
    let mut buffer = vec![0; 32 << 10];
    loop {
        tokio::select! {
            message = socket.next() => match message {
                Some(Ok(Message::Binary(bytes))) => pod.write_all(&bytes[1..]).await?,
                _ => return Ok(()),
            },
            size = pod.read(&mut buffer) => match size? {
                0 => return Ok(socket.close(None).await?),
                size => socket.send(on(DATA, &buffer[..size])).await?,
            },
        }
    }
}
