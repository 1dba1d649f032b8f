//! Values that built-in templates and the functions of Go templates both work out.

use serde_json::Value;

use crate::pod::{items, text};

/// `excluded`, with the agent's status port in it.
pub(crate) fn with_status_port(port: &str, excluded: &str) -> String {
    let port = port.trim();
    if port.is_empty() || port == "0" || excluded.split(',').any(|listed| listed == port) {
        return excluded.to_owned();
    }
    let listed = excluded.split(',').map(str::trim).filter(|listed| !listed.is_empty());
    Vec::from_iter(listed.chain([port])).join(",")
}

/// Multus' annotation, in either of its forms, with `network` in it.
pub(crate) fn with_multus_network(networks: &str, network: &str) -> String {
    let Some(end) = networks.rfind(']') else {
        return match networks.split(',').any(|listed| listed.trim() == network) {
            true => networks.to_owned(),
            false if networks.is_empty() => network.to_owned(),
            false => format!("{networks}, {network}"),
        };
    };
    let (namespace, name) = network.split_once('/').unwrap_or(("", network));
    let is_ours =
        |listed: &Value| listed["name"] == name && text(&listed["namespace"]) == namespace;
    match serde_json::from_str::<Vec<Value>>(networks) {
        Ok(listed) if !listed.iter().any(is_ours) => {
            let separator = if listed.is_empty() { "" } else { ", " };
            let mut fields = format!(r#""name": {}"#, Value::from(name));
            if !namespace.is_empty() {
                fields += &format!(r#", "namespace": {}"#, Value::from(namespace));
            }
            format!("{}{separator}{{{fields}}}{}", &networks[..end], &networks[end..])
        }
        _ => networks.to_owned(),
    }
}

/// `OTEL_RESOURCE_ATTRIBUTES`, by OpenTelemetry's conventions for Kubernetes.
pub(crate) fn open_telemetry_attributes(
    annotations: &Value,
    labels: &Value,
    namespace: &str,
    containers: &Value,
) -> String {
    let containers = items(containers);
    let version = match (text(&labels["app.kubernetes.io/version"]), containers) {
        ("", [only]) => image_version(text(&only["image"])),
        (labelled, _) => labelled,
    };
    let instance =
        containers.first().map(|first| format!("{namespace}.$(POD_NAME).{}", text(&first["name"])));
    let found = [
        ("service.namespace", namespace),
        ("service.version", version),
        ("service.instance.id", instance.as_deref().unwrap_or_default()),
    ];
    let attributes = found.into_iter().filter_map(|(name, found)| {
        let written = text(&annotations[format!("resource.opentelemetry.io/{name}")]);
        let value = [written, found].into_iter().find(|value| !value.is_empty())?;
        Some(format!("{name}={value}"))
    });
    Vec::from_iter(attributes).join(",")
}

/// The tag, the digest or both.
fn image_version(image: &str) -> &str {
    let last = image.rsplit('/').next().unwrap_or(image);
    last.split_once([':', '@']).map_or("", |(_, version)| version)
}

/// With its last slash.
pub(crate) fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}
