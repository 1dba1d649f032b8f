//! istiod's environment variables: reading those that are honoured, and noticing the rest.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use mizzen_api::Percent;
use mizzen_api::names::parse_bool;

const HONOURED: &[&str] = &[
    "AMBIENT_ENABLE_BAGGAGE",
    "AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY",
    "ENABLE_TLS_ON_SIDECAR_INGRESS",
    "ISTIO_DUAL_STACK",
    "BLOCKED_CIDRS_IN_JWKS_URIS",
    "PILOT_AUTO_ALLOW_WAYPOINT_POLICY",
    "PILOT_CA_CERT_CONFIGMAP",
    "PILOT_DISABLE_MX_ALPN",
    "PILOT_ENABLE_ALPN_FILTER",
    "PILOT_ENABLE_AMBIENT",
    "PILOT_ENABLE_IP_AUTOALLOCATE",
    "PILOT_ENABLE_METADATA_EXCHANGE",
    "PILOT_ENABLE_PERSISTENT_SESSION_FILTER",
    "PILOT_ENABLE_SERVICEENTRY_SELECT_PODS",
    "PILOT_JWT_ENABLE_REMOTE_JWKS",
    "PILOT_JWT_PUB_KEY_REFRESH_INTERVAL",
    "PILOT_TRACE_SAMPLING",
];

/// Variables that bear on security or on where config comes from, each with the one value that
/// describes what Mizzen does. Ignoring another would quietly undo what the operator set up.
const FIXED: &[(&str, &str)] = &[
    ("AMBIENT_ENABLE_MULTI_NETWORK", "false"),
    ("CERT_SIGNER_DOMAIN", ""),
    ("CITADEL_SELF_SIGNED_CA_RSA_KEY_SIZE", "2048"),
    ("COMPLIANCE_POLICY", ""),
    ("ENABLE_CA_SERVER", "true"),
    ("ENABLE_CLUSTER_TRUST_BUNDLE_API", "false"),
    ("EXTERNAL_CA", ""),
    ("EXTERNAL_ISTIOD", "false"),
    ("ISTIO_MULTIROOT_MESH", "false"),
    ("ISTIO_WATCH_NAMESPACE", ""),
    ("JWT_RULE", ""),
    ("METRICS_LOCALHOST_ACCESS_ONLY", "false"),
    ("PILOT_CERT_PROVIDER", "istiod"),
    ("PILOT_ENABLE_XDS_IDENTITY_CHECK", "true"),
    ("PILOT_IGNORE_RESOURCES", ""),
    ("PILOT_INCLUDE_RESOURCES", ""),
    ("PILOT_MULTICLUSTER_KUBECONFIG_PATH", ""),
    ("SHARED_MESH_CONFIG", ""),
    ("TOKEN_ISSUER", ""),
    ("TRUSTED_GATEWAY_CIDR", ""),
    ("USE_CACERTS_FOR_SELF_SIGNED_CA", "false"),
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

pub(crate) fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn list(name: &str) -> Vec<String> {
    let items = text(name).unwrap_or_default();
    items.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

pub(crate) fn flag(name: &str, default: bool) -> Result<bool> {
    text(name).map_or(Ok(default), |value| {
        parse_bool(&value).with_context(|| format!("{name}: {value:?} is not true or false"))
    })
}

pub(crate) fn percent(name: &str, default: Percent) -> Result<Percent> {
    text(name).map_or(Ok(default), |value| {
        let number = value.parse().ok().filter(|number| (0.0..=100.0).contains(number));
        number.map(Percent::new).with_context(|| format!("{name}: {value:?} is not from 0 to 100"))
    })
}

pub(crate) fn duration(name: &str, default: Duration) -> Result<Duration> {
    text(name).map_or(Ok(default), |value| {
        humantime::parse_duration(&value).with_context(|| format!("{name}: {value:?}"))
    })
}

fn unmet() -> impl Iterator<Item = (&'static str, &'static str)> {
    FIXED.iter().copied().filter(|&(name, fixed)| {
        text(name).is_some_and(|value| {
            value != fixed
                && (parse_bool(fixed).is_none() || parse_bool(&value) != parse_bool(fixed))
        })
    })
}

pub(crate) fn refuse_unsafe() -> Result<()> {
    match unmet().next() {
        Some((name, "")) => bail!("{name} is not supported, and ignoring it is not safe; unset it"),
        Some((name, fixed)) => {
            bail!("{name} is supported only as {fixed}, and ignoring it is not safe")
        }
        None => Ok(()),
    }
}

/// The names of istiod's variables that are set and have no effect.
pub(crate) fn ignored() -> BTreeSet<String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_istiods = |name: &String| {
        // Kubernetes names variables after Services, such as ISTIO_INGRESSGATEWAY_PORT.
        let is_service_link = name.starts_with("ISTIO_")
            && (name.contains("_PORT") || name.ends_with("_SERVICE_HOST"));
        FAMILIES.iter().any(|family| name.starts_with(family)) && !is_service_link
    };
    let is_known = |name: &String| {
        HONOURED.contains(&name.as_str()) || FIXED.iter().any(|(fixed, _)| fixed == name)
    };
    names
        .filter(|name| is_istiods(name) && !is_known(name))
        .chain(unmet().map(|(name, _)| name.to_owned()))
        .collect()
}
