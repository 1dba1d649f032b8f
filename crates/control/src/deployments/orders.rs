//! Which Gateways to run, and all that goes into the objects of each.
//!
//! The graph keeps too little of a Gateway for this: any annotation is passed on, and a Go
//! template may read any field.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::ResourceExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher;
use mizzen_api::gateway::{Gateway, Listener, ListenerSet, ParametersRef, Role};
use mizzen_api::kubernetes::Namespace;
use mizzen_api::{Kind, ObjectKey};
use mizzen_inject::{Order, Parameters, Port};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Deployer, Scene};
use crate::mirror::{self, Mirror};
use crate::request::{resource, resource_of};
use crate::revisions::Ownership;

const DEFAULTS_LABEL: &str = "gateway.istio.io/defaults-for-class";
const VERSION_ANNOTATION: &str = "gateway.istio.io/controller-version";
/// That of every istiod since 1.18. A Gateway that asks for more is a later controller's.
const CONTROLLER_VERSION: i64 = 5;

/// While these stay equal, so do a Gateway's objects.
#[derive(PartialEq)]
pub(super) struct Inputs {
    pub(super) order: Result<Order, String>,
    namespace: Arc<Namespace>,
    settings_version: u64,
}

pub(super) struct Orders {
    deployer: Deployer,
    kubernetes_version: u32,
    ownership: Ownership,
    gateways: Mirror<Option<Watched>>,
    defaults: Mirror<Defaults>,
    /// Every ConfigMap, once some Gateway refers to one.
    parameters: Option<Mirror<Arc<Parameters>>>,
}

/// A Gateway that some control plane should run.
#[derive(PartialEq)]
struct Watched {
    metadata: ObjectMeta,
    whole: Arc<Value>,
    slim: Gateway,
}

#[derive(PartialEq)]
struct Defaults {
    class: String,
    created: Option<Time>,
    parameters: Arc<Parameters>,
}

impl Orders {
    pub(super) fn start(deployer: &Deployer, kubernetes_version: u32) -> Self {
        let Deployer { client, installation, discovered, .. } = deployer;
        let gateways = Api::all_with(client.clone(), &resource_of(Kind::Gateway));
        let maps = resource("", "ConfigMap");
        let maps = Api::namespaced_with(client.clone(), &installation.namespace, &maps);
        let labelled = watcher::Config::default().labels(DEFAULTS_LABEL);
        Self {
            deployer: deployer.clone(),
            kubernetes_version,
            ownership: Ownership::start(client, installation, discovered.clone()),
            gateways: Mirror::start(gateways, watcher::Config::default(), Watched::of),
            defaults: Mirror::start(maps, labelled, |map| Defaults {
                class: map.labels().get(DEFAULTS_LABEL).cloned().unwrap_or_default(),
                created: map.creation_timestamp(),
                parameters: parameters_in(map),
            }),
            parameters: None,
        }
    }

    /// Leaves a Gateway out until all that it depends on has been listed, since objects made from
    /// less would roll its pods.
    pub(super) fn current(&mut self) -> Vec<(ObjectKey, Inputs)> {
        let has_parameters = |gateways: &mirror::Objects<Option<Watched>>| {
            gateways.values().flatten().any(|gateway| gateway.reference().is_some())
        };
        if self.parameters.is_none() && self.gateways.peek(has_parameters) == Some(true) {
            let maps = Api::all_with(self.deployer.client.clone(), &resource("", "ConfigMap"));
            self.parameters = Some(Mirror::start(maps, watcher::Config::default(), parameters_in));
        }
        let scene = self.deployer.scene.borrow();
        let mut sets = BTreeMap::<ObjectKey, Vec<&ListenerSet>>::new();
        for (key, set) in &scene.listener_sets {
            if let Some(ObjectKey { namespace, name, .. }) = set.parent(key) {
                sets.entry(mirror::key(namespace, name)).or_default().push(set);
            }
        }
        sets.values_mut().for_each(|sets| sets.sort_by_key(|set| set.metadata.age()));
        let all = self.gateways.peek(|gateways| {
            Vec::from_iter(gateways.iter().filter_map(|(key, gateway)| {
                let sets = sets.get(key).map_or(&[][..], Vec::as_slice);
                Some((key.clone(), self.inputs(key, gateway.as_ref()?, sets, &scene)?))
            }))
        });
        all.unwrap_or_default()
    }

