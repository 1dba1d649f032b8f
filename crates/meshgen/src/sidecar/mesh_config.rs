//! The mesh config and the ProxyConfig. Their values are valid: istiod keeps an earlier mesh config
//! in place of one that is not.

use serde_json::{Value, json};

use super::destination_rule::{keepalive, locality_setting};
use super::providers::{LOGGERS, TRACERS, authorizers, observers};
use crate::universe::NAMESPACES;
use crate::{Generator, merged, without_nulls};

pub(super) fn config_map(dice: &mut Generator) -> Value {
    let mesh = [visibility, traffic, security, observation].map(|part| part(dice));
    let mut mesh = without_nulls(mesh.into_iter().fold(json!({}), merged));
    let providers = [authorizers(dice), observers(dice)].concat();
    mesh["extensionProviders"] = without_nulls(providers.into());
    let map = dice.envelope("v1", "ConfigMap", Some(NAMESPACES[0]), "istio");
    merged(map, json!({"data": {"mesh": mesh.to_string()}}))
}

fn visibility(dice: &mut Generator) -> Value {
    let exports = [json!(["."]), json!(["*"]), json!([".", "shop"])];
    let hidden =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["bank"]});
    let local = |dice: &mut Generator| {
        let hosts = dice.few(&["*.shop.svc.cluster.local", "one.example.com", "*"]);
        json!({"settings": {"clusterLocal": !dice.one_in(4)}, "hosts": hosts})
    };
    json!({
        "rootNamespace": dice.maybe(8, &NAMESPACES),
        "discoverySelectors": dice.maybe(25, &[json!([{"matchExpressions": [hidden]}])]),
        "defaultServiceExportTo": dice.maybe(10, &exports),
        "defaultVirtualServiceExportTo": dice.maybe(10, &exports),
        "defaultDestinationRuleExportTo": dice.maybe(10, &exports),
        "serviceSettings": dice.maybe_list(12, local),
    })
}

fn traffic(dice: &mut Generator) -> Value {
    let normalizations = ["DEFAULT", "NONE", "BASE", "MERGE_SLASHES", "DECODE_AND_MERGE_SLASHES"];
    let mode = |modes: &[&str]| Vec::from_iter(modes.iter().map(|mode| json!({"mode": mode})));
    json!({
        "proxyListenPort": dice.maybe(15, &[16001]),
        "proxyInboundListenPort": dice.maybe(15, &[16006]),
        "proxyHttpPort": dice.maybe(15, &[15002]),
        "connectTimeout": dice.maybe_duration(8),
        "hboneIdleTimeout": dice.maybe_duration(8),
        "protocolDetectionTimeout": dice.maybe_duration(8),
        "tcpKeepalive": dice.sometimes(8, keepalive),
        "outboundTrafficPolicy": dice.maybe(4, &mode(&["REGISTRY_ONLY", "ALLOW_ANY"])),
        "inboundTrafficPolicy": dice.maybe(8, &mode(&["PASSTHROUGH", "LOCALHOST"])),
        "localityLbSetting": dice.sometimes(6, |dice| locality_setting(dice, true)),
        "dnsRefreshRate": dice.maybe(8, &["20s"]),
        "h2UpgradePolicy": dice.maybe(8, &["DO_NOT_UPGRADE", "UPGRADE"]),
        "pathNormalization": dice.sometimes(6, |dice| json!({"normalization": dice.pick(&normalizations)})),
        "defaultHttpRetryPolicy": dice.sometimes(8, super::virtual_service::retries),
        "defaultConfig": dice.sometimes(4, proxy_config),
    })
}

fn security(dice: &mut Generator) -> Value {
    let suites = ["ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-RSA-AES128-GCM-SHA256"];
    let tls = |dice: &mut Generator| {
        json!({
            "minProtocolVersion": dice.maybe(2, &["TLS_AUTO", "TLSV1_2", "TLSV1_3"]),
            "cipherSuites": dice.maybe_few(2, &suites),
        })
    };
    json!({
        "enableAutoMtls": dice.maybe(6, &[false, true]),
        "trustDomain": dice.maybe(5, &["example.org"]),
        "trustDomainAliases": dice.maybe_few(5, &["old.example", "cluster.local"]),
        "meshMTLS": dice.sometimes(8, tls),
        "tlsDefaults": dice.sometimes(8, |dice| {
            merged(tls(dice), json!({"ecdhCurves": dice.maybe_few(2, &["P-256", "X25519"])}))
        }),
        "caCertificates": dice.maybe(15, &[json!([{"pem": "", "trustDomains": ["partner.example"]}])]),
    })
}

