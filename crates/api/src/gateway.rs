//! The kinds of `gateway.networking.k8s.io`, with the defaults of their definitions.

mod backend_tls_policy;
mod class;
mod filter;
mod listener;
mod parameters;
mod reference;
mod report;
mod route;

use mizzen_collections::{Labels, Text, text};
use serde::{Deserialize, Serialize};

pub use self::backend_tls_policy::{AltName, BackendTlsPolicy, BackendValidation};
pub use self::class::{Classes, GatewayClass, Role};
pub use self::filter::{
    CorsFilter, Filter, HeaderFilter, MirrorFilter, NamedValue, PathChange, RedirectFilter,
    RewriteFilter,
};
pub use self::listener::{
    AllowedRoutes, ClientValidation, FromNamespaces, GatewayTls, Listener, ListenerSet,
    ListenerTls, RouteKind, RouteNamespaces, TlsMode,
};
pub(crate) use self::parameters::check_patches;
pub use self::parameters::{Infrastructure, PATCH_KEYS, ParametersRef, read_patch};
pub use self::reference::{BackendRef, CertificateRef, ParentRef, ReferenceGrant};
pub use self::report::{ListenerReport, ParentReport, Report, Topic, Verdict};
pub use self::route::{
    GrpcRoute, HttpRoute, Method, Retry, Route, RouteMatch, RouteRule, RouteSpec, TcpRoute, Test,
    TextMatch, TlsRoute,
};
use crate::Metadata;
use crate::names::annotation;
use crate::record::Shape;

pub const GROUP: &str = "gateway.networking.k8s.io";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Gateway {
    pub metadata: Metadata,
    pub spec: GatewaySpec,
    #[serde(default)]
    pub status: GatewayStatus,
}

impl Shape for Gateway {}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewaySpec {
    pub gateway_class_name: Text,
    #[serde(default)]
    pub listeners: Vec<Listener>,
    #[serde(default)]
    pub addresses: Vec<GatewayAddress>,
    #[serde(default)]
    allowed_listeners: AllowedListeners,
    #[serde(default)]
    pub tls: GatewayTls,
    #[serde(default)]
    pub default_scope: Text,
    #[serde(default)]
    pub infrastructure: Infrastructure,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct AllowedListeners {
    namespaces: ListenerNamespaces,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ListenerNamespaces {
    from: Text,
    #[serde(deserialize_with = "listener::readable_selector")]
    selector: Option<crate::LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GatewayStatus {
    pub addresses: Vec<GatewayAddress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct GatewayAddress {
    #[serde(default)]
    pub r#type: AddressType,
    #[serde(default)]
    pub value: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum AddressType {
    #[default]
    #[serde(rename = "IPAddress")]
    Ip,
    Hostname,
    #[serde(other)]
    Other,
}

impl Gateway {
    /// Whether the control plane deploys its proxies. Any other names the Services of its own.
    pub fn is_managed(&self) -> bool {
        matches!(self.spec.addresses[..], [] | [GatewayAddress { r#type: AddressType::Ip, .. }])
    }

    /// That of the Deployment and the Service of a managed Gateway.
    pub fn deployment_name(&self, role: Role) -> Text {
        self.name_unless(annotation::GATEWAY_NAME_OVERRIDE, role)
    }

    /// That of the proxies of a managed Gateway.
    pub fn service_account(&self, role: Role) -> Text {
        self.name_unless(annotation::GATEWAY_SERVICE_ACCOUNT, role)
    }

    /// Whether it takes the ListenerSets of a namespace with these labels.
    pub fn admits_listeners_from(&self, namespace: &Text, labels: &Labels) -> bool {
        let ListenerNamespaces { from, selector } = &self.spec.allowed_listeners.namespaces;
        match from.as_str() {
            "All" => true,
            "Same" => *namespace == self.metadata.namespace,
            "Selector" => selector.as_ref().is_some_and(|selector| selector.0.matches(labels)),
            _ => false,
        }
    }

    fn name_unless(&self, annotation: &str, role: Role) -> Text {
        let Metadata { name, annotations, .. } = &self.metadata;
        match (annotations.get(annotation).filter(|chosen| !chosen.is_empty()), role) {
            (Some(chosen), _) => chosen.clone(),
            (None, Role::Waypoint | Role::EastWest) => name.clone(),
            (None, _) => text!("{name}-{}", self.spec.gateway_class_name),
        }
    }
}
