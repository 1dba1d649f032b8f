//! Takes out of a DestinationRule the values for which a proxy would reject a whole cluster.

use std::collections::BTreeSet;
use std::hash::Hash;

use mizzen_collections::{Shared, Text};

use super::{DestinationRule, TrafficPolicy};
use crate::networking::http_route::LONGEST_HEADER;
use crate::networking::{
    ClientTls, ConnectionPool, ConsistentHash, LoadBalancer, OutlierDetection,
};
use crate::record::{Shape, Unreadable};
use crate::{Duration, Faults, Percent, Severity};

const LARGEST_RING: u64 = 8_388_608;
const LARGEST_MAGLEV_TABLE: u64 = 5_000_011;

impl Shape for DestinationRule {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        if self.spec.host.is_empty() {
            return Err(faults.fatal("spec.host", "a host is required"));
        }
        let mut spec = Place { faults, path: "spec".into() };
        spec.policy(&mut self.spec.traffic_policy);
        let (mut names, mut positions) = (BTreeSet::new(), 0..);
        self.spec.subsets.retain_mut(|subset| {
            let mut place = spec.at(&format!("subsets[{}]", positions.next().unwrap_or_default()));
            place.policy(&mut subset.traffic_policy);
            // Bars separate the parts of a cluster's name.
            let is_usable = !subset.name.is_empty()
                && !subset.name.contains('|')
                && names.insert(subset.name.clone());
            if !is_usable {
                place.report("name", "a subset needs a name of its own, without `|`");
            }
            is_usable
        });
        Ok(())
    }
}

impl ConnectionPool {
    /// Reports and unsets the values that a proxy would reject. `path` leads to the pool.
    pub(crate) fn check(&mut self, path: &str, faults: &mut Faults) {
        Place { faults, path: path.into() }.pool(self);
    }
}

/// A part of the object, to report on.
struct Place<'a> {
    faults: &'a mut Faults,
    path: String,
}

