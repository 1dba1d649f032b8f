//! Draws a mesh from a seed.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};

use super::{
    App, CANARY_VERSION, Controller, Mesh, Node, Pod, Policy, Port, REGION, ROOT_NAMESPACE,
    SLICE_SIZE, STABLE_VERSION, Service,
};

const TEAMS: [&str; 8] =
    ["billing", "catalog", "identity", "logistics", "media", "risk", "search", "support"];
const ROLES: [&str; 8] =
    ["api", "cache", "frontend", "gateway", "indexer", "ledger", "scheduler", "worker"];
static PORTS: [Port; 4] = [
    Port { name: "http", service: 80, container: 8080, targeted_by_name: false },
    Port { name: "grpc", service: 9000, container: 9000, targeted_by_name: true },
    Port { name: "http-metrics", service: 9090, container: 9102, targeted_by_name: false },
    Port { name: "tcp-admin", service: 7000, container: 7001, targeted_by_name: false },
];
/// One pod of each version, so that a selector edit always moves a pod.
const FEWEST_REPLICAS: usize = 2;

const FIRST_NODE_IP: Ipv4Addr = Ipv4Addr::new(172, 16, 0, 10);
const FIRST_POD_IP: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 10);
const FIRST_SERVICE_IP: Ipv4Addr = Ipv4Addr::new(10, 96, 1, 0);

/// How much of everything a mesh has.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(crate) struct Shape {
    pub clusters: usize,
    pub namespaces: usize,
    pub services: usize,
    /// Not counting the ztunnel on each node.
    pub pods: usize,
    /// How many of the pods have a sidecar that connects. With none, the mesh is ambient.
    pub sidecars: usize,
    pub scoped: bool,
    /// Whether there is a mesh-wide EnvoyFilter and Telemetry.
    pub extended: bool,
    /// Whether the one proxy is a gateway, with a route to each service.
    pub has_gateway: bool,
    pub nodes: usize,
    pub policies: usize,
    /// 1 spreads services over namespaces, and pods over services, evenly. More is more uneven.
    pub skew: f64,
}

impl Mesh {
    pub(crate) fn generate(shape: Shape, seed: u64) -> Result<Self> {
        ensure!(
            shape.namespaces.min(shape.services).min(shape.nodes).min(shape.policies) > 0,
            "a mesh needs at least one namespace, service, node and policy"
        );
        let replicas = if shape.has_gateway { 1 } else { FEWEST_REPLICAS };
        ensure!(
            shape.pods >= shape.services * replicas,
            "a mesh needs at least {replicas} pods for each service"
        );
        ensure!(shape.sidecars <= shape.pods, "a mesh needs a pod for each sidecar");
        ensure!(
            shape.clusters == 1 || (shape.sidecars == 0 && !shape.has_gateway),
            "only an ambient mesh can span clusters"
        );
        ensure!(shape.clusters <= shape.nodes, "a mesh needs a node for each cluster");
        ensure!(shape.skew >= 1.0, "the skew must be at least 1");

        let mut mesh = Self {
            seed,
            clusters: shape.clusters,
            strict: true,
            namespaces: (0..shape.namespaces)
                .map(|index| format!("{}-{index}", TEAMS[index % TEAMS.len()]))
                .collect(),
            nodes: (0..shape.nodes).map(node).collect(),
            apps: Vec::new(),
            pods: Vec::new(),
            services: Vec::new(),
            policies: Vec::new(),
            gateway_routes: Vec::new(),
            has_gateway: shape.has_gateway,
            node_proxy: shape.services,
            sidecars: shape.sidecars,
            scoped: shape.scoped,
            extended: shape.extended,
            random: fastrand::Rng::with_seed(seed),
            untouched_pods: Vec::new(),
        };
        for app in 0..shape.services {
            mesh.add_app(shape.skew);
            mesh.add_service(app, mesh.apps[app].name.clone());
            for _ in 0..replicas {
                mesh.add_pod(app);
            }
        }
        while mesh.pods.len() < shape.pods {
            let app = mesh.draw_skewed(shape.services, shape.skew);
            mesh.add_pod(app);
        }
        mesh.namespaces.push(ROOT_NAMESPACE.into());
        if mesh.has_gateway {
            mesh.finish_with_gateway();
        } else if mesh.is_ambient() {
            mesh.finish_ambient(shape);
        } else {
            mesh.finish_with_sidecars(shape);
        }
        Ok(mesh)
    }

    fn finish_ambient(&mut self, shape: Shape) {
        for _ in 0..shape.policies {
            let app = self.draw_app();
            self.add_policy(app);
        }
        self.untouched_pods = (0..shape.pods).collect();
        self.random.shuffle(&mut self.untouched_pods);
        self.add_node_proxies();
    }

