//! How long to wait for the API server, and when to ask again.

use std::io;
use std::time::Duration;

use backon::ExponentialBuilder;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ApiResource, GroupVersionKind};
use mizzen_api::Kind;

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

pub(crate) fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Objects are edited as JSON, since a typed copy would drop the fields of a newer Kubernetes.
pub(crate) fn resource(group: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

pub(crate) fn resource_of(kind: Kind) -> ApiResource {
    let info = kind.info();
    ApiResource { plural: info.plural.into(), ..resource(info.group, info.name) }
}

/// The present, as the API server takes it in a Lease.
pub(crate) fn now() -> serde_json::Value {
    serde_json::json!(MicroTime(k8s_openapi::jiff::Timestamp::now()))
}

/// The API server's own sentence, without the dump of its whole answer that the client appends.
pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
