//! How a client chooses among a destination's endpoints.

use std::collections::BTreeMap;

use mizzen_collections::{Shared, Text};
use serde::Deserialize;

use crate::metadata::or_default;
use crate::{Duration, Percent};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalancer {
    pub simple: SimpleBalancer,
    pub consistent_hash: Option<ConsistentHash>,
    pub locality_lb_setting: Option<Shared<LocalityBalancing>>,
    pub warmup_duration_secs: Option<Duration>,
    pub warmup: Option<Warmup>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum SimpleBalancer {
    #[default]
    Unspecified,
    /// The older name of `LeastRequest`, which has no effect on gRPC clients.
    LeastConn,
    LeastRequest,
    Random,
    Passthrough,
    RoundRobin,
}

/// At most one of the four keys is set, and at most one of the algorithms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConsistentHash {
    pub http_header_name: Option<Text>,
    pub http_cookie: Option<HashCookie>,
    pub use_source_ip: Option<bool>,
    pub http_query_parameter_name: Option<Text>,
    pub ring_hash: Option<RingHash>,
    pub maglev: Option<Maglev>,
    pub minimum_ring_size: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct HashCookie {
    pub name: Text,
    pub path: Text,
    pub ttl: Option<Duration>,
    pub attributes: Vec<CookieAttribute>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct CookieAttribute {
    pub name: Text,
    pub value: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RingHash {
    pub minimum_ring_size: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Maglev {
    pub table_size: u64,
}

/// Sends a new endpoint a growing share of its traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Warmup {
    pub duration: Option<Duration>,
    pub minimum_percent: Option<Percent>,
    /// A plain factor, in the type that makes a float comparable.
    pub aggression: Option<Percent>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalityBalancing {
    pub distribute: Vec<Distribution>,
    pub failover: Vec<Failover>,
    /// Label keys, most important first. `key=value` stands in for the client's own value.
    pub failover_priority: Vec<Text>,
    pub enabled: Option<bool>,
}

/// The shares that clients in localities matching `from` send to each locality.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Distribution {
    pub from: Text,
    pub to: BTreeMap<Text, u32>,
}

/// The region that clients of another turn to first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Failover {
    pub from: Text,
    pub to: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OutlierDetection {
    /// Deprecated, and without effect.
    pub consecutive_errors: i32,
    pub split_external_local_origin_errors: bool,
    #[serde(deserialize_with = "or_default")]
    pub consecutive_local_origin_failures: u32,
    pub consecutive_gateway_errors: Option<u32>,
    #[serde(rename = "consecutive5xxErrors")]
    pub consecutive_5xx_errors: Option<u32>,
    pub interval: Option<Duration>,
    pub base_ejection_time: Option<Duration>,
    pub max_ejection_percent: i32,
    pub min_health_percent: i32,
}
