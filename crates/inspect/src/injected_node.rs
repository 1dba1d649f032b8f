//! The xDS Node that a pod's proxy sends, or would send once it was injected.

use anyhow::{Context, Result, anyhow, bail};
use mizzen_api::kubernetes::{Pod, ProxyRole, Transport};
use mizzen_api::names::annotation;
use mizzen_api::{ObjectKey, yaml};
use mizzen_collections::Labels;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::json;
use serde_json::{Map, Value, json};

const CURRENT_VERSION: &str = "1.30.3";
/// For a pod in a manifest, which has no address yet. It is reserved for documentation.
const STAND_IN_ADDRESS: &str = "192.0.2.1";
/// The settings of a pod's `proxy.istio.io/config` that add to the mesh's. The rest replace them.
const MERGED_SETTINGS: [&str; 2] = ["proxyMetadata", "proxyHeaders"];

/// `path` is `namespace/pod`, or `cluster/namespace/pod`.
pub fn of(pipeline: &Pipeline, settings: &Settings, path: &str) -> Result<Node> {
    let (cluster, namespace, name) = match path.split('/').collect::<Vec<_>>()[..] {
        [namespace, name] => (settings.installation.cluster.clone(), namespace, name),
        [cluster, namespace, name] => (cluster.into(), namespace, name),
        _ => bail!("{path:?} is not NAMESPACE/POD"),
    };
    let key = ObjectKey { cluster, namespace: namespace.into(), name: name.into() };
    of_pod(pipeline, settings, &key)
}

pub fn of_pod(pipeline: &Pipeline, settings: &Settings, key: &ObjectKey) -> Result<Node> {
    let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
    let (ObjectKey { cluster, namespace, name }, pod) = (key, view.get(mesh.objects.pods, key));
    let is_local = settings.installation.is_local(key);
    let path = if is_local { key.to_string() } else { format!("{cluster}/{key}") };
    let pod = pod.with_context(|| format!("the mesh has no pod {path}"))?;
    let map =
        view.get(mesh.inputs.mesh_configs.collection(), &settings.installation.mesh_config_key());
    let config = proxy_config(pod, map.map_or(&Value::Null, |map| &map.written["defaultConfig"]))
        .with_context(|| {
        format!("{path}: metadata.annotations[{}]", annotation::PROXY_CONFIG)
    })?;

    let mut addresses = Vec::from_iter(pod.addresses.iter().map(ToString::to_string));
    if addresses.is_empty() {
        addresses.push(STAND_IN_ADDRESS.into());
    }
    let annotations = &pod.metadata.annotations;
    let interception = annotations.get(annotation::INTERCEPTION_MODE).map(|mode| mode.as_str());
    let mut metadata = json!({
        "NAME": name,
        "NAMESPACE": namespace,
        "CLUSTER_ID": cluster,
        "MESH_ID": config["meshId"].as_str().unwrap_or(view.one(mesh.config.trust_domain).as_str()),
        "ISTIO_VERSION": CURRENT_VERSION,
        "INSTANCE_IPS": addresses.join(","),
        "SERVICE_ACCOUNT": pod.service_account,
        "NODE_NAME": pod.node,
        "WORKLOAD_NAME": mizzen_mesh::workloads::name_of_pod(&pod.metadata),
        "LABELS": object(&pod.metadata.labels),
        "ANNOTATIONS": object(annotations),
        "POD_PORTS": ports(pod).to_string(),
        "INTERCEPTION_MODE": interception.or(config["interceptionMode"].as_str()).unwrap_or("REDIRECT"),
        "ENVOY_STATUS_PORT": 15021,
        "ENVOY_PROMETHEUS_PORT": 15090,
        "PROXY_CONFIG": config,
    });
    let templates = annotations.get(annotation::INJECTION_TEMPLATES);
    let templates = || templates.into_iter().flat_map(|list| list.split(',')).map(str::trim);
    if templates().any(|name| name.starts_with("grpc-")) {
        metadata["GENERATOR"] = "grpc".into();
    }
    let configured = config["proxyMetadata"].as_object().cloned().unwrap_or_default();
    for (variable, value) in configured.into_iter().chain(object(&pod.proxy_environment)) {
        if let Some(key) = variable.strip_prefix(Pod::METADATA_PREFIX) {
            metadata[key] = value;
        }
    }
    let domain = &settings.domain_suffix;
    let role = match pod.proxy_role {
        ProxyRole::Waypoint => "waypoint",
        ProxyRole::Sidecar if !templates().any(|name| name == "gateway") => "sidecar",
        _ => "router",
    };
    let id = format!("{role}~{}~{name}.{namespace}~{namespace}.svc.{domain}", addresses[0]);
    Ok(json::parse(&json!({ "id": id, "metadata": metadata }))?)
}

fn proxy_config(pod: &Pod, default: &Value) -> Result<Value> {
    let mut config = default.as_object().cloned().unwrap_or_default();
    let written = pod.metadata.annotations.get(annotation::PROXY_CONFIG);
    let overrides = [written, pod.proxy_environment.get(Pod::CONFIG_VARIABLE)];
    for text in overrides.into_iter().flatten() {
        let Value::Object(settings) =
            yaml::parse_small(text).map_err(|error| anyhow!("{error}"))?
        else {
            continue;
        };
        for (name, value) in settings {
            match (config.get_mut(&name), value) {
                (Some(Value::Object(old)), Value::Object(new))
                    if MERGED_SETTINGS.contains(&name.as_str()) =>
                {
                    old.extend(new)
                }
                (_, value) => drop(config.insert(name, value)),
            }
        }
    }
    Ok(config.into())
}

fn object(labels: &Labels) -> Map<String, Value> {
    labels.pairs().iter().map(|(key, value)| (key.into(), value.as_str().into())).collect()
}

fn ports(pod: &Pod) -> Value {
    let ports = pod.ports.iter().filter(|port| port.protocol == Transport::Tcp);
    ports
        .map(|port| json!({ "name": port.name, "containerPort": port.container_port, "protocol": "TCP" }))
        .collect()
}
