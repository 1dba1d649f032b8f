//! The ConfigMap of patches that a Gateway names for the objects that run it.

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::Value;

use crate::secret::Flaw;
use crate::{ObjectKey, yaml};

/// One for each kind of object, in the order that those are written in.
pub const PATCH_KEYS: [&str; 5] =
    ["serviceAccount", "deployment", "service", "horizontalPodAutoscaler", "podDisruptionBudget"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Infrastructure {
    pub parameters_ref: Option<ParametersRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ParametersRef {
    group: Text,
    kind: Text,
    name: Text,
}

impl ParametersRef {
    /// Absent if it names another kind.
    pub fn config_map(&self, gateway: &ObjectKey) -> Option<ObjectKey> {
        (self.group.is_empty() && self.kind == "ConfigMap").then(|| gateway.sibling(&self.name))
    }
}

/// Gives nothing for a blank one.
pub fn read_patch(written: &str) -> Result<Option<Value>, String> {
    match yaml::parse_keeping_nulls(written).map_err(|error| error.to_string())? {
        Value::Null => Ok(None),
        patch @ Value::Object(_) => Ok(Some(patch)),
        _ => Err("expected a map".into()),
    }
}

/// Whether a ConfigMap's `data` can serve as parameters.
pub(crate) fn check_patches(data: &Value) -> Result<(), Flaw> {
    let Some(entries) = data.as_object() else { return Ok(()) };
    if !entries.keys().all(|key| PATCH_KEYS.contains(&key.as_str())) {
        return Err(Flaw::Malformed("one of its keys names no object that a Gateway gets"));
    }
    let is_patch = |written: &Value| read_patch(written.as_str().unwrap_or_default()).is_ok();
    match entries.values().all(is_patch) {
        true => Ok(()),
        false => Err(Flaw::Malformed("one of its patches is not a map in YAML")),
    }
}
