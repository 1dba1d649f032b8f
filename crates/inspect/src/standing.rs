//! What a running Mizzen says of its proxies, and which of them an object concerns.

use mizzen_api::{Kind, ObjectRef};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyStanding {
    /// As `pod.namespace`.
    pub name: String,
    pub namespace: String,
    /// As in its node's ID: `sidecar`, `router`, `waypoint` or `ztunnel`.
    pub kind: String,
    pub version: String,
    /// The worst of its reasons'.
    pub state: State,
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    InSync,
    Pending,
    Rejecting,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// Such as `Listener`. Empty for one that concerns the whole stream.
    pub r#type: String,
    pub state: State,
    /// For a rejection, the proxy's own words.
    pub message: String,
}

impl State {
    pub fn words(self) -> &'static str {
        match self {
            Self::InSync => "in sync",
            Self::Pending => "pending",
            Self::Rejecting => "rejecting",
        }
    }
}

/// Whether any version of `object` could change what a proxy of this kind and namespace is sent.
/// Its present selectors cannot tell, since an edit also reaches those that it stops selecting.
pub fn may_affect(object: &ObjectRef, root_namespace: &str, kind: &str, namespace: &str) -> bool {
    let is_envoy = kind != "ztunnel";
    // A waypoint takes the policies of whatever it serves, in any namespace.
    let is_near =
        kind == "waypoint" || [root_namespace, namespace].contains(&object.key.namespace.as_str());
    match object.kind {
        Kind::AuthorizationPolicy => is_near || !is_envoy,
        Kind::RequestAuthentication
        | Kind::Sidecar
        | Kind::EnvoyFilter
        | Kind::Telemetry
        | Kind::WasmPlugin
        | Kind::TrafficExtension => is_envoy && is_near,
        Kind::IstioGateway | Kind::Ingress | Kind::IngressClass => kind == "router",
        Kind::VirtualService
        | Kind::DestinationRule
        | Kind::HttpRoute
        | Kind::GrpcRoute
        | Kind::TlsRoute
        | Kind::TcpRoute
        | Kind::BackendTlsPolicy
        | Kind::Secret
        | Kind::ConfigMap => is_envoy,
        _ => true,
    }
}
