//! A Telemetry object.

mod metrics;

use std::collections::BTreeMap;

use mizzen_collections::Text;
use serde::Deserialize;

pub use self::metrics::{MetricOverride, MetricsRule, STANDARD_METRICS};
use crate::mesh_config::CustomTag;
use crate::record::{Shape, Unreadable};
use crate::security::{PolicySelector, TargetRef};
use crate::{Faults, Metadata, Percent, Severity, expression};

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
    pub metrics: Vec<MetricsRule>,
    pub access_logging: Vec<LoggingRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct LoggingRule {
    #[serde(rename = "match")]
    pub traffic: TrafficSelector,
    pub providers: Vec<ProviderRef>,
    pub disabled: Option<bool>,
    pub filter: Option<LogFilter>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct LogFilter {
    /// In CEL. Only what it holds for is logged.
    pub expression: Text,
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
    /// They replace those of earlier rules, even if there are none.
    pub custom_tags: Option<BTreeMap<Text, CustomTag>>,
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

impl WorkloadMode {
    /// `side` is the client's or the server's.
    pub fn covers(self, side: Self) -> bool {
        self == Self::ClientAndServer || self == side
    }
}

impl LoggingRule {
    fn check(&mut self, path: &str, faults: &mut Faults) {
        if self.providers.is_empty() && self.filter.take().is_some() {
            let message = "as with istiod, it has no effect unless its rule names the providers";
            faults.add(Severity::Warning, format!("{path}.filter"), message);
        }
        if self.filter.take_if(|it| !expression::is_well_formed(&it.expression)).is_some() {
            let message = "it is not an expression in CEL; everything is logged";
            faults.left_out(format!("{path}.filter.expression"), message.into());
        }
    }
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
        for (position, rule) in spec.metrics.iter_mut().enumerate() {
            rule.check(&format!("spec.metrics[{position}]"), faults);
        }
        for (position, rule) in spec.access_logging.iter_mut().enumerate() {
            rule.check(&format!("spec.accessLogging[{position}]"), faults);
        }
        for (position, rule) in spec.tracing.iter_mut().enumerate() {
            let is_out_of_range = |share: &mut Percent| !(0.0..=100.0).contains(&share.get());
            if rule.random_sampling_percentage.take_if(is_out_of_range).is_some() {
                let field = format!("spec.tracing[{position}].randomSamplingPercentage");
                faults.error(field, "it must be from 0 to 100, and is ignored");
            }
            if let Some(tags) = &rule.custom_tags {
                CustomTag::check_all(tags, &format!("spec.tracing[{position}]"), faults);
            }
        }
        Ok(())
    }
}
