//! The `gateway` template: Envoy as the pod's own work, with nothing captured.

use serde_json::{Value, json};

use super::environment::Environment;
use super::parts::{self, HEALTH_PORT, METRICS_PORT};
use super::storage::{self, Role};
use crate::input::Input;
use crate::pod::{CONTAINERS, object};

pub(super) fn partial_pod(input: &Input<'_>) -> Value {
    let values = &input.config.values;
    let mut proxy = parts::agent(input, "router", ("http-envoy-prom", METRICS_PORT));
    if let Some(lifecycle) = parts::if_set(&values.global.proxy.lifecycle) {
        proxy["lifecycle"] = lifecycle;
    }
    proxy["securityContext"] = json!({ "runAsUser": input.user, "runAsGroup": input.group });
    proxy["env"] = Environment::new(input)
        .identity()
        .limit("ISTIO_CPU_LIMIT", "limits.cpu")
        .settings_and_ports()
        .runtime()
        .applications()
        .cluster_and_node()
        .set("ISTIO_META_INTERCEPTION_MODE", input.proxy.interception_mode())
        .network_and_workload(input.owner.name)
        .bootstrap_override()
        .mesh()
        .proxy_metadata()
        .finish();
    proxy["readinessProbe"] = parts::probe(HEALTH_PORT, parts::configured_readiness(input));
    proxy["volumeMounts"] = storage::mounts(input, Role::Gateway);

    let security =
        parts::if_set(&values.gateways.security_context).unwrap_or_else(parts::low_ports);
    let spec = object([
        ("securityContext", security),
        (CONTAINERS, vec![proxy].into()),
        ("volumes", storage::volumes(input, Role::Gateway)),
    ]);
    parts::partial(input, parts::metadata(input), spec)
}
