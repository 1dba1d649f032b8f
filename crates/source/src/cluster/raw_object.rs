//! An object that kube's watcher can carry without knowing its kind or failing on its content.

use std::borrow::Cow;

use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Deserializing this only finds where the object ends, so one bad object cannot fail its list.
#[derive(Clone, Debug)]
pub(super) struct RawObject {
    pub(super) json: Box<RawValue>,
    /// Holds only the resource version, which is all that the watcher reads. Lists never ask.
    meta: std::sync::OnceLock<Box<ObjectMeta>>,
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { json: Deserialize::deserialize(deserializer)?, meta: Default::default() })
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: Versioned,
        }

        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            resource_version: Option<String>,
        }

        self.meta.get_or_init(|| {
            let Head { metadata } = serde_json::from_str(self.json.get()).unwrap_or_default();
            Box::new(ObjectMeta {
                resource_version: metadata.resource_version,
                ..ObjectMeta::default()
            })
        })
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.meta.get_mut().expect("it was just filled in")
    }
}
