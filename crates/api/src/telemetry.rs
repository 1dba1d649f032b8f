//! A Telemetry object. Only its tracing is honoured.

use std::collections::BTreeMap;

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::Value;

use crate::mesh_config::CustomTag;
use crate::record::{Shape, Unreadable};
use crate::security::{PolicySelector, TargetRef};
use crate::{Faults, Metadata, Percent, Severity};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Telemetry {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: TelemetrySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TelemetrySpec {
    pub selector: Option<PolicySelector>,
    target_ref: Option<TargetRef>,
    target_refs: Vec<TargetRef>,
    /// Each overrides what the earlier ones set.
    pub tracing: Vec<TracingRule>,
    metrics: Vec<Value>,
    access_logging: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TracingRule {
    #[serde(rename = "match")]
    pub traffic: TrafficSelector,
    /// Only the first is used.
    pub providers: Vec<ProviderRef>,
    pub random_sampling_percentage: Option<Percent>,
    pub disable_span_reporting: Option<bool>,
    pub custom_tags: BTreeMap<Text, CustomTag>,
    pub use_request_id_for_trace_sampling: Option<bool>,
    pub enable_istio_tags: Option<bool>,
    pub disable_context_propagation: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TrafficSelector {
    pub mode: WorkloadMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum WorkloadMode {
    #[default]
    ClientAndServer,
    Client,
    Server,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ProviderRef {
    pub name: Text,
}

impl TelemetrySpec {
    /// With any, it is for gateways or waypoints, and not for workloads.
    pub fn targets(&self) -> &[TargetRef] {
        TargetRef::either(&self.target_ref, &self.target_refs)
    }
}

impl Shape for Telemetry {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        let spec = &mut self.spec;
        for (field, rules) in
            [("spec.metrics", &mut spec.metrics), ("spec.accessLogging", &mut spec.access_logging)]
        {
            if !std::mem::take(rules).is_empty() {
                faults.add(
                    Severity::Warning,
                    field,
                    format!("{}; mesh config's defaults apply", crate::diagnostic::NOT_HONOURED),
                );
            }
        }
        for (position, rule) in spec.tracing.iter_mut().enumerate() {
            let is_out_of_range = |share: &mut Percent| !(0.0..=100.0).contains(&share.get());
            if rule.random_sampling_percentage.take_if(is_out_of_range).is_some() {
                let field = format!("spec.tracing[{position}].randomSamplingPercentage");
                faults.error(field, "it must be from 0 to 100, and is ignored");
            }
            CustomTag::check_all(&rule.custom_tags, &format!("spec.tracing[{position}]"), faults);
        }
        Ok(())
    }
}
