//! Starting the writers of Gateways' Deployments and classes, and passing them what the graph knows.

use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_api::Diagnostic;
use mizzen_api::gateway::{Gateway, GatewayClass, ListenerSet};
use mizzen_api::kubernetes::Namespace;
use mizzen_collections::{Commit, Text};
use mizzen_control::deployments::{Deployer, Scene};
use mizzen_control::gateway_classes;
use mizzen_control::leadership::Lock;
use mizzen_mesh::{ByObject, Inputs, Mesh};
use tokio::sync::watch;

use super::{Writers, set};
use crate::serve::tasks::spawn_endless;

#[derive(Clone)]
pub(super) struct Surroundings {
    inputs: Inputs,
    namespaces: ByObject<Namespace>,
    gateways: ByObject<Gateway>,
    classes: ByObject<GatewayClass>,
    listener_sets: ByObject<ListenerSet>,
    pub(super) discovered: watch::Sender<BTreeMap<Text, Arc<Namespace>>>,
    scene: watch::Sender<Scene>,
}

impl Surroundings {
    pub(super) fn new(Mesh { inputs, objects, .. }: &Mesh) -> Self {
        Self {
            inputs: *inputs,
            namespaces: objects.namespaces,
            gateways: objects.gateways,
            classes: objects.gateway_classes,
            listener_sets: objects.listener_sets,
            discovered: watch::Sender::default(),
            scene: watch::Sender::default(),
        }
    }

    pub(super) fn note(&self, commit: &Commit<'_, Diagnostic>) {
        for change in commit.changes(self.namespaces) {
            self.discovered.send_modify(|all| set(all, &change.key.name, change.new.cloned()));
        }
        for change in commit.changes(self.classes) {
            self.scene.send_modify(|scene| {
                set(&mut scene.classes, &change.key.name, change.new.cloned())
            });
        }
        for change in commit.changes(self.listener_sets) {
            self.scene.send_modify(|scene| {
                set(&mut scene.listener_sets, change.key, change.new.cloned())
            });
        }
        if commit.changes(self.gateways).next().is_some() {
            self.scene.send_if_modified(|it| !std::mem::replace(&mut it.has_had_gateways, true));
        }
        // The injector has taken these in already.
        let inputs = &self.inputs;
        if commit.changes(inputs.mesh_configs.collection()).next().is_some()
            || commit.changes(inputs.injector_configs.collection()).next().is_some()
            || commit.changes(inputs.proxy_configs.collection()).next().is_some()
        {
            self.scene.send_modify(|scene| scene.settings_version += 1);
        }
    }
}

impl Writers<'_> {
    pub(super) fn deploy_gateways(&mut self, around: &Surroundings) {
        let (client, classes) = (self.client, &self.settings.gateway_classes);
        if self.options.creates_gateway_classes {
            let keeping = gateway_classes::keep(client.clone(), classes.clone());
            spawn_endless(self.tasks, "creating GatewayClasses", keeping);
        }
        if !self.options.deploys_gateways {
            return;
        }
        let deployer = Deployer {
            client: client.clone(),
            installation: self.settings.installation.clone(),
            classes: classes.clone(),
            copies_metadata: self.options.copies_gateway_metadata,
            injector: self.injector.clone(),
            discovered: around.discovered.subscribe(),
            scene: around.scene.subscribe(),
        };
        self.lead(Lock::GatewayDeployments, move || deployer.clone().keep());
    }
}
