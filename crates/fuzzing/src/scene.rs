//! A random mesh with its proxies connected, and what must hold of it whatever is done to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_api::{Kind, ObjectRef, Record, Update};
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::{ProxyClaims, ProxyId};
use mizzen_meshgen::{Generator, SidecarMesh};
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_validate::{read_json, read_value};
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::{Version, json};
use serde_json::Value;
use serde_json::value::to_raw_value;

use crate::choices::Choices;

/// Beside those that the mesh came with.
pub(crate) const GUEST: ProxyId = 1000;

pub(crate) struct Scene {
    pub(crate) mesh: SidecarMesh,
    pub(crate) settings: Settings,
    pub(crate) pipeline: Pipeline,
    records: BTreeMap<ObjectRef, Record>,
    proxies: BTreeMap<ProxyId, Arc<ProxyClaims>>,
}

pub(crate) fn random_mesh(choices: &mut Choices<'_>) -> SidecarMesh {
    let mut generator = Generator::new(choices.seed());
    let mesh = match choices.below(5) {
        0 => generator.sidecar_mesh(),
        1 => generator.router_mesh(),
        2 => generator.gateway_api_mesh(["", ""]),
        3 => {
            let sidecars = generator.sidecar_mesh();
            generator.with_waypoints(sidecars)
        }
        _ => return SidecarMesh { objects: generator.mesh(), ..generator.sidecar_mesh() },
    };
    if choices.one_in(2) { generator.with_extensions(mesh, |_| true) } else { mesh }
}

pub(crate) fn group_and_kind(object: &Value) -> (&str, &str) {
    let version = object["apiVersion"].as_str().unwrap_or_default();
    (version.split_once('/').unwrap_or_default().0, object["kind"].as_str().unwrap_or_default())
}

impl Scene {
    pub(crate) fn new(choices: &mut Choices<'_>) -> Self {
        let settings = Settings {
            ambient: !choices.one_in(4),
            dual_stack: choices.one_in(3),
            derives_endpoints: choices.one_in(3),
            persistent_sessions: true,
            sidecar_ingress_tls: true,
            alpha_gateway_api: true,
            ..Settings::default()
        };
        let (mesh, pipeline) = (random_mesh(choices), Pipeline::new(&settings));
        let (records, proxies) = Default::default();
        let mut scene = Self { mesh: mesh.clone(), settings, pipeline, records, proxies };
        scene.write(&mesh.objects);
        for (id, node) in (0..).zip(&mesh.proxies) {
            scene.connect(id, &json::parse(node).expect("the generator's nodes are valid"));
        }
        scene
    }

    pub(crate) fn write(&mut self, objects: &[Value]) {
        let installation = &self.settings.installation;
        let records = Vec::from_iter(objects.iter().filter_map(|object| {
            let (group, name) = group_and_kind(object);
            let kind = Kind::find(group, name)?;
            // A file's objects and a cluster's are read in different ways.
            Some(match self.settings.derives_endpoints {
                true => read_value(installation, kind, object),
                false => read_json(installation, kind, &to_raw_value(object).ok()?),
            })
        }));
        self.records.extend(records.iter().map(|record| (record.name.clone(), record.clone())));
        self.pipeline.apply(records.into_iter().map(Update::Changed));
        self.check();
    }

    /// Unless the node is refused.
    pub(crate) fn connect(&mut self, id: ProxyId, node: &Node) {
        node::claims(node).into_iter().for_each(|claims| self.connect_as(id, claims));
    }

    pub(crate) fn connect_as(&mut self, id: ProxyId, claims: ProxyClaims) {
        let claims = Arc::new(claims);
        self.proxies.insert(id, claims.clone());
        self.pipeline.apply_with_proxies([], [(id, Some(claims))]);
        self.check();
    }

    /// The engine turns a transform's panic into a diagnostic.
    pub(crate) fn check(&self) {
        let mut diagnostics = self.pipeline.graph.diagnostics();
        assert_eq!(diagnostics.find(|it| it.message.starts_with("internal fault")), None);
    }

    /// Each proxy has every name once, and just what a fresh start would give it.
    pub(crate) fn finish(self) {
        let mut fresh = Pipeline::new(&self.settings);
        let proxies = self.proxies.iter().map(|(&id, claims)| (id, Some(claims.clone())));
        fresh.apply_with_proxies(self.records.into_values().map(Update::Changed), proxies);
        for &id in self.proxies.keys() {
            assert_eq!(sent(&self.pipeline, id), sent(&fresh, id), "proxy {id}");
        }
    }
}

fn sent(pipeline: &Pipeline, proxy: ProxyId) -> BTreeMap<(&str, &str), Version> {
    let mut versions = BTreeMap::new();
    for (type_url, resources) in pipeline.envoy.sent(&pipeline.graph.view(), proxy) {
        for resource in resources {
            let name = (type_url, resource.name().as_str());
            assert!(versions.insert(name, resource.version()).is_none(), "twice: {name:?}");
        }
    }
    versions
}
