//! DestinationRule.

use super::load_balancer::LOAD_BALANCER;
use super::selection::{EXPORTS, SELECTOR, exported_to};
use super::virtual_service::PORT_SELECTOR;
use crate::field::{Field, distinct};
use crate::formats::{self, COUNT, LABELS, MILLISECONDS, PORT};
use crate::schema::{BOOL, INT32, NUMBER, Schema, TEXT, TEXTS, UINT32, choice, list, message};

pub(super) const SPEC: Schema = message(&[
    ("host", TEXT.required().rule(formats::host_pattern)),
    ("trafficPolicy", POLICY),
    ("subsets", list(&SUBSET)),
    ("exportTo", EXPORTS),
    ("workloadSelector", SELECTOR),
])
.rule(|spec| {
    distinct(spec.get("subsets").items().map(|subset| subset.get("name")), Field::text);
    for entry in spec.get("exportTo").items().filter(|_| spec.get("workloadSelector").is_set()) {
        let is_own = exported_to(entry) == entry.namespace();
        entry.require(is_own, "must be the rule's own namespace, since it has a workloadSelector");
    }
});

const SUBSET: Schema = message(&[
    ("name", TEXT.required().rule(formats::dns_label)),
    ("labels", LABELS),
    ("trafficPolicy", POLICY),
]);

const POLICY: Schema = message(&[
    ("loadBalancer", LOAD_BALANCER),
    ("connectionPool", CONNECTION_POOL),
    ("outlierDetection", OUTLIER_DETECTION),
    ("tls", CLIENT_TLS),
    ("portLevelSettings", list(&PORT_POLICY).at_most(4096)),
    ("tunnel", TUNNEL),
    ("proxyProtocol", message(&[("version", choice(&["V1", "V2"]))])),
    ("retryBudget", RETRY_BUDGET),
])
.rule(|policy| {
    if !policy.any_filled(&["portLevelSettings", "tunnel", "proxyProtocol", "retryBudget"]) {
        settings(policy);
    }
    policy.at_most_one_of(&["tunnel", "proxyProtocol"]);
    failover(policy);
});

const PORT_POLICY: Schema = message(&[
    ("port", PORT_SELECTOR),
    ("loadBalancer", LOAD_BALANCER),
    ("connectionPool", CONNECTION_POOL),
    ("outlierDetection", OUTLIER_DETECTION),
    ("tls", CLIENT_TLS),
])
.rule(|policy| {
    policy.demand(&["port"], "in the settings of a port");
    settings(policy);
    failover(policy);
});

fn settings(policy: Field<'_>) {
    let has_any = policy.any_filled(&["loadBalancer", "connectionPool", "outlierDetection", "tls"]);
    policy.require(has_any, "must have at least one setting");
}

fn failover(policy: Field<'_>) {
    let locality = policy.get("loadBalancer").get("localityLbSetting");
    let is_blind = locality.any_filled(&["failover", "failoverPriority"])
        && !policy.get("outlierDetection").is_set();
    locality.warn_if(is_blind, "failover needs outlierDetection");
}

const TUNNEL: Schema = message(&[
    ("protocol", TEXT.rule(tunnel_protocol)),
    ("targetHost", TEXT.required().rule(formats::host_or_address)),
    ("targetPort", PORT.required()),
]);

fn tunnel_protocol(name: Field<'_>) {
    name.require(matches!(name.text(), "" | "CONNECT" | "POST"), "must be CONNECT or POST");
}

const RETRY_BUDGET: Schema =
    message(&[("percent", NUMBER.within(0, 100).nullable()), ("minRetryConcurrency", UINT32)]);

pub(super) const CONNECTION_POOL: Schema = message(&[("tcp", TCP_POOL), ("http", HTTP_POOL)])
    .rule(|pool| pool.at_least_one_of(&["tcp", "http"]));

