//! Asking a control plane's monitoring port.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) async fn send(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    (method, host, path): (Method, &str, &str),
    authorization: Option<HeaderValue>,
) -> Result<(StatusCode, Bytes)> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::builder().method(method).uri(path).header(header::HOST, host);
    let mut request = request.body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(authorization.map(|value| (header::AUTHORIZATION, value)));
    let response = sender.send_request(request).await?;
    Ok((response.status(), response.into_body().collect().await?.to_bytes()))
}

pub(crate) fn bearer(token_file: Option<&Path>) -> Result<Option<HeaderValue>> {
    let Some(path) = token_file else { return Ok(None) };
    let header = format!("Bearer {}", mizzen_source::files::read_text(path)?.trim()).parse();
    header.map(Some).with_context(|| path.display().to_string())
}
