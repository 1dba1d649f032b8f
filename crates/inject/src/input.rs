//! What a template is given.

use mizzen_api::kubernetes::owner_above;
use mizzen_api::names::annotation::INTERCEPTION_MODE;
use serde_json::Value;

use crate::annotations::{IMAGE_TYPE, NATIVE_SIDECAR};
use crate::config::Config;
use crate::mesh_settings::MeshSettings;
use crate::pod::{CONTAINERS, PROXY, Pod, items, text};
use crate::proxy_settings::ProxySettings;

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub pod: &'a Pod,
    pub owner: Owner<'a>,
    pub config: &'a Config,
    pub mesh: &'a MeshSettings,
    pub proxy: &'a ProxySettings,
    pub cluster: &'a str,
    pub revision: &'a str,
    /// What applies unless the pod says otherwise.
    pub native_by_default: bool,
    pub user: u32,
    pub group: u32,
    pub compliance_policy: &'a str,
}

/// The workload that a pod belongs to, which may be the pod itself.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    /// Empty in a manifest that names none.
    pub namespace: &'a str,
}

impl<'a> Owner<'a> {
    pub(crate) fn of_pod(pod: &'a Pod, namespace: &'a str) -> Self {
        let metadata = pod.metadata();
        let own = Self { api_version: "v1", kind: "Pod", name: text(&metadata["name"]), namespace };
        let controller = items(&metadata["ownerReferences"])
            .iter()
            .find(|owner| owner["controller"] == true)
            .filter(|_| !text(&metadata["generateName"]).is_empty());
        let Some(controller) = controller else { return own };
        let [api_version, kind, name] =
            ["apiVersion", "kind", "name"].map(|it| text(&controller[it]));
        let (kind, name) = owner_above(kind, name, |key| pod.label(key)).unwrap_or((kind, name));
        let api_version = match kind {
            "Rollout" if controller["kind"] != kind => "v1alpha1",
            "CronJob" if controller["kind"] != kind => "batch/v1",
            _ => api_version,
        };
        Self { api_version, kind, name: if name.is_empty() { own.name } else { name }, namespace }
    }
}

impl<'a> Input<'a> {
    pub(crate) fn annotation_or(&self, name: &str, default: &'a str) -> &'a str {
        self.pod.annotation(name).unwrap_or(default)
    }

    pub(crate) fn is_native(&self) -> bool {
        let choice = self.pod.annotation(NATIVE_SIDECAR).filter(|choice| !choice.is_empty());
        choice.map_or(self.native_by_default, |choice| choice != "false")
    }

    pub(crate) fn interception_mode(&self) -> &'a str {
        self.annotation_or(INTERCEPTION_MODE, self.proxy.interception_mode())
    }

    /// Whether the application waits for the proxy.
    pub(crate) fn holds_application(&self) -> bool {
        self.proxy.get("holdApplicationUntilProxyStarts") == true
            || self.config.values.global.proxy.hold_application_until_proxy_starts
    }

    pub(crate) fn applications(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let names =
            self.pod.containers(CONTAINERS).iter().map(|container| text(&container["name"]));
        names.filter(|name| *name != PROXY)
    }

    /// The proxy's image, unless the pod names its own.
    pub(crate) fn image(&self) -> String {
        let global = &self.config.values.global;
        let proxy = &global.proxy;
        if proxy.image.contains('/') {
            return proxy.image.to_string();
        }
        let configured = match self.proxy.get("image") {
            Value::Null => &*global.variant,
            image => text(&image["imageType"]),
        };
        let tag = &*global.tag;
        let plain = ["-distroless", "-debug"].iter().find_map(|known| tag.strip_suffix(known));
        let tag = match self.annotation_or(IMAGE_TYPE, configured) {
            "" => tag.to_owned(),
            "default" => plain.unwrap_or(tag).to_owned(),
            variant => format!("{}-{variant}", plain.unwrap_or(tag)),
        };
        let at = if proxy.digest.is_empty() { "" } else { "@" };
        let (hub, name) = (&global.hub, proxy.image.or("proxyv2"));
        format!("{hub}/{name}:{tag}{at}{}", proxy.digest)
    }
}
