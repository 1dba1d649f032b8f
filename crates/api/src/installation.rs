//! Which objects belong to this control plane.

use std::path::PathBuf;

use mizzen_collections::{Labels, Text, text};

use crate::names::label;
use crate::{Kind, ObjectKey, ObjectRef};

#[derive(Clone, Debug)]
pub struct Installation {
    pub cluster: Text,
    /// Where the control plane runs. Its mesh config is there.
    pub namespace: Text,
    /// With none, config of every revision is taken.
    pub revision: Option<Text>,
    /// A second ConfigMap of mesh config, which this control plane's own overrides.
    pub shared_mesh_config: Option<Text>,
    /// A file that takes the place of its own ConfigMap in a cluster.
    pub mesh_config_file: Option<PathBuf>,
}

impl Default for Installation {
    fn default() -> Self {
        Self {
            cluster: "Kubernetes".into(),
            namespace: "istio-system".into(),
            revision: None,
            shared_mesh_config: None,
            mesh_config_file: None,
        }
    }
}

impl Installation {
    /// What the objects of a remote cluster are read under.
    pub fn in_cluster(&self, id: &str) -> Self {
        let (cluster, namespace) = (id.into(), self.namespace.clone());
        Self { cluster, namespace, revision: self.revision.clone(), ..Self::default() }
    }

    /// Whether the object is in the cluster that holds the mesh's config.
    pub fn is_local(&self, key: &ObjectKey) -> bool {
        key.cluster == self.cluster
    }

    /// `base`, with the revision appended unless it is the default one.
    pub fn revisioned(&self, base: &str) -> Text {
        match &self.revision {
            Some(revision) if *revision != "default" => text!("{base}-{revision}"),
            _ => base.into(),
        }
    }

    pub fn key(&self, namespace: Text, name: Text) -> ObjectKey {
        ObjectKey { cluster: self.cluster.clone(), namespace, name }
    }

    pub fn mesh_config_key(&self) -> ObjectKey {
        self.key(self.namespace.clone(), self.revisioned("istio"))
    }

    pub fn shared_mesh_config_key(&self) -> Option<ObjectKey> {
        let key = self.key(self.namespace.clone(), self.shared_mesh_config.clone()?);
        (key != self.mesh_config_key()).then_some(key)
    }

    pub fn injector_config_key(&self) -> ObjectKey {
        self.key(self.namespace.clone(), self.revisioned("istio-sidecar-injector"))
    }

    pub(crate) fn admits(&self, object: &ObjectRef, labels: &Labels) -> bool {
        if object.kind == Kind::InjectorConfig {
            return object.key == self.injector_config_key();
        }
        if object.kind == Kind::MeshConfig {
            return object.key == self.mesh_config_key()
                || self.shared_mesh_config_key().as_ref() == Some(&object.key);
        }
        // A Gateway that moves to another revision must go on working while its pods do.
        let is_shared = matches!(object.kind, Kind::Gateway | Kind::GatewayClass);
        let has_revision = object.kind.is_istio() || (object.kind.is_gateway_api() && !is_shared);
        !has_revision || self.takes_revision(labels.get(label::REVISION).map(Text::as_str))
    }

    /// Whether config with this value of the label `istio.io/rev` is ours.
    pub fn takes_revision(&self, labelled: Option<&str>) -> bool {
        self.revision.as_deref().zip(labelled).is_none_or(|(own, theirs)| own == theirs)
    }
}
