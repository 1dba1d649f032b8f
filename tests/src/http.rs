//! Plain HTTP, for probes and metrics.

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

/// The body at `url`. Any status but success is an error.
pub async fn get(url: &str) -> Result<String> {
    let (status, body) = get_as(None, url).await?;
    ensure!(status.is_success(), "{url} answered {status}: {body}");
    Ok(body)
}

/// The status and body at `url`, for a caller who may have a bearer token.
pub async fn get_as(token: Option<&str>, url: &str) -> Result<(http::StatusCode, String)> {
    send(http::Method::GET, token, url, String::new()).await
}

pub async fn send(
    method: http::Method,
    token: Option<&str>,
    url: &str,
    body: String,
) -> Result<(http::StatusCode, String)> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let mut request = http::Request::builder().method(method).uri(url);
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let response = client.request(request.body(Full::new(Bytes::from(body)))?).await?;
    let status = response.status();
    Ok((status, String::from_utf8(response.into_body().collect().await?.to_bytes().into())?))
}

/// The sum of the samples called `name` that hold all of `labels`, in Prometheus text.
pub fn metric(text: &str, name: &str, labels: &[&str]) -> f64 {
    text.lines()
        .filter(|line| line.split(['{', ' ']).next() == Some(name))
        .filter(|line| labels.iter().all(|label| line.contains(label)))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum()
}
