//! What admission would do to a pod: whether a webhook is called, and what its injector decides.

use std::collections::HashMap;

use mizzen_api::names::label;
use mizzen_api::{Installation, Kind, Object, Record, Update, yaml};
use mizzen_collections::{Labels, Text};
use mizzen_inject::{Error, Injector, Options, Outcome};
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use serde_json::Value;

use crate::Survey;
use crate::survey::{Webhook, Workload, text};

pub(crate) const NAMESPACE_LABEL: &str = "istio-injection";

pub(crate) enum Prospect {
    /// With the sidecar's image, if the injector's settings are known.
    Injected(Option<String>),
    /// Its namespace is not among the objects, and it does not opt out.
    Unknown,
    LeftAlone,
    Refused(Error),
}

pub(crate) struct Admission<'a> {
    webhooks: Vec<&'a Webhook>,
    injectors: HashMap<&'a str, Injector>,
    /// For the revisions whose ConfigMap is not among the objects.
    fallback: Injector,
    pub(crate) injects_by_default: bool,
}

impl<'a> Admission<'a> {
    pub(crate) fn new(survey: &'a Survey, pipeline: &Pipeline, settings: &Settings) -> Self {
        let mut injects_by_default = false;
        let injectors = survey.injector_configs().map(|(revision, map)| {
            let values = yaml::parse(text(&map["data"]["values"])).unwrap_or_default();
            injects_by_default |=
                values["sidecarInjectorWebhook"]["enableNamespacesByDefault"] == true;
            (revision, injector(pipeline, settings, Some(map)))
        });
        let (injectors, fallback) = (injectors.collect(), injector(pipeline, settings, None));
        Self { webhooks: survey.webhooks().collect(), injectors, fallback, injects_by_default }
    }

    pub(crate) fn foresee(
        &self,
        workload: &Workload,
        namespace: &Text,
        labels: Option<&Labels>,
    ) -> Prospect {
        let revision = self.revision(labels.unwrap_or(&Labels::default()), &workload.labels);
        if revision.is_none() && labels.is_some() {
            return Prospect::LeftAlone;
        }
        let own = revision.as_ref().and_then(|revision| self.injectors.get(revision.as_str()));
        match own.unwrap_or(&self.fallback).foresee(workload.pod.clone(), namespace) {
            Ok(Outcome::Skipped(_)) => Prospect::LeftAlone,
            Ok(Outcome::Injected(_)) if revision.is_none() => Prospect::Unknown,
            Ok(Outcome::Injected(image)) => Prospect::Injected(own.map(|_| image)),
            Err(error) => Prospect::Refused(error),
        }
    }

    /// That of the webhook which is called. With none among the objects, the chart's are assumed.
    fn revision(&self, namespace: &Labels, pod: &Labels) -> Option<Text> {
        if !self.webhooks.is_empty() {
            let is_called =
                |it: &&&Webhook| it.namespaces.matches(namespace) && it.pods.matches(pod);
            return self.webhooks.iter().find(is_called).map(|webhook| webhook.revision.clone());
        }
        let named = namespace.get(label::REVISION).or(pod.get(label::REVISION)).cloned();
        let is_asked =
            self.injects_by_default || pod.get(label::INJECT).is_some_and(|it| it == "true");
        match namespace.get(NAMESPACE_LABEL) {
            Some(choice) => (choice == "enabled").then(|| "default".into()),
            None => named.or_else(|| is_asked.then(|| "default".into())),
        }
    }
}

/// Whichever revision `map` is of, it gets the mesh config that the graph has.
fn injector(pipeline: &Pipeline, settings: &Settings, map: Option<&Value>) -> Injector {
    let (view, objects) = (pipeline.graph.view(), pipeline.mesh.objects);
    let installation: &Installation = &settings.installation;
    let injector =
        Injector::new(Options { installation: installation.clone(), ..Options::default() });
    let give = |name, object| {
        injector.apply(&Update::Changed(Record { object: Some(object), ..Record::absent(name) }));
    };
    for (key, it) in view.all(pipeline.mesh.inputs.mesh_configs.collection()) {
        give(key.of_kind(Kind::MeshConfig), Object::MeshConfig(it.clone()));
    }
    for (key, it) in view.all(objects.namespaces) {
        give(key.of_kind(Kind::Namespace), Object::Namespace(it.clone()));
    }
    for (key, it) in view.all(objects.proxy_configs) {
        give(key.of_kind(Kind::ProxyConfig), Object::ProxyConfig(it.clone()));
    }
    if let Some(map) = map.and_then(|map| serde::Deserialize::deserialize(map).ok()) {
        let name = installation.injector_config_key().of_kind(Kind::InjectorConfig);
        give(name, Object::InjectorConfig(map));
    }
    injector
}
