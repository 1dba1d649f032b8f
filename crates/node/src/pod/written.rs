//! The fields of a Pod that are read.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use mizzen_api::names::annotation::{AMBIENT_REDIRECTION, INJECTION_STATUS, INTERCEPTION_MODE};
use mizzen_api::names::label::{DATAPLANE_MODE, INJECT};
use mizzen_api::names::parse_bool;
use serde::Deserialize;

use super::{AMBIENT, Mark, Proxy, Role};
use crate::capture;

const MIRROR: &str = "kubernetes.io/config.mirror";
const PROXY_ID: u32 = 1337;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    namespace: String,
    name: String,
    resource_version: Option<String>,
    deletion_timestamp: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    service_account_name: String,
    host_network: bool,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    args: Vec<String>,
    env: Vec<Variable>,
    security_context: SecurityContext,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SecurityContext {
    run_as_user: u32,
    run_as_group: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<Address>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    /// For an init container, that it has succeeded.
    ready: bool,
}

impl Pod {
    fn own_role(&self) -> Option<Role> {
        let Metadata { labels, annotations, .. } = &self.metadata;
        // A static pod has no service account, and so no identity.
        if self.spec.host_network || annotations.contains_key(MIRROR) {
            return Some(Role::Outside);
        }
        if annotations.contains_key(INJECTION_STATUS) {
            return Some(self.proxy().map_or(Role::Outside, Role::Sidecar));
        }
        match labels.get(DATAPLANE_MODE)?.as_str() {
            AMBIENT => Some(Role::Ambient),
            "none" => Some(Role::Outside),
            _ => None,
        }
    }

    fn proxy(&self) -> Option<Proxy> {
        let Metadata { labels, annotations, .. } = &self.metadata;
        let containers = || self.spec.init_containers.iter().chain(&self.spec.containers);
        let proxy = containers().find(|container| container.name == "istio-proxy")?;
        let is_on = |name: &str| {
            let variable = proxy.env.iter().rfind(|variable| variable.name == name);
            variable.and_then(|variable| parse_bool(&variable.value)) == Some(true)
        };
        let inject = labels.get(INJECT).or(annotations.get(INJECT));
        let is_exempt = containers().any(|container| container.name == "istio-init")
            || is_on("DISABLE_ENVOY")
            || matches!(&proxy.args[..], [command, kind, ..] if command == "proxy" && kind != "sidecar")
            || inject.and_then(|text| parse_bool(text)) == Some(false)
            || annotations.get(INTERCEPTION_MODE).is_some_and(|mode| mode == "NONE");
        // Exempting root would exempt most applications.
        let unless_root = |id| if id == 0 { PROXY_ID } else { id };
        (!is_exempt).then(|| Proxy {
            user: unless_root(proxy.security_context.run_as_user),
            group: unless_root(proxy.security_context.run_as_group),
            captures_dns: is_on("ISTIO_META_DNS_CAPTURE"),
            drops_invalid: is_on("INVALID_DROP"),
        })
    }
}

impl From<Pod> for super::Pod {
    fn from(pod: Pod) -> Self {
        let own_role = pod.own_role();
        let Pod { metadata, spec, status } = pod;
        let mark = metadata.annotations.get(AMBIENT_REDIRECTION).and_then(|text| {
            [Mark::Pending, Mark::Enabled].into_iter().find(|mark| mark.as_str() == text)
        });
        Self {
            meta: ObjectMeta { resource_version: metadata.resource_version, ..Default::default() },
            uid: metadata.uid,
            namespace: metadata.namespace,
            name: metadata.name,
            account: spec.service_account_name,
            own_role,
            mark,
            addresses: status.pod_ips.iter().filter_map(|it| it.ip.parse().ok()).collect(),
            is_on_host_network: spec.host_network,
            is_terminating: metadata.deletion_timestamp.is_some(),
            has_ended: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            awaits_validation: (status.init_container_statuses.iter())
                .any(|container| container.name == "istio-validation" && !container.ready),
            options: (metadata.annotations.into_iter())
                .filter(|(name, _)| capture::is_option(name))
                .collect(),
        }
    }
}
