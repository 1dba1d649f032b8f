//! What Mizzen does about each of istiod's variables. `serve` and `preflight` both go by this.

use crate::support::Support;

const HONOURED: &[&str] = &[
    "ALLOWED_CIDRS_IN_JWKS_URIS",
    "AMBIENT_ENABLE_BAGGAGE",
    "AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY",
    "AMBIENT_ENABLE_STATUS",
    "BLOCKED_CIDRS_IN_JWKS_URIS",
    "CA_TRUSTED_NODE_ACCOUNTS",
    "CITADEL_SELF_SIGNED_CA_CERT_TTL",
    "CITADEL_SELF_SIGNED_CA_RSA_KEY_SIZE",
    "CITADEL_SELF_SIGNED_ROOT_CERT_CHECK_INTERVAL",
    "CITADEL_SELF_SIGNED_ROOT_CERT_GRACE_PERIOD_PERCENTILE",
    "CLUSTER_ID",
    "DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES",
    "DEFAULT_WORKLOAD_CERT_TTL",
    "DISABLE_SHADOW_HOST_SUFFIX",
    "DISABLE_TRACK_REMAINING_CB_METRICS",
    "ENABLE_CA_SERVER",
    "ENABLE_DEBUG_ON_HTTP",
    "ENABLE_LAYERED_WAYPOINT_AUTHORIZATION_POLICIES",
    "ENABLE_LEADER_ELECTION",
    "ENABLE_NATIVE_SIDECARS",
    "ENABLE_SELECTOR_BASED_K8S_GATEWAY_POLICY",
    "ENABLE_TLS_ON_SIDECAR_INGRESS",
    "ENABLE_WILDCARD_HOST_SERVICE_ENTRIES_FOR_TLS",
    "INJECTION_WEBHOOK_CONFIG_NAME",
    "INJECT_ENABLED",
    "ISTIOD_CUSTOM_HOST",
    "ISTIO_DUAL_STACK",
    "ISTIO_MULTIROOT_MESH",
    "K8S_INGRESS_NS",
    "MAX_WORKLOAD_CERT_TTL",
    "METRICS_LOCALHOST_ACCESS_ONLY",
    "PILOT_AUTO_ALLOW_WAYPOINT_POLICY",
    "PILOT_CA_CERT_CONFIGMAP",
    "PILOT_CRL_CONFIGMAP",
    "PILOT_DISABLE_MX_ALPN",
    "PILOT_ENABLE_ALPHA_GATEWAY_API",
    "PILOT_ENABLE_ALPN_FILTER",
    "PILOT_ENABLE_AMBIENT",
    "PILOT_ENABLE_CA_CRL",
    "PILOT_ENABLE_GATEWAY_API_COPY_LABELS_ANNOTATIONS",
    "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER",
    "PILOT_ENABLE_GATEWAY_API_GATEWAYCLASS_CONTROLLER",
    "PILOT_ENABLE_GATEWAY_API_STATUS",
    "PILOT_ENABLE_IP_AUTOALLOCATE",
    "PILOT_ENABLE_METADATA_EXCHANGE",
    "PILOT_ENABLE_PERSISTENT_SESSION_FILTER",
    "PILOT_ENABLE_SERVICEENTRY_SELECT_PODS",
    "PILOT_GATEWAY_API_CONTROLLER_NAME",
    "PILOT_GATEWAY_API_DEFAULT_GATEWAYCLASS_NAME",
    "PILOT_FILTER_GATEWAY_CLUSTER_CONFIG",
    "PILOT_IP_AUTOALLOCATE_IPV4_PREFIX",
    "PILOT_IP_AUTOALLOCATE_IPV6_PREFIX",
    "PILOT_JWT_ENABLE_REMOTE_JWKS",
    "PILOT_JWT_PUB_KEY_REFRESH_INTERVAL",
    "PILOT_SCOPE_GATEWAY_TO_NAMESPACE",
    "PILOT_SIDECAR_PICK_BEST_SERVICE_NAMESPACE",
    "PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY",
    "PILOT_TRACE_SAMPLING",
    "PLATFORM",
    "REVISION",
    "ROOT_CA_DIR",
    "SHARED_MESH_CONFIG",
    "TOKEN_AUDIENCES",
    "USE_CACERTS_FOR_SELF_SIGNED_CA",
    "VALIDATION_WEBHOOK_CONFIG_NAME",
];

