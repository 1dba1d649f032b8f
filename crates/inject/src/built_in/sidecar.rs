//! The `sidecar` template: Envoy beside the application, with its traffic captured.

use mizzen_api::names::label;
use serde_json::{Value, json};

use super::capture::Capture;
use super::environment::Environment;
use super::parts::{self, HEALTH_PORT, METRICS_PORT, label_of};
use super::storage::{self, Role};
use crate::annotations::BINDS_LOW_PORTS;
use crate::injector::PROXY_ID;
use crate::input::Input;
use crate::pod::{CONTAINERS, INIT_CONTAINERS, field, list_of, object};

pub(super) fn partial_pod(input: &Input<'_>) -> Value {
    let mut metadata = parts::metadata(input);
    let mut label = |key: &str, default: &str| {
        metadata["labels"][key] = label_of(input, key).unwrap_or(default).into();
    };
    label(label::TLS_MODE, "istio");
    if input.proxy.is_on("ISTIO_META_ENABLE_HBONE") {
        label(label::TUNNEL, "http");
    }
    let capture = Capture::new(input);
    if input.config.values.pilot.cni.enabled {
        capture.tell_plugin(&mut metadata["annotations"]);
    }

    let mut spec = object([("volumes", storage::volumes(input, Role::Sidecar))]);
    if input.interception_mode() != "NONE" {
        spec[INIT_CONTAINERS] = vec![capture.container()].into();
    }
    let list = if input.is_native() { INIT_CONTAINERS } else { CONTAINERS };
    list_of(field(&mut spec, list)).push(proxy(input));
    parts::partial(input, metadata, spec)
}

fn proxy(input: &Input<'_>) -> Value {
    let values = &input.config.values.global.proxy;
    let mut proxy = parts::agent(input, "sidecar", ("http-envoy-prom", METRICS_PORT));
    if !values.outlier_log_path.is_empty() {
        let argument = format!("--outlierLogPath={}", values.outlier_log_path);
        list_of(&mut proxy["args"]).push(argument.into());
    }
    if input.is_native() {
        proxy["restartPolicy"] = "Always".into();
    }
    if let Some(lifecycle) = lifecycle(input) {
        proxy["lifecycle"] = lifecycle;
    }
    if parts::status_port(input) != "0" {
        if values.startup_probe.enabled {
            let timing = ["0", "1", &values.startup_probe.failure_threshold];
            proxy["startupProbe"] = parts::probe(HEALTH_PORT, timing);
        }
        proxy["readinessProbe"] = parts::readiness_probe(input, HEALTH_PORT);
    }
    proxy["env"] = Environment::new(input)
        .probe_destination()
        .identity()
        .limit("ISTIO_CPU_LIMIT", "limits.cpu")
        .settings_and_ports()
        .applications()
        .runtime()
        .cluster_and_node()
        .set("ISTIO_META_INTERCEPTION_MODE", input.interception_mode())
        .network_and_workload(label_of(input, label::WORKLOAD_NAME).unwrap_or(input.owner.name))
        .bootstrap_override()
        .mesh()
        .tracing()
        .proxy_metadata()
        .finish();
    proxy["securityContext"] = security(input);
    proxy["resources"] = parts::resources(input);
    proxy["volumeMounts"] = storage::mounts(input, Role::Sidecar);
    proxy
}

fn lifecycle(input: &Input<'_>) -> Option<Value> {
    parts::if_set(&input.config.values.global.proxy.lifecycle).or_else(|| {
        if input.is_native() {
            // It is told to stop only after the application has, which is too late to start draining.
            let port = format!("--debug-port={}", parts::status_port(input));
            Some(parts::hook("preStop", &["request", &port, "POST", "drain"]))
        } else {
            input.holds_application().then(|| parts::hook("postStart", &["wait"]))
        }
    })
}

fn security(input: &Input<'_>) -> Value {
    let values = &input.config.values.global.proxy;
    let traces_rules = input.proxy.is_on("IPTABLES_TRACE_LOGGING");
    let binds_low_ports =
        input.annotation_or(BINDS_LOW_PORTS, &values.cap_net_bind_service) == "true";
    let wanted = [
        ("NET_ADMIN", traces_rules || input.interception_mode() == "TPROXY"),
        ("NET_BIND_SERVICE", !traces_rules && binds_low_ports),
    ];
    let added = Vec::from_iter(
        wanted.into_iter().filter_map(|(name, is_wanted)| is_wanted.then_some(name)),
    );
    // Only root keeps added capabilities. Capture then knows the proxy by its group.
    let is_root = !added.is_empty();
    let privileged = values.privileged || traces_rules;
    let mut security = json!({
        "privileged": privileged,
        "allowPrivilegeEscalation": privileged,
        "capabilities": { "drop": ["ALL"] },
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": !is_root,
        "runAsUser": if is_root { 0 } else { input.user },
        "runAsGroup": if is_root && !traces_rules { PROXY_ID } else { input.group },
    });
    if is_root {
        security["capabilities"]["add"] = added.into();
    }
    if let Some(profile) = parts::if_set(&values.seccomp_profile) {
        security["seccompProfile"] = profile;
    }
    security
}
