//! How long to wait for the API server, and when to ask again.

use std::io;
use std::time::Duration;

use backon::ExponentialBuilder;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

/// The client's own limit is minutes long, to suit watches.
pub(crate) async fn timely<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(TIMEOUT, request).await.unwrap_or_else(|_| {
        Err(kube::Error::Service(io::Error::from(io::ErrorKind::TimedOut).into()))
    })
}

/// Whether the same request may succeed with nobody stepping in. A conflict counts, so whoever
/// retries must start again from reading.
pub(crate) fn is_transient(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => matches!(status.code, 408 | 409 | 429 | 500..),
        kube::Error::HyperError(_) | kube::Error::Service(_) => true,
        _ => false,
    }
}

/// The API server's own sentence, without the dump of its whole answer that the client appends.
pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
