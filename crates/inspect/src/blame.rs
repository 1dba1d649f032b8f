//! Tracing what a proxy rejected to objects.
//!
//! The graph knows the objects that all of a proxy's config came from. Those are then looked for in
//! the rejected part, so no text of a user's or an Envoy's can point at any other object. ztunnel is
//! sent every workload, so it can point at any of those.

mod evidence;

use std::collections::BTreeSet;

use mizzen_api::networking::envoy_filter::{ApplyTo, ConfigPatch};
use mizzen_api::{Kind, Metadata, ObjectKey, ObjectRef, for_each_kind};
use mizzen_collections::{Origin, Text};
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::values::config_path;
use mizzen_wire::type_url::{
    ADDRESS, AUTHORIZATION, CLUSTER, EXTENSION_CONFIG, LISTENER, ROUTE, SECRET, WORKLOAD,
};
use serde_json::Value;

pub use self::evidence::Evidence;

/// What a proxy rejected.
pub struct Charge<'a> {
    pub type_url: &'a str,
    pub reason: &'a str,
    pub names: &'a [Text],
    pub evidence: &'a Evidence,
}

/// Traces of an object in a resource.
#[derive(Default)]
struct Marks {
    /// Any of them is its own work.
    own: Vec<String>,
    /// Any of them is something that it has a hand in. An empty one is in every resource.
    shared: Vec<String>,
}

impl Charge<'_> {
    /// The objects behind it, those that put raw config into proxies first. `proxy` is absent for
    /// one that is not in the graph. It reruns every transform behind the proxy's resources.
    pub fn objects(&self, pipeline: &Pipeline, proxy: Option<ProxyId>) -> Vec<ObjectRef> {
        let mut found = match self.type_url {
            ADDRESS | WORKLOAD | AUTHORIZATION => self.of_feed(pipeline),
            _ => proxy.map(|proxy| self.of_envoy(pipeline, proxy)).unwrap_or_default(),
        };
        let raw = [Kind::EnvoyFilter, Kind::TrafficExtension, Kind::WasmPlugin];
        found.sort_by_key(|object| !raw.contains(&object.kind));
        found
    }

    /// ztunnel names each resource that it rejects, and each has its own origins.
    fn of_feed(&self, pipeline: &Pipeline) -> Vec<ObjectRef> {
        let (ztunnel, graph) = (pipeline.ztunnel, &pipeline.graph);
        let resources = match self.type_url {
            ADDRESS => ztunnel.addresses,
            WORKLOAD => ztunnel.workloads,
            _ => ztunnel.authorizations,
        };
        let words = self.reason.split_whitespace().map(|word| word.trim_end_matches(':').into());
        let origins = words.flat_map(|name: Text| graph.origins(resources, &name));
        let mut objects = existing(pipeline, origins);
        objects.retain(|it| ![Kind::Namespace, Kind::Node, Kind::MeshConfig].contains(&it.kind));
        objects.into_iter().collect()
    }

    fn of_envoy(&self, pipeline: &Pipeline, proxy: ProxyId) -> Vec<ObjectRef> {
        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let sole =
            self.names.first().filter(|_| [SECRET, EXTENSION_CONFIG].contains(&self.type_url));
        if let Some(loaded) = sole.and_then(|name| view.get(mesh.plugins.modules, name)) {
            return vec![loaded.origin.clone()];
        }
        let origins = match self.type_url {
            SECRET => {
                let streams = view.all(pipeline.sds.requests.collection()).into_iter();
                let own = streams.filter(|(_, request)| request.proxy == proxy);
                own.flat_map(|(id, _)| pipeline.graph.origins(pipeline.sds.answers, id)).collect()
            }
            _ => pipeline.graph.origins(pipeline.envoy.resources, &proxy),
        };
        let text = sole.map(|name| format!("\n{name}\n"));
        let text = text.as_ref().unwrap_or(&self.evidence.0);
        let is_found = |marks: &[String]| marks.iter().any(|mark| text.contains(mark));
        let (mut own, mut shared) = (Vec::new(), Vec::new());
        for object in existing(pipeline, origins) {
            let marks = self.marks(pipeline, &object).unwrap_or_default();
            if is_found(&marks.own) {
                own.push(object);
            } else if own.is_empty() && is_found(&marks.shared) {
                shared.push(object);
            }
        }
        if own.is_empty() { shared } else { own }
    }

    fn marks(&self, pipeline: &Pipeline, object: &ObjectRef) -> Option<Marks> {
        let (view, objects, key) = (pipeline.graph.view(), &pipeline.mesh.objects, &object.key);
        let ObjectKey { namespace, name, .. } = key;
        let line = |text: &str| format!("\n{text}\n");
        let own = |own| Marks { own, ..Marks::default() };
        let shared = |shared| Marks { shared, ..Marks::default() };
        let reports = || ["accessLog", "tracing", "istio.stats"].map(line).into();
        Some(match object.kind {
            _ if self.type_url == SECRET => {
                let ends = [format!("/{name}\n"), format!("/{name}-cacert\n")];
                own(ends.into_iter().filter(|_| object.kind.is_read_by_name()).collect())
            }
            Kind::EnvoyFilter => {
                let patches = view.get(objects.envoy_filters, key)?.spec.patches.iter();
                let patches = Vec::from_iter(patches.filter(|it| shapes(it, self.type_url)));
                let mark = |patch: &&ConfigPatch| match self.type_url {
                    EXTENSION_CONFIG => patch.patch.value["name"].as_str().map(line),
                    _ => signature(&patch.patch.value).as_deref().map(line),
                };
                let shared = Vec::from_iter(patches.first().map(|_| String::new()));
                Marks { own: patches.iter().filter_map(mark).collect(), shared }
            }
            Kind::TrafficExtension => own(vec![format!("extension/{namespace}.{name}\n")]),
            Kind::WasmPlugin => own(vec![format!("extension/{namespace}.{name}~")]),
            Kind::VirtualService | Kind::DestinationRule | Kind::Sidecar => {
                own(vec![line(&config_path(object))])
            }
            Kind::HttpRoute | Kind::GrpcRoute => {
                let rules = match object.kind {
                    Kind::HttpRoute => &view.get(objects.http_routes, key)?.spec.rules,
                    _ => &view.get(objects.grpc_routes, key)?.spec.rules,
                };
                let named = rules.iter().flatten().filter(|rule| !rule.name.is_empty());
                let numbered = format!("\n{namespace}.{name}.");
                own(named.map(|rule| line(&rule.name)).chain([numbered]).collect())
            }
            Kind::TlsRoute | Kind::TcpRoute => {
                own(vec![format!("/{namespace}/virtual-service/{name}~")])
            }
            Kind::Ingress => own(vec![format!("-{name}-istio-autogenerated-k8s-ingress\n")]),
            Kind::AuthorizationPolicy => own(vec![format!("ns[{namespace}]-policy[{name}]")]),
            Kind::RequestAuthentication => {
                let rules = view.get(objects.request_authentications, key)?.spec.jwt_rules.iter();
                let issuers = rules.map(|rule| line(&rule.issuer)).collect();
                Marks { own: issuers, shared: vec![line("envoy.filters.http.jwt_authn")] }
            }
            Kind::Telemetry | Kind::MeshConfig => shared(reports()),
            Kind::IstioGateway | Kind::Gateway | Kind::ListenerSet if self.type_url == LISTENER => {
                shared(vec![String::new()])
            }
            Kind::Service => shared(vec![format!("|{name}.{namespace}.svc.")]),
            Kind::ServiceEntry => {
                let hosts = view.get(objects.service_entries, key)?.spec.hosts.iter();
                shared(hosts.map(|host| format!("|{host}\n")).collect())
            }
            _ => return None,
        })
    }
}

