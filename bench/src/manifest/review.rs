//! What an API server asks the injector when a controller makes a pod.

use serde_json::{Value, json};

use super::{managed_fields, uid};
use crate::mesh::{Mesh, Pod};

const REVIEW_BYTES: usize = 7 << 10;

/// The pod gets settings in its environment until the review has the usual size.
pub(crate) fn review(mesh: &Mesh, pod: &Pod) -> Value {
    let app = &mesh.apps[pod.app];
    let mut metadata = super::pod::metadata(mesh, app, pod);
    let mut spec = super::pod::spec(mesh, app, pod);
    for (part, assigned_later) in [(&mut metadata, "name"), (&mut spec, "nodeName")] {
        part.as_object_mut().and_then(|fields| fields.remove(assigned_later));
    }
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let mut review = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "request": {
            "uid": uid(mesh, &pod.name), "operation": "CREATE", "namespace": app.namespace,
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "userInfo": {
                "username": "system:serviceaccount:kube-system:replicaset-controller",
                "groups": ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
            },
            "oldObject": null, "dryRun": false,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"},
        },
    });
    while review.to_string().len() < REVIEW_BYTES {
        let Some(variables) = spec["containers"][0]["env"].as_array_mut() else { break };
        let number = variables.len();
        variables.push(json!({"name": format!("SETTING_{number}"), "value": uid(mesh, number)}));
        let mut object =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        managed_fields::record(&mut object);
        review["request"]["object"] = object;
    }
    review
}
