//! A model of a mesh: the one source of both the objects written and the content expected back.

mod change;
mod clusters;
mod gateway;
mod generate;
mod turnover;

use std::net::Ipv4Addr;

pub(crate) use change::ChangeKind;
pub(crate) use clusters::cluster_id;
pub(crate) use gateway::{GATEWAY_NAME, GatewayRoute};
pub(crate) use generate::Shape;
pub(crate) use turnover::Turnover;

pub(crate) const ROOT_NAMESPACE: &str = "istio-system";
pub(crate) const REGION: &str = "north";
pub(crate) const STABLE_VERSION: &str = "v1";
pub(crate) const CANARY_VERSION: &str = "v2";
/// Kubernetes starts another EndpointSlice at this size.
const SLICE_SIZE: usize = 100;

/// Entries refer to each other by index, so a deleted pod keeps its place.
#[derive(Clone)]
pub(crate) struct Mesh {
    pub seed: u64,
    pub clusters: usize,
    pub namespaces: Vec<String>,
    pub nodes: Vec<Node>,
    pub apps: Vec<App>,
    pub pods: Vec<Pod>,
    pub services: Vec<Service>,
    pub policies: Vec<Policy>,
    pub gateway_routes: Vec<GatewayRoute>,
    pub has_gateway: bool,
    /// The DaemonSet of ztunnels or the gateway, which follows every other app if the mesh has one.
    pub node_proxy: usize,
    /// So many of the first pods have a sidecar that connects. An ambient mesh has none.
    pub sidecars: usize,
    /// Whether each namespace has a Sidecar resource.
    pub scoped: bool,
    /// Whether it has a mesh-wide EnvoyFilter and Telemetry.
    pub extended: bool,
    /// Whether the mesh-wide PeerAuthentication is STRICT, and not PERMISSIVE.
    pub strict: bool,
    random: fastrand::Rng,
    /// Pods that no change has touched yet, in the order in which changes take them.
    untouched_pods: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub name: String,
    pub zone: String,
    pub ip: Ipv4Addr,
}

/// The pods of one controller, which share a service account of the same name.
#[derive(Clone)]
pub(crate) struct App {
    pub namespace: String,
    pub name: String,
    pub controller: Controller,
    pub ports: &'static [Port],
    pub pods: Vec<usize>,
    pub services: Vec<usize>,
    pub policies: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(clippy::enum_variant_names, reason = "these are the names of the kinds")]
pub(crate) enum Controller {
    ReplicaSet,
    StatefulSet,
    DaemonSet,
}

pub(crate) struct Port {
    pub name: &'static str,
    pub service: u16,
    pub container: u16,
    /// Whether a Service gives the container's port by name instead of by number.
    pub targeted_by_name: bool,
}

#[derive(Clone)]
pub(crate) struct Pod {
    pub app: usize,
    pub name: String,
    /// The name of the controller that owns it.
    pub owner: String,
    pub version: &'static str,
    pub node: usize,
    pub ip: Ipv4Addr,
    pub slice: usize,
    pub ready: bool,
    pub deleted: bool,
    /// Shown in an annotation that no proxy has a use for.
    pub backups: u32,
}

#[derive(Clone)]
pub(crate) struct Service {
    pub app: usize,
    pub name: String,
    /// Absent when headless.
    pub ip: Option<Ipv4Addr>,
    /// The cluster in which it is edited.
    pub home: usize,
    /// Whether the other clusters have it too.
    pub is_everywhere: bool,
    /// Whether the selector at home also asks for the stable version.
    pub stable_only: bool,
    /// In percent. Present if it has a route and a destination rule.
    pub canary_weight: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct Policy {
    pub app: usize,
    pub name: String,
    /// Whether it covers its app's whole namespace instead of selecting the app.
    pub namespace_wide: bool,
    pub deny: bool,
    pub callers: Vec<usize>,
    pub port: u16,
    pub generation: u32,
}

/// Names one Kubernetes object of a mesh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Subject {
    Namespace(usize),
    Node(usize),
    Account { app: usize },
    Pod(usize),
    Service(usize),
    Slice { service: usize, slice: usize, cluster: usize },
    Policy(usize),
    MeshConfig,
    MeshMtls,
    MeshPatches,
    MeshTelemetry,
    Route { service: usize },
    Rule { service: usize },
    Scope { namespace: usize },
    Gateway,
    GatewayRoute(usize),
}

