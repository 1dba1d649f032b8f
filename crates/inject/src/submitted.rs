//! A pod as it is read from a review.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::error::Result;
use crate::pod::{Pod, object};

/// It leaves out `managedFields`, which is often most of a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Submitted {
    metadata: Option<Metadata>,
    spec: Value,
}

impl Submitted {
    pub(crate) fn into_pod(self) -> Result<Pod> {
        let metadata = self.metadata.map_or(Value::Null, |metadata| metadata.0.into());
        Pod::new(object([("metadata", metadata), ("spec", self.spec)]))
    }
}

#[derive(Default)]
struct Metadata(Map<String, Value>);

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Metadata {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("metadata as a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "managedFields" => _ = map.next_value::<IgnoredAny>()?,
                _ => _ = self.0.insert(key, map.next_value()?),
            }
        }
        Ok(self)
    }
}
