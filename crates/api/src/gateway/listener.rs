//! The listeners of a Gateway, and the ListenerSets that add to them.

use mizzen_collections::{Labels, Text};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{CertificateRef, GROUP, ParentRef};
use crate::metadata::is_present;
use crate::record::{Shape, Unreadable};
use crate::{Faults, Kind, LabelSelector, Metadata, ObjectKey};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    #[serde(default)]
    pub name: Text,
    /// Empty for any.
    #[serde(default)]
    pub hostname: Text,
    /// Zero if it has none.
    #[serde(default)]
    pub port: u16,
    pub protocol: Text,
    pub tls: Option<ListenerTls>,
    #[serde(default)]
    pub allowed_routes: AllowedRoutes,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListenerTls {
    pub mode: TlsMode,
    pub certificate_refs: Vec<CertificateRef>,
    pub options: Labels,
    /// Where Gateway API had clients' certificates checked, before 1.4.
    #[serde(rename = "frontendValidation", deserialize_with = "is_present")]
    pub has_old_validation: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum TlsMode {
    #[default]
    Terminate,
    Passthrough,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedRoutes {
    pub namespaces: RouteNamespaces,
    /// Empty for all that the protocol can carry.
    pub kinds: Vec<RouteKind>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RouteNamespaces {
    pub from: FromNamespaces,
    /// One that is missing or unreadable selects nothing.
    #[serde(deserialize_with = "readable_selector")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum FromNamespaces {
    All,
    Selector,
    #[default]
    Same,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct RouteKind {
    pub group: Text,
    pub kind: Text,
}

impl Default for RouteKind {
    fn default() -> Self {
        Self { group: GROUP.into(), kind: Text::default() }
    }
}

impl From<Kind> for RouteKind {
    fn from(kind: Kind) -> Self {
        Self { group: kind.info().group.into(), kind: kind.info().name.into() }
    }
}

/// What a Gateway asks of TLS on all its listeners.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GatewayTls {
    frontend: Frontend,
    #[serde(rename = "backend", deserialize_with = "is_present")]
    pub has_backend: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Frontend {
    default: FrontendTls,
    per_port: Vec<PortTls>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PortTls {
    port: u16,
    tls: FrontendTls,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct FrontendTls {
    validation: ClientValidation,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientValidation {
    pub ca_certificate_refs: Vec<CertificateRef>,
    pub mode: Text,
}

impl GatewayTls {
    /// How the certificates of the clients on a port are checked.
    pub fn client_validation(&self, port: u16) -> &ClientValidation {
        let own = self.frontend.per_port.iter().find(|own| own.port == port);
        &own.map_or(&self.frontend.default, |own| &own.tls).validation
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ListenerSet {
    pub metadata: Metadata,
    pub spec: ListenerSetSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSetSpec {
    pub parent_ref: ParentRef,
    #[serde(default)]
    pub listeners: Vec<Listener>,
}

impl ListenerSet {
    /// Its Gateway, if its parent is one. `own` is its own key.
    pub fn parent(&self, own: &ObjectKey) -> Option<ObjectKey> {
        let parent = self.spec.parent_ref.object(own)?;
        (parent.kind == Kind::Gateway).then_some(parent.key)
    }
}

impl Shape for ListenerSet {
    fn check(&mut self, _: &mut Faults) -> Result<(), Unreadable> {
        for listener in self.spec.listeners.iter_mut().filter(|listener| listener.port == 0) {
            listener.port = match listener.protocol.as_str() {
                "HTTP" => 80,
                "HTTPS" => 443,
                _ => 0,
            };
        }
        Ok(())
    }
}

/// The definitions let any operator through, which must not cost a Gateway its other listeners.
pub(super) fn readable_selector<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<LabelSelector>, D::Error> {
    Ok(LabelSelector::deserialize(&Value::deserialize(deserializer)?).ok())
}
