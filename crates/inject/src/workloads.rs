//! Injecting the pods that manifests describe.

use serde_json::Value;

use crate::config::Policy;
use crate::decision::Skip;
use crate::error::{Error, Result};
use crate::injector::{Injector, Outcome};
use crate::input::Owner;
use crate::pod::{Pod, entries, field, fields, object, text};

const JOB_TEMPLATE: &str = "/spec/jobTemplate";
const KEYED_METADATA: [&str; 2] = ["labels", "annotations"];

/// Where an object has its pod, as a JSON pointer.
pub fn place_of_pod(object: &Value) -> Option<&'static str> {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    Some(match (group, text(&object["kind"])) {
        ("", "Pod") => "",
        ("", "PodTemplate") => "/template",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template",
        ("", "ReplicationController")
        | ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet")
        | ("batch", "Job")
        | ("apps.openshift.io" | "", "DeploymentConfig") => "/spec/template",
        // It may refer to a Deployment instead.
        ("argoproj.io", "Rollout") if object["spec"]["template"]["spec"].is_object() => {
            "/spec/template"
        }
        _ => return None,
    })
}

impl Injector {
    /// Adds the sidecar to a workload, and leaves an object of any other kind alone. Asking is taken
    /// for consent, so the ConfigMap's policy does not count. Says why a workload was skipped.
    pub fn inject_object(&self, workload: &mut Value) -> Result<Option<Skip>> {
        let Some(place) = place_of_pod(workload) else { return Ok(None) };
        let within = place.trim_start_matches('/').replace('/', ".");
        let template = workload.pointer(place).filter(|template| template.is_object());
        let template = template.ok_or_else(|| Error::field(&within, "expected a map"))?;
        let parts = ["metadata", "spec"].map(|part| (part, template[part].clone()));
        let mut pod = Pod::new(object(parts)).map_err(|error| match error {
            Error::Field { field, message } if !within.is_empty() => {
                Error::field(format!("{within}.{field}"), message)
            }
            error => error,
        })?;
        // istioctl reads and writes a CronJob's annotations on the Job, where no pod sees them.
        let job = workload.pointer(JOB_TEMPLATE).map(|job| &job["metadata"]["annotations"]);
        for (name, value) in job.into_iter().flat_map(entries) {
            if name.contains("istio.io/") && pod.annotation(name).is_none() {
                pod.annotate(name, text(value));
            }
        }

        let metadata = &workload["metadata"];
        let namespace = text(&metadata["namespace"]);
        let owner = match place {
            "" => Owner::of_pod(&pod, namespace),
            _ => Owner {
                api_version: text(&workload["apiVersion"]),
                kind: text(&workload["kind"]),
                name: text(&metadata["name"]),
                namespace,
            },
        };
        let mut injected =
            match self.inject(&pod, owner, Some(Policy::Enabled), Default::default())? {
                Outcome::Injected(injected) => injected,
                Outcome::Skipped(skip) => return Ok(Some(skip)),
            };
        if let Some(job) = workload.pointer_mut(JOB_TEMPLATE) {
            copy_new_metadata(&pod, &injected, job);
        }
        if let Some(template) = workload.pointer_mut(place) {
            fields(template).append(fields(&mut injected.0));
        }
        Ok(None)
    }
}

fn copy_new_metadata(before: &Pod, after: &Pod, target: &mut Value) {
    for part in KEYED_METADATA {
        for (key, value) in entries(&after.metadata()[part]) {
            if before.metadata()[part].get(key).is_none() {
                *field(field(field(target, "metadata"), part), key) = value.clone();
            }
        }
    }
}