const TCP_POOL: Schema = message(&[
    ("maxConnections", COUNT),
    ("connectTimeout", MILLISECONDS),
    ("tcpKeepalive", KEEPALIVE),
    ("maxConnectionDuration", MILLISECONDS),
    ("idleTimeout", TEXT.rule(timeout_or_none)),
]);

const KEEPALIVE: Schema =
    message(&[("probes", UINT32), ("time", MILLISECONDS), ("interval", MILLISECONDS)]);

fn timeout_or_none(timeout: Field<'_>) {
    let span = formats::duration(timeout);
    if span.seconds() != 0 || span.subsecond_nanos().abs() >= 1_000_000 {
        formats::milliseconds(timeout);
    }
}

const HTTP_POOL: Schema = message(&[
    ("http1MaxPendingRequests", COUNT),
    ("http2MaxRequests", COUNT),
    ("maxRequestsPerConnection", COUNT),
    ("maxRetries", COUNT),
    ("idleTimeout", MILLISECONDS),
    ("h2UpgradePolicy", choice(&["DEFAULT", "DO_NOT_UPGRADE", "UPGRADE"])),
    ("useClientProtocol", BOOL),
    ("maxConcurrentStreams", COUNT),
])
.rule(|pool| {
    if pool.get("h2UpgradePolicy").text() == "UPGRADE" {
        pool.forbid(&["useClientProtocol"], "with the h2UpgradePolicy UPGRADE");
    }
});

const OUTLIER_DETECTION: Schema = message(&[
    ("consecutiveErrors", INT32),
    ("splitExternalLocalOriginErrors", BOOL),
    ("consecutiveLocalOriginFailures", UINT32.nullable()),
    ("consecutiveGatewayErrors", UINT32.nullable()),
    ("consecutive5xxErrors", UINT32.nullable()),
    ("interval", MILLISECONDS),
    ("baseEjectionTime", MILLISECONDS),
    ("maxEjectionPercent", INT32.rule(formats::percent)),
    ("minHealthPercent", INT32.rule(formats::percent)),
])
.rule(|detection| {
    if detection.get("consecutiveLocalOriginFailures").is_filled() {
        detection.demand(&["splitExternalLocalOriginErrors"], "to count local failures");
    }
});

const CLIENT_TLS: Schema = message(&[
    ("mode", choice(&["DISABLE", "SIMPLE", "MUTUAL", "ISTIO_MUTUAL"])),
    ("clientCertificate", TEXT),
    ("privateKey", TEXT),
    ("caCertificates", TEXT),
    ("credentialName", TEXT.rule(credential)),
    ("subjectAltNames", TEXTS),
    ("sni", TEXT),
    ("insecureSkipVerify", BOOL.nullable()),
    ("caCrl", TEXT),
])
.rule(client_tls);

fn client_tls(tls: Field<'_>) {
    let mode = tls.get("mode").text();
    if !matches!(mode, "SIMPLE" | "MUTUAL") {
        return;
    }
    if tls.get("insecureSkipVerify").is_filled() {
        tls.forbid(&["caCertificates", "subjectAltNames"], "with insecureSkipVerify");
        if mode == "SIMPLE" {
            tls.forbid(&["credentialName"], "with insecureSkipVerify");
        }
    }
    if tls.get("credentialName").is_filled() {
        let files = ["clientCertificate", "privateKey", "caCertificates", "caCrl"];
        tls.forbid(&files, "with credentialName");
    } else if mode == "MUTUAL" {
        tls.demand(&["clientCertificate", "privateKey"], "for MUTUAL without credentialName");
    }
}

fn credential(name: Field<'_>) {
    if let Some(path) = name.text().strip_prefix("configmap://") {
        let (own, mut parts) = (name.namespace(), path.split('/'));
        let is_own = parts.next() == Some(own) && parts.next().is_some_and(|map| !map.is_empty());
        name.require(is_own, format_args!("must be configmap://{own}/NAME"));
    }
}
