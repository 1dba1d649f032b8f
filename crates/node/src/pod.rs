//! What the agent keeps of a pod, and whether that pod belongs in the mesh.

mod written;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use k8s_openapi::NamespaceResourceScope;
use kube::api::ObjectMeta;
use serde::Deserialize;

pub(crate) const AMBIENT: &str = "ambient";

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "written::Pod")]
pub(crate) struct Pod {
    /// Only the version, which a watch resumes from.
    meta: ObjectMeta,
    pub(crate) uid: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) account: String,
    /// `None` if it is up to the namespace.
    own_role: Option<Role>,
    pub(crate) options: Options,
    pub(crate) mark: Option<Mark>,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) is_on_host_network: bool,
    pub(crate) is_terminating: bool,
    pub(crate) has_ended: bool,
    /// Its init container has yet to see that traffic is captured.
    pub(crate) awaits_validation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Outside,
    Ambient,
    /// It has a sidecar, and no init container that captures traffic for it.
    Sidecar(Proxy),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Proxy {
    pub(crate) user: u32,
    pub(crate) group: u32,
    pub(crate) captures_dns: bool,
    pub(crate) drops_invalid: bool,
}

/// The redirection annotation. The control plane sends peers through HBONE only if it is `enabled`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mark {
    Pending,
    Enabled,
}

/// The annotations that bear on capture.
pub(crate) type Options = BTreeMap<String, String>;

impl Pod {
    pub(crate) fn role(&self, is_namespace_ambient: bool) -> Role {
        self.own_role.unwrap_or(if is_namespace_ambient { Role::Ambient } else { Role::Outside })
    }

    /// Orders the copies of one pod.
    pub(crate) fn version(&self) -> Option<u64> {
        self.meta.resource_version.as_ref()?.parse().ok()
    }
}

impl Mark {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Enabled => "enabled",
        }
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

impl kube::Resource for Pod {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Pod".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "pods".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use mizzen_api::names::label::DATAPLANE_MODE;
    use serde_json::{Value, json};

    use super::{Pod, Proxy, Role};

    /// In a namespace without the label, and in one with it.
    fn roles(metadata: Value, spec: Value) -> [Role; 2] {
        let pod: Pod = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        [pod.role(false), pod.role(true)]
    }

    #[test]
    fn a_pods_label_beats_its_namespaces() {
        let mode = |mode: &str| json!({"labels": {DATAPLANE_MODE: mode}});
        assert_eq!(roles(json!({}), json!({})), [Role::Outside, Role::Ambient]);
        assert_eq!(roles(mode("other"), json!({})), [Role::Outside, Role::Ambient]);
        assert_eq!(roles(mode("ambient"), json!({})), [Role::Ambient; 2]);
        assert_eq!(roles(mode("none"), json!({})), [Role::Outside; 2]);
        assert_eq!(roles(mode("ambient"), json!({"hostNetwork": true})), [Role::Outside; 2]);
    }

    #[test]
    fn an_injected_pod_is_captured_only_for_a_sidecar_that_needs_it() {
        let injected = json!({"annotations": {"sidecar.istio.io/status": "{}"}});
        let proxy = |kind: &str, variable: &str| {
            json!({
                "name": "istio-proxy",
                "args": ["proxy", kind],
                "env": [{"name": variable, "value": "true"}],
                "securityContext": {"runAsUser": 0, "runAsGroup": 7},
            })
        };
        let sidecar = proxy("sidecar", "ISTIO_META_DNS_CAPTURE");
        let expected = Proxy { user: 1337, group: 7, captures_dns: true, drops_invalid: false };
        for list in ["containers", "initContainers"] {
            let spec = json!({list: [sidecar]});
            assert_eq!(roles(injected.clone(), spec), [Role::Sidecar(expected); 2]);
        }
        for spec in [
            json!({"containers": [sidecar], "initContainers": [{"name": "istio-init"}]}),
            json!({"containers": [proxy("router", "OTHER")]}),
            json!({"containers": [proxy("sidecar", "DISABLE_ENVOY")]}),
            json!({"containers": [{"name": "app"}]}),
        ] {
            assert_eq!(roles(injected.clone(), spec), [Role::Outside; 2]);
        }
    }
}
