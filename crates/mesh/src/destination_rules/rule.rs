//! What the DestinationRules for one host say together, and what that means for a port and a subset.

use mizzen_api::ObjectKey;
use mizzen_api::networking::{ClientTlsMode, Subset, TrafficPolicy};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Rule {
    /// The first of the objects that were merged.
    pub source: ObjectKey,
    /// Whether it has a workload selector.
    pub selects_clients: bool,
    pub traffic_policy: Option<TrafficPolicy>,
    pub subsets: Vec<Subset>,
}

impl Rule {
    pub fn subset(&self, name: &str) -> Option<&Subset> {
        self.subsets.iter().find(|subset| subset.name == name)
    }

    /// The settings in force for a port of the service. The result has no port-level settings.
    pub fn policy(&self, port: u16, subset: Option<&Subset>) -> TrafficPolicy {
        let general = self.traffic_policy.as_ref().map(|policy| for_port(policy, port));
        let general = general.unwrap_or_default();
        let Some(written) = subset.and_then(|subset| subset.traffic_policy.as_ref()) else {
            return general;
        };
        let own = for_port(written, port);
        let inherited = match written.of_port(port) {
            Some(_) => TrafficPolicy::default(),
            None => general.clone(),
        };
        TrafficPolicy {
            load_balancer: own.load_balancer.or(inherited.load_balancer),
            connection_pool: own.connection_pool.or(inherited.connection_pool),
            outlier_detection: own.outlier_detection.or(inherited.outlier_detection),
            tls: own.tls.or(inherited.tls),
            port_level_settings: Vec::new(),
            tunnel: own.tunnel.or(general.tunnel),
            proxy_protocol: own.proxy_protocol.or(general.proxy_protocol),
            retry_budget: own.retry_budget.or(general.retry_budget),
        }
    }

    /// The policy as it is written for a subset, or for the host. Nothing is inherited.
    pub fn written_policy<'a>(&'a self, subset: Option<&'a Subset>) -> Option<&'a TrafficPolicy> {
        subset.map_or(&self.traffic_policy, |subset| &subset.traffic_policy).as_ref()
    }

    /// The TLS mode by which endpoints are marked. Unlike in [`policy`](Self::policy), a subset
    /// inherits none and a port does.
    pub fn endpoint_tls_mode(&self, port: u16, subset: Option<&Subset>) -> Option<ClientTlsMode> {
        let policy = self.written_policy(subset)?;
        let of_port = policy
            .port_level_settings
            .iter()
            .filter(|settings| settings.port.number == u32::from(port))
            .find_map(|settings| settings.tls.as_ref());
        of_port.or(policy.tls.as_ref()).map(|tls| tls.mode)
    }
}

/// A port's own settings replace the others whole.
fn for_port(policy: &TrafficPolicy, port: u16) -> TrafficPolicy {
    match policy.of_port(port).cloned() {
        Some(own) => TrafficPolicy {
            load_balancer: own.load_balancer,
            connection_pool: own.connection_pool,
            outlier_detection: own.outlier_detection,
            tls: own.tls,
            ..TrafficPolicy::default()
        },
        None => TrafficPolicy { port_level_settings: Vec::new(), ..policy.clone() },
    }
}
