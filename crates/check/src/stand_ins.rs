//! What controllers would make of manifests. With it the graph sees files as it would a running mesh.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use mizzen_api::gateway::Role;
use mizzen_api::kubernetes::ProxyRole;
use mizzen_api::names::{annotation, label};
use mizzen_api::{Kind, Object, ObjectKey, ObjectRef, Record, Update};
use mizzen_collections::{Labels, text};
use mizzen_mesh::{Context, Mesh, Settings};
use mizzen_translate::Pipeline;
use serde_json::{Value, json};

use crate::injection::{Admission, Prospect};
use crate::members::{Member, Members, Mode};
use crate::survey::Workload;
use crate::{Name, Survey};

/// The start of a range that is reserved, so that no real pod has one of these.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(240, 255, 0, 0);

/// Each with the object that it is made from, and the path there of a pod's fields.
pub(crate) type StandIns = HashMap<ObjectRef, (Name, Option<String>)>;

struct Maker<'a> {
    view: Context<'a>,
    mesh: &'a Mesh,
    settings: &'a Settings,
    members: Members,
    made: StandIns,
    updates: Vec<Update>,
}

pub(crate) fn populate(
    survey: &Survey,
    pipeline: &mut Pipeline,
    settings: &Settings,
    is_whole: bool,
) -> (Members, StandIns) {
    let admission = Admission::new(survey, pipeline, settings);
    let (members, made, updates) = Default::default();
    let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
    let mut maker = Maker { view, mesh, settings, members, made, updates };
    let prospects = Vec::from_iter(survey.workloads().map(|(name, workload)| {
        admission.foresee(workload, &name.namespace, maker.namespace_labels(name))
    }));
    // Pods come first, since a template that has some needs no stand-in.
    for wants_pods in [true, false] {
        for ((name, workload), prospect) in survey.workloads().zip(&prospects) {
            if workload.path.is_empty() == wants_pods {
                maker.add_workload(name, workload, prospect);
            }
        }
    }
    for (name, written) in survey.gateways().filter(|_| !is_whole) {
        maker.add_gateway(name, written);
    }
    let Maker { view, mut members, made, updates, .. } = maker;
    for (key, entry) in view.all(mesh.objects.workload_entries) {
        let name = Name::of(Kind::WorkloadEntry, key);
        members.add(Member { name, pod: None, labels: entry.labels(), mode: Mode::Sidecar });
    }
    drop(view);
    (members.prospects, members.injects_by_default) = (prospects, admission.injects_by_default);
    pipeline.apply(updates);
    (members, made)
}

impl<'a> Maker<'a> {
    fn key(&self, name: &Name) -> ObjectKey {
        self.settings.installation.key(name.namespace.clone(), name.name.clone())
    }

