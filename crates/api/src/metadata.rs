//! What names an object, and the part of its metadata that is kept.

use std::fmt;

use jiff::Timestamp;
use mizzen_collections::{Labels, Text};
use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::Kind;

/// Names an object among those of its kind. The namespace is empty for kinds that have none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub cluster: Text,
    pub namespace: Text,
    pub name: Text,
}

impl ObjectKey {
    /// The key of another object in the same namespace.
    pub fn sibling(&self, name: &Text) -> Self {
        Self { name: name.clone(), ..self.clone() }
    }

    /// The key of an object in the same cluster that has no namespace.
    pub fn cluster_wide(&self, name: &Text) -> Self {
        Self { cluster: self.cluster.clone(), namespace: Text::default(), name: name.clone() }
    }

    /// The key of the Namespace that this object is in.
    pub fn namespace_key(&self) -> Self {
        self.cluster_wide(&self.namespace)
    }

    pub fn of_kind(&self, kind: Kind) -> ObjectRef {
        ObjectRef { kind, key: self.clone() }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(formatter, "{}/", self.namespace)?;
        }
        formatter.write_str(&self.name)
    }
}

/// Names an object among all objects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectRef {
    pub kind: Kind,
    pub key: ObjectKey,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.info().name, self.key)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "Uid: Default + Deserialize<'de>")]
pub struct Metadata<Uid = Text> {
    pub name: Text,
    pub namespace: Text,
    pub uid: Uid,
    pub labels: Labels,
    /// Only Istio's, an Ingress's class and OpenShift's ranges of IDs. Others can be large, and change without meaning anything here.
    #[serde(deserialize_with = "istio_annotations")]
    pub annotations: Labels,
    pub creation_timestamp: Option<Timestamp>,
    /// Zero for a kind that has none. At this size it fits in what would be padding.
    #[serde(deserialize_with = "or_default")]
    pub generation: u32,
    #[serde(rename = "deletionTimestamp", deserialize_with = "is_present")]
    pub deleting: bool,
    #[serde(rename = "generateName", deserialize_with = "is_present")]
    pub name_is_generated: bool,
    #[serde(rename = "ownerReferences", deserialize_with = "controller")]
    pub controller: Option<Box<Owner>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: Text,
    pub name: Text,
    controller: bool,
}

/// Orders rivals: the oldest is least, then by name and namespace. An object that was never stored
/// has no creation time and counts as newest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Age {
    pub created: Timestamp,
    name: Text,
    namespace: Text,
}

impl Age {
    /// That of something generated which prevails over all that was ever stored.
    pub fn earliest(namespace: &Text, name: &Text) -> Self {
        Self { created: Timestamp::MIN, name: name.clone(), namespace: namespace.clone() }
    }

    /// That of something which is generated from this object under another name.
    pub fn renamed(&self, name: &Text) -> Self {
        Self { name: name.clone(), ..self.clone() }
    }
}

impl Metadata {
    pub fn age(&self) -> Age {
        let created = self.creation_timestamp.unwrap_or(Timestamp::MAX);
        Age { created, name: self.name.clone(), namespace: self.namespace.clone() }
    }
}

/// For the kinds that are many, and whose UIDs and owners nothing reads.
pub(crate) fn slim<'de, D: Deserializer<'de>>(whole: D) -> Result<Metadata, D::Error> {
    let read = Metadata::<IgnoredAny>::deserialize(whole)?;
    Ok(Metadata {
        name: read.name,
        namespace: read.namespace,
        uid: Text::default(),
        labels: read.labels,
        annotations: read.annotations,
        creation_timestamp: read.creation_timestamp,
        generation: read.generation,
        deleting: read.deleting,
        name_is_generated: read.name_is_generated,
        controller: None,
    })
}

/// For lists that the API server writes as `null` when they are empty.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(crate) fn is_present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Option::<IgnoredAny>::deserialize(deserializer).map(|value| value.is_some())
}

fn controller<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<Owner>>, D::Error> {
    let owners = Vec::<Owner>::deserialize(deserializer)?;
    Ok(owners.into_iter().find(|owner| owner.controller).map(Box::new))
}

fn istio_annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    struct Visitor;

    impl<'de> de::Visitor<'de> for Visitor {
        type Value = Labels;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a map of strings")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
            let mut kept = Vec::new();
            while let Some(key) = map.next_key::<String>()? {
                if key.contains("istio.io/")
                    || key == crate::kubernetes::Ingress::CLASS_ANNOTATION
                    || key.starts_with("openshift.io/sa.scc.")
                {
                    kept.push((key, map.next_value::<Text>()?));
                } else {
                    map.next_value::<IgnoredAny>()?;
                }
            }
            Ok(kept.into_iter().collect())
        }
    }

    deserializer.deserialize_map(Visitor)
}
