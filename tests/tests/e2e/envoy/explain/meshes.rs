//! Random routes and policies for the cast.

mod policies;
mod routes;

use anyhow::Result;
use fastrand::Rng;
use serde_json::Value;

use super::cast::{Cast, SERVICES, Service};
use crate::support::objects::{mesh_config, yaml};

const NETWORKING: &str = "networking.istio.io/v1";
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
/// A proxy further on may choose once for each connection, which a pool would then always reuse.
const UNPOOLED: &str = "connectionPool: {http: {maxRequestsPerConnection: 1}}";
const USE_WAYPOINT: &str = "istio.io/use-waypoint";

pub(super) fn pick<T, const N: usize>(dice: &mut Rng, choices: [T; N]) -> T {
    choices.into_iter().nth(dice.usize(..N)).expect("there is a choice")
}

/// Objects are written in YAML's flow style, and `Author` throws the dice.
struct Author<'a> {
    dice: &'a mut Rng,
    cast: &'a Cast,
    objects: Vec<Value>,
}

pub(super) fn random(dice: &mut Rng, cast: &Cast) -> Result<Vec<Value>> {
    let mut author = Author { dice, cast, objects: Vec::new() };
    author.workloads()?;
    author.settings()?;
    author.routes()?;
    author.policies()?;
    Ok(author.objects)
}

impl Author<'_> {
    fn one_in(&mut self, times: u8) -> bool {
        self.dice.u8(..times) == 0
    }

    fn pick<const N: usize>(&mut self, choices: [&str; N]) -> String {
        pick(self.dice, choices).into()
    }

    /// One of the choices, with a comma after it, or more often nothing.
    fn maybe<const N: usize>(&mut self, times: u8, choices: [&str; N]) -> String {
        if self.one_in(times) { self.pick(choices) + ", " } else { String::new() }
    }

    fn some(&mut self, least: usize, most: usize, item: impl Fn(&mut Self) -> String) -> String {
        Vec::from_iter((0..self.dice.usize(least..=most)).map(|_| item(self))).join(", ")
    }

    fn add(&mut self, version: &str, kind: &str, path: &str, spec: &str) -> Result<&mut Value> {
        let (namespace, name) = path.split_once('/').unwrap_or_default();
        let metadata = format!("{{name: {name}, namespace: {namespace}}}");
        let text = format!(
            "{{apiVersion: {version}, kind: {kind}, metadata: {metadata}, spec: {{{spec}}}}}"
        );
        Ok(self.objects.push_mut(yaml(&text)?))
    }

    fn workloads(&mut self) -> Result<()> {
        let is_ambient = self.cast.is_ambient;
        for actor in &self.cast.actors {
            let mut object = actor.object.clone();
            if is_ambient && actor.pod.name == "web-v1" && self.one_in(3) {
                object["metadata"]["labels"][USE_WAYPOINT] = "waypoint".into();
            }
            self.objects.push(object);
        }
        for Service { namespace, name, address, ports } in SERVICES {
            let ports = Vec::from_iter(ports.iter().map(|(port, target)| {
                let protocol = if name == "gateway" {
                    "http"
                } else {
                    pick(self.dice, ["http", "http", "http", "tcp", "auto"])
                };
                format!("{{name: {protocol}-{port}, port: {port}, targetPort: {target}}}")
            }));
            let spec = format!(
                "clusterIP: {address}, selector: {{app: {name}}}, ports: [{}]",
                ports.join(", ")
            );
            let uses_waypoint = is_ambient
                && namespace == "shop"
                && self.dice.u8(..4) < if name == "web" { 3 } else { 1 };
            let for_ingress = self.dice.bool().to_string();
            let service = self.add("v1", "Service", &format!("{namespace}/{name}"), &spec)?;
            if uses_waypoint {
                service["metadata"]["labels"][USE_WAYPOINT] = "waypoint".into();
                service["metadata"]["labels"]["istio.io/ingress-use-waypoint"] = for_ingress.into();
            }
        }
        let (address, protocol) = (self.cast.outsider.address, self.pick(["HTTP", "TCP"]));
        let spec = format!(
            "hosts: [ext.example], addresses: [{address}], ports: [{{name: p, number: 8080, protocol: {protocol}}}]"
        );
        self.add(NETWORKING, "ServiceEntry", "shop/ext", &spec)?;
        if is_ambient {
            let spec = "clusterIP: 10.96.0.9, selector: {app: waypoint}, ports: [{name: mesh, port: 15008}]";
            self.add("v1", "Service", "shop/waypoint", spec)?;
            let spec = "gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]";
            let gateway = self.add(GATEWAY_API, "Gateway", "shop/waypoint", spec)?;
            gateway["metadata"]["labels"]["istio.io/waypoint-for"] = "all".into();
            gateway["status"] =
                yaml("addresses: [{type: Hostname, value: waypoint.shop.svc.cluster.local}]")?;
        }
        Ok(())
    }

    /// There are no retries, which would hide a failing endpoint behind a good one.
    fn settings(&mut self) -> Result<()> {
        let normalization =
            self.pick(["BASE", "BASE", "NONE", "MERGE_SLASHES", "DECODE_AND_MERGE_SLASHES"]);
        let policy = self.maybe(6, ["outboundTrafficPolicy: {mode: REGISTRY_ONLY}"]);
        let trusted = self.dice.u8(..3);
        let mesh = format!(
            "{{{policy}pathNormalization: {{normalization: {normalization}}}, defaultHttpRetryPolicy: {{attempts: 0}},
              defaultConfig: {{gatewayTopology: {{numTrustedProxies: {trusted}}}}}}}"
        );
        self.objects.push(mesh_config("istio", &mesh));
        if self.one_in(5) {
            let hosts = self.pick(["./*", "shop/web.shop.svc.cluster.local", "edge/*"]);
            self.add(
                NETWORKING,
                "Sidecar",
                "front/default",
                &format!("egress: [{{hosts: ['{hosts}']}}]"),
            )?;
        }
        for host in ["web", "db", "legacy"] {
            let tls = self.maybe(7, ["tls: {mode: DISABLE}", "tls: {mode: ISTIO_MUTUAL}"]);
            let second = self.pick(["v2", "v2", "v2", "v2", "v3"]);
            let subsets = format!(
                "{{name: v1, labels: {{version: v1}}}}, {{name: {second}, labels: {{version: v2}}}}"
            );
            self.add(
                NETWORKING,
                "DestinationRule",
                &format!("shop/{host}"),
                &format!("host: {host}, trafficPolicy: {{{tls}{UNPOOLED}}}, subsets: [{subsets}]"),
            )?;
        }
        Ok(())
    }
}
