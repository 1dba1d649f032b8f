//! The kinds that istiod acts on and Mizzen does not.

use mizzen_api::Kind;
use serde_json::Value;

use super::survey::{items, text};

const GATEWAY_API: &str = "gateway.networking.k8s.io";
const ISTIO_NETWORKING: &str = "networking.istio.io";
const ROUTE_LOSS: &str = "Gateway API routes are not applied to services";

pub(super) struct Unread {
    pub(super) group: &'static str,
    pub(super) name: &'static str,
    pub(super) plural: &'static str,
    /// Whether istiod acts on this one.
    pub(super) concerns_istio: fn(&Value) -> bool,
    pub(super) loss: &'static str,
}

const fn always(
    group: &'static str,
    name: &'static str,
    plural: &'static str,
    loss: &'static str,
) -> Unread {
    Unread { group, name, plural, concerns_istio: |_| true, loss }
}

/// One on a Gateway is lost with it, and that is reported already.
const fn route(name: &'static str, plural: &'static str) -> Unread {
    Unread { concerns_istio: is_for_a_service, ..always(GATEWAY_API, name, plural, ROUTE_LOSS) }
}

static UNREAD: [Unread; 12] = [
    always(ISTIO_NETWORKING, "EnvoyFilter", "envoyfilters", "its patches are not applied"),
    always(ISTIO_NETWORKING, "Gateway", "gateways", "gateways are not served"),
    always(
        ISTIO_NETWORKING,
        "WorkloadGroup",
        "workloadgroups",
        "its workloads are not registered or checked for health",
    ),
    always("extensions.istio.io", "WasmPlugin", "wasmplugins", "plugins are not loaded"),
    always(
        "extensions.istio.io",
        "TrafficExtension",
        "trafficextensions",
        "extensions are not loaded",
    ),
    always(GATEWAY_API, "BackendTLSPolicy", "backendtlspolicies", "it is not applied"),
    always(
        "gateway.networking.x-k8s.io",
        "XBackendTrafficPolicy",
        "xbackendtrafficpolicies",
        "it is not applied",
    ),
    route("GRPCRoute", "grpcroutes"),
    route("HTTPRoute", "httproutes"),
    route("TCPRoute", "tcproutes"),
    route("TLSRoute", "tlsroutes"),
    Unread {
        concerns_istio: is_of_istios_class,
        ..always("networking.k8s.io", "Ingress", "ingresses", "gateways are not served")
    },
];

/// A kind drops out by itself once `serve` reads it.
pub(super) fn unread() -> impl Iterator<Item = &'static Unread> {
    UNREAD.iter().filter(|kind| Kind::find(kind.group, kind.name).is_none())
}

fn is_for_a_service(route: &Value) -> bool {
    let mut parents = items(&route["spec"]["parentRefs"]).iter();
    parents.any(|parent| matches!(text(&parent["kind"]), "Service" | "ServiceEntry"))
}

fn is_of_istios_class(ingress: &Value) -> bool {
    ingress["spec"]["ingressClassName"] == "istio"
        || ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"] == "istio"
}
