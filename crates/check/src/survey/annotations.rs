//! Istio's annotations, and the kinds that each is for.

use mizzen_api::names::label::INJECT;
use mizzen_validate::spelling;
use serde_json::Value;

use super::entries;
use crate::{Code, Finding, Name};

pub(super) const SUPPRESS: &str = "galley.istio.io/analyze-suppress";

/// Each row has the kinds (none for any), a prefix, and the names under it. A `!` marks one as deprecated.
const KNOWN: [(&[&str], &str, &str); 26] = [
    (&[], "galley.istio.io", "analyze-suppress"),
    (&[], "gateway.istio.io", "controller-version"),
    (&[], "istio.io", "rev ignore-policy-attachment"),
    (&[], "sidecar.istio.io", "status"),
    (&["AuthorizationPolicy"], "istio.io", "dry-run"),
    (&["EnvoyFilter"], "envoyfilter.istio.io", "referenced-services"),
    (&["Gateway", "GatewayClass"], "ambient.istio.io", "waypoint-inbound-binding"),
    (&["Gateway"], "gateway.istio.io", "name-override service-account"),
    (&["Gateway"], "networking.istio.io", "service-type address-type"),
    (&["Ingress"], "kubernetes.io", "ingress.class"),
    (&["Namespace"], "topology.istio.io", "controlPlaneClusters"),
    (&["Namespace", "Service", "ServiceEntry"], "networking.istio.io", "traffic-distribution"),
    (&["Service"], "alpha.istio.io", "!canonical-serviceaccounts !kubernetes-serviceaccounts"),
    (&["Service"], "networking.istio.io", "exportTo"),
    (&["Service"], "traffic.istio.io", "nodeSelector"),
    (&["ServiceEntry"], "istio.io", "connect-strategy"),
    (
        &["WorkloadEntry"],
        "istio.io",
        "autoRegistrationGroup connectedAt disconnectedAt workloadController",
    ),
    (&["Pod"], "ambient.istio.io", "bypass-inbound-capture dns-capture redirection"),
    (&["Pod"], "inject.istio.io", "templates"),
    (&["Pod"], "istio.io", "reroute-virtual-interfaces"),
    (&["Pod"], "prometheus.istio.io", "merge-metrics"),
    (&["Pod"], "proxy.istio.io", "config overrides"),
    (
        &["Pod"],
        "readiness.status.sidecar.istio.io",
        "applicationPorts failureThreshold initialDelaySeconds periodSeconds",
    ),
    (
        &["Pod"],
        "sidecar.istio.io",
        "agentLogLevel bootstrapOverride capNetBindService componentLogLevel !discoveryAddress \
         !extraStatTags !inject interceptionMode logLevel nativeSidecar proxyCPU proxyCPULimit \
         proxyImage proxyImageType proxyMemory proxyMemoryLimit rewriteAppHTTPProbers \
         !statsCompression statsEvictionInterval statsFlushInterval statsHistogramBins \
         statsHistogramBuckets !statsInclusionPrefixes !statsInclusionRegexps \
         !statsInclusionSuffixes userVolume userVolumeMount",
    ),
    (&["Pod"], "status.sidecar.istio.io", "port"),
    (
        &["Pod"],
        "traffic.sidecar.istio.io",
        "excludeInboundPorts excludeInterfaces excludeOutboundIPRanges excludeOutboundPorts \
         includeInboundPorts includeOutboundIPRanges includeOutboundPorts !kubevirtInterfaces",
    ),
];

/// `metadata` is that of a `kind`, and `path` leads to it.
pub(super) fn check(
    name: &Name,
    path: &str,
    kind: &str,
    metadata: &Value,
    findings: &mut Vec<Finding>,
) {
    for (key, _) in entries(&metadata["annotations"]) {
        let mut report = |code, message: String, is_note| {
            let field = format!("{path}metadata.annotations.{key}");
            let finding = name.finding(code, field, message).note_if(is_note);
            findings.push(if code == Code::Deprecated {
                finding.like(&["IST0135"])
            } else {
                finding
            });
        };
        let (prefix, rest) = key.split_once('/').unwrap_or_default();
        let rows = KNOWN.iter().filter(|(_, own, _)| *own == prefix);
        let mut names =
            rows.flat_map(|(kinds, _, names)| names.split(' ').map(move |it| (*kinds, it)));
        let Some((kinds, known)) = names.find(|(_, it)| it.trim_start_matches('!') == rest) else {
            if prefix == "istio.io" || prefix.ends_with(".istio.io") {
                report(
                    Code::UnknownAnnotation,
                    format!("Istio has no such annotation{}", advice(key)),
                    false,
                );
            }
            continue;
        };
        if known.starts_with('!') && (key != INJECT || metadata["labels"][INJECT].is_null()) {
            let advice = if key == INJECT { ": use the label of this name" } else { "" };
            report(Code::Deprecated, format!("it is deprecated{advice}"), true);
        }
        // A Gateway's annotations are copied to the objects that run it.
        let is_copied = !metadata["labels"][mizzen_api::names::label::GATEWAY_NAME].is_null();
        if !kinds.is_empty() && !kinds.contains(&kind) && !is_copied {
            let message = format!("it has no effect on a {kind}, only on: {}", kinds.join(", "));
            report(Code::MisplacedAnnotation, message, false);
        }
    }
    if kind == "Pod" {
        for (key, problem) in mizzen_inject::malformed_annotations(&metadata["annotations"]) {
            let field = format!("{path}metadata.annotations.{key}");
            findings.push(name.finding(Code::InvalidAnnotation, field, problem));
        }
    }
}

fn advice(key: &str) -> String {
    let names = KNOWN.iter().flat_map(|(_, prefix, names)| {
        names.split(' ').map(move |name| format!("{prefix}/{}", name.trim_start_matches('!')))
    });
    spelling::advice(key, Vec::from_iter(names).iter().map(String::as_str))
}
