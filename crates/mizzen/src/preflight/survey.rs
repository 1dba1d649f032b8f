//! Looking through objects of every kind for what Mizzen does not serve. Little is kept of each.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use mizzen_api::names::{annotation, label};
use mizzen_source::remotes;
use mizzen_translate::Pipeline;
use serde_json::Value;

use super::deployment::Istiod;
use super::{Report, kinds};

/// Each with its controller. istiod makes these classes itself, so they are not among the files.
const UNSERVED_CLASSES: [(&str, &str); 1] =
    [("istio-agentgateway", "istio.io/agentgateway-controller")];
const GATEWAY_LOSS: &str = "gateways of its class are not served";
const PLAINTEXT_LOSS: &str =
    "it uses the plaintext xDS port, which Mizzen opens only with --grpcAddr=:15010";

pub(super) struct Survey {
    pub(super) namespace: String,
    revision: String,
    /// Those of any namespace and revision.
    deployments: Vec<Value>,
    remote_secrets: Vec<Value>,
    sightings: Vec<Sighting>,
    controllers_by_class: BTreeMap<String, String>,
}

struct Sighting {
    subject: String,
    namespace: String,
    loss: &'static str,
    counts: Condition,
}

enum Condition {
    Discovered,
    PlaintextCloses,
    ClassIsUnserved(String),
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The pods of one controller are one subject.
pub(super) fn describe(object: &Value) -> String {
    let metadata = &object["metadata"];
    let name = match metadata["generateName"].as_str() {
        Some(start) => format!("{start}*"),
        None => text(&metadata["name"]).to_owned(),
    };
    match text(&metadata["namespace"]) {
        "" => format!("{} {name}", text(&object["kind"])),
        namespace => format!("{} {namespace}/{name}", text(&object["kind"])),
    }
}

impl Survey {
    pub(super) fn new(namespace: &str, revision: &str) -> Self {
        let (deployments, remote_secrets, sightings, controllers_by_class) = Default::default();
        let (namespace, revision) = (namespace.to_owned(), revision.to_owned());
        Self { namespace, revision, deployments, remote_secrets, sightings, controllers_by_class }
    }

    pub(super) fn visit(&mut self, object: &Value) {
        let group = text(&object["apiVersion"]).split_once('/').unwrap_or_default().0;
        let (kind, metadata, spec) = (text(&object["kind"]), &object["metadata"], &object["spec"]);
        match (group, kind) {
            ("apps", "Deployment") if metadata["labels"]["app"] == "istiod" => {
                self.deployments.push(object.clone())
            }
            ("", "Pod") => self.visit_pod(object, object),
            ("batch", "CronJob") => {
                self.visit_pod(object, &spec["jobTemplate"]["spec"]["template"])
            }
            ("apps" | "batch", _) => self.visit_pod(object, &spec["template"]),
            ("", "Secret")
                if metadata["labels"][remotes::LABEL] == "true" && self.is_here(object) =>
            {
                self.remote_secrets.push(object.clone())
            }
            // The injector's has the template of such clients, whether any pod uses it or not.
            ("", "ConfigMap") if !text(&metadata["name"]).starts_with("istio-sidecar-injector") => {
                if names_plaintext_port(&object["data"]) {
                    self.sight(object, PLAINTEXT_LOSS, Condition::PlaintextCloses);
                }
            }
            ("gateway.networking.k8s.io", "Gateway") => {
                let class = text(&spec["gatewayClassName"]).to_owned();
                self.sight(object, GATEWAY_LOSS, Condition::ClassIsUnserved(class))
            }
            ("gateway.networking.k8s.io", "GatewayClass") => {
                let (class, controller) = (text(&metadata["name"]), text(&spec["controllerName"]));
                self.controllers_by_class.insert(class.to_owned(), controller.to_owned());
            }
            _ => {
                let unread = kinds::unread().find(|it| (it.group, it.name) == (group, kind));
                if let Some(unread) = unread {
                    self.sight(object, unread.loss, Condition::Discovered);
                }
            }
        }
    }