impl Mesh {
    pub(crate) fn subjects(&self) -> impl Iterator<Item = Subject> {
        (0..self.namespaces.len())
            .map(Subject::Namespace)
            .chain((0..self.nodes.len()).map(Subject::Node))
            .chain((0..self.apps.len()).map(|app| Subject::Account { app }))
            .chain((0..self.pods.len()).map(Subject::Pod))
            .chain((0..self.services.len()).flat_map(|service| self.service_with_slices(service)))
            .chain((0..self.policies.len()).map(Subject::Policy))
            .chain([Subject::MeshMtls, Subject::MeshPatches, Subject::MeshTelemetry])
            .chain([Subject::MeshConfig, Subject::Gateway])
            .chain((0..self.gateway_routes.len()).map(Subject::GatewayRoute))
            .chain((0..self.services.len()).map(|service| Subject::Route { service }))
            .chain((0..self.services.len()).map(|service| Subject::Rule { service }))
            .chain((0..self.namespaces.len()).map(|namespace| Subject::Scope { namespace }))
            .filter(|&subject| self.has(subject))
    }

    /// False for an object that is deleted, or that only a later state of this mesh has.
    pub(crate) fn has(&self, subject: Subject) -> bool {
        match subject {
            Subject::Pod(id) => self.pods.get(id).is_some_and(|pod| !pod.deleted),
            Subject::Service(id) => id < self.services.len(),
            Subject::Slice { service, slice, .. } => {
                service < self.services.len() && slice < self.slice_count(service)
            }
            Subject::Route { service } | Subject::Rule { service } => {
                self.services.get(service).is_some_and(|it| it.canary_weight.is_some())
            }
            Subject::Scope { namespace } => {
                self.scoped && self.namespaces[namespace] != ROOT_NAMESPACE
            }
            Subject::MeshPatches | Subject::MeshTelemetry => self.extended,
            Subject::MeshConfig => self.spans_clusters(),
            Subject::Gateway => self.has_gateway,
            Subject::GatewayRoute(id) => id < self.gateway_routes.len(),
            _ => true,
        }
    }

    fn service_with_slices(&self, service: usize) -> impl Iterator<Item = Subject> + use<> {
        let count = self.slice_count(service);
        let slices = (0..self.clusters).flat_map(move |cluster| {
            (0..count).map(move |slice| Subject::Slice { service, slice, cluster })
        });
        [Subject::Service(service)].into_iter().chain(slices)
    }

    fn slice_count(&self, service: usize) -> usize {
        self.apps[self.services[service].app].pods.len().div_ceil(SLICE_SIZE)
    }

    pub(crate) fn is_ambient(&self) -> bool {
        self.sidecars == 0 && !self.has_gateway
    }

    pub(crate) fn hostname(&self, service: &Service) -> String {
        format!("{}.{}.svc.cluster.local", service.name, self.apps[service.app].namespace)
    }

    /// The one other namespace that a Sidecar resource imports.
    pub(crate) fn neighbour(&self, namespace: &str) -> &str {
        let number = namespace.rsplit('-').next().and_then(|digits| digits.parse().ok());
        // The last one is the root namespace.
        &self.namespaces[(number.unwrap_or(0_usize) + 1) % (self.namespaces.len() - 1)]
    }

    /// Whether sidecars in the namespace `scope` see the services of `other`.
    pub(crate) fn imports(&self, scope: &str, other: &str) -> bool {
        !self.scoped || scope == other || self.neighbour(scope) == other
    }

    pub(crate) fn principals(&self, policy: &Policy) -> Vec<String> {
        let callers = policy.callers.iter().map(|&caller| &self.apps[caller]);
        callers.map(|app| format!("cluster.local/ns/{}/sa/{}", app.namespace, app.name)).collect()
    }
}

impl App {
    pub(crate) fn workload_name(&self, pod: &Pod) -> String {
        match self.controller {
            Controller::ReplicaSet => format!("{}-{}", self.name, pod.version),
            _ => self.name.clone(),
        }
    }
}

impl Service {
    /// How its route divides requests between the versions.
    pub(crate) fn weights(&self) -> Option<[(&'static str, u32); 2]> {
        self.canary_weight.map(|weight| [(STABLE_VERSION, 100 - weight), (CANARY_VERSION, weight)])
    }

    /// Whether a pod of this service's app backs it.
    pub(crate) fn selects(&self, pod: &Pod, cluster: usize) -> bool {
        let is_wanted = !self.is_narrowed_in(cluster) || pod.version == STABLE_VERSION;
        !pod.deleted && self.is_in(cluster) && is_wanted
    }
}
