//! What a Telemetry object says of metrics.

use std::collections::BTreeMap;

use mizzen_collections::Text;
use serde::Deserialize;

use super::{ProviderRef, WorkloadMode};
use crate::{Duration, Faults};

/// Each as Telemetry names it, and as the proxy does.
pub const STANDARD_METRICS: [(&str, &str); 10] = [
    ("GRPC_REQUEST_MESSAGES", "request_messages_total"),
    ("GRPC_RESPONSE_MESSAGES", "response_messages_total"),
    ("REQUEST_COUNT", "requests_total"),
    ("REQUEST_DURATION", "request_duration_milliseconds"),
    ("REQUEST_SIZE", "request_bytes"),
    ("RESPONSE_SIZE", "response_bytes"),
    ("TCP_CLOSED_CONNECTIONS", "tcp_connections_closed_total"),
    ("TCP_OPENED_CONNECTIONS", "tcp_connections_opened_total"),
    ("TCP_RECEIVED_BYTES", "tcp_received_bytes_total"),
    ("TCP_SENT_BYTES", "tcp_sent_bytes_total"),
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MetricsRule {
    pub providers: Vec<ProviderRef>,
    pub overrides: Vec<MetricOverride>,
    /// How often an open TCP connection is counted.
    pub reporting_interval: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MetricOverride {
    #[serde(rename = "match")]
    pub selector: MetricSelector,
    pub disabled: Option<bool>,
    pub tag_overrides: BTreeMap<Text, TagOverride>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MetricSelector {
    metric: Option<Text>,
    custom_metric: Option<Text>,
    pub mode: WorkloadMode,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TagOverride {
    operation: TagOperation,
    value: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum TagOperation {
    #[default]
    Upsert,
    Remove,
}

impl MetricSelector {
    /// Absent if it selects all the standard ones.
    pub fn metric(&self) -> Option<&Text> {
        let standard = self.metric.as_ref().filter(|name| **name != "ALL_METRICS");
        self.custom_metric.as_ref().or(standard)
    }
}

impl TagOverride {
    /// The tag's expression in CEL. Absent if the tag is removed.
    pub fn expression(&self) -> Option<&Text> {
        (self.operation == TagOperation::Upsert).then_some(&self.value)
    }
}

impl MetricsRule {
    pub(super) fn check(&mut self, path: &str, faults: &mut Faults) {
        if self.reporting_interval.take_if(|interval| interval.is_negative()).is_some() {
            let message = "it cannot be negative, and is ignored";
            faults.left_out(format!("{path}.reportingInterval"), message.into());
        }
    }
}
