//! Gateways that can serve as waypoints, and which one a service or a workload uses.

pub(crate) mod detours;
pub(crate) mod duties;
mod passage;

use std::sync::Arc;

use mizzen_api::gateway::{AddressType, FromNamespaces, Gateway, RouteNamespaces};
use mizzen_api::names::{annotation, label};
use mizzen_api::{Concern, Diagnostic, Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Labels, Text};

pub use self::detours::Detours;
pub use self::duties::{Duties, Duty, Post};
pub use self::passage::{Crossing, Passage};
use crate::networks::{GatewayAddress, GatewayHost, Networks};
use crate::{Builder, ByObject, Context, Objects, Settings};

pub(crate) const HBONE_PORT: u16 = 15008;
/// The value of `gateway.istio.io/managed` on the pods and Services of waypoints.
pub const MESH_CONTROLLER: &str = "istio.io-mesh-controller";
const EAST_WEST_CONTROLLER: &str = "istio.io-eastwest-controller";

/// Whether these are the labels of a waypoint or an east-west gateway. One behind a waypoint would
/// loop.
pub(crate) fn ends_tunnels(labels: &Labels) -> bool {
    let manager = labels.get(label::GATEWAY_MANAGED);
    manager.is_some_and(|it| [MESH_CONTROLLER, EAST_WEST_CONTROLLER].contains(&&**it))
}

#[derive(Debug, PartialEq)]
pub struct Waypoint {
    pub key: ObjectKey,
    pub address: Option<Arc<GatewayAddress>>,
    pub inbound_binding: Option<InboundBinding>,
    /// The value of `istio.io/waypoint-for`.
    serves: Text,
    admits: RouteNamespaces,
}

/// How ztunnel hands connections to a waypoint that does not terminate HBONE itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InboundBinding {
    pub proxy_protocol: bool,
    /// Zero keeps the original port.
    pub port: u16,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Traffic {
    Service,
    Workload,
}

/// Why the waypoint that a label names is not used.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    waypoint: ObjectKey,
    /// The reason in a status condition.
    pub(crate) code: &'static str,
    reason: &'static str,
}

impl Refusal {
    pub(crate) fn message(&self) -> String {
        format!("waypoint {} {}, so traffic does not pass through it", self.waypoint, self.reason)
    }

    pub(crate) fn diagnostic(&self, user: ObjectRef) -> Diagnostic {
        let message = self.message();
        Diagnostic::warning(user, format!("metadata.labels[{}]", label::USE_WAYPOINT), message)
            .about(Concern::UnusableWaypoint)
    }
}

pub(crate) type Choice = Result<Option<Arc<Waypoint>>, Refusal>;

#[derive(Clone, Copy)]
pub(crate) struct Waypoints {
    pub(crate) all: ByObject<Waypoint>,
    objects: Objects,
}

