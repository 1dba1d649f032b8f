//! The annotation that records what injection added to a pod.

use mizzen_api::names::annotation::INJECTION_STATUS;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::merge::merge;
use crate::pod::{CONTAINERS, INIT_CONTAINERS, Pod, items, object, text};

const LISTS: [&str; 4] = [INIT_CONTAINERS, CONTAINERS, "volumes", "imagePullSecrets"];

/// An empty list is written as null.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    init_containers: Option<Vec<String>>,
    containers: Option<Vec<String>>,
    volumes: Option<Vec<String>>,
    image_pull_secrets: Option<Vec<String>>,
    revision: String,
}

impl Status {
    /// Of a pod that has been injected.
    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        Some(serde_json::from_str(pod.annotation(INJECTION_STATUS)?).unwrap_or_default())
    }

    pub(crate) fn new(revision: &str) -> Self {
        Self { revision: revision.to_owned(), ..Self::default() }
    }

    pub(crate) fn containers(&self, list: &str) -> &[String] {
        let names = if list == CONTAINERS { &self.containers } else { &self.init_containers };
        names.as_deref().unwrap_or_default()
    }

    pub(crate) fn has_container(&self, list: &str, name: &str) -> bool {
        self.containers(list).iter().any(|listed| listed == name)
    }

    /// Takes in the names in a partial pod, in the order that merging gives them.
    pub(crate) fn add(&mut self, partial: &Value) -> Result<(), String> {
        let Self { init_containers, containers, volumes, image_pull_secrets, .. } = self;
        let recorded = [init_containers, containers, volumes, image_pull_secrets];
        for (list, recorded) in LISTS.into_iter().zip(recorded) {
            let mut added = Value::Null;
            let mut named = items(&partial["spec"][list]);
            if let Some(earlier) = recorded.take() {
                let outline = |names: Vec<Value>| object([(list, names.into())]);
                let entry = |name: Value| object([("name", name)]);
                let kept = |item: &Value| {
                    let fields = ["name", "$patch"].into_iter();
                    let fields =
                        fields.filter_map(|key| Some((key.into(), item.get(key)?.clone())));
                    Value::from(Map::from_iter(fields))
                };
                merge(
                    &mut added,
                    outline(earlier.into_iter().map(Into::into).map(entry).collect()),
                )?;
                merge(&mut added, outline(named.iter().map(kept).collect()))?;
                named = items(&added[list]);
            }
            let present = named.iter().filter(|item| item.get("$patch").is_none());
            let names = Vec::from_iter(present.map(|item| text(&item["name"]).to_owned()));
            *recorded = (!names.is_empty()).then_some(names);
        }
        Ok(())
    }

    pub(crate) fn write(&self, pod: &mut Pod) {
        let json = serde_json::to_string(self).expect("names can be written");
        pod.annotate(INJECTION_STATUS, json);
    }
}