fn shapes(patch: &ConfigPatch, type_url: &str) -> bool {
    match patch.apply_to {
        ApplyTo::Invalid | ApplyTo::Bootstrap => false,
        ApplyTo::Cluster => type_url == CLUSTER,
        ApplyTo::ExtensionConfig => type_url == EXTENSION_CONFIG,
        // Inbound listeners hold their routes.
        ApplyTo::RouteConfiguration | ApplyTo::VirtualHost | ApplyTo::HttpRoute => {
            [ROUTE, LISTENER].contains(&type_url)
        }
        _ => type_url == LISTENER,
    }
}

/// The longest string of a patch's own. The names of Envoy's types and filters are in many patches.
fn signature(value: &Value) -> Option<String> {
    let parts: Vec<&Value> = match value {
        Value::String(text) => {
            let is_envoys = text.starts_with("type.googleapis.com/") || text.starts_with("envoy.");
            return (!is_envoys).then(|| text.clone());
        }
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => return None,
    };
    parts.into_iter().filter_map(signature).max_by_key(String::len)
}

/// An input goes by the name of its kind, which two kinds may share.
fn existing<'a>(
    pipeline: &Pipeline,
    origins: impl IntoIterator<Item = Origin<'a>>,
) -> BTreeSet<ObjectRef> {
    let objects = origins.into_iter().flat_map(|origin| {
        let kinds = Kind::ALL.iter().filter(move |kind| kind.info().name == origin.input);
        kinds.filter_map(move |&kind| Some(origin.key::<ObjectKey>()?.of_kind(kind)))
    });
    objects.filter(|object| metadata_of(pipeline, object).is_some()).collect()
}

/// Absent for an object that is not among the graph's inputs.
pub fn metadata_of<'a>(pipeline: &'a Pipeline, object: &ObjectRef) -> Option<&'a Metadata> {
    let (view, inputs) = (pipeline.graph.view(), &pipeline.mesh.inputs);
    macro_rules! look_up {
        ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {
            match object.kind {
                $(Kind::$variant => view.get(inputs.$input.collection(), &object.key).map(|it| &it.metadata),)*
            }
        };
    }
    for_each_kind!(look_up)
}