    pub(super) async fn changed(&mut self) {
        let parameters = async {
            match &mut self.parameters {
                Some(parameters) => parameters.changed().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = parameters => {}
            () = self.gateways.changed() => {}
            () = self.defaults.changed() => {}
            () = self.ownership.changed() => {}
            Ok(()) = self.deployer.scene.changed() => {}
        }
    }

    fn inputs(
        &self,
        key: &ObjectKey,
        gateway: &Watched,
        sets: &[&ListenerSet],
        scene: &Scene,
    ) -> Option<Inputs> {
        let (Watched { slim, .. }, classes) = (gateway, &self.deployer.classes);
        let class = &slim.spec.gateway_class_name;
        let role = classes.role_of_class(class, scene.classes.get(class).map(Arc::as_ref))?;
        if role == Role::Remote || !self.ownership.owns(&gateway.metadata) {
            return None;
        }
        let discovered = self.deployer.discovered.borrow();
        let admitted = sets.iter().filter(|set| {
            let name = &set.metadata.namespace;
            let namespace = discovered.get(name);
            namespace.is_some_and(|it| slim.admits_listeners_from(name, &it.metadata.labels))
        });
        let listeners =
            slim.spec.listeners.iter().chain(admitted.flat_map(|it| &it.spec.listeners));
        let ports = listeners.filter(|listener| listener.port != 0).map(port).collect();
        let order = self.parameters(key, gateway)?.map(|parameters| Order {
            gateway: gateway.whole.clone(),
            role,
            controller: classes.controller_of(role),
            name: slim.deployment_name(role),
            account: slim.service_account(role),
            ports,
            parameters,
            copies_metadata: self.deployer.copies_metadata,
            is_ambient: classes.waypoints,
            kubernetes_version: self.kubernetes_version,
        });
        let namespace = discovered.get(&key.namespace).filter(|it| !it.metadata.deleting)?.clone();
        Some(Inputs { order, namespace, settings_version: scene.settings_version })
    }

    fn parameters(
        &self,
        key: &ObjectKey,
        gateway: &Watched,
    ) -> Option<Result<Vec<Arc<Parameters>>, String>> {
        let class = gateway.slim.spec.gateway_class_name.as_str();
        let mut all = self.defaults.peek(|maps| {
            let own = maps.values().filter(|map| map.class == class);
            Vec::from_iter(own.min_by_key(|map| &map.created).map(|map| map.parameters.clone()))
        })?;
        let Some(reference) = gateway.reference() else { return Some(Ok(all)) };
        let fault = |message: &str| Err(format!("spec.infrastructure.parametersRef: {message}"));
        let Some(map) = reference.config_map(key) else {
            return Some(fault("expected a ConfigMap"));
        };
        let Some(own) = self.parameters.as_ref()?.peek(|maps| maps.get(&map).cloned())? else {
            return Some(fault(&format!("there is no ConfigMap {map}")));
        };
        all.push(own);
        Some(Ok(all))
    }
}

impl Watched {
    /// The graph reports one that cannot be read.
    fn of(object: DynamicObject) -> Option<Self> {
        let version = object.annotations().get(VERSION_ANNOTATION);
        let is_later = |text: &String| !text.parse().is_ok_and(|it: i64| it <= CONTROLLER_VERSION);
        if version.is_some_and(is_later) || object.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let ObjectMeta { name, namespace, uid, labels, annotations, .. } = object.metadata;
        let metadata =
            ObjectMeta { name, namespace, uid, labels, annotations, ..Default::default() };
        let whole = json!({ "metadata": metadata, "spec": object.data["spec"] });
        let slim = Gateway::deserialize(&whole).ok().filter(Gateway::is_managed)?;
        Some(Self { metadata, whole: whole.into(), slim })
    }

    fn reference(&self) -> Option<&ParametersRef> {
        self.slim.spec.infrastructure.parameters_ref.as_ref()
    }
}

fn port(listener: &Listener) -> Port {
    Port { name: listener.name.clone(), number: listener.port, protocol: listener.protocol.clone() }
}

fn parameters_in(map: DynamicObject) -> Arc<Parameters> {
    Parameters::read(&map.namespace().unwrap_or_default(), &map.name_any(), &map.data["data"])
        .into()
}
