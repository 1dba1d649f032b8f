//! A pod as JSON, so that fields which we do not know pass through untouched.

use mizzen_api::yaml;
use mizzen_collections::Labels;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

pub(crate) const PROXY: &str = "istio-proxy";
pub(crate) const CAPTURE: &str = "istio-init";
pub(crate) const VALIDATION: &str = "istio-validation";

pub(crate) const CONTAINERS: &str = "containers";
pub(crate) const INIT_CONTAINERS: &str = "initContainers";
pub(crate) const CONTAINER_LISTS: [&str; 2] = [CONTAINERS, INIT_CONTAINERS];

/// Its `metadata` and `spec`.
#[derive(Clone)]
pub(crate) struct Pod(pub(crate) Value);

impl Pod {
    pub(crate) fn new(mut value: Value) -> Result<Self> {
        yaml::drop_nulls(&mut value);
        let pod = Self(value);
        pod.check().map(|()| pod)
    }

    /// Holds the parts that injection edits to their types.
    pub(crate) fn check(&self) -> Result<()> {
        let (metadata, spec) = (&self.0["metadata"], &self.0["spec"]);
        if !spec.is_object() {
            return Err(Error::field("spec", "expected a map"));
        }
        if !metadata.is_object() && !metadata.is_null() {
            return Err(Error::field("metadata", "expected a map"));
        }
        for field in ["labels", "annotations"] {
            let Some(map) = metadata.get(field) else { continue };
            let wrong =
                |key: &str, message| Error::field(format!("metadata.{field}{key}"), message);
            let entries = map.as_object().ok_or_else(|| wrong("", "expected a map"))?;
            if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string()) {
                return Err(wrong(&format!("[{key:.253}]"), "expected a string"));
            }
        }
        for list in CONTAINER_LISTS {
            let Some(containers) = spec.get(list) else { continue };
            let wrong = |rest: &str, message| Error::field(format!("spec.{list}{rest}"), message);
            let containers = containers.as_array().ok_or_else(|| wrong("", "expected a list"))?;
            if let Some(place) = containers.iter().position(|item| !item["name"].is_string()) {
                return Err(wrong(&format!("[{place}].name"), "expected a string"));
            }
        }
        Ok(())
    }

    pub(crate) fn metadata(&self) -> &Value {
        member(&self.0, "metadata")
    }

    pub(crate) fn spec(&self) -> &Value {
        member(&self.0, "spec")
    }

    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        member(member(self.metadata(), "annotations"), name).as_str()
    }

    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        member(member(self.metadata(), "labels"), name).as_str()
    }

    pub(crate) fn labels(&self) -> Labels {
        entries(&self.metadata()["labels"])
            .map(|(key, value)| (key.as_str(), text(value)))
            .collect()
    }

    pub(crate) fn annotations_mut(&mut self) -> &mut Map<String, Value> {
        fields(field(field(&mut self.0, "metadata"), "annotations"))
    }

    pub(crate) fn annotate(&mut self, name: &str, value: impl Into<String>) {
        self.annotations_mut().insert(name.to_owned(), Value::String(value.into()));
    }

    pub(crate) fn containers(&self, list: &str) -> &[Value] {
        items(member(self.spec(), list))
    }

    pub(crate) fn container(&self, list: &str, name: &str) -> Option<&Value> {
        self.containers(list).iter().find(|container| member(container, "name") == name)
    }

    /// Looks among the init containers too.
    pub(crate) fn any_container(&self, name: &str) -> Option<&Value> {
        CONTAINER_LISTS.into_iter().find_map(|list| self.container(list, name))
    }

    pub(crate) fn any_container_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.all_containers_mut().find(|container| member(container, "name") == name)
    }

    pub(crate) fn all_containers_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let spec = fields(field(&mut self.0, "spec")).iter_mut();
        let lists = spec.filter(|(key, _)| CONTAINER_LISTS.contains(&key.as_str()));
        lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
    }

    /// Makes the list if there is none.
    pub(crate) fn list_mut(&mut self, list: &str) -> &mut Vec<Value> {
        list_of(field(field(&mut self.0, "spec"), list))
    }

    pub(crate) fn take_container(&mut self, list: &str, name: &str) -> Option<Value> {
        let place =
            self.containers(list).iter().position(|container| member(container, "name") == name)?;
        Some(self.list_mut(list).remove(place))
    }
}

/// Unlike `json!`, this moves the values and does not copy them.
pub(crate) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let mut map = Map::new();
    for (key, value) in fields {
        map.insert(key.to_owned(), value);
    }
    map.into()
}

/// As indexing. A pod's maps are small, and their keys mostly differ in length, so a scan is faster.
fn member<'a>(value: &'a Value, key: &str) -> &'a Value {
    entries(value).find(|(name, _)| *name == key).map_or(&Value::Null, |(_, value)| value)
}

/// Empty for anything but a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything but a list.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Empty for anything but a map.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Puts a map in place of anything else.
pub(crate) fn fields(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it was just made a map")
}

/// Puts a list in place of anything else.
pub(crate) fn list_of(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = Value::Array(Vec::new());
    }
    value.as_array_mut().expect("it was just made a list")
}

/// As indexing, which panics on a value that is not a map.
pub(crate) fn field<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    fields(value).entry(key).or_insert(Value::Null)
}

pub(crate) fn variable(name: &str, value: impl Into<String>) -> Value {
    object([("name", name.into()), ("value", Value::String(value.into()))])
}