    /// Gives evenly spaced services a policy, a route and a destination rule.
    fn finish_with_sidecars(&mut self, shape: Shape) {
        for app in (0..shape.policies).map(|index| index * shape.services / shape.policies) {
            self.add_policy(app);
            self.services[app].canary_weight = Some(10);
        }
        // A service's endpoints are one resource, so each service changes once. A headless one has
        // no such resource, and so no delay to measure.
        let apps = self.apps.iter().filter(|app| app.controller == Controller::ReplicaSet);
        self.untouched_pods = apps.filter_map(|app| app.pods.last().copied()).collect();
        self.random.shuffle(&mut self.untouched_pods);
    }

    /// Any app but the node proxy, which comes last.
    pub(super) fn draw_app(&mut self) -> usize {
        self.random.usize(..self.node_proxy)
    }

    fn draw_skewed(&mut self, count: usize, skew: f64) -> usize {
        (self.random.f64().powf(skew) * count as f64) as usize
    }

    fn add_app(&mut self, skew: f64) {
        let namespace = self.draw_skewed(self.namespaces.len(), skew);
        let name = format!("{}-{}", ROLES[self.random.usize(..ROLES.len())], self.apps.len());
        let controller = if !self.has_gateway && self.random.u8(..10) == 0 {
            Controller::StatefulSet
        } else {
            Controller::ReplicaSet
        };
        let ports = match self.is_ambient() {
            true => &PORTS[..self.random.usize(1..=PORTS.len())],
            false if self.has_gateway => &PORTS[..1],
            false => match self.random.u8(..20) {
                0 => &PORTS[..],
                1..5 => &PORTS[..2],
                _ => &PORTS[..1],
            },
        };
        self.apps.push(App::new(self.namespaces[namespace].clone(), name, controller, ports));
    }

    fn add_node_proxies(&mut self) {
        let name = "ztunnel".into();
        self.apps.push(App::new(ROOT_NAMESPACE.into(), name, Controller::DaemonSet, &PORTS[2..3]));
        for _ in 0..self.nodes.len() {
            self.add_pod(self.node_proxy);
        }
    }

    pub(super) fn add_service(&mut self, app: usize, name: String) -> usize {
        let id = self.services.len();
        let owner = &mut self.apps[app];
        let headless = owner.controller == Controller::StatefulSet && owner.services.is_empty();
        let ip = (!headless).then(|| offset(FIRST_SERVICE_IP, id));
        owner.services.push(id);
        let (home, is_everywhere, stable_only) = (id % self.clusters, true, false);
        let service =
            Service { app, name, ip, home, is_everywhere, stable_only, canary_weight: None };
        self.services.push(service);
        id
    }

    pub(super) fn add_pod(&mut self, app: usize) -> usize {
        let id = self.pods.len();
        let App { name, controller, pods, .. } = &mut self.apps[app];
        let ordinal = pods.len();
        pods.push(id);
        let canary = ordinal % 4 == 1 && *controller != Controller::DaemonSet;
        let version = if canary { CANARY_VERSION } else { STABLE_VERSION };
        let owner = match controller {
            Controller::ReplicaSet => {
                format!("{name}-{version}-{:09x}", 0x5_7c9d_4f6b + app * 7919 + usize::from(canary))
            }
            _ => name.clone(),
        };
        let (name, node) = match controller {
            Controller::StatefulSet => (format!("{owner}-{ordinal}"), None),
            Controller::ReplicaSet => (format!("{owner}-{id:05x}"), None),
            Controller::DaemonSet => (format!("{owner}-{id:05x}"), Some(ordinal)),
        };
        self.pods.push(Pod {
            app,
            name,
            owner,
            version,
            node: node.unwrap_or_else(|| self.random.usize(..self.nodes.len())),
            ip: offset(FIRST_POD_IP, id),
            slice: ordinal / SLICE_SIZE,
            ready: true,
            deleted: false,
            backups: 0,
        });
        id
    }

    fn add_policy(&mut self, app: usize) {
        let id = self.policies.len();
        let deny = self.random.u8(..5) == 0;
        let namespace_wide = self.is_ambient() && self.random.u8(..10) == 0;
        let callers = (0..self.random.u8(1..=4)).map(|_| self.draw_app()).collect();
        let target = &mut self.apps[app];
        if !namespace_wide {
            target.policies.push(id);
        }
        self.policies.push(Policy {
            app,
            name: format!("{}-{}-{id}", if deny { "deny" } else { "allow" }, target.name),
            namespace_wide,
            deny,
            callers,
            port: target.ports[self.random.usize(..target.ports.len())].container,
            generation: 1,
        });
    }
}

impl App {
    pub(super) fn new(
        namespace: String,
        name: String,
        controller: Controller,
        ports: &'static [Port],
    ) -> Self {
        let (pods, services, policies) = Default::default();
        Self { namespace, name, controller, ports, pods, services, policies }
    }
}

fn node(index: usize) -> Node {
    Node {
        name: format!("node-{index}"),
        zone: format!("{REGION}-{}", ["a", "b", "c"][index % 3]),
        ip: offset(FIRST_NODE_IP, index),
    }
}

fn offset(first: Ipv4Addr, index: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(first.to_bits() + index as u32)
}
