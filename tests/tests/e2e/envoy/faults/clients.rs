//! Clients that stall, flap, reject everything or do not speak the protocol, beside sound ones.

use std::{convert::Infallible, net::Shutdown, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    client::conn::http2,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use mizzen_testbed::{
    control_plane::{PLAINTEXT_PORT, TLS_PORT},
    http::metric,
    wait,
};
use mizzen_wire::{envoy::service::discovery::v3::DeltaDiscoveryRequest, type_url::CLUSTER};
use prost::Message;
use socket2::{SockRef, Socket};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{
    trial::Trial,
    witness::{Role, Witness},
};

const METHOD: &str =
    "envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";
/// Less than any first response.
const WINDOW_BYTES: u32 = 256;
const FLAPS: usize = 60;

pub(super) async fn misbehave(trial: &mut Trial<'_>) -> Result<()> {
    let streams = async |trial: &Trial<'_>| {
        anyhow::Ok(metric(&trial.mesh.plane.metrics().await?, "mizzen_xds_streams", &[]))
    };
    let (sound, roles) = (streams(trial).await?, trial.roles.clone());
    let (mut stalled, mut rejecting) = (Vec::new(), Vec::new());
    for role in &roles {
        stalled.push(open(framed(role.first_requests()?)).await?);
        rejecting.push(Witness::start(&Role { rejects_all: true, ..role.clone() }, 0));
    }
    let flapping = async {
        for role in roles.iter().cycle().take(FLAPS) {
            open(framed(role.first_requests()?)).await?;
        }
        Ok(())
    };
    tokio::try_join!(trial.edit(), flapping, break_the_protocol(&roles[0]))?;
    trial.converge().await?;
    for (witness, role) in rejecting.iter().zip(&roles) {
        // One for each type, and one for each of an edit's writes. A rejection itself gets none.
        let responses = witness.responses();
        ensure!((1..=role.types.len() + 4).contains(&responses), "{responses} responses");
    }

    drop((stalled, rejecting));
    wait::until("their streams to be forgotten", async || {
        ensure!(streams(trial).await? == sound);
        Ok(())
    })
    .await
}

async fn break_the_protocol(role: &Role) -> Result<()> {
    let nameless = DeltaDiscoveryRequest { type_url: CLUSTER.into(), ..Default::default() };
    let no_message = [0, 0, 0, 0, 3, 0xff, 0xff, 0xff];
    for (what, bytes) in [
        ("no message", no_message.to_vec()),
        (
            "no message after a sound start",
            [&framed(role.first_requests()?[..1].into())[..], &no_message].concat(),
        ),
        ("four gigabytes", vec![0, 0xff, 0xff, 0xff, 0xff]),
        ("a compression that was not agreed", vec![1, 0, 0, 0, 0]),
        ("no node", framed(vec![nameless])),
    ] {
        let (head, body) = open(bytes).await?.into_parts();
        let trailers = wait::once(what, body.collect()).await??.trailers().cloned();
        let status = trailers.unwrap_or(head.headers).remove("grpc-status");
        ensure!(status.context("no status")? != "0", "{what} was accepted");
    }
    for port in [PLAINTEXT_PORT, TLS_PORT] {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).await?;
        socket.write_all(b"GET / HTTP/1.1\r\nhost: istiod\r\n\r\n").await?;
        // It is closed or reset.
        drop(wait::once("the end of a connection", socket.read_to_end(&mut Vec::new())).await?);
    }
    Ok(())
}

fn framed(requests: Vec<DeltaDiscoveryRequest>) -> Vec<u8> {
    let messages = requests.iter().map(Message::encode_to_vec);
    messages.flat_map(|it| [&[0][..], &(it.len() as u32).to_be_bytes(), &it].concat()).collect()
}

/// Hangs up when it is dropped, with no word of HTTP/2.
struct Line(Socket);

impl Drop for Line {
    fn drop(&mut self) {
        drop(self.0.shutdown(Shutdown::Both));
    }
}

/// A stream that sends `bytes` and stays open. Its connection ends when the answer is dropped.
async fn open(bytes: Vec<u8>) -> Result<Response<Incoming>> {
    let socket = TcpStream::connect(("127.0.0.1", PLAINTEXT_PORT)).await?;
    socket.set_nodelay(true)?;
    let line = Line(SockRef::from(&socket).try_clone()?);
    let mut builder = http2::Builder::new(TokioExecutor::new());
    let handshake =
        builder.initial_stream_window_size(WINDOW_BYTES).handshake(TokioIo::new(socket));
    let (mut sender, connection) = handshake.await?;
    tokio::spawn(connection);
    let frames = stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from(bytes)))]);
    let request = Request::post(format!("http://istiod/{METHOD}"))
        .header("content-type", "application/grpc")
        .body(StreamBody::new(frames.chain(stream::pending())))?;
    let mut response = wait::once("an answer", sender.send_request(request)).await??;
    response.extensions_mut().insert(Arc::new(line));
    Ok(response)
}
