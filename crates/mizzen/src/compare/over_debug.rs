//! Reading istiod's debug pages.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::StatusCode;
use tokio::net::TcpStream;

use super::Peer;
use crate::debug_client;

pub(super) async fn get(peer: &Peer, path: &str) -> Result<Bytes> {
    find(peer, path).await?.with_context(|| format!("{path} answered {}", StatusCode::NOT_FOUND))
}

/// Absent if there is no such page.
pub(super) async fn find(peer: &Peer, path: &str) -> Result<Option<Bytes>> {
    ensure!(!peer.is_secure(), "istiod serves its debug endpoints over http://");
    let authority = peer.against.authority().context("the address has no host")?.as_str();
    let stream = TcpStream::connect(authority).await?;
    let (status, body) =
        debug_client::send(stream, (http::Method::GET, authority, path), peer.authorization()?)
            .await?;
    if status == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    ensure!(status.is_success(), "{path} answered {status}");
    Ok(Some(body))
}