impl Waypoints {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        networks: Networks,
    ) -> Self {
        let installation = settings.installation.clone();
        let all = builder.map("waypoints", objects.gateways, move |context, key, gateway| {
            // A Gateway gets addresses once its first pod is ready, and then keeps them.
            if gateway.status.addresses.is_empty() {
                return None;
            }
            // No other cluster's classes are read.
            let class = installation.key(Text::default(), gateway.spec.gateway_class_name.clone());
            let class = context.get(objects.gateway_classes, &class);
            let levels =
                || [&gateway.metadata].into_iter().chain(class.map(|class| &class.metadata));
            let binding = levels().find_map(|metadata| {
                metadata.annotations.get(annotation::WAYPOINT_INBOUND_BINDING)
            });
            let inbound_binding = binding.and_then(|written| parse_binding(context, key, written));
            let serves = levels().find_map(|metadata| metadata.labels.get(label::WAYPOINT_FOR));
            Some(Arc::new(Waypoint {
                key: key.clone(),
                address: host(context, networks, key, gateway)
                    .map(|host| Arc::new(GatewayAddress { host, port: HBONE_PORT })),
                inbound_binding,
                serves: serves.cloned().unwrap_or_else(|| "service".into()),
                admits: admitted_namespaces(gateway, inbound_binding),
            }))
        });
        Self { all, objects }
    }

    /// The waypoint that a workload with these labels is itself an instance of.
    pub(crate) fn instance_of(
        &self,
        context: &Context<'_>,
        near: &ObjectKey,
        labels: &Labels,
    ) -> Option<Arc<Waypoint>> {
        context.get(self.all, &near.sibling(labels.get(label::GATEWAY_NAME)?)).cloned()
    }

    /// The waypoint for something with these labels, in the namespace of `near`.
    pub(crate) fn choose(
        &self,
        context: &Context<'_>,
        near: &ObjectKey,
        labels: &Labels,
        traffic: Traffic,
    ) -> Choice {
        let namespace_labels = || {
            context
                .get(self.objects.namespaces, &near.namespace_key())
                .map(|found| &found.metadata.labels)
        };
        let is_own_choice = labels.get(label::USE_WAYPOINT).is_some();
        let Some(chooser) = (if is_own_choice { Some(labels) } else { namespace_labels() }) else {
            return Ok(None);
        };
        let Some(name) = chooser.get(label::USE_WAYPOINT).filter(|name| **name != "none") else {
            return Ok(None);
        };
        let namespace = chooser.get(label::USE_WAYPOINT_NAMESPACE).unwrap_or(&near.namespace);
        let key = ObjectKey { namespace: namespace.clone(), ..near.sibling(name) };
        let refuse = |code, reason| Err(Refusal { waypoint: key.clone(), code, reason });

        let Some(waypoint) = context.get(self.all, &key) else {
            return refuse("WaypointIsNotReady", "does not exist or has no address yet");
        };
        let is_admitted = match waypoint.admits.from {
            FromNamespaces::All => true,
            FromNamespaces::Same => key.namespace == near.namespace,
            FromNamespaces::Selector => {
                let labels = namespace_labels().cloned().unwrap_or_default();
                waypoint
                    .admits
                    .selector
                    .as_ref()
                    .is_some_and(|selector| selector.0.matches(&labels))
            }
        };
        match (waypoint.serves.as_str(), traffic) {
            _ if !is_admitted => {
                refuse("AttachmentDenied", "does not admit this namespace in its allowedRoutes")
            }
            ("all", _) | ("service", Traffic::Service) | ("workload", Traffic::Workload) => {
                Ok(Some(waypoint.clone()))
            }
            (_, Traffic::Service) => refuse("UnsupportedTrafficType", "is not for services"),
            (_, Traffic::Workload) if is_own_choice => {
                refuse("UnsupportedTrafficType", "is not for workloads")
            }
            (_, Traffic::Workload) => Ok(None),
        }
    }
}

/// A host name is preferred, since it outlives the addresses behind it.
fn host(
    context: &Context<'_>,
    networks: Networks,
    key: &ObjectKey,
    gateway: &Gateway,
) -> Option<GatewayHost> {
    let of_type =
        |wanted| gateway.status.addresses.iter().filter(move |address| address.r#type == wanted);
    if let Some(address) = of_type(AddressType::Hostname).next() {
        return Some(GatewayHost::Name {
            namespace: gateway.metadata.namespace.clone(),
            hostname: address.value.clone(),
        });
    }
    let address = of_type(AddressType::Ip).find_map(|address| address.value.parse().ok())?;
    Some(GatewayHost::Ip { network: networks.of_cluster(context, &key.cluster).clone(), address })
}

fn parse_binding(
    context: &Context<'_>,
    gateway: &ObjectKey,
    written: &str,
) -> Option<InboundBinding> {
    let (protocol, port) = written.split_once('/').unwrap_or((written, "0"));
    let is_known = matches!(protocol, "PROXY" | "NONE") && !port.contains('/');
    if !is_known || port.parse::<u16>().is_err() {
        let field = format!("metadata.annotations[{}]", annotation::WAYPOINT_INBOUND_BINDING);
        let message = format!("{written:?} is not NONE, PROXY or PROXY/PORT");
        context.report(Diagnostic::error(gateway.of_kind(Kind::Gateway), field, message));
    }
    is_known.then(|| InboundBinding {
        proxy_protocol: protocol == "PROXY",
        port: port.parse().unwrap_or(0),
    })
}

fn admitted_namespaces(gateway: &Gateway, binding: Option<InboundBinding>) -> RouteNamespaces {
    let listeners = || gateway.spec.listeners.iter();
    let bound = binding.and_then(|binding| match binding.port {
        0 => listeners()
            .find(|listener| binding.proxy_protocol && listener.protocol == "istio.io/PROXY"),
        port => listeners().find(|listener| listener.port == port),
    });
    let listener = bound.or_else(|| {
        listeners().find(|listener| listener.protocol == "HBONE" && listener.port == HBONE_PORT)
    });
    listener.map(|listener| listener.allowed_routes.namespaces.clone()).unwrap_or_default()
}
