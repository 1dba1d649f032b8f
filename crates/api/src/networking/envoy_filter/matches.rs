//! What a patch of an EnvoyFilter is for. An empty text and a zero match anything.

use mizzen_collections::{Labels, Text};
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PatchMatch {
    pub context: PatchContext,
    pub proxy: ProxyMatch,
    pub listener: Option<ListenerMatch>,
    pub route_configuration: Option<TableMatch>,
    pub cluster: Option<ClusterMatch>,
    waypoint: Option<WaypointMatch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum PatchContext {
    #[default]
    Any,
    SidecarInbound,
    SidecarOutbound,
    Gateway,
    Waypoint,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProxyMatch {
    /// A pattern that is searched for in the proxy's version.
    pub proxy_version: Text,
    pub metadata: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListenerMatch {
    pub name: Text,
    pub port_number: u32,
    pub(super) port_name: Text,
    pub listener_filter: Text,
    pub filter_chain: Option<ChainMatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChainMatch {
    pub name: Text,
    pub sni: Text,
    pub transport_protocol: Text,
    /// With commas between them. A chain must have them all.
    pub application_protocols: Text,
    pub destination_port: u32,
    pub filter: Option<FilterMatch>,
}

/// Unlike the others, it matches only the very name that it has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FilterMatch {
    pub name: Text,
    pub sub_filter: Option<NameMatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NameMatch {
    pub name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TableMatch {
    pub name: Text,
    pub port_number: u32,
    /// Only for routers, as is `gateway`.
    pub port_name: Text,
    /// As `namespace/name`.
    pub gateway: Text,
    pub vhost: Option<HostMatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostMatch {
    pub name: Text,
    pub domain_name: Text,
    pub route: Option<RouteMatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteMatch {
    pub name: Text,
    pub action: RouteActionMatch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RouteActionMatch {
    #[default]
    Any,
    Route,
    Redirect,
    DirectResponse,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterMatch {
    /// With it, the rest is ignored.
    pub name: Text,
    pub port_number: u32,
    pub service: Text,
    pub subset: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WaypointMatch {
    port_number: u32,
    filter: Option<FilterMatch>,
    route: Option<NameMatch>,
}

impl PatchMatch {
    pub(super) fn within(context: PatchContext) -> Self {
        Self { context, ..Self::default() }
    }

    pub(super) fn has_waypoint(&self) -> bool {
        self.waypoint.is_some()
    }
}
