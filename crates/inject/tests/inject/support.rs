use mizzen_api::{Installation, yaml};
use mizzen_inject::{Error, Injector, Options};
use mizzen_source::files::Files;
use mizzen_testbed::{istio_chart, json_patch, locate};
use serde_json::{Value, json};

pub(crate) fn parse(text: &str) -> Value {
    yaml::parse(text).unwrap()
}

pub(crate) fn config_map(name: &str, data: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "istio-system"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

pub(crate) fn injector_config(config: &Value, values: &Value) -> Value {
    let data = json!({"config": config.to_string(), "values": values.to_string()});
    config_map("istio-sidecar-injector", data)
}

/// The injector's ConfigMap from Istio's chart, if that is at hand.
pub(crate) fn istios_config(values: &Value) -> Option<Value> {
    locate::istio_source().ok()?;
    let [_, injector] = istio_chart::config_maps(values).unwrap();
    Some(injector)
}

/// Makes these all the objects that there are. Gives the problems with them.
pub(crate) fn load(injector: &Injector, objects: &[Value]) -> Vec<String> {
    let list = json!({"kind": "List", "items": objects}).to_string();
    let updates = Files::parse(Installation::default(), "settings", list.as_bytes());
    updates.iter().flat_map(|update| injector.apply(update)).collect()
}

pub(crate) fn injector(objects: &[Value]) -> Injector {
    injector_with(Options::default(), objects)
}

pub(crate) fn injector_with(options: Options, objects: &[Value]) -> Injector {
    let injector = Injector::new(options);
    assert_eq!(load(&injector, objects), [""; 0]);
    injector
}

pub(crate) fn pod(metadata: Value) -> Value {
    let container = json!({"name": "app", "image": "app:1", "ports": [{"containerPort": 80}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}})
}

/// The pod as the webhook leaves it.
pub(crate) fn admit_at(
    injector: &Injector,
    pod: &Value,
    namespace: &str,
    path: &str,
) -> Result<Value, Error> {
    let mut admitted = pod.clone();
    if let Some(patch) =
        injector.patch(serde_json::from_value(pod.clone()).unwrap(), namespace, path)?
    {
        json_patch::apply(&mut admitted, &patch).unwrap();
    }
    Ok(admitted)
}

pub(crate) fn admit(injector: &Injector, pod: &Value) -> Result<Value, Error> {
    admit_at(injector, pod, "shop", "/inject")
}

pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers"]
        .into_iter()
        .filter_map(|it| pod["spec"][it].as_array())
        .flatten()
}

pub(crate) fn proxy(pod: &Value) -> &Value {
    containers(pod).find(|container| container["name"] == "istio-proxy").unwrap_or(&Value::Null)
}

pub(crate) fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    container["env"].as_array()?.iter().rfind(|variable| variable["name"] == name)?["value"]
        .as_str()
}
