//! The labels and annotations that Mizzen reads.

use crate::Kind;
use crate::diagnostic::IDLE;

pub mod label {
    pub const AUTO_ALLOCATE_IP: &str = "networking.istio.io/enable-autoallocate-ip";
    pub const CLUSTER: &str = "topology.istio.io/cluster";
    pub const DATAPLANE_MODE: &str = "istio.io/dataplane-mode";
    pub const DRAINING: &str = "istio.io/draining";
    pub const GATEWAY_MANAGED: &str = "gateway.istio.io/managed";
    pub const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";
    pub const GATEWAY_PORT: &str = "networking.istio.io/gatewayPort";
    pub const HOSTNAME: &str = "kubernetes.io/hostname";
    pub const IMPORTED_SERVICE_NAME: &str = "multicluster.kubernetes.io/service-name";
    pub const INGRESS_USE_WAYPOINT: &str = "istio.io/ingress-use-waypoint";
    /// Also read as an annotation, where the label is absent.
    pub const INJECT: &str = "sidecar.istio.io/inject";
    pub const LEGACY_REGION: &str = "failure-domain.beta.kubernetes.io/region";
    pub const LEGACY_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
    pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
    pub const NETWORK: &str = "topology.istio.io/network";
    pub const PERSISTENT_SESSION: &str = "istio.io/persistent-session";
    pub const PERSISTENT_SESSION_HEADER: &str = "istio.io/persistent-session-header";
    pub const REGION: &str = "topology.kubernetes.io/region";
    pub const REVISION: &str = "istio.io/rev";
    pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
    pub const SUBZONE: &str = "topology.istio.io/subzone";
    pub const TLS_MODE: &str = "security.istio.io/tlsMode";
    pub const TUNNEL: &str = "networking.istio.io/tunnel";
    pub const USE_WAYPOINT: &str = "istio.io/use-waypoint";
    pub const USE_WAYPOINT_NAMESPACE: &str = "istio.io/use-waypoint-namespace";
    pub const WAYPOINT_FOR: &str = "istio.io/waypoint-for";
    pub const WORKLOAD_NAME: &str = "service.istio.io/workload-name";
    pub const ZONE: &str = "topology.kubernetes.io/zone";

    /// The first of these that is set takes the place of the locality of a workload's node.
    pub const LOCALITIES: [&str; 2] = ["topology.istio.io/locality", "istio-locality"];
    /// The first of these that is set names a workload's application.
    pub const CANONICAL_NAMES: [&str; 3] =
        ["service.istio.io/canonical-name", "app.kubernetes.io/name", "app"];
    /// The first of these that is set names a workload's version.
    pub const CANONICAL_REVISIONS: [&str; 3] =
        ["service.istio.io/canonical-revision", "app.kubernetes.io/version", "version"];
}

pub mod annotation {
    pub const ADDRESS_TYPE: &str = "networking.istio.io/address-type";
    pub const AMBIENT_REDIRECTION: &str = "ambient.istio.io/redirection";
    pub const AUTO_REGISTRATION_GROUP: &str = "istio.io/autoRegistrationGroup";
    pub const CANONICAL_ACCOUNTS: &str = "alpha.istio.io/canonical-serviceaccounts";
    pub const CONNECT_STRATEGY: &str = "istio.io/connect-strategy";
    pub const CONNECTED_AT: &str = "istio.io/connectedAt";
    pub const DISCONNECTED_AT: &str = "istio.io/disconnectedAt";
    pub const DRY_RUN: &str = "istio.io/dry-run";
    pub const EXPORT_TO: &str = "networking.istio.io/exportTo";
    pub const GATEWAY_NAME_OVERRIDE: &str = "gateway.istio.io/name-override";
    pub const GATEWAY_SERVICE_ACCOUNT: &str = "gateway.istio.io/service-account";
    pub const HEALTH_CHECKS: &str = "proxy.istio.io/health-checks-enabled";
    pub const IGNORE_POLICY: &str = "istio.io/ignore-policy-attachment";
    pub const INJECTION_STATUS: &str = "sidecar.istio.io/status";
    pub const INJECTION_TEMPLATES: &str = "inject.istio.io/templates";
    pub const INTERCEPTION_MODE: &str = "sidecar.istio.io/interceptionMode";
    pub const KUBERNETES_ACCOUNTS: &str = "alpha.istio.io/kubernetes-serviceaccounts";
    pub const NODE_SELECTOR: &str = "traffic.istio.io/nodeSelector";
    pub const PROXY_CONFIG: &str = "proxy.istio.io/config";
    pub const SERVICE_TYPE: &str = "networking.istio.io/service-type";
    pub const TRAFFIC_DISTRIBUTION: &str = "networking.istio.io/traffic-distribution";
    pub const WAYPOINT_INBOUND_BINDING: &str = "ambient.istio.io/waypoint-inbound-binding";
    pub const WORKLOAD_CONTROLLER: &str = "istio.io/workloadController";
}

/// The labels and annotations of Istio's that Mizzen only reports, each with what it says of them.
pub(crate) fn unread(kind: Kind) -> (&'static [&'static str], &'static str) {
    const RETIRED: [&str; 3] = [
        "readiness.status.sidecar.istio.io/applicationPorts",
        "sidecar.istio.io/statsCompression",
        "sidecar.istio.io/statsHistogramBins",
    ];
    match kind {
        Kind::Pod => (&RETIRED, IDLE),
        _ => (&[], ""),
    }
}

/// A boolean as Istio reads it from a label, an annotation or a variable.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}
