//! Asking a control plane's monitoring port.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) async fn get(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    (host, path): (&str, &str),
    authorization: Option<HeaderValue>,
) -> Result<(StatusCode, Bytes)> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let mut request = Request::get(path).header(header::HOST, host).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(authorization.map(|value| (header::AUTHORIZATION, value)));
    let response = sender.send_request(request).await?;
    Ok((response.status(), response.into_body().collect().await?.to_bytes()))
}

pub(crate) fn bearer(token_file: Option<&Path>) -> Result<Option<HeaderValue>> {
    let Some(path) = token_file else { return Ok(None) };
    let header =
        || anyhow::Ok(format!("Bearer {}", std::fs::read_to_string(path)?.trim()).parse()?);
    header().map(Some).with_context(|| path.display().to_string())
}
