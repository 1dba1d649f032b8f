//! Istio's security resources.

use serde_json::{Value, json};

use super::CREATED;
use crate::mesh::{Mesh, Policy, ROOT_NAMESPACE};

pub(super) fn authorization(mesh: &Mesh, policy: &Policy) -> Value {
    let app = &mesh.apps[policy.app];
    let mut spec = json!({
        "action": if policy.deny { "DENY" } else { "ALLOW" },
        "rules": [{
            "from": [{"source": {"principals": mesh.principals(policy)}}],
            "to": [{"operation": {"ports": [policy.port.to_string()]}}],
        }],
    });
    if !policy.namespace_wide {
        spec["selector"] = json!({"matchLabels": {"app": app.name}});
    }
    let mut object = json!({
        "apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy",
        "metadata": {"name": policy.name, "namespace": app.namespace, "generation": policy.generation},
        "spec": spec,
    });
    // As in a mesh that has been running, or the first control plane would pay for writing it.
    if mesh.is_ambient() {
        object["status"] = json!({"conditions": [{
            "type": "ZtunnelAccepted", "status": "True", "reason": "Accepted",
            "message": "attached to ztunnel",
            "observedGeneration": "1", "lastTransitionTime": CREATED,
        }]});
    }
    object
}

pub(super) fn mesh_mtls(mesh: &Mesh) -> Value {
    let (mode, generation) = if mesh.strict { ("STRICT", 1) } else { ("PERMISSIVE", 2) };
    json!({
        "apiVersion": "security.istio.io/v1", "kind": "PeerAuthentication",
        "metadata": {"name": "default", "namespace": ROOT_NAMESPACE, "generation": generation},
        "spec": {"mtls": {"mode": mode}},
    })
}
