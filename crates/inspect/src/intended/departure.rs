//! Which differences in an Envoy's resources one departure can account for.

use mizzen_api::{Casualty, Diagnostic, Kind, host};
use mizzen_translate::envoy::naming::ClusterName;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, NAME_TABLE, ROUTE};
use serde_json::Value;

use super::routers::Reach;
use super::surroundings::Surroundings;
use super::waypoints::{concerns_host, is_in_served_chain};
use crate::Difference;

pub(super) struct Departure<'a> {
    pub(super) diagnostic: &'a Diagnostic,
    pub(super) kind: Kind,
    pub(super) is_origin: bool,
    pub(super) is_for_router: bool,
    pub(super) is_for_waypoint: bool,
    pub(super) on_router: Option<Reach<'a>>,
    pub(super) patched_types: &'static [&'static str],
    /// How resources refer to its object.
    pub(super) marks: Vec<String>,
}

impl Departure<'_> {
    pub(super) fn reaches(&self, difference: &Difference, surroundings: &Surroundings) -> bool {
        let (type_url, field) = (difference.type_url.as_str(), self.diagnostic.field.as_str());
        let is_own_inbound = self.is_origin && surroundings.is_inbound;
        // A listener that speaks HTTP does not mention the services that it is there for.
        if let Some(Casualty::Listener(listener)) = &self.diagnostic.casualty
            && (type_url, &difference.ours, difference.field.as_str()) == (LISTENER, &None, "")
            && listener.as_str() == difference.name
        {
            return true;
        }
        if let Some(reach) = &self.on_router {
            return self.is_origin && reach.covers(difference);
        }
        let types: &[&str] = match (self.kind, field) {
            (Kind::AuthorizationPolicy | Kind::RequestAuthentication, _) => {
                // Policies also stand before a host that is resolved by server name.
                let is_guarded = surroundings.is_inbound
                    || self.is_for_router
                    || self.is_for_waypoint
                    || surroundings.text.contains("sni_dynamic_forward_proxy");
                return self.is_origin && is_guarded && difference.field.contains(".filters[");
            }
            (Kind::Service | Kind::ServiceEntry, "spec.ipFamilies") => {
                return self.is_origin && difference.field.starts_with("filterChainMatcher.");
            }
            (Kind::Service | Kind::ServiceEntry, "metadata.namespace") => {
                let mut hosts =
                    self.marks.iter().filter(|it| self.diagnostic.message.contains(*it));
                return self.is_origin
                    && self.is_for_waypoint
                    && hosts.any(|host| concerns_host(difference, host));
            }
            // A waypoint's routes are in the filter chains of the hosts that they are for.
            (Kind::VirtualService | Kind::HttpRoute | Kind::GrpcRoute, _)
            | (Kind::TlsRoute | Kind::TcpRoute, _)
                if self.is_for_waypoint =>
            {
                return self.is_origin && is_in_served_chain(difference);
            }
            (Kind::EnvoyFilter, _) => return self.patched_types.contains(&type_url),
            (Kind::IstioGateway, _) => return false,
            (Kind::Telemetry, _) => {
                let is_reported = [".accessLog", "accessLog[", ".tcpReportingDuration"];
                return self.is_origin
                    && is_reported.iter().any(|it| difference.field.contains(it));
            }
            (Kind::WasmPlugin | Kind::TrafficExtension, _) => {
                let is_in_place = surroundings.text.contains("sni_dynamic_forward_proxy")
                    || self.marks.iter().any(|mark| surroundings.mentions(mark));
                return self.is_origin && is_in_place && difference.field.contains(".filters");
            }
            (Kind::PeerAuthentication, _) => return is_own_inbound && type_url == LISTENER,
            (Kind::Sidecar, "spec.ingress") => return is_own_inbound,
            (Kind::Service, "spec.ports.targetPort") => {
                let is_for_port_zero =
                    |it: &Value| it["name"].as_str().is_some_and(|name| name.ends_with("_0"));
                let is_surplus = difference.name == "inbound|0||"
                    || difference.theirs.as_ref().is_some_and(is_for_port_zero)
                    || difference.field.starts_with("listenerFilters");
                return is_own_inbound && is_surplus;
            }
            (Kind::Sidecar, _) => {
                return self.is_origin && type_url == LISTENER && !surroundings.is_inbound;
            }
            // istiod also gives a subset that is left out a filter chain where routers relay.
            (Kind::DestinationRule, _) if type_url == LISTENER && field.ends_with("].name") => {
                let is_of_rule = |name: &str| {
                    self.marks.iter().any(|it| host::is_within(name, it) || name.starts_with(it))
                };
                return self.is_origin && surplus_subset_host(difference).is_some_and(is_of_rule);
            }
            // A cluster that is made to fail takes no endpoints.
            (Kind::DestinationRule | Kind::BackendTlsPolicy, _) if difference.field.is_empty() => {
                &[CLUSTER, ASSIGNMENT]
            }
            (Kind::DestinationRule | Kind::BackendTlsPolicy, _) | (_, "spec.resolution") => {
                &[CLUSTER]
            }
            (Kind::HttpRoute | Kind::GrpcRoute, _) if is_relabelled(difference) => {
                return self.is_origin;
            }
            (Kind::HttpRoute | Kind::GrpcRoute, _) => &[ROUTE],
            (_, "spec.tls") | (Kind::TlsRoute | Kind::TcpRoute, _) => &[LISTENER],
            (Kind::VirtualService, _) if field.starts_with("spec.http") => &[ROUTE],
            (_, "spec.ports") => &[NAME_TABLE],
            (_, "spec.addresses") => &[ROUTE, ASSIGNMENT, CLUSTER, NAME_TABLE],
            _ if field.starts_with("spec.endpoints") => &[ASSIGNMENT, CLUSTER],
            _ => &[LISTENER, ROUTE],
        };
        types.contains(&type_url)
            && !surroundings.is_inbound
            && self.marks.iter().any(|mark| surroundings.mentions(mark))
    }
}

/// A listener's routes for one host are labelled with the namespace of the first, which may be one
/// that istiod leaves out.
fn is_relabelled(Difference { field, ours, theirs, .. }: &Difference) -> bool {
    let [ours, theirs] = [ours, theirs].map(|label| {
        let (_, set) = label.as_ref()?.as_str()?.split_once("/virtual-service/")?;
        set.contains("~istio-autogenerated-k8s-gateway").then_some(set)
    });
    field.ends_with(".filterMetadata.istio.config") && ours.is_some() && ours == theirs
}

/// The host, if the difference is a filter chain that only istiod has, and that relays to a subset.
fn surplus_subset_host(difference: &Difference) -> Option<&str> {
    let chain = difference.theirs.as_ref().filter(|_| difference.ours.is_none())?;
    let name = chain["filterChainMatch"]["serverNames"][0].as_str()?;
    let relay = ClusterName::parse_relay(name)?;
    (relay.direction == "outbound" && !relay.subset.is_empty()).then_some(relay.host)
}
