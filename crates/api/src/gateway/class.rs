//! GatewayClasses, and which of them are this control plane's.

use mizzen_collections::Text;
use serde::Deserialize;

use super::ParametersRef;
use crate::record::Shape;
use crate::{Kind, Metadata};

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
    pub parameters_ref: Option<ParametersRef>,
}

impl Shape for GatewayClass {}

/// What the Gateways of a class are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    Gateway,
    Waypoint,
    /// Takes the tunnels of other networks to the global services of this one.
    EastWest,
    /// A gateway of another cluster, which is neither deployed nor configured.
    Remote,
}

impl Role {
    /// Whether its proxies run as waypoints do, and end HBONE tunnels.
    pub fn ends_tunnels(self) -> bool {
        matches!(self, Self::Waypoint | Self::EastWest)
    }

    /// Whether a listener on this port takes routes.
    pub fn routes_on(self, port: u16) -> bool {
        self == Self::Gateway || (self == Self::EastWest && port != 15008)
    }
}

/// The classes that this control plane answers for.
#[derive(Clone, Debug)]
pub struct Classes {
    /// The controller name of ordinary gateways.
    pub controller: Text,
    pub default_class: Text,
    pub waypoints: bool,
    pub east_west: bool,
}

impl Default for Classes {
    fn default() -> Self {
        Self {
            controller: "istio.io/gateway-controller".into(),
            default_class: "istio".into(),
            waypoints: false,
            east_west: false,
        }
    }
}

impl Classes {
    pub fn role(&self, controller: &str) -> Option<Role> {
        self.roles().find(|&role| self.controller_of(role) == controller)
    }

    pub fn controller_of(&self, role: Role) -> Text {
        match role {
            Role::Gateway => self.controller.clone(),
            Role::Waypoint => "istio.io/mesh-controller".into(),
            Role::EastWest => "istio.io/eastwest-controller".into(),
            Role::Remote => "istio.io/unmanaged-gateway".into(),
        }
    }

    /// The classes that work even while no GatewayClass has their name.
    pub fn built_in(&self) -> Vec<(Text, Role)> {
        let name = |role| match role {
            Role::Gateway => self.default_class.clone(),
            Role::Waypoint => "istio-waypoint".into(),
            Role::EastWest => "istio-east-west".into(),
            Role::Remote => "istio-remote".into(),
        };
        self.roles().map(|role| (name(role), role)).collect()
    }

    /// As in istiod, a built-in name stays ours when a GatewayClass gives it to another controller.
    pub fn role_of_class(&self, name: &Text, stored: Option<&GatewayClass>) -> Option<Role> {
        let built_in = || self.built_in().into_iter().find(|(own, _)| own == name);
        let declared = stored.and_then(|class| self.role(&class.spec.controller_name));
        declared.or_else(|| Some(built_in()?.1))
    }

    /// Whether an entry under this controller name, in a status of this kind, is ours to change.
    pub fn writes_as(&self, kind: Kind, controller: &Text) -> bool {
        *controller == self.controller
            || (kind == Kind::BackendTlsPolicy && *controller == self.controller_of(Role::Waypoint))
    }

    fn roles(&self) -> impl Iterator<Item = Role> {
        let ambient = [(self.waypoints, Role::Waypoint), (self.east_west, Role::EastWest)];
        let ambient = ambient.into_iter().filter_map(|(is_on, role)| is_on.then_some(role));
        [Role::Gateway, Role::Remote].into_iter().chain(ambient)
    }
}
