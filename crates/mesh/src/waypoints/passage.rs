//! What part an Envoy has in an ambient mesh of several networks.

use mizzen_api::names::label;
use mizzen_collections::Labels;

use super::{EAST_WEST_CONTROLLER, MESH_CONTROLLER};
use crate::Settings;
use crate::proxies::{ProxyKind, ProxyTraits};

const GATEWAY_CONTROLLER: &str = "istio.io-gateway-controller";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Passage {
    /// Absent unless ambient mode spans networks.
    pub crossing: Option<Crossing>,
    /// Whether it has the listeners and clusters for a tunnel within a tunnel. A waypoint has them
    /// in a mesh of one network too.
    pub nests_tunnels: bool,
    pub is_east_west: bool,
}

/// How it reaches the endpoints of other networks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Crossing {
    /// By mutual TLS, which their gateways route by its server name.
    ServerName,
    /// By a tunnel within a tunnel.
    Nested,
    Closed,
}

impl Passage {
    pub(crate) fn of(settings: &Settings, traits: &ProxyTraits, labels: &Labels) -> Self {
        let has = |key, value: &str| labels.get(key).is_some_and(|it| *it == value);
        let is = |kind, manager| traits.kind == kind && has(label::GATEWAY_MANAGED, manager);
        let is_waypoint = is(ProxyKind::Waypoint, MESH_CONTROLLER);
        let is_ingress = is(ProxyKind::Router, GATEWAY_CONTROLLER)
            || (traits.kind == ProxyKind::Router && has("istio", "ingressgateway"));
        let crossing = match traits.kind {
            ProxyKind::Sidecar => Crossing::ServerName,
            _ if is_waypoint && !settings.waypoints_cross_networks => Crossing::Closed,
            _ if is_ingress && !settings.ingress_crosses_networks => Crossing::Closed,
            _ => Crossing::Nested,
        };
        let spans = settings.ambient && settings.ambient_multi_network;
        Self {
            crossing: spans.then_some(crossing),
            nests_tunnels: crossing == Crossing::Nested
                && (is_waypoint || (spans && is_ingress && !traits.never_sends_hbone)),
            is_east_west: spans && !traits.is_grpc && is(ProxyKind::Waypoint, EAST_WEST_CONTROLLER),
        }
    }
}
