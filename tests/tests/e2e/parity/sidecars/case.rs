//! A mesh with istiod's answers, and how Mizzen's output stands against them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use mizzen_api::{Kind, ObjectRef, Proxies, Record, Subject, Update};
use mizzen_inspect::{Difference, Dump, compare, mark_intended_for_envoy};
use mizzen_mesh::{Settings, proxies::ProxyId};
use mizzen_meshgen::{SidecarMesh, identity};
use mizzen_translate::{Pipeline, envoy::node};
use mizzen_wire::json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Variables {
    pub(super) ambient: bool,
    pub(super) dual_stack: bool,
    /// Persistent sessions, and TLS on a Sidecar's ingress listeners.
    pub(super) extras: bool,
}

impl Variables {
    pub(super) fn by_name(self) -> [(&'static str, bool); 4] {
        [
            ("PILOT_ENABLE_AMBIENT", self.ambient),
            ("ISTIO_DUAL_STACK", self.dual_stack),
            ("PILOT_ENABLE_PERSISTENT_SESSION_FILTER", self.extras),
            ("ENABLE_TLS_ON_SIDECAR_INGRESS", self.extras),
        ]
    }

    fn settings(self) -> Settings {
        Settings {
            ambient: self.ambient,
            dual_stack: self.dual_stack,
            persistent_sessions: self.extras,
            sidecar_ingress_tls: self.extras,
            derives_endpoints: false,
            ..Settings::default()
        }
    }
}

pub(super) struct Case {
    pub(super) name: String,
    pub(super) variables: Variables,
    pub(super) mesh: SidecarMesh,
    /// For each time that istiod was asked, what it sent each proxy.
    pub(super) answers: Vec<Vec<Dump>>,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) resources: usize,
    /// With the proxy's position.
    pub(super) unintended: Vec<(usize, Difference)>,
    pub(super) departures: BTreeSet<String>,
}

impl Case {
    pub(super) fn new(name: String, variables: Variables, mesh: SidecarMesh) -> Self {
        Self { name, variables, mesh, answers: Vec::new() }
    }

    /// A resource agrees if istiod sent it that way at least once.
    pub(super) fn judge(&self) -> Result<Verdict> {
        let (pipeline, mut verdict) = (self.evaluate()?, Verdict::default());
        let place =
            |difference: &Difference| (difference.type_url.clone(), difference.name.clone());
        for (position, id) in (0..self.mesh.proxies.len()).zip(0..) {
            let ours = dump(&pipeline, id)?;
            let mut standing = None::<Vec<Difference>>;
            for answer in &self.answers {
                let mut differences = compare(&ours, &answer[position]);
                mark_intended_for_envoy(
                    &pipeline,
                    id,
                    [&ours, &answer[position]],
                    &mut differences,
                );
                verdict.departures.extend(differences.iter().filter_map(|it| it.intended.clone()));
                differences.retain(|difference| difference.intended.is_none());
                if let Some(earlier) = standing {
                    let places = BTreeSet::from_iter(earlier.iter().map(place));
                    differences.retain(|difference| places.contains(&place(difference)));
                }
                standing = Some(differences);
            }
            verdict.resources += ours.resource_count();
            verdict.unintended.extend(standing.into_iter().flatten().map(|it| (position, it)));
        }
        Ok(verdict)
    }

    /// The same case, less the objects of Istio's kinds for which Mizzen departs from istiod.
    pub(super) fn without_departing_objects(&self) -> Result<Self> {
        let (pipeline, mut mesh) = (self.evaluate()?, self.mesh.clone());
        for diagnostic in pipeline.graph.diagnostics() {
            if let Subject::Object(ObjectRef { kind, key }) = &diagnostic.subject
                && diagnostic.departs
                && diagnostic.concerns(Proxies::Envoy)
                && kind.is_istio()
            {
                let departing = [kind.info().name, &key.namespace, &key.name];
                mesh.objects.retain(|object| identity(object) != departing);
            }
        }
        Ok(Self::new(format!("{}-plain", self.name), self.variables, mesh))
    }

    fn evaluate(&self) -> Result<Pipeline> {
        let settings = self.variables.settings();
        let records = self.mesh.objects.iter().filter_map(|object| {
            let (group, _) = object["apiVersion"].as_str()?.split_once('/').unwrap_or_default();
            let kind = Kind::find(group, object["kind"].as_str()?)?;
            Some(Update::Changed(Record::from_value(&settings.installation, kind, object)))
        });
        let mut proxies = Vec::new();
        for (proxy, number) in self.mesh.proxies.iter().zip(0..) {
            proxies.push((number, Some(Arc::new(node::claims(&json::parse(proxy)?)?))));
        }
        let mut pipeline = Pipeline::new(&settings);
        pipeline.apply_with_proxies(records, proxies);
        let fault = pipeline.graph.diagnostics().find(|it| it.message.contains("internal fault"));
        ensure!(fault.is_none(), "{}: {fault:?}", self.name);
        Ok(pipeline)
    }

    /// `mizzen render -f objects.json --node 0.node.json` gives Mizzen's side of a saved case.
    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let write = |name: &str, value: Value| fs::write(folder.join(name), value.to_string());
        write("variables.json", json!(self.variables))?;
        write(
            "objects.json",
            json!({"apiVersion": "v1", "kind": "List", "items": self.mesh.objects}),
        )?;
        for (position, proxy) in self.mesh.proxies.iter().enumerate() {
            write(&format!("{position}.node.json"), proxy.clone())?;
        }
        let mut answers = Vec::from_iter(&self.answers);
        answers.dedup();
        let plain = answers.iter().map(|answer| Vec::from_iter(answer.iter().map(|dump| &dump.0)));
        Ok(fs::write(folder.join("answers.json"), serde_json::to_vec(&Vec::from_iter(plain))?)?)
    }

    pub(super) fn load(folder: &Path) -> Result<Self> {
        let read = |name: &str| fs::read_to_string(folder.join(name));
        let mut list: Value = serde_json::from_str(&read("objects.json")?)?;
        let nodes = (0..).map_while(|position| read(&format!("{position}.node.json")).ok());
        let answers: Vec<Vec<BTreeMap<_, _>>> = serde_json::from_str(&read("answers.json")?)?;
        Ok(Self {
            name: folder.file_name().context("a case has a name")?.display().to_string(),
            variables: serde_json::from_str(&read("variables.json")?)?,
            mesh: SidecarMesh {
                objects: serde_json::from_value(list["items"].take())?,
                proxies: nodes.map(|node| serde_json::from_str(&node)).collect::<Result<_, _>>()?,
            },
            answers: answers.into_iter().map(|all| all.into_iter().map(Dump).collect()).collect(),
        })
    }
}

fn dump(pipeline: &Pipeline, proxy: ProxyId) -> Result<Dump> {
    let mut dump = Dump::default();
    for (type_url, resources) in pipeline.envoy.sent(&pipeline.graph.view(), proxy) {
        let named = dump.0.entry(type_url.to_owned()).or_default();
        for resource in resources {
            named.insert(
                resource.name().to_string(),
                json::from_encoded(type_url, &resource.body())?,
            );
        }
    }
    Ok(dump)
}
