//! How Gateway API's objects name others, and the grants that let them cross namespaces.

use mizzen_collections::{Shared, Text};
use serde::{Deserialize, Serialize};

use super::{Filter, GROUP};
use crate::record::Shape;
use crate::{Kind, Metadata, ObjectKey, ObjectRef};

/// What a route or a ListenerSet attaches to, or a policy targets. Empty text is unset.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParentRef {
    pub group: Text,
    pub kind: Text,
    pub name: Text,
    #[serde(skip_serializing_if = "is_unset")]
    pub namespace: Text,
    #[serde(skip_serializing_if = "is_unset")]
    pub section_name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

impl Default for ParentRef {
    fn default() -> Self {
        let (name, namespace, section_name) = Default::default();
        let (group, kind) = (GROUP.into(), "Gateway".into());
        Self { group, kind, name, namespace, section_name, port: None }
    }
}

impl ParentRef {
    /// What it names when it is written in `near`, if that is of a kind that Mizzen reads.
    pub fn object(&self, near: &ObjectKey) -> Option<ObjectRef> {
        let kind = Kind::find(&self.group, &self.kind)?;
        Some(ObjectRef { kind, key: key(near, &self.namespace, &self.name) })
    }

    /// The same with its namespace spelled out.
    pub fn within(&self, namespace: &Text) -> Self {
        let namespace = if self.namespace.is_empty() { namespace } else { &self.namespace };
        Self { namespace: namespace.clone(), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct BackendRef {
    pub group: Text,
    pub kind: Text,
    pub name: Text,
    pub namespace: Text,
    pub port: Option<u16>,
    pub weight: i32,
    pub filters: Option<Shared<Vec<Filter>>>,
}

impl Default for BackendRef {
    fn default() -> Self {
        let (group, name, namespace) = Default::default();
        let kind = "Service".into();
        Self { group, kind, name, namespace, port: None, weight: 1, filters: None }
    }
}

impl BackendRef {
    pub fn key(&self, near: &ObjectKey) -> ObjectKey {
        key(near, &self.namespace, &self.name)
    }

    /// Whether its name is a host of the mesh, and not that of an object.
    pub fn is_hostname(&self) -> bool {
        self.kind == "Hostname" && self.group == Kind::ServiceEntry.info().group
    }
}

/// Names a Secret or a ConfigMap.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct CertificateRef {
    pub group: Text,
    pub kind: Text,
    pub name: Text,
    pub namespace: Text,
}

impl Default for CertificateRef {
    fn default() -> Self {
        let (group, name, namespace) = Default::default();
        Self { group, kind: "Secret".into(), name, namespace }
    }
}

impl CertificateRef {
    pub fn key(&self, near: &ObjectKey) -> ObjectKey {
        key(near, &self.namespace, &self.name)
    }

    /// Whether it names one of Kubernetes' core kind of this name.
    pub fn is(&self, kind: &str) -> bool {
        self.group.is_empty() && self.kind == kind
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ReferenceGrant {
    pub metadata: Metadata,
    spec: GrantSpec,
}

impl Shape for ReferenceGrant {}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct GrantSpec {
    from: Vec<Grantee>,
    to: Vec<Granted>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Grantee {
    group: Text,
    kind: Text,
    namespace: Text,
}

/// Unknown fields are refused, since a mistyped `name` would grant every object.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Granted {
    #[serde(default)]
    group: Text,
    kind: Text,
    name: Option<Text>,
}

impl ReferenceGrant {
    /// The kinds and namespaces of the objects that may refer.
    pub fn grantees(&self) -> impl Iterator<Item = (Kind, &Text)> {
        let known = self.spec.from.iter().map(|from| (Kind::find(&from.group, &from.kind), from));
        known.filter_map(|(kind, from)| Some((kind?, &from.namespace)))
    }

    /// Whether they may refer to this object of one of Kubernetes' core kinds.
    pub fn covers(&self, kind: &str, name: &Text) -> bool {
        self.spec.to.iter().any(|to| {
            to.group.is_empty() && to.kind == kind && to.name.as_ref().is_none_or(|it| it == name)
        })
    }
}

fn key(near: &ObjectKey, namespace: &Text, name: &Text) -> ObjectKey {
    let namespace = if namespace.is_empty() { &near.namespace } else { namespace };
    ObjectKey { namespace: namespace.clone(), ..near.sibling(name) }
}

fn is_unset(text: &Text) -> bool {
    text.is_empty()
}
