//! The settings of Istio's filter that produces the `istio_*` metrics.

use mizzen_api::telemetry::STANDARD_METRICS;
use mizzen_collections::Text;
use mizzen_mesh::telemetry::{MetricChange, Metrics};
use mizzen_wire::stats::{MetricConfig, PluginConfig, Reporter};

use crate::envoy::filters::istio::Direction;
use crate::envoy::values::duration;

pub const FILTER_NAME: &str = "istio.stats";

pub fn config(metrics: &Metrics, direction: Direction, is_waypoint: bool) -> PluginConfig {
    PluginConfig {
        // A client's Host header must not name a server's metrics, or it could make any number of them.
        disable_host_header_fallback: direction != Direction::Outbound,
        tcp_reporting_duration: metrics.tcp_interval.map(duration),
        metrics: metrics.changes.iter().map(metric).collect(),
        reporter: if is_waypoint { Reporter::ServerGateway } else { Reporter::Unspecified }.into(),
        ..Default::default()
    }
}

fn metric((name, change): (&Text, &MetricChange)) -> MetricConfig {
    let standard = STANDARD_METRICS.into_iter().find(|(written, _)| *name == *written);
    let mut config = MetricConfig {
        name: standard.map_or(name.as_str(), |(_, own)| own).into(),
        drop: change.is_dropped,
        ..Default::default()
    };
    for (tag, expression) in &change.tags {
        match expression {
            Some(expression) => config.dimensions.extend([(tag.into(), expression.into())]),
            None => config.tags_to_remove.push(tag.into()),
        }
    }
    config
}