/// These tune istiod's own workings.
const NEEDLESS: &[&str] = &[
    "ENABLE_LAZY_SIDECAR_EVALUATION",
    "ENABLE_VTPROTOBUF",
    "ISTIO_DELTA_XDS",
    "ISTIO_ENABLE_CONTROLLER_QUEUE_METRICS",
    "ISTIO_GPRC_MAXRECVMSGSIZE",
    "ISTIO_GPRC_MAXSTREAMS",
    "ISTIO_KUBE_CLIENT_CONTENT_TYPE",
    "PILOT_CONVERT_SIDECAR_SCOPE_CONCURRENCY",
    "PILOT_DEBOUNCE_AFTER",
    "PILOT_DEBOUNCE_MAX",
    "PILOT_ENABLE_CDS_CACHE",
    "PILOT_ENABLE_EDS_DEBOUNCE",
    "PILOT_ENABLE_RDS_CACHE",
    "PILOT_ENABLE_XDS_CACHE",
    "PILOT_MAX_REQUESTS_PER_SECOND",
    "PILOT_PUSH_THROTTLE",
    "PILOT_STATUS_MAX_WORKERS",
    "PILOT_XDS_CACHE_INDEX_CLEAR_INTERVAL",
    "PILOT_XDS_CACHE_SIZE",
    "PILOT_XDS_CACHE_STATS",
];

/// Variables that charts and operators often set, each with the one value that describes what
/// Mizzen does.
const ONLY_AS: &[(&str, &str)] = &[
    ("ENABLE_DEBUG_ENDPOINT_AUTH", "true"),
    ("ENVOY_STATUS_PORT_ENABLE_PROXY_PROTOCOL", "false"),
    ("MAX_CONNECTIONS_PER_SOCKET_EVENT_LOOP", "1"),
    ("PILOT_ENABLE_ANALYSIS", "false"),
    ("PILOT_ENABLE_AMBIENT_WAYPOINTS", "true"),
    ("PILOT_ENABLE_GATEWAY_API", "true"),
    ("PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS", "false"),
    ("PILOT_ENABLE_QUIC_LISTENERS", "false"),
    ("PILOT_HTTP10", "false"),
    ("PILOT_MULTI_NETWORK_DISCOVER_GATEWAY_API", "true"),
    ("PILOT_SKIP_VALIDATE_TRUST_DOMAIN", "false"),
];

/// The same for those that bear on security or on where config comes from. Ignoring another value
/// would quietly undo what the operator set up.
const SAFE_ONLY_AS: &[(&str, &str)] = &[
    ("AMBIENT_ENABLE_MULTI_NETWORK", "false"),
    ("CERT_SIGNER_DOMAIN", ""),
    ("COMPLIANCE_POLICY", ""),
    ("ENABLE_CLUSTER_TRUST_BUNDLE_API", "false"),
    ("ENABLE_GATEWAY_API_MANUAL_DEPLOYMENT", "true"),
    ("EXTERNAL_CA", ""),
    ("EXTERNAL_ISTIOD", "false"),
    ("ISTIO_WATCH_NAMESPACE", ""),
    ("JWT_RULE", ""),
    ("PILOT_CERT_PROVIDER", "istiod"),
    ("PILOT_ENABLE_XDS_IDENTITY_CHECK", "true"),
    ("PILOT_IGNORE_RESOURCES", ""),
    ("PILOT_INCLUDE_RESOURCES", ""),
    ("PILOT_MULTICLUSTER_KUBECONFIG_PATH", ""),
    ("TOKEN_ISSUER", ""),
    ("TRUSTED_GATEWAY_CIDR", ""),
    ("USE_REMOTE_CERTS", "false"),
    ("XDS_AUTH", "true"),
    ("XDS_AUTH_PLAINTEXT", "false"),
];

/// How the names of istiod's other variables begin.
const FAMILIES: &[&str] = &[
    "AMBIENT_",
    "BLOCKED_CIDRS_",
    "CITADEL_",
    "DEBUG_ENDPOINT_",
    "DISABLE_SHADOW_",
    "DISABLE_TRACK_",
    "ENABLE_",
    "INJECT",
    "ISTIO_",
    "JWKS_",
    "LABEL_CANONICAL_",
    "LOCAL_CLUSTER_",
    "MCS_",
    "PILOT_",
    "PREFER_DESTINATIONRULE_",
    "RESOLVE_HOSTNAME_",
    "UNSAFE_",
    "VALIDATION_WEBHOOK_",
];

/// Absent for a variable that is not istiod's.
pub(crate) fn support_of(name: &str) -> Option<Support> {
    let value_in = |table: &[(&str, &'static str)]| {
        table.iter().find(|(listed, _)| *listed == name).map(|&(_, value)| value)
    };
    // Kubernetes names variables after Services, such as ISTIO_INGRESSGATEWAY_PORT.
    let is_service_link =
        name.starts_with("ISTIO_") && (name.contains("_PORT") || name.ends_with("_SERVICE_HOST"));
    let is_istiods = FAMILIES.iter().any(|family| name.starts_with(family)) && !is_service_link;
    (HONOURED.contains(&name).then_some(Support::Honoured))
        .or(NEEDLESS.contains(&name).then_some(Support::Needless))
        .or(value_in(ONLY_AS).map(Support::OnlyAs))
        .or(value_in(SAFE_ONLY_AS).map(Support::SafeOnlyAs))
        .or(is_istiods.then_some(Support::OnlyAs("")))
}
