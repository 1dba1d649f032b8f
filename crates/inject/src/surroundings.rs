//! The nodes, namespaces and ProxyConfig objects that bear on a pod's sidecar.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use mizzen_api::kubernetes::Namespace;
use mizzen_api::names::annotation::PROXY_CONFIG;
use mizzen_api::networking::ProxyConfig;
use mizzen_api::security::PolicySelector;
use mizzen_api::{Kind, Object, Record};
use mizzen_collections::Text;

use crate::error::Result;
use crate::mesh_settings::MeshSettings;
use crate::pod::Pod;
use crate::proxy_settings::ProxySettings;

/// The first release of Kubernetes in which native sidecars are stable.
const NATIVE_SINCE_MINOR: u32 = 33;
const OPENSHIFT_USERS: &str = "openshift.io/sa.scc.uid-range";
const OPENSHIFT_GROUPS: &str = "openshift.io/sa.scc.supplemental-groups";

#[derive(Default)]
pub(crate) struct Surroundings {
    new_nodes: HashSet<Text>,
    old_nodes: HashSet<Text>,
    namespaces: HashMap<Text, Arc<Namespace>>,
    /// By namespace, then name.
    proxy_configs: HashMap<Text, BTreeMap<Text, Arc<ProxyConfig>>>,
}

impl Surroundings {
    pub(crate) const KINDS: [Kind; 3] = [Kind::Node, Kind::Namespace, Kind::ProxyConfig];

    pub(crate) fn clear(&mut self, kind: Kind) {
        match kind {
            Kind::Node => (self.new_nodes, self.old_nodes) = Default::default(),
            Kind::Namespace => self.namespaces.clear(),
            _ => self.proxy_configs.clear(),
        }
    }

    pub(crate) fn set(&mut self, record: &Record) {
        let (namespace, name) = (&record.name.key.namespace, record.name.key.name.clone());
        if record.name.kind == Kind::Node {
            self.new_nodes.remove(&name);
            self.old_nodes.remove(&name);
        }
        match (record.name.kind, record.object.clone()) {
            (_, Some(Object::Node(node))) => {
                let is_new = node.kubelet_minor_version() >= Some(NATIVE_SINCE_MINOR);
                if is_new { &mut self.new_nodes } else { &mut self.old_nodes }.insert(name);
            }
            (_, Some(Object::Namespace(object))) => drop(self.namespaces.insert(name, object)),
            (_, Some(Object::ProxyConfig(object))) => {
                self.proxy_configs.entry(namespace.clone()).or_default().insert(name, object);
            }
            (Kind::Namespace, None) => drop(self.namespaces.remove(&name)),
            (Kind::ProxyConfig, None) => {
                let others = self.proxy_configs.entry(namespace.clone()).or_default();
                others.remove(&name);
                if others.is_empty() {
                    self.proxy_configs.remove(namespace);
                }
            }
            _ => {}
        }
    }

    /// A pod that is not on a known node may land on any.
    pub(crate) fn runs_native_sidecars(&self, node: &str) -> bool {
        self.old_nodes.is_empty() || self.new_nodes.contains(&Text::from(node))
    }

    /// The last user and the last group that OpenShift gave the namespace. Applications get the first.
    pub(crate) fn reserved_ids(&self, namespace: &Text) -> [Option<u32>; 2] {
        let annotations = self.namespaces.get(namespace).map(|object| &object.metadata.annotations);
        let range = |name| annotations?.get(name);
        let users = range(OPENSHIFT_USERS);
        [users, range(OPENSHIFT_GROUPS).or(users)].map(|ranges| last_id(ranges?.split(',').next()?))
    }

    /// The layers of a pod's proxy settings.
    pub(crate) fn proxy_configs(&self, pod: &Pod, namespace: &Text, mesh: &MeshSettings) -> Layers {
        let oldest = |namespace: &Text, fits: &dyn Fn(&ProxyConfig) -> bool| {
            let objects = self.proxy_configs.get(namespace)?.values();
            let found = objects.filter(|object| fits(object)).min_by_key(|it| it.metadata.age());
            found.filter(|_| self.is_in_mesh(namespace, mesh)).cloned()
        };
        let labels = std::cell::LazyCell::new(|| pod.labels());
        let is_default = |object: &ProxyConfig| object.spec.selector.is_none();
        let selects = |object: &ProxyConfig| {
            PolicySelector::labels(&object.spec.selector).is_some_and(|own| labels.includes(own))
        };
        Layers {
            defaults: [&mesh.config.root_namespace, namespace].map(|it| oldest(it, &is_default)),
            own: oldest(namespace, &selects),
        }
    }

    fn is_in_mesh(&self, namespace: &Text, mesh: &MeshSettings) -> bool {
        let selectors = &mesh.config.discovery_selectors;
        selectors.is_empty()
            || self.namespaces.get(namespace).is_some_and(|object| {
                selectors.iter().any(|selector| selector.0.matches(&object.metadata.labels))
            })
    }
}

pub(crate) struct Layers {
    /// The root namespace's, then that of the pod's.
    defaults: [Option<Arc<ProxyConfig>>; 2],
    own: Option<Arc<ProxyConfig>>,
}

impl Layers {
    pub(crate) fn over<'a>(
        &self,
        mesh: &'a ProxySettings,
        pod: &Pod,
    ) -> Result<Cow<'a, ProxySettings>> {
        let mut settings = Cow::Borrowed(mesh);
        for object in self.defaults.iter().flatten() {
            settings.to_mut().overlay_object(&object.spec);
        }
        if let Some(written) = pod.annotation(PROXY_CONFIG) {
            settings.to_mut().overlay_annotation(written)?;
        }
        if let Some(object) = &self.own {
            settings.to_mut().overlay_object(&object.spec);
        }
        Ok(settings)
    }
}

/// Of `FIRST/COUNT` or `FIRST-LAST`.
fn last_id(range: &str) -> Option<u32> {
    match range.split_once('/') {
        Some((first, count)) => {
            first.parse::<u32>().ok()?.checked_add(count.parse::<u32>().ok()?.checked_sub(1)?)
        }
        None => range.split_once('-')?.1.parse().ok(),
    }
}
