//! What an HTTP rule does to the requests it forwards, and to their responses.

use std::collections::BTreeMap;

use mizzen_collections::Text;
use serde::Deserialize;

use super::{Percentage, StringMatch};
use crate::Duration;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retries {
    /// Zero turns retries off.
    pub attempts: i32,
    pub per_try_timeout: Option<Duration>,
    /// Envoy's conditions and status codes, separated by commas.
    pub retry_on: Text,
    pub retry_remote_localities: Option<bool>,
    pub retry_ignore_previous_hosts: Option<bool>,
    pub backoff: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Headers {
    pub request: HeaderOperations,
    pub response: HeaderOperations,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct HeaderOperations {
    pub set: BTreeMap<Text, Text>,
    pub add: BTreeMap<Text, Text>,
    pub remove: Vec<Text>,
}

/// Whether Envoy keeps a header from being set or removed like any other.
pub fn is_reserved_header(name: &str) -> bool {
    name.starts_with(':') || name.eq_ignore_ascii_case("host")
}

impl HeaderOperations {
    /// The host that these operations give a request, if any.
    pub fn authority(&self) -> Option<&Text> {
        let names_host =
            |name: &str| ["host", ":authority"].iter().any(|host| host.eq_ignore_ascii_case(name));
        let mut headers = self.set.iter().chain(&self.add);
        headers.find(|(name, value)| names_host(name) && !value.is_empty()).map(|(_, value)| value)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CorsPolicy {
    /// Deprecated. Exact origins, which count only in the absence of `allow_origins`.
    pub allow_origin: Vec<Text>,
    pub allow_origins: Vec<StringMatch>,
    pub allow_methods: Vec<Text>,
    pub allow_headers: Vec<Text>,
    pub expose_headers: Vec<Text>,
    pub max_age: Option<Duration>,
    pub allow_credentials: Option<bool>,
    pub unmatched_preflights: UnmatchedPreflights,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum UnmatchedPreflights {
    #[default]
    #[serde(alias = "UNSPECIFIED")]
    Forward,
    Ignore,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct FaultInjection {
    pub delay: Option<Delay>,
    pub abort: Option<Abort>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Delay {
    pub fixed_delay: Option<Duration>,
    /// Part of Istio's API, but without effect there as here.
    pub exponential_delay: Option<Duration>,
    /// Deprecated in favour of `percentage`.
    pub percent: i32,
    pub percentage: Option<Percentage>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Abort {
    pub http_status: Option<i32>,
    /// A name such as `UNAVAILABLE`.
    pub grpc_status: Option<Text>,
    /// Part of Istio's API, but without effect there as here.
    pub http2_error: Option<Text>,
    pub percentage: Option<Percentage>,
}

/// In the order of their codes.
const GRPC_STATUSES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

impl Abort {
    /// The number of `grpc_status`, if that is set and names a status.
    pub fn grpc_code(&self) -> Option<u32> {
        let name = self.grpc_status.as_ref()?;
        (0..).zip(GRPC_STATUSES).find(|(_, known)| name == known).map(|(code, _)| code)
    }
}
