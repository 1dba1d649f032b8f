//! The nodes, namespaces and ProxyConfig objects that bear on a pod's sidecar.

mod site;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use mizzen_api::names::annotation::PROXY_CONFIG;
use mizzen_api::networking::ProxyConfig;
use mizzen_api::security::PolicySelector;
use mizzen_api::{Kind, Object, ObjectRef, Record, Update};
use mizzen_collections::Text;

use self::site::Site;
use crate::error::Result;
use crate::mesh_settings::MeshSettings;
use crate::pod::Pod;
use crate::proxy_settings::ProxySettings;

const KINDS: [Kind; 3] = [Kind::Node, Kind::Namespace, Kind::ProxyConfig];

/// A change or a list, in the same terms.
pub(crate) struct Report<'a> {
    cluster: &'a Text,
    pub(crate) kind: Kind,
    pub(crate) records: &'a [Record],
    pub(crate) is_whole: bool,
}

impl<'a> Report<'a> {
    pub(crate) fn of(update: &'a Update) -> Option<Self> {
        let (cluster, kind, records, is_whole) = match update {
            Update::Changed(record) => {
                (&record.name.key.cluster, record.name.kind, std::slice::from_ref(record), false)
            }
            Update::Listed { cluster, kind, records } => (cluster, *kind, &records[..], true),
            _ => return None,
        };
        Some(Self { cluster, kind, records, is_whole })
    }
}

pub(crate) struct Surroundings {
    /// The config cluster.
    pub(crate) local: Site,
    pub(crate) remote: HashMap<Text, Site>,
    /// By namespace, then name. Those of the config cluster apply in every cluster.
    proxy_configs: HashMap<Text, BTreeMap<Text, Arc<ProxyConfig>>>,
}

impl Surroundings {
    pub(crate) fn new() -> Self {
        Self { local: Site::without_nodes(), remote: HashMap::new(), proxy_configs: HashMap::new() }
    }

    pub(crate) fn are_changed_by(update: &Update) -> bool {
        match update {
            Update::Remote(inner) => Self::are_changed_by(inner),
            Update::Cluster { is_member, .. } => !is_member,
            _ => Report::of(update).is_some_and(|report| KINDS.contains(&report.kind)),
        }
    }

    pub(crate) fn apply(&mut self, update: &Update) {
        let (update, is_remote) = match update {
            Update::Cluster { id, is_member: false } => return drop(self.remote.remove(id)),
            Update::Remote(inner) => (&**inner, true),
            _ => (update, false),
        };
        let Some(Report { cluster, kind, records, is_whole }) = Report::of(update) else { return };
        let site = match (kind, is_remote) {
            (Kind::ProxyConfig, true) => return,
            (Kind::ProxyConfig, false) => return self.set_proxy_configs(records, is_whole),
            (_, true) => self.remote.entry(cluster.clone()).or_default(),
            (_, false) => &mut self.local,
        };
        if is_whole {
            site.clear(kind);
        }
        records.iter().for_each(|record| site.set(record));
    }

    fn set_proxy_configs(&mut self, records: &[Record], is_whole: bool) {
        if is_whole {
            self.proxy_configs.clear();
        }
        for Record { name: ObjectRef { key, .. }, object, .. } in records {
            let others = self.proxy_configs.entry(key.namespace.clone()).or_default();
            match object {
                Some(Object::ProxyConfig(it)) => drop(others.insert(key.name.clone(), it.clone())),
                _ => drop(others.remove(&key.name)),
            }
            if others.is_empty() {
                self.proxy_configs.remove(&key.namespace);
            }
        }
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
            || self.local.namespaces.get(namespace).is_some_and(|object| {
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
