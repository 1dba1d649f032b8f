//! What differs between the security filters of an HTTP chain and those of a TCP chain.

use mizzen_mesh::policies::Authorizer;
use mizzen_wire::envoy::config::listener::v3::Filter;
use mizzen_wire::envoy::config::rbac::v3::Rbac;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use mizzen_wire::envoy::extensions::filters::{http, network};

use super::external;
use crate::envoy::filters;

const HTTP_RBAC: &str = "envoy.filters.http.rbac";
const NETWORK_RBAC: &str = "envoy.filters.network.rbac";
pub(super) const NETWORK_STATISTICS: &str = "tcp.";

pub(super) struct RuleSets {
    pub(super) enforced: Option<Rbac>,
    /// Evaluated and noted under `shadow_prefix`, with no effect on the request.
    pub(super) shadow: Option<Rbac>,
    pub(super) shadow_prefix: &'static str,
}

pub(super) trait Layer: Sized {
    const SEES_HTTP: bool;

    fn rbac(sets: RuleSets) -> Self;

    /// Asks `authorizer` when a rule whose name starts with `mark` matched, if this layer can.
    fn external(authorizer: &Authorizer, mark: &str) -> Option<Self>;
}

impl Layer for HttpFilter {
    const SEES_HTTP: bool = true;

    fn rbac(sets: RuleSets) -> Self {
        let config = http::rbac::v3::Rbac {
            rules: sets.enforced,
            shadow_rules: sets.shadow,
            shadow_rules_stat_prefix: sets.shadow_prefix.into(),
            ..Default::default()
        };
        filters::http(HTTP_RBAC, &config)
    }

    fn external(authorizer: &Authorizer, mark: &str) -> Option<Self> {
        let config = external::for_http(authorizer, external::trigger(HTTP_RBAC, mark));
        Some(filters::http("envoy.filters.http.ext_authz", &config))
    }
}

/// An HTTP filter whose requests each open a tunnel, and so say nothing of what goes through it.
pub(super) struct OnTunnel(pub(super) HttpFilter);

impl Layer for OnTunnel {
    const SEES_HTTP: bool = false;

    fn rbac(sets: RuleSets) -> Self {
        Self(HttpFilter::rbac(sets))
    }

    fn external(_: &Authorizer, _: &str) -> Option<Self> {
        None
    }
}

impl Layer for Filter {
    const SEES_HTTP: bool = false;

    fn rbac(sets: RuleSets) -> Self {
        let config = network::rbac::v3::Rbac {
            rules: sets.enforced,
            shadow_rules: sets.shadow,
            shadow_rules_stat_prefix: sets.shadow_prefix.into(),
            stat_prefix: NETWORK_STATISTICS.into(),
            ..Default::default()
        };
        filters::network(NETWORK_RBAC, &config)
    }

    fn external(authorizer: &Authorizer, mark: &str) -> Option<Self> {
        let config = external::for_network(authorizer, external::trigger(NETWORK_RBAC, mark))?;
        Some(filters::network("envoy.filters.network.ext_authz", &config))
    }
}
