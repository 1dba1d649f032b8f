//! Reading istiod's debug pages.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::Peer;

pub(super) async fn get(peer: &Peer, path: &str) -> Result<Bytes> {
    find(peer, path).await?.with_context(|| format!("{path} answered {}", StatusCode::NOT_FOUND))
}

/// Absent if there is no such page.
pub(super) async fn find(peer: &Peer, path: &str) -> Result<Option<Bytes>> {
    ensure!(!peer.is_secure(), "istiod serves its debug endpoints over http://");
    let authority = peer.against.authority().context("the address has no host")?.as_str();
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(authority).await?))
            .await?;
    tokio::spawn(connection);
    let mut request =
        Request::get(path).header(header::HOST, authority).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(peer.authorization()?.map(|value| (header::AUTHORIZATION, value)));
    let response = sender.send_request(request).await?;
    if response.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    ensure!(response.status().is_success(), "{path} answered {}", response.status());
    Ok(Some(response.into_body().collect().await?.to_bytes()))
}
