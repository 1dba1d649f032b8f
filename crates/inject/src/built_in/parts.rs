//! What the built-in templates have in common.

use mizzen_api::names::label;
use serde_json::{Value, json};

use crate::annotations::{
    AGENT_LOG_LEVEL, COMPONENT_LOG_LEVEL, CPU, CPU_LIMIT, IMAGE, LOG_LEVEL, MEMORY, MEMORY_LIMIT,
    READINESS_DELAY, READINESS_FAILURES, READINESS_PERIOD, STATUS_PORT,
};
use crate::input::Input;
use crate::pod::{PROXY, entries, field, object};
use crate::values::PullSecret;

/// Where Envoy answers the kubelet.
pub(super) const HEALTH_PORT: u16 = 15021;
pub(super) const METRICS_PORT: u16 = 15090;

const MOST_LABEL_CHARACTERS: usize = 63;

pub(super) fn partial(input: &Input<'_>, metadata: Value, mut spec: Value) -> Value {
    let secrets = &input.config.values.global.image_pull_secrets;
    if !secrets.is_empty() {
        let names =
            secrets.iter().map(|(PullSecret::Name(name) | PullSecret::Reference { name })| name);
        spec["imagePullSecrets"] = names.map(|name| json!({ "name": &**name })).collect();
    }
    object([("metadata", metadata), ("spec", spec)])
}

/// The labels that telemetry knows a workload by, and the annotations that tools read.
pub(super) fn metadata(input: &Input<'_>) -> Value {
    let first = |keys: [&str; 3]| keys.into_iter().find_map(|key| label_of(input, key));
    let name = first(label::CANONICAL_NAMES).unwrap_or(input.owner.name);
    let name = &name[..name.floor_char_boundary(MOST_LABEL_CHARACTERS)];
    let labels = object([
        (label::CANONICAL_NAMES[0], name.trim_end_matches(['-', '.', '_']).into()),
        (
            label::CANONICAL_REVISIONS[0],
            first(label::CANONICAL_REVISIONS).unwrap_or("latest").into(),
        ),
    ]);
    let mut annotations = object([(label::REVISION, input.revision.into())]);
    if let Some(application) = input.applications().next() {
        for key in [
            "kubectl.kubernetes.io/default-container",
            "kubectl.kubernetes.io/default-logs-container",
        ] {
            annotations[key] = input.annotation_or(key, application).into();
        }
    }
    object([("labels", labels), ("annotations", annotations)])
}

pub(super) fn label_of<'a>(input: &Input<'a>, key: &str) -> Option<&'a str> {
    input.pod.label(key).filter(|value| !value.is_empty())
}

/// A container of the proxy's image, unless the pod or `configured` names a whole other one.
pub(super) fn container(input: &Input<'_>, name: &str, configured: &str) -> Value {
    let chosen = input.pod.annotation(IMAGE).unwrap_or(configured);
    let image = if chosen.contains('/') { chosen.to_owned() } else { input.image() };
    let mut container = object([("name", name.into()), ("image", image.into())]);
    let policy = &input.config.values.global.image_pull_policy;
    if !policy.is_empty() {
        container["imagePullPolicy"] = (**policy).into();
    }
    container
}

/// The container that runs the agent. `role` is `sidecar` or `router`.
pub(super) fn agent(input: &Input<'_>, role: &str, (port_name, port): (&str, u16)) -> Value {
    let global = &input.config.values.global;
    let proxy = &global.proxy;
    let mut arguments = vec![
        "proxy".to_owned(),
        role.to_owned(),
        "--domain".to_owned(),
        format!("$(POD_NAMESPACE).svc.{}", proxy.cluster_domain),
        format!("--proxyLogLevel={}", input.annotation_or(LOG_LEVEL, &proxy.log_level)),
        format!(
            "--proxyComponentLogLevel={}",
            input.annotation_or(COMPONENT_LOG_LEVEL, &proxy.component_log_level)
        ),
        agent_log_level(input),
    ];
    if global.sts.service_port.or("0") != "0" {
        arguments.push(format!("--stsPort={}", global.sts.service_port));
    }
    arguments.extend(global.log_as_json.then(|| "--log_as_json".to_owned()));
    let mut agent = container(input, PROXY, &proxy.image);
    agent["args"] = arguments.into();
    agent["ports"] = json!([{ "name": port_name, "containerPort": port, "protocol": "TCP" }]);
    agent
}

pub(super) fn agent_log_level(input: &Input<'_>) -> String {
    let configured = &input.config.values.global.logging.level;
    format!("--log_output_level={}", input.annotation_or(AGENT_LOG_LEVEL, configured))
}

/// Any of the four annotations takes the place of all that the values say.
pub(super) fn resources(input: &Input<'_>) -> Value {
    let mut resources = Value::Null;
    for (annotation, bound, resource) in [
        (CPU, "requests", "cpu"),
        (MEMORY, "requests", "memory"),
        (CPU_LIMIT, "limits", "cpu"),
        (MEMORY_LIMIT, "limits", "memory"),
    ] {
        if let Some(quantity) = input.pod.annotation(annotation) {
            *field(field(&mut resources, bound), resource) = quantity.into();
        }
    }
    if resources.is_null() { input.config.values.global.proxy.resources.clone() } else { resources }
}

pub(super) fn status_port<'a>(input: &Input<'a>) -> &'a str {
    input.annotation_or(STATUS_PORT, &input.config.values.global.proxy.status_port)
}

pub(super) fn probe(port: u16, [delay, period, failures]: [&str; 3]) -> Value {
    let number = |text: &str| text.parse::<u32>().map_or_else(|_| text.into(), Value::from);
    object([
        ("httpGet", json!({ "path": "/healthz/ready", "port": port })),
        ("initialDelaySeconds", number(delay)),
        ("periodSeconds", number(period)),
        ("timeoutSeconds", 3.into()),
        ("failureThreshold", number(failures)),
    ])
}

/// The delay, period and failures of the readiness probe, as the values have them.
pub(super) fn configured_readiness<'a>(input: &Input<'a>) -> [&'a str; 3] {
    let proxy = &input.config.values.global.proxy;
    [
        &proxy.readiness_initial_delay_seconds,
        &proxy.readiness_period_seconds,
        &proxy.readiness_failure_threshold,
    ]
}

pub(super) fn readiness_probe(input: &Input<'_>, port: u16) -> Value {
    let [delay, period, failures] = configured_readiness(input);
    let timing =
        [(READINESS_DELAY, delay), (READINESS_PERIOD, period), (READINESS_FAILURES, failures)];
    probe(port, timing.map(|(name, configured)| input.annotation_or(name, configured)))
}

/// A hook that runs the agent's binary.
pub(super) fn hook(moment: &str, arguments: &[&str]) -> Value {
    let command = ["pilot-agent"].iter().chain(arguments).copied().collect();
    object([(moment, object([("exec", object([("command", command)]))]))])
}

/// A pod's security context that lets it listen on ports 80 and 443 without being root.
pub(super) fn low_ports() -> Value {
    json!({ "sysctls": [{ "name": "net.ipv4.ip_unprivileged_port_start", "value": "0" }] })
}

/// A map from the values, unless it is empty.
pub(super) fn if_set(configured: &Value) -> Option<Value> {
    entries(configured).next().map(|_| configured.clone())
}
