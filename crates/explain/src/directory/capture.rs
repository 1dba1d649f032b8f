//! Which of a pod's connections are redirected to its sidecar.

use std::net::SocketAddr;

use mizzen_api::address::parse_range;
use mizzen_api::names::annotation::INTERCEPTION_MODE;

use super::Member;

const INCLUDED_RANGES: &str = "traffic.sidecar.istio.io/includeOutboundIPRanges";
const EXCLUDED_RANGES: &str = "traffic.sidecar.istio.io/excludeOutboundIPRanges";
const INCLUDED_OUTBOUND: &str = "traffic.sidecar.istio.io/includeOutboundPorts";
const EXCLUDED_OUTBOUND: &str = "traffic.sidecar.istio.io/excludeOutboundPorts";
const INCLUDED_INBOUND: &str = "traffic.sidecar.istio.io/includeInboundPorts";
const EXCLUDED_INBOUND: &str = "traffic.sidecar.istio.io/excludeInboundPorts";

/// The agent's, and Envoy's for readiness and metrics.
const OWN_PORTS: [u16; 3] = [15020, 15021, 15090];

impl Member {
    pub(crate) fn is_sidecars_own(&self, port: u16) -> bool {
        self.has_envoy() && OWN_PORTS.contains(&port)
    }

    pub(crate) fn captures_by_address(&self) -> bool {
        let ranges =
            [INCLUDED_RANGES, EXCLUDED_RANGES].map(|it| self.pod.metadata.annotations.get(it));
        ranges.into_iter().flatten().any(|list| list.contains('/'))
    }

    /// The annotation that lets a connection to `destination` leave without the sidecar.
    pub(crate) fn outbound_bypass(&self, destination: SocketAddr) -> Option<&'static str> {
        let has_port = |key| self.lists(key, |item| item.parse() == Ok(destination.port()));
        let has_address = |key| {
            self.lists(key, |item| {
                parse_range(item).is_some_and(|it| it.contains(&destination.ip()))
            })
        };
        let is_included = has_address(INCLUDED_RANGES) != Some(false)
            || has_port(INCLUDED_OUTBOUND) == Some(true);
        self.never_captures()
            .or((has_port(EXCLUDED_OUTBOUND) == Some(true)).then_some(EXCLUDED_OUTBOUND))
            .or((has_address(EXCLUDED_RANGES) == Some(true)).then_some(EXCLUDED_RANGES))
            .or((!is_included).then_some(INCLUDED_RANGES))
    }

    /// The same for a connection that arrives. Exclusions count only beside an inclusion of all.
    pub(crate) fn inbound_bypass(&self, port: u16) -> Option<&'static str> {
        let has_port = |key| self.lists(key, |item| item.parse() == Ok(port));
        let included = self.pod.metadata.annotations.get(INCLUDED_INBOUND);
        self.never_captures().or(match included.filter(|list| list.trim() != "*") {
            Some(_) => (has_port(INCLUDED_INBOUND) == Some(false)).then_some(INCLUDED_INBOUND),
            None => (has_port(EXCLUDED_INBOUND) == Some(true)).then_some(EXCLUDED_INBOUND),
        })
    }

    fn never_captures(&self) -> Option<&'static str> {
        let mode = self.pod.metadata.annotations.get(INTERCEPTION_MODE);
        mode.filter(|mode| **mode == "NONE").map(|_| INTERCEPTION_MODE)
    }

    /// Absent if the annotation is.
    fn lists(&self, key: &str, is_it: impl Fn(&str) -> bool) -> Option<bool> {
        let list = self.pod.metadata.annotations.get(key)?;
        Some(list.split(',').map(str::trim).any(|item| item == "*" || is_it(item)))
    }
}
