//! A ConfigMap of patches for a Gateway's objects.

use std::sync::Arc;

use mizzen_api::gateway::{PATCH_KEYS, read_patch};
use serde_json::Value;

use super::Part;
use crate::error::{Error, Result};
use crate::merge::merge;
use crate::pod::{entries, fields, text};

#[derive(PartialEq)]
pub struct Parameters {
    /// The ConfigMap's namespace and name.
    source: Box<str>,
    /// Or the first key that names no part. Nothing else is kept of a ConfigMap with another use.
    patches: std::result::Result<Vec<(Part, Box<str>)>, Box<str>>,
}

impl Parameters {
    pub fn read(namespace: &str, name: &str, data: &Value) -> Self {
        let patch = |(key, patch): (&String, &Value)| {
            let part = Part::ALL.into_iter().find(|part| key_of(*part) == key);
            part.map(|part| (part, text(patch).into())).ok_or_else(|| key.as_str().into())
        };
        let patches = entries(data).map(patch).collect();
        Self { source: format!("{namespace}/{name}").into(), patches }
    }

    fn fault(&self, key: &str, message: impl ToString) -> Error {
        Error::field(format!("ConfigMap {}: data.{key}", self.source), message)
    }
}

fn key_of(part: Part) -> &'static str {
    PATCH_KEYS[part as usize]
}

/// Gives nothing for an optional part that no patch asks for.
pub(super) fn apply(
    all: &[Arc<Parameters>],
    part: Part,
    mut object: Value,
) -> Result<Option<Value>> {
    let mut is_wanted = !matches!(part, Part::Autoscaler | Part::DisruptionBudget);
    let before = identity(&object);
    for parameters in all {
        let patches = parameters.patches.as_ref().map_err(|key| {
            parameters.fault(key, format!("expected one of {}", PATCH_KEYS.join(", ")))
        })?;
        let Some((_, written)) = patches.iter().find(|(own, _)| *own == part) else { continue };
        is_wanted = true;
        let fault = |message: &str| parameters.fault(key_of(part), message);
        let Some(patch) = read_patch(written).map_err(|it| fault(&it))? else { continue };
        // Kubernetes replaces this one map, and merges all others.
        if part == Part::DisruptionBudget && patch["spec"]["selector"].is_object() {
            object.pointer_mut("/spec/selector").map(Value::take);
        }
        merge(&mut object, patch).map_err(|message| fault(&message))?;
        if identity(&object) != before {
            return Err(fault(
                "of the kind and the metadata, only labels and annotations may change",
            ));
        }
    }
    Ok(is_wanted.then_some(object))
}

/// What says which object this is, and whose.
fn identity(object: &Value) -> [Value; 3] {
    let mut metadata = object["metadata"].clone();
    fields(&mut metadata).retain(|key, _| key != "labels" && key != "annotations");
    [object["apiVersion"].clone(), object["kind"].clone(), metadata]
}