impl Place<'_> {
    fn at(&mut self, field: &str) -> Place<'_> {
        Place { path: format!("{}.{field}", self.path), faults: self.faults }
    }

    fn report(&mut self, field: &str, rule: &str) {
        self.faults
            .left_out(format!("{}.{field}", self.path), format!("{rule}, so it is left out"));
    }

    fn require<T: Default>(
        &mut self,
        field: &str,
        value: &mut T,
        holds: fn(&T) -> bool,
        rule: &str,
    ) {
        if !holds(value) {
            self.report(field, rule);
            *value = T::default();
        }
    }

    fn positive(&mut self, field: &str, duration: &mut Option<Duration>) {
        let holds = |duration: &Option<Duration>| duration.is_none_or(Duration::is_positive);
        self.require(field, duration, holds, "it must be longer than zero");
    }

    fn not_negative(&mut self, field: &str, duration: &mut Option<Duration>) {
        let holds = |duration: &Option<Duration>| !duration.is_some_and(Duration::is_negative);
        self.require(field, duration, holds, "it must not be negative");
    }

    fn percentage(&mut self, field: &str, percent: &mut Option<Percent>) {
        let holds = |percent: &Option<Percent>| {
            percent.is_none_or(|percent| (0.0..=100.0).contains(&percent.get()))
        };
        self.require(field, percent, holds, "it must be from 0 to 100");
    }

    fn edit<T: Clone + Eq + Hash + Send + Sync>(
        &mut self,
        field: &str,
        shared: &mut Option<Shared<T>>,
        check: fn(&mut Place<'_>, &mut T),
    ) {
        if let Some(shared) = shared {
            let mut value = T::clone(shared);
            check(&mut self.at(field), &mut value);
            *shared = Shared::new(value);
        }
    }

    fn policy(&mut self, policy: &mut Option<TrafficPolicy>) {
        let Some(policy) = policy else { return };
        let mut place = self.at("trafficPolicy");
        place.settings(
            &mut policy.load_balancer,
            &mut policy.connection_pool,
            &mut policy.outlier_detection,
            &mut policy.tls,
        );
        for (position, port) in policy.port_level_settings.iter_mut().enumerate() {
            place.at(&format!("portLevelSettings[{position}]")).settings(
                &mut port.load_balancer,
                &mut port.connection_pool,
                &mut port.outlier_detection,
                &mut port.tls,
            );
        }
        if let Some(budget) = &mut policy.retry_budget {
            place.percentage("retryBudget.percent", &mut budget.percent);
        }
    }

    fn settings(
        &mut self,
        balancer: &mut Option<Shared<LoadBalancer>>,
        pool: &mut Option<Shared<ConnectionPool>>,
        outliers: &mut Option<Shared<OutlierDetection>>,
        tls: &mut Option<Shared<ClientTls>>,
    ) {
        self.edit("loadBalancer", balancer, |place, balancer| place.balancer(balancer));
        self.edit("connectionPool", pool, |place, pool| place.pool(pool));
        self.edit("outlierDetection", outliers, |place, outliers| place.outliers(outliers));
        self.edit("tls", tls, |place, tls| {
            let holds = |name: &Text| name.len() <= ClientTls::LONGEST_SNI && !name.contains('\0');
            place.require("sni", &mut tls.sni, holds, "it must be a host name");
        });
    }

    fn pool(&mut self, pool: &mut ConnectionPool) {
        if let Some(tcp) = &mut pool.tcp {
            self.positive("tcp.connectTimeout", &mut tcp.connect_timeout);
            self.not_negative("tcp.idleTimeout", &mut tcp.idle_timeout);
            self.not_negative("tcp.maxConnectionDuration", &mut tcp.max_connection_duration);
        }
        if let Some(http) = &mut pool.http {
            self.not_negative("http.idleTimeout", &mut http.idle_timeout);
            let streams = &mut http.max_concurrent_streams;
            let rule = "it must not be negative";
            self.require("http.maxConcurrentStreams", streams, |count| *count >= 0, rule);
        }
    }

    fn outliers(&mut self, outliers: &mut OutlierDetection) {
        self.positive("interval", &mut outliers.interval);
        self.positive("baseEjectionTime", &mut outliers.base_ejection_time);
        for (field, percent) in [
            ("maxEjectionPercent", &mut outliers.max_ejection_percent),
            ("minHealthPercent", &mut outliers.min_health_percent),
        ] {
            self.require(field, percent, |percent| *percent <= 100, "it must be at most 100");
        }
        if outliers.consecutive_errors != 0 {
            let field = format!("{}.consecutiveErrors", self.path);
            self.faults.add(Severity::Warning, field, "it has no effect: use consecutive5xxErrors");
        }
    }

    fn balancer(&mut self, balancer: &mut LoadBalancer) {
        self.not_negative("warmupDurationSecs", &mut balancer.warmup_duration_secs);
        if let Some(warmup) = &mut balancer.warmup {
            self.not_negative("warmup.duration", &mut warmup.duration);
            self.percentage("warmup.minimumPercent", &mut warmup.minimum_percent);
        }
        if let Some(hash) = &mut balancer.consistent_hash {
            self.at("consistentHash").hash(hash);
        }
    }

    fn hash(&mut self, hash: &mut ConsistentHash) {
        let unnamed = "it needs a name, on one line";
        for (field, name) in [
            ("httpHeaderName", &mut hash.http_header_name),
            ("httpQueryParameterName", &mut hash.http_query_parameter_name),
        ] {
            self.require(field, name, |name| name.as_ref().is_none_or(is_name), unnamed);
        }
        self.require(
            "httpCookie",
            &mut hash.http_cookie,
            |cookie| {
                cookie.as_ref().is_none_or(|cookie| {
                    is_name(&cookie.name)
                        && cookie.attributes.iter().all(|attribute| is_name(&attribute.name))
                })
            },
            unnamed,
        );
        if let Some(cookie) = &mut hash.http_cookie {
            self.not_negative("httpCookie.ttl", &mut cookie.ttl);
            self.require(
                "httpCookie.attributes",
                &mut cookie.attributes,
                |attributes| {
                    attributes.iter().all(|it| fits_header(&it.name) && fits_header(&it.value))
                },
                "each must be one line of at most 16384 bytes",
            );
        }
        let (fits, too_large) = (|size: &u64| *size <= LARGEST_RING, "it must be at most 8388608");
        self.require("minimumRingSize", &mut hash.minimum_ring_size, fits, too_large);
        if let Some(ring) = &mut hash.ring_hash {
            self.require("ringHash.minimumRingSize", &mut ring.minimum_ring_size, fits, too_large);
        }
        if let Some(maglev) = &mut hash.maglev {
            self.require(
                "maglev.tableSize",
                &mut maglev.table_size,
                |&size| size == 0 || (size <= LARGEST_MAGLEV_TABLE && is_prime(size)),
                "it must be a prime no larger than 5000011",
            );
        }
    }
}

fn is_name(name: &Text) -> bool {
    !name.is_empty() && !name.contains(['\0', '\r', '\n'])
}

fn fits_header(text: &Text) -> bool {
    text.is_empty() || (is_name(text) && text.len() <= LONGEST_HEADER)
}

fn is_prime(number: u64) -> bool {
    number > 1 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}
