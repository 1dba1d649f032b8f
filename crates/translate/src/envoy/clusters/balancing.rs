//! How a cluster picks an endpoint, and when it gives up on one.

use mizzen_api::Percent;
use mizzen_api::networking::{ConsistentHash, LoadBalancer, OutlierDetection, SimpleBalancer};
use mizzen_wire::envoy::config::cluster::v3 as envoy;
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    DiscoveryType, LbConfig, LbPolicy, LeastRequestLbConfig, MaglevLbConfig, RingHashLbConfig,
    RoundRobinLbConfig, SlowStartConfig,
};
use mizzen_wire::envoy::config::core::v3::{HealthStatus, HealthStatusSet, RuntimeDouble};
use mizzen_wire::envoy::r#type::v3 as types;

use super::draft::Draft;
use crate::envoy::values::duration;

const SMALLEST_RING: u64 = 1024;
const WARMUP_START_PERCENT: f64 = 10.0;

impl Draft {
    pub(super) fn balance(&mut self, balancer: &LoadBalancer) {
        if balancer.simple == SimpleBalancer::Passthrough {
            self.discover_by(DiscoveryType::OriginalDst);
        }
        if self.cluster.lb_policy() != LbPolicy::ClusterProvided {
            let (policy, config) = algorithm(balancer);
            self.cluster.set_lb_policy(policy);
            self.cluster.lb_config = config;
        }
    }

    /// With fewer healthy endpoints than this, Envoy sends to the unhealthy ones too.
    pub(super) fn panic_below(&mut self, percent: i32) {
        self.cluster.common_lb_config.get_or_insert_default().healthy_panic_threshold =
            Some(types::Percent { value: percent.into() });
    }

    pub(super) fn detect_outliers(&mut self, outliers: &OutlierDetection) {
        let enforced = |count: u32| if count > 0 { 100.into() } else { 0.into() };
        let is_split = outliers.split_external_local_origin_errors;
        let local_failures =
            Some(outliers.consecutive_local_origin_failures).filter(|&count| is_split && count > 0);
        let ejected = u32::try_from(outliers.max_ejection_percent).ok().filter(|&share| share > 0);
        self.cluster.outlier_detection = Some(envoy::OutlierDetection {
            enforcing_success_rate: Some(0.into()),
            consecutive_5xx: outliers.consecutive_5xx_errors.map(Into::into),
            enforcing_consecutive_5xx: outliers.consecutive_5xx_errors.map(enforced),
            consecutive_gateway_failure: outliers.consecutive_gateway_errors.map(Into::into),
            enforcing_consecutive_gateway_failure: outliers
                .consecutive_gateway_errors
                .map(enforced),
            interval: outliers.interval.map(duration),
            base_ejection_time: outliers.base_ejection_time.map(duration),
            max_ejection_percent: ejected.map(Into::into),
            split_external_local_origin_errors: is_split,
            consecutive_local_origin_failure: local_failures.map(Into::into),
            enforcing_consecutive_local_origin_failure: local_failures.map(enforced),
            enforcing_local_origin_success_rate: is_split.then(|| 0.into()),
            ..Default::default()
        });
        if outliers.min_health_percent >= 0 {
            self.panic_below(outliers.min_health_percent);
        }
    }
}

fn algorithm(balancer: &LoadBalancer) -> (LbPolicy, Option<LbConfig>) {
    let (policy, config) = simple(balancer);
    let Some((policy, own)) = balancer.consistent_hash.as_ref().map(hashing) else {
        return (policy, config);
    };
    // istiod leaves the settings of a warm-up in, where Envoy ignores them.
    (policy, own.or(config))
}

fn simple(balancer: &LoadBalancer) -> (LbPolicy, Option<LbConfig>) {
    let warmup = slow_start(balancer).map(Some);
    match balancer.simple {
        SimpleBalancer::Random => (LbPolicy::Random, None),
        SimpleBalancer::RoundRobin => {
            let config = warmup.map(|slow_start_config| RoundRobinLbConfig { slow_start_config });
            (LbPolicy::RoundRobin, config.map(LbConfig::RoundRobinLbConfig))
        }
        _ => {
            let config = warmup.map(|slow_start_config| LeastRequestLbConfig {
                slow_start_config,
                ..Default::default()
            });
            (LbPolicy::LeastRequest, config.map(LbConfig::LeastRequestLbConfig))
        }
    }
}

/// The states in which an endpoint keeps the sessions that it has.
pub(crate) fn session_host_statuses() -> HealthStatusSet {
    use HealthStatus::{Degraded, Draining, Healthy, Unknown};
    HealthStatusSet { statuses: [Healthy, Draining, Unknown, Degraded].map(Into::into).into() }
}

pub(crate) fn hashing(hash: &ConsistentHash) -> (LbPolicy, Option<LbConfig>) {
    let given = |size: u64| (size > 0).then_some(size);
    if let Some(maglev) = &hash.maglev {
        let config =
            given(maglev.table_size).map(|size| MaglevLbConfig { table_size: Some(size.into()) });
        return (LbPolicy::Maglev, config.map(LbConfig::MaglevLbConfig));
    }
    let size = match &hash.ring_hash {
        Some(ring) => given(ring.minimum_ring_size),
        None => given(hash.minimum_ring_size).or(Some(SMALLEST_RING)),
    };
    let config = size.map(|size| RingHashLbConfig {
        minimum_ring_size: Some(size.into()),
        ..Default::default()
    });
    (LbPolicy::RingHash, config.map(LbConfig::RingHashLbConfig))
}

fn slow_start(balancer: &LoadBalancer) -> Option<SlowStartConfig> {
    let Some(warmup) = &balancer.warmup else {
        let slow_start_window = Some(duration(balancer.warmup_duration_secs?));
        return Some(SlowStartConfig { slow_start_window, ..Default::default() });
    };
    Some(SlowStartConfig {
        slow_start_window: warmup.duration.map(duration),
        aggression: Some(RuntimeDouble {
            default_value: warmup.aggression.map_or(1.0, Percent::get),
            // Envoy wants a key, and no runtime sets this one.
            runtime_key: "(".into(),
        }),
        min_weight_percent: Some(types::Percent {
            value: warmup.minimum_percent.map_or(WARMUP_START_PERCENT, Percent::get),
        }),
    })
}