fn observation(dice: &mut Generator) -> Value {
    let names = [
        "%SERVICE%_%SERVICE_PORT_NAME%_%TARGET_PORT%",
        "%SERVICE_FQDN%_%SUBSET_NAME%_%SERVICE_PORT%",
        "%SERVICE_NAME%;",
    ];
    let formats =
        ["%START_TIME% %RESPONSE_CODE%\n", "%PROTOCOL%", r#"{"code": "%RESPONSE_CODE%"}"#];
    json!({
        "accessLogFile": dice.maybe(5, &["/dev/stdout"]),
        "accessLogEncoding": dice.maybe(3, &["TEXT", "JSON"]),
        "accessLogFormat": dice.maybe(3, &formats),
        "enableEnvoyAccessLogService": dice.maybe_flag(12),
        "disableEnvoyListenerLog": dice.maybe_flag(4),
        "enableTracing": dice.maybe(6, &[false, true]),
        "inboundClusterStatName": dice.maybe(8, &names),
        "outboundClusterStatName": dice.maybe(8, &names),
        "defaultProviders": {
            "metrics": (!dice.one_in(4)).then_some(["prometheus"]),
            "accessLogging": dice.maybe_few(6, &LOGGERS),
            "tracing": dice.sometimes(6, |dice| json!([dice.pick(&TRACERS)])),
        },
    })
}

pub(super) fn proxy_config(dice: &mut Generator) -> Value {
    let tags = json!({
        "team": {"literal": {"value": "red"}},
        "zone": {"environment": {"name": "ZONE", "defaultValue": "none"}},
        "user": {"header": {"name": "x-user", "defaultValue": "nobody"}},
    });
    let tracing = json!({
        "zipkin": dice.maybe(2, &[json!({"address": "zipkin.istio-system:9411"})]),
        "sampling": dice.maybe(2, &[0.5, 100.0]),
        "maxPathTagLength": dice.maybe(3, &[64]),
        "customTags": dice.maybe(3, &[tags]),
        "enableIstioTags": dice.maybe(3, &[false, true]),
    });
    let topology = json!({"numTrustedProxies": 2, "forwardClientCertDetails": "SANITIZE"});
    let delay = json!({"pollDelay": "0.010s", "fallback": dice.maybe_flag(2)});
    json!({
        "drainDuration": dice.maybe(4, &["10s"]),
        "statusPort": dice.maybe(6, &[15020, 8080]),
        "tracing": dice.maybe(3, &[tracing]),
        "gatewayTopology": dice.maybe(8, &[topology]),
        "privateKeyProvider": dice.maybe(12, &[json!({"cryptomb": delay}), json!({"qat": delay})]),
        "proxyHeaders": dice.sometimes(2, proxy_headers),
    })
}

fn proxy_headers(dice: &mut Generator) -> Value {
    let forwarding =
        ["UNDEFINED", "SANITIZE", "FORWARD_ONLY", "SANITIZE_SET", "ALWAYS_FORWARD_ONLY"];
    let mut switches = |names: &[&str]| {
        dice.sometimes(3, |dice| names.iter().map(|name| (*name, dice.maybe_flag(2))).collect())
    };
    let switched = json!({
        "setCurrentClientCertDetails": switches(&["subject", "cert", "chain", "dns", "uri"]),
        "requestId": switches(&["disabled"]),
        "attemptCount": switches(&["disabled"]),
        "envoyDebugHeaders": switches(&["disabled"]),
        "xForwardedHost": switches(&["enabled"]),
        "xForwardedPort": switches(&["enabled"]),
    });
    let rest = json!({
        "forwardedClientCert": dice.maybe(3, &forwarding),
        "server": dice.sometimes(3, |dice| {
            json!({"disabled": dice.maybe_flag(2), "value": dice.maybe(2, &["shop"])})
        }),
        "metadataExchangeHeaders": dice.maybe(3, &[json!({"mode": "IN_MESH"}), json!({})]),
        "preserveHttp1HeaderCase": dice.maybe_flag(3),
    });
    merged(switched, rest)
}
