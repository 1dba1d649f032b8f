//! Istio's kinds. Adding a row makes a kind validated and gives it a definition.

mod authentication;
mod authorization;
mod destination_rule;
mod envoy_filter;
mod envoy_patch;
mod extensions;
mod gateway;
mod headers;
mod http_route;
mod load_balancer;
mod reachability;
mod selection;
mod service_entry;
mod sidecar;
mod telemetry;
mod virtual_service;
mod workload;

use mizzen_api::names::annotation::DRY_RUN;
use serde_json::Value;

use crate::Verdict;
use crate::field::{Field, inspect};
use crate::schema::Schema;

const EXTENSIONS: &str = "extensions.istio.io";
const NETWORKING: &str = "networking.istio.io";
const SECURITY: &str = "security.istio.io";
const AGE: (&str, &str) = ("Age", ".metadata.creationTimestamp");

/// A control plane sets the first on a trial object, to learn whether its webhook is being called.
/// With the others an object would pass for one that is derived from Gateway API.
const REFUSED_ANNOTATIONS: [&str; 3] = [
    "internal.istio.io/webhook-always-reject",
    "internal.istio.io/parents",
    "internal.istio.io/parent-namespace",
];

pub struct IstioKind {
    pub name: &'static str,
    pub group: &'static str,
    pub plural: &'static str,
    /// The first is the one that is stored. All have one schema.
    pub versions: &'static [&'static str],
    pub(crate) short_names: &'static [&'static str],
    /// The title and the path of each column of `kubectl get`.
    pub(crate) columns: &'static [(&'static str, &'static str)],
    pub(crate) spec: Schema,
}

impl IstioKind {
    pub const ALL: &[Self] = &[
        Self::networking("DestinationRule", "destinationrules", destination_rule::SPEC)
            .shown(&["dr"], &[("Host", ".spec.host"), AGE]),
        Self::networking("EnvoyFilter", "envoyfilters", envoy_filter::SPEC)
            .served(NETWORKING, &["v1alpha3"]),
        Self::networking("Gateway", "gateways", gateway::SPEC).shown(&["gw"], &[]),
        Self::networking("ProxyConfig", "proxyconfigs", workload::PROXY_CONFIG)
            .served(NETWORKING, &["v1beta1"]),
        Self::networking("ServiceEntry", "serviceentries", service_entry::SPEC.required()).shown(
            &["se"],
            &[
                ("Hosts", ".spec.hosts"),
                ("Location", ".spec.location"),
                ("Resolution", ".spec.resolution"),
                AGE,
            ],
        ),
        Self::networking("Sidecar", "sidecars", sidecar::SPEC),
        Self::networking("VirtualService", "virtualservices", virtual_service::SPEC)
            .shown(&["vs"], &[("Gateways", ".spec.gateways"), ("Hosts", ".spec.hosts"), AGE]),
        Self::networking("WorkloadEntry", "workloadentries", workload::ENTRY.required())
            .shown(&["we"], &[AGE, ("Address", ".spec.address")]),
        Self::networking("WorkloadGroup", "workloadgroups", workload::GROUP.required())
            .shown(&["wg"], &[AGE]),
        Self::security("AuthorizationPolicy", "authorizationpolicies", authorization::SPEC)
            .shown(&["ap"], &[("Action", ".spec.action"), AGE]),
        Self::security("PeerAuthentication", "peerauthentications", authentication::PEER)
            .shown(&["pa"], &[("Mode", ".spec.mtls.mode"), AGE]),
        Self::security("RequestAuthentication", "requestauthentications", authentication::REQUEST)
            .shown(&["ra"], &[]),
        Self::new("Telemetry", "telemetries", telemetry::SPEC)
            .served("telemetry.istio.io", &["v1alpha1", "v1"])
            .shown(&["telemetry"], &[AGE]),
        Self::extension("TrafficExtension", "trafficextensions", extensions::TRAFFIC_EXTENSION),
        Self::extension("WasmPlugin", "wasmplugins", extensions::WASM_PLUGIN),
    ];

    pub fn find(group: &str, name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|kind| kind.name == name && kind.group == group)
    }

    /// Judges an object of this kind, in any version.
    pub fn validate(&self, object: &Value) -> Verdict {
        inspect(object, |object| {
            self.check_annotations(object);
            let spec = object.get("spec");
            if spec.is_set() {
                self.spec.check(spec);
            } else if self.spec.is_required {
                spec.refuse("is required");
            } else {
                self.spec.check(spec.emptied());
            }
        })
    }

    fn check_annotations(&self, object: Field<'_>) {
        for annotation in REFUSED_ANNOTATIONS.map(|name| object.annotation(name)) {
            annotation.require(!annotation.is_set(), "is only for the control plane's own use");
        }
        let dry_run = object.annotation(DRY_RUN);
        let is_misplaced = dry_run.is_set() && self.name != "AuthorizationPolicy";
        dry_run.require(!is_misplaced, "is only for an AuthorizationPolicy");
    }

    const fn new(name: &'static str, plural: &'static str, spec: Schema) -> Self {
        Self { name, group: "", plural, versions: &[], short_names: &[], columns: &[], spec }
    }

    const fn networking(name: &'static str, plural: &'static str, spec: Schema) -> Self {
        Self::new(name, plural, spec).served(NETWORKING, &["v1", "v1beta1", "v1alpha3"])
    }

    const fn security(name: &'static str, plural: &'static str, spec: Schema) -> Self {
        Self::new(name, plural, spec).served(SECURITY, &["v1", "v1beta1"])
    }

    const fn extension(name: &'static str, plural: &'static str, spec: Schema) -> Self {
        Self::new(name, plural, spec.required())
            .served(EXTENSIONS, &["v1alpha1"])
            .shown(&[], &[AGE])
    }

    const fn served(self, group: &'static str, versions: &'static [&'static str]) -> Self {
        Self { group, versions, ..self }
    }

    const fn shown(
        self,
        short_names: &'static [&'static str],
        columns: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self { short_names, columns, ..self }
    }
}