    fn visit_pod(&mut self, object: &Value, pod: &Value) {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        if has_ended
            || metadata["labels"]["app"] == "istiod"
            || !self.is_own_revision(&metadata["annotations"])
        {
            return;
        }
        let templates = text(&metadata["annotations"][annotation::INJECTION_TEMPLATES]);
        let uses = |template| templates.split(',').any(|name| name.trim() == template);
        let containers = || items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
        let settings = containers().flat_map(|it| [&it["command"], &it["args"], &it["env"]]);
        let mut settings = settings.chain([&metadata["annotations"][annotation::PROXY_CONFIG]]);
        if uses("grpc-simple") || settings.any(names_plaintext_port) {
            self.sight(object, PLAINTEXT_LOSS, Condition::PlaintextCloses);
        }
    }

    fn is_own_revision(&self, names: &Value) -> bool {
        names[label::REVISION].as_str().is_none_or(|revision| revision == self.revision)
    }

    fn is_here(&self, object: &Value) -> bool {
        object["metadata"]["namespace"].as_str().is_none_or(|namespace| namespace == self.namespace)
    }

    fn sight(&mut self, object: &Value, loss: &'static str, counts: Condition) {
        let namespace = text(&object["metadata"]["namespace"]).to_owned();
        self.sightings.push(Sighting { subject: describe(object), namespace, loss, counts });
    }

    /// It is an error if there are only others, since the flags must then be wrong.
    pub(super) fn istiod(&self) -> Result<Option<&Value>> {
        let revision = |it: &Value| {
            it["metadata"]["labels"][label::REVISION].as_str().unwrap_or("default").to_owned()
        };
        let own =
            self.deployments.iter().rfind(|it| self.is_here(it) && revision(it) == self.revision);
        let others = self
            .deployments
            .iter()
            .map(|it| format!("{} is revision {}", describe(it), revision(it)));
        ensure!(
            own.is_some() || self.deployments.is_empty(),
            "{}; {}",
            self.absence(),
            Vec::from_iter(others).join(", ")
        );
        Ok(own)
    }

    pub(super) fn absence(&self) -> String {
        let Self { namespace, revision, .. } = self;
        format!(
            "there is no istiod Deployment for --namespace {namespace} and --revision {revision}"
        )
    }

    pub(super) fn conclude(
        &self,
        Pipeline { graph, mesh, .. }: &Pipeline,
        istiod: &Istiod,
        report: &mut Report,
    ) {
        let local = &istiod.settings.installation.cluster;
        let refusals = self.remote_secrets.iter().flat_map(|it| remotes::refusals(it, local));
        report.blockers.extend(refusals.map(|refusal| refusal.to_string()));
        let view = graph.view();
        // A namespace that is not among the files may well be part of the mesh.
        let is_discovered = |namespace: &str| {
            let key = istiod.settings.installation.key(Default::default(), namespace.into());
            view.get(mesh.objects.namespaces, &key).is_some()
                || view.get(mesh.inputs.namespaces.collection(), &key).is_none()
        };
        let is_unserved = |class: &String| match self.controllers_by_class.get(class) {
            Some(own) => UNSERVED_CLASSES.iter().any(|(_, controller)| controller == own),
            None => UNSERVED_CLASSES.iter().any(|(name, _)| name == class),
        };
        for Sighting { subject, namespace, loss, counts } in &self.sightings {
            let counts = match counts {
                Condition::Discovered => is_discovered(namespace),
                Condition::PlaintextCloses => !istiod.keeps_plaintext,
                Condition::ClassIsUnserved(class) => is_unserved(class) && is_discovered(namespace),
            };
            if counts {
                report.block(subject, loss);
            }
        }
    }
}

fn names_plaintext_port(value: &Value) -> bool {
    match value {
        Value::String(text) => text
            .split(":15010")
            .skip(1)
            .any(|rest| !rest.starts_with(|it: char| it.is_ascii_digit())),
        Value::Array(items) => items.iter().any(names_plaintext_port),
        Value::Object(fields) => fields.values().any(names_plaintext_port),
        _ => false,
    }
}
