//! The kinds of `gateway.networking.k8s.io`.

use mizzen_collections::Text;
use serde::Deserialize;

use crate::record::Shape;
use crate::{LabelSelector, Metadata};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GatewayClass {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: GatewayClassSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewayClassSpec {
    pub controller_name: Text,
}

impl Shape for GatewayClass {}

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
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    pub port: u16,
    pub protocol: Text,
    #[serde(default)]
    pub allowed_routes: AllowedRoutes,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedRoutes {
    pub namespaces: RouteNamespaces,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RouteNamespaces {
    pub from: FromNamespaces,
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum FromNamespaces {
    All,
    Selector,
    #[default]
    Same,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GatewayStatus {
    pub addresses: Vec<GatewayAddress>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GatewayAddress {
    #[serde(default)]
    pub r#type: AddressType,
    pub value: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum AddressType {
    #[default]
    #[serde(rename = "IPAddress")]
    Ip,
    Hostname,
    #[serde(other)]
    Other,
}
