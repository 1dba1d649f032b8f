//! The annotations that injection reads, and what each may hold.

use mizzen_api::capture::{
    EXCLUDED_INBOUND, EXCLUDED_OUTBOUND, EXCLUDED_RANGES, INCLUDED_INBOUND, INCLUDED_RANGES,
};
use mizzen_api::names::annotation::INTERCEPTION_MODE;
use mizzen_api::names::parse_bool;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::pod::{Pod, entries};

pub(crate) const NATIVE_SIDECAR: &str = "sidecar.istio.io/nativeSidecar";
pub(crate) const IMAGE: &str = "sidecar.istio.io/proxyImage";
pub(crate) const IMAGE_TYPE: &str = "sidecar.istio.io/proxyImageType";
pub(crate) const CPU: &str = "sidecar.istio.io/proxyCPU";
pub(crate) const CPU_LIMIT: &str = "sidecar.istio.io/proxyCPULimit";
pub(crate) const MEMORY: &str = "sidecar.istio.io/proxyMemory";
pub(crate) const MEMORY_LIMIT: &str = "sidecar.istio.io/proxyMemoryLimit";
pub(crate) const LOG_LEVEL: &str = "sidecar.istio.io/logLevel";
pub(crate) const COMPONENT_LOG_LEVEL: &str = "sidecar.istio.io/componentLogLevel";
pub(crate) const AGENT_LOG_LEVEL: &str = "sidecar.istio.io/agentLogLevel";
pub(crate) const BOOTSTRAP_OVERRIDE: &str = "sidecar.istio.io/bootstrapOverride";
pub(crate) const USER_VOLUMES: &str = "sidecar.istio.io/userVolume";
pub(crate) const USER_MOUNTS: &str = "sidecar.istio.io/userVolumeMount";
pub(crate) const BINDS_LOW_PORTS: &str = "sidecar.istio.io/capNetBindService";
pub(crate) const REWRITE_PROBES: &str = "sidecar.istio.io/rewriteAppHTTPProbers";
pub(crate) const STATUS_PORT: &str = "status.sidecar.istio.io/port";
pub(crate) const READINESS_DELAY: &str = "readiness.status.sidecar.istio.io/initialDelaySeconds";
pub(crate) const READINESS_PERIOD: &str = "readiness.status.sidecar.istio.io/periodSeconds";
pub(crate) const READINESS_FAILURES: &str = "readiness.status.sidecar.istio.io/failureThreshold";
pub(crate) const EXCLUDE_INTERFACES: &str = "traffic.sidecar.istio.io/excludeInterfaces";
pub(crate) const KUBEVIRT_INTERFACES: &str = "traffic.sidecar.istio.io/kubevirtInterfaces";
pub(crate) const VIRTUAL_INTERFACES: &str = "istio.io/reroute-virtual-interfaces";
pub(crate) const MERGE_METRICS: &str = "prometheus.istio.io/merge-metrics";
pub(crate) const OVERRIDES: &str = "proxy.istio.io/overrides";
pub(crate) const MULTUS_NETWORKS: &str = "k8s.v1.cni.cncf.io/networks";
pub(crate) const DATADOG_VARIABLES: &str = "apm.datadoghq.com/env";

pub(crate) fn check(pod: &Pod) -> Result<()> {
    let first = malformed_annotations(&pod.metadata()["annotations"]).next();
    first.map_or(Ok(()), |(name, problem)| Err(Error::annotation(name, problem)))
}

