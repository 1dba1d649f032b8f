//! A Pod, or the template of the pods that some controller makes.

use mizzen_collections::Labels;
use serde_json::{Map, Value, json};

use super::{annotations, entries, items, text};
use crate::{Code, Finding, Name};

const PROXY: &str = "istio-proxy";
const PROXY_USER: u32 = 1337;
const BLOCKED_RANGES: &str = "BLOCKED_CIDRS_IN_JWKS_URIS";

pub(crate) struct Workload {
    /// What precedes `metadata` and `spec` in the path of a field. Empty for a Pod.
    pub(crate) path: String,
    pub(crate) labels: Labels,
    /// Of a pod that has been created, only what decides on its injection.
    pub(crate) pod: Value,
    /// The field and the image of its `istio-proxy` container.
    pub(crate) proxy: Option<(String, String)>,
    /// Whether it is a Pod that has been through admission, and not a manifest.
    pub(crate) is_created: bool,
    /// Whether it is a control plane that fetches token keys from any address.
    pub(crate) fetches_anywhere: bool,
}

impl Workload {
    /// `place` is a JSON pointer to the pod. Gives nothing for what has no pods to speak of.
    pub(super) fn of(
        name: &Name,
        object: &Value,
        place: &str,
        findings: &mut Vec<Finding>,
    ) -> Option<Self> {
        let (pod, metadata) = (object.pointer(place)?, &object["metadata"]);
        let path = String::from_iter(place.split('/').skip(1).map(|step| format!("{step}.")));
        let is_over = matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed");
        // A ReplicaSet or a Job only repeats the template of its owner.
        let is_repeat = matches!(name.kind.as_str(), "ReplicaSet" | "Job")
            && metadata["ownerReferences"].is_array();
        if is_over || is_repeat {
            return None;
        }
        annotations::check(name, &path, "Pod", &pod["metadata"], findings);
        let containers = || {
            ["containers", "initContainers"].into_iter().flat_map(|list| {
                items(&pod["spec"][list]).map(move |(position, it)| (list, position, it))
            })
        };
        let is_control_plane =
            metadata["labels"]["istio"].is_string() || metadata["labels"]["release"] == "istio";
        if !is_control_plane {
            reserved_user(name, &path, &pod["spec"], findings);
        }
        let proxy =
            containers().find(|(.., it)| it["name"] == PROXY).map(|(list, position, it)| {
                (format!("{path}spec.{list}[{position}].image"), text(&it["image"]).to_owned())
            });
        let mut variables = containers().flat_map(|(.., it)| items(&it["env"]));
        let fetches_anywhere = name.kind == "Deployment"
            && metadata["labels"]["app"] == "istiod"
            && !variables.any(|(_, it)| it["name"] == BLOCKED_RANGES && it["value"] != "");
        let is_created = place.is_empty()
            && (metadata["uid"].is_string() || entries(&object["status"]).next().is_some());
        let labels = entries(&pod["metadata"]["labels"]).map(|(key, it)| (key.as_str(), text(it)));
        let labels = labels.collect();
        let pod = slim(pod, is_created);
        Some(Self { path, labels, pod, proxy, is_created, fetches_anywhere })
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.pod["metadata"]["annotations"][key].as_str()
    }
}

/// Its maps are there, whatever was written in their place.
fn slim(pod: &Value, is_created: bool) -> Value {
    let strings = |map: &str, keeps: fn(&str) -> bool| {
        let kept = entries(&pod["metadata"][map]).filter(|(key, it)| it.is_string() && keeps(key));
        Map::from_iter(kept.map(|(key, value)| (key.clone(), value.clone())))
    };
    let spec = entries(&pod["spec"]).filter(|(key, _)| !is_created || *key == "hostNetwork");
    let mut slim = json!({});
    slim["metadata"]["labels"] = strings("labels", |_| true).into();
    slim["metadata"]["annotations"] =
        strings("annotations", |key| key.contains("istio.io/")).into();
    slim["spec"] = spec.map(|(key, value)| (key.clone(), value.clone())).collect();
    slim
}

fn reserved_user(name: &Name, path: &str, spec: &Value, findings: &mut Vec<Finding>) {
    let own = items(&spec["containers"]).filter(|(_, it)| it["name"] != PROXY);
    for (position, holder) in own.map(|(position, it)| (Some(position), it)).chain([(None, spec)]) {
        if holder["securityContext"]["runAsUser"] == PROXY_USER {
            let container = position.map(|it| format!(".containers[{it}]")).unwrap_or_default();
            findings.push(name.finding(
                Code::ReservedUser,
                format!("{path}spec{container}.securityContext.runAsUser"),
                "this is the sidecar's user, so the application's outbound traffic bypasses the sidecar",
            ));
        }
    }
}