    fn namespace_labels(&self, name: &Name) -> Option<&'a Labels> {
        let namespaces = self.mesh.inputs.namespaces.collection();
        self.view.get(namespaces, &self.key(name).namespace_key()).map(|it| &it.metadata.labels)
    }

    fn add_workload(&mut self, name: &Name, workload: &Workload, prospect: &Prospect) {
        let (mut key, labels) = (self.key(name), workload.labels.clone());
        let is_template = !workload.path.is_empty();
        if is_template
            && self.members.selected(Some(&name.namespace), &labels).any(|it| it.name.kind == "Pod")
        {
            return;
        }
        let choice = labels
            .get(label::DATAPLANE_MODE)
            .or_else(|| self.namespace_labels(name)?.get(label::DATAPLANE_MODE));
        let is_ambient = workload.annotation(annotation::AMBIENT_REDIRECTION) == Some("enabled")
            || (choice.is_some_and(|it| it == "ambient")
                && workload.pod["spec"]["hostNetwork"] != true);
        let mut mode = match prospect {
            _ if workload.proxy.is_some()
                || workload.annotation(annotation::INJECTION_STATUS).is_some() =>
            {
                Mode::Sidecar
            }
            Prospect::Injected(_) if !workload.is_created => Mode::Sidecar,
            _ if is_ambient => Mode::Ambient,
            Prospect::Unknown if !workload.is_created => Mode::Sidecar,
            _ => Mode::Outside,
        };
        let role = if workload.is_created {
            self.view.get(self.mesh.objects.pods, &key).map(|pod| pod.proxy_role)
        } else {
            let mut pod = workload.pod.clone();
            if mode == Mode::Ambient {
                pod["metadata"]["annotations"][annotation::AMBIENT_REDIRECTION] = "enabled".into();
            }
            if is_template {
                key.name = text!("{}-{}", name.name, name.kind.to_lowercase());
                self.made
                    .insert(key.of_kind(Kind::Pod), (name.clone(), Some(workload.path.clone())));
            }
            self.run_pod(&key, pod)
        };
        let mut templates =
            workload.annotation(annotation::INJECTION_TEMPLATES).unwrap_or_default().split(',');
        if role == Some(ProxyRole::Waypoint) {
            mode = Mode::Waypoint;
        } else if role == Some(ProxyRole::Router) || templates.any(|it| it.trim() == "gateway") {
            mode = Mode::Router;
        }
        self.members.add(Member { name: name.clone(), pod: role.map(|_| key), labels, mode });
    }

    /// The pod, the Service and the address that a Gateway which is deployed for the user would get.
    fn add_gateway(&mut self, name: &Name, written: &Value) -> Option<()> {
        let (key, objects) = (self.key(name), self.mesh.objects);
        let gateway = self.view.get(objects.gateways, &key).filter(|it| it.is_managed())?;
        let class = &gateway.spec.gateway_class_name;
        let stored = self.view.get(objects.gateway_classes, &key.cluster_wide(class));
        let role = self.settings.gateway_classes.role_of_class(class, stored.map(|it| &**it))?;
        let (mode, word) = match role {
            Role::Gateway => (Mode::Router, "router"),
            Role::Waypoint | Role::EastWest => (Mode::Waypoint, "waypoint"),
            Role::Remote => return None,
        };
        let own = key.sibling(&gateway.deployment_name(role));
        let labels = Labels::from_iter([(label::GATEWAY_NAME, key.name.clone())]);
        let is_deployed = self.members.selected(Some(&key.namespace), &labels).next().is_some();
        if is_deployed || self.view.get(objects.services, &own).is_some() {
            return None;
        }
        let selector = json!({ label::GATEWAY_NAME: key.name });
        let container = json!({ "name": "istio-proxy", "args": ["proxy", word] });
        let spec = json!({ "serviceAccountName": gateway.service_account(role), "containers": [container] });
        self.run_pod(&own, json!({ "metadata": { "labels": selector }, "spec": spec }));
        let numbers =
            std::collections::BTreeSet::from_iter(gateway.spec.listeners.iter().map(|it| it.port));
        let ports = Value::from_iter(
            numbers.iter().map(|port| json!({ "name": format!("tcp-{port}"), "port": port })),
        );
        let address = self.address();
        let spec = json!({ "selector": selector, "ports": ports, "clusterIP": address });
        self.store(Kind::Service, &own, json!({ "spec": spec }));
        self.made.extend(
            [Kind::Pod, Kind::Service].map(|kind| (own.of_kind(kind), (name.clone(), None))),
        );
        if gateway.status.addresses.is_empty() {
            let mut written = written.clone();
            written["status"] = json!({ "addresses": [{ "type": "IPAddress", "value": address }] });
            self.store(Kind::Gateway, &key, written);
        }
        self.members.add(Member { name: name.clone(), pod: Some(own), labels, mode });
        Some(())
    }

    /// Gives nothing if the pod cannot be read.
    fn run_pod(&mut self, key: &ObjectKey, mut pod: Value) -> Option<ProxyRole> {
        pod["status"] = json!({ "podIP": self.address(), "conditions": [{ "type": "Ready", "status": "True" }] });
        if pod["spec"]["serviceAccountName"].is_null() {
            pod["spec"]["serviceAccountName"] = "default".into();
        }
        match self.store(Kind::Pod, key, pod) {
            Some(Object::Pod(pod)) => Some(pod.proxy_role),
            _ => None,
        }
    }

    fn address(&self) -> String {
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.updates.len() as u32).to_string()
    }

    fn store(&mut self, kind: Kind, key: &ObjectKey, mut object: Value) -> Option<Object> {
        object["metadata"]["name"] = key.name.as_str().into();
        object["metadata"]["namespace"] = key.namespace.as_str().into();
        let record = Record::from_value(&self.settings.installation, kind, &object);
        let stored = record.object.clone();
        self.updates.push(Update::Changed(record));
        stored
    }
}
