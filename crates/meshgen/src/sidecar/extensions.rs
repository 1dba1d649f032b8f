//! The kinds that extend proxies, added to a finished mesh of sidecars, routers or waypoints.

mod envoy_filter;
mod observers;
mod telemetry;
mod wasm;

use serde_json::{Value, json};

use super::{SidecarMesh, distinct, text};
use crate::universe::NAMESPACES;
use crate::{Generator, identity, merged, timestamp};

type Maker = fn(&mut Generator, &SidecarMesh) -> Vec<Value>;

const MAKERS: &[(&str, Maker)] = &[
    ("Telemetry", telemetry::objects),
    ("Wasm", wasm::objects),
    ("EnvoyFilter", envoy_filter::objects),
];

const GATEWAY_API: &str = "gateway.networking.k8s.io";
const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";

impl Generator {
    /// `is_wanted` chooses among the kinds, by name. Leaving one out changes no other's objects.
    pub fn with_extensions(
        &mut self,
        mut mesh: SidecarMesh,
        is_wanted: impl Fn(&str) -> bool,
    ) -> SidecarMesh {
        let seed = self.random.u64(..);
        let dice_for = |name: &str| {
            Generator::new(
                name.bytes().fold(seed, |mixed, byte| mixed.rotate_left(7) ^ u64::from(byte)),
            )
        };
        name_gateways(self, &mut mesh);
        if is_wanted("Telemetry") {
            observers::equip(self, &mut mesh);
        }
        let mut added = Vec::new();
        for (name, make) in MAKERS.iter().filter(|(name, _)| is_wanted(name)) {
            let mut dice = dice_for(name);
            let mut objects = distinct(make(&mut dice, &mesh));
            dice.random.shuffle(&mut objects);
            added.extend(objects);
        }
        for mut object in added {
            object["metadata"]["creationTimestamp"] = timestamp(mesh.objects.len());
            mesh.objects.push(object);
        }
        mesh
    }
}

/// Makes some routers the pods of a Gateway, so that `targetRefs` can reach them.
fn name_gateways(dice: &mut Generator, SidecarMesh { objects, proxies }: &mut SidecarMesh) {
    for proxy in proxies.iter_mut().filter(|proxy| is_a(proxy, "router")) {
        if dice.one_in(3) {
            let metadata = &mut proxy["metadata"];
            metadata["LABELS"][GATEWAY_NAME] = "front".into();
            let own = ["Pod", text(&metadata["NAMESPACE"]), text(&metadata["NAME"])];
            for pod in objects.iter_mut().filter(|object| identity(object) == own) {
                pod["metadata"]["labels"][GATEWAY_NAME] = "front".into();
            }
        }
    }
}

fn is_a(proxy: &Value, kind: &str) -> bool {
    text(&proxy["id"]).starts_with(kind)
}

fn has_proxy(mesh: &SidecarMesh, kind: &str) -> bool {
    mesh.proxies.iter().any(|proxy| is_a(proxy, kind))
}

/// An object for the whole mesh, a namespace, some workloads or some targets. It often reaches a proxy.
fn attached(
    dice: &mut Generator,
    mesh: &SidecarMesh,
    version: &str,
    kind: &str,
    spec: Value,
) -> Value {
    let proxy = dice.pick(&mesh.proxies);
    let (labels, mut namespace) =
        (&proxy["metadata"]["LABELS"], proxy["metadata"]["NAMESPACE"].clone());
    let is_targeted = labels[GATEWAY_NAME].is_string() || dice.one_in(10);
    let reach = match dice.random.u8(..5) {
        0 => {
            namespace = NAMESPACES[0].into();
            json!({})
        }
        1 => json!({}),
        _ if is_targeted && !dice.one_in(5) => {
            let (home, first) = target(dice, mesh, &proxy);
            namespace = home;
            match dice.random.u8(..5) {
                0 => json!({"targetRef": first}),
                1 => json!({"targetRefs": [first, target(dice, mesh, &proxy).1]}),
                _ => json!({"targetRefs": [first]}),
            }
        }
        _ if dice.one_in(4) => json!({"selector": {"matchLabels": dice.selector()}}),
        _ => json!({"selector": {"matchLabels": {"app": labels["app"]}}}),
    };
    if dice.one_in(8) {
        namespace = dice.pick(&NAMESPACES).into();
    }
    let name = dice.pick(&["a", "b", "c", "d", "e", "f"]);
    let object = dice.envelope(version, kind, namespace.as_str(), name);
    merged(object, json!({"spec": merged(spec, reach)}))
}

/// With the namespace in which an object can target it.
fn target(dice: &mut Generator, mesh: &SidecarMesh, proxy: &Value) -> (Value, Value) {
    let reference = |group: &str, kind: &str, name: &Value| json!({"group": group, "kind": kind, "name": name.as_str().unwrap_or("front"), "namespace": ""});
    let is_service = |it: &&Value| it["kind"] == "Service" || it["kind"] == "ServiceEntry";
    let services = Vec::from_iter(mesh.objects.iter().filter(is_service));
    match dice.random.u8(..8) {
        0 => {
            (NAMESPACES[0].into(), reference(GATEWAY_API, "GatewayClass", &"istio-waypoint".into()))
        }
        1..5 if has_proxy(mesh, "waypoint") => {
            let service = dice.pick(&services);
            let (kind, metadata) = (text(&service["kind"]), &service["metadata"]);
            let group = if kind == "Service" { "" } else { "networking.istio.io" };
            (metadata["namespace"].clone(), reference(group, kind, &metadata["name"]))
        }
        _ => {
            let name = &proxy["metadata"]["LABELS"][GATEWAY_NAME];
            (proxy["metadata"]["NAMESPACE"].clone(), reference(GATEWAY_API, "Gateway", name))
        }
    }
}
