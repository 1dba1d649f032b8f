//! Sending the kubelet's probes through the agent, since they would fail mutual TLS.

use mizzen_api::names::parse_bool;
use serde_json::{Map, Value};

use crate::annotations::{REWRITE_PROBES, STATUS_PORT};
use crate::go_json;
use crate::input::Input;
use crate::pod::{PROXY, Pod, field, fields, items, list_of, object, text, variable};

/// Tells the agent where each new path leads.
const ORIGINALS: &str = "ISTIO_KUBE_APP_PROBERS";

/// Each with where it is in a container, and the two ends of its new path.
const HANDLERS: [(&[&str], &str, &str); 5] = [
    (&["readinessProbe"], "app-health", "readyz"),
    (&["livenessProbe"], "app-health", "livez"),
    (&["startupProbe"], "app-health", "startupz"),
    (&["lifecycle", "preStop"], "app-lifecycle", "prestopz"),
    (&["lifecycle", "postStart"], "app-lifecycle", "poststartz"),
];

pub(crate) fn rewrite(pod: &mut Pod, input: &Input<'_>, was_injected: bool) {
    let by_default = input.config.values.sidecar_injector_webhook.rewrites_probes;
    let is_wanted = pod.annotation(REWRITE_PROBES).and_then(parse_bool).unwrap_or(by_default);
    let mesh_port = input.mesh.proxy.status_port();
    let own_port = pod.annotation(STATUS_PORT).and_then(|port| port.trim().parse().ok());
    let agent_port = own_port.unwrap_or(mesh_port);
    if !is_wanted || agent_port == 0 || pod.any_container(PROXY).is_none() {
        return;
    }

    let mut originals = Map::new();
    for container in pod.all_containers_mut().filter(|container| container["name"] != PROXY) {
        for (steps, first, last) in HANDLERS {
            let handler = steps.iter().fold(&*container, |value, step| &value[step]);
            let Some(original) = original(handler, &container["ports"], mesh_port) else {
                continue;
            };
            let path = format!("/{first}/{}/{last}", text(&container["name"]));
            let handler = steps.iter().fold(&mut *container, |value, step| field(value, step));
            redirect(handler, &path, agent_port);
            originals.insert(path, original);
        }
    }
    if let Some(proxy) = pod.any_container_mut(PROXY).filter(|_| !originals.is_empty()) {
        record(list_of(field(proxy, "env")), originals, was_injected);
    }
}

/// What the agent must do in a handler's place, unless the handler is to stay as it is.
fn original(handler: &Value, ports: &Value, agent_port: i64) -> Option<Value> {
    let kind = ["httpGet", "tcpSocket", "grpc"].into_iter().find(|it| handler[it].is_object())?;
    let mut action = handler[kind].clone();
    if let Some(name) = action["port"].as_str() {
        let named = items(ports).iter().rfind(|port| port["name"] == name)?;
        action["port"] = named["containerPort"].clone();
    } else if kind != "grpc" && action["port"] == agent_port {
        return None;
    }
    let mut original = object([(kind, action)]);
    if let Some(timeout) = handler.get("timeoutSeconds").filter(|timeout| **timeout != 0) {
        original["timeoutSeconds"] = timeout.clone();
    }
    Some(original)
}

fn redirect(handler: &mut Value, path: &str, port: i64) {
    fields(handler).retain(|key, _| key != "tcpSocket" && key != "grpc");
    let request = fields(field(handler, "httpGet"));
    request.insert("path".into(), path.into());
    request.insert("port".into(), port.into());
    if let Some(scheme) = request.get_mut("scheme").filter(|scheme| **scheme == "HTTPS") {
        *scheme = "HTTP".into();
    }
}

fn record(variables: &mut Vec<Value>, mut originals: Map<String, Value>, was_injected: bool) {
    match variables.iter_mut().find(|variable| was_injected && variable["name"] == ORIGINALS) {
        Some(earlier) => {
            // By now a probe that was rewritten no longer shows what it was.
            let recorded = serde_json::from_str::<Map<String, Value>>(text(&earlier["value"]));
            originals.extend(recorded.unwrap_or_default());
            *earlier = variable(ORIGINALS, go_json::text(&originals.into()));
        }
        None => variables.push(variable(ORIGINALS, go_json::text(&originals.into()))),
    }
}