/// Those for which a pod is refused, each with what is wrong.
pub fn malformed_annotations(annotations: &Value) -> impl Iterator<Item = (&'static str, String)> {
    const PORTS: &str = "a list of ports, such as 80,8080";
    const RANGES: &str = "a list of ranges, such as 10.0.0.0/8,fd00::/8";
    const INTERFACES: &str = "a list of interfaces, such as eth1,docker0";
    const QUANTITY: &str = "a quantity, such as 100m or 1Gi";
    const COUNT: &str = "a whole number";
    const ITEMS: &str = "a JSON map or list of objects";
    type Rule = (&'static str, fn(&str) -> bool, &'static str);
    const RULES: [Rule; 20] = [
        (INTERCEPTION_MODE, is_mode, "REDIRECT, TPROXY or NONE"),
        (STATUS_PORT, is_port, "a port"),
        (READINESS_DELAY, is_count, COUNT),
        (READINESS_PERIOD, is_count, COUNT),
        (READINESS_FAILURES, is_count, COUNT),
        (INCLUDED_RANGES, |text| text == "*" || are_ranges(text), RANGES),
        (EXCLUDED_RANGES, are_ranges, RANGES),
        (INCLUDED_INBOUND, |text| text == "*" || are_ports(text), PORTS),
        (EXCLUDED_INBOUND, are_ports, PORTS),
        (EXCLUDED_OUTBOUND, are_ports, PORTS),
        (EXCLUDE_INTERFACES, are_interfaces, INTERFACES),
        (KUBEVIRT_INTERFACES, are_interfaces, INTERFACES),
        (VIRTUAL_INTERFACES, are_interfaces, INTERFACES),
        (MERGE_METRICS, |text| parse_bool(text).is_some(), "true or false"),
        (CPU, is_quantity, QUANTITY),
        (CPU_LIMIT, is_quantity, QUANTITY),
        (MEMORY, is_quantity, QUANTITY),
        (MEMORY_LIMIT, is_quantity, QUANTITY),
        (USER_VOLUMES, |text| named_items(text).is_some(), ITEMS),
        (USER_MOUNTS, |text| named_items(text).is_some(), ITEMS),
    ];
    RULES.into_iter().filter_map(|(name, is_valid, expected)| {
        let value = annotations[name].as_str().filter(|value| !is_valid(value))?;
        Some((name, format!("{:?} is not {expected}", format!("{value:.100}"))))
    })
}

/// Volumes or mounts. One without a name of its own gets its key, or its place in the list.
pub(crate) fn named_items(json: &str) -> Option<Vec<Value>> {
    let items: Vec<(String, Value)> = match data(json)? {
        Value::Object(map) => map.into_iter().collect(),
        Value::Array(list) => (0..).map(|place: u32| place.to_string()).zip(list).collect(),
        _ => return None,
    };
    let name = |(name, mut item): (String, Value)| {
        item.as_object_mut()?.entry("name").or_insert(name.into());
        Some(item)
    };
    items.into_iter().map(name).collect()
}

/// JSON with none of the merge's directives, which would reach beyond what it describes.
pub(crate) fn data(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok().filter(|value| !has_directive(value))
}

pub(crate) fn has_directive(value: &Value) -> bool {
    value.as_array().is_some_and(|items| items.iter().any(has_directive))
        || entries(value).any(|(key, value)| key.starts_with('$') || has_directive(value))
}

fn is_mode(text: &str) -> bool {
    matches!(text, "REDIRECT" | "TPROXY" | "NONE")
}

fn is_count(text: &str) -> bool {
    !text.starts_with('+') && text.parse::<u32>().is_ok()
}

fn is_port(text: &str) -> bool {
    is_count(text.trim()) && text.trim().parse::<u16>().is_ok()
}

fn are_ports(text: &str) -> bool {
    text.trim().is_empty() || text.split(',').all(is_port)
}

fn are_ranges(text: &str) -> bool {
    text.is_empty() || text.split(',').all(|range| range.parse::<ipnet::IpNet>().is_ok())
}

fn are_interfaces(text: &str) -> bool {
    let is_interface = |name: &str| {
        name.len() <= 15
            && name.starts_with(|initial: char| initial.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    text.is_empty() || text.split(',').map(str::trim).all(is_interface)
}

fn is_quantity(text: &str) -> bool {
    const UNITS: [&str; 16] =
        ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let unit = unsigned.trim_start_matches(|digit: char| digit.is_ascii_digit() || digit == '.');
    let is_exponent = unit.strip_prefix(['e', 'E']).is_some_and(|rest| rest.parse::<i32>().is_ok());
    unsigned[..unsigned.len() - unit.len()].parse::<f64>().is_ok()
        && (UNITS.contains(&unit) || is_exponent)
}
