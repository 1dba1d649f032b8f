//! Which objects belong to this control plane.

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
}

impl Default for Installation {
    fn default() -> Self {
        Self { cluster: "Kubernetes".into(), namespace: "istio-system".into(), revision: None }
    }
}

impl Installation {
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

    pub(crate) fn admits(&self, object: &ObjectRef, labels: &Labels) -> bool {
        if object.kind == Kind::MeshConfig {
            return object.key == self.mesh_config_key();
        }
        match (&self.revision, labels.get(label::REVISION)) {
            (Some(own), Some(theirs)) if object.kind.is_istio() => own == theirs,
            _ => true,
        }
    }
}
