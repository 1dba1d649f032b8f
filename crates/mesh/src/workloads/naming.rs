//! The names that telemetry knows a workload by.

use mizzen_api::Metadata;
use mizzen_api::kubernetes::owner_above;
use mizzen_api::names::{annotation, label};
use mizzen_collections::{Labels, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Application {
    /// Usually that of a Deployment.
    pub workload_name: Text,
    pub canonical_name: Text,
    pub canonical_revision: Text,
}

impl Application {
    pub fn new(workload_name: Text, labels: &Labels) -> Self {
        let first = |keys: [&str; 3]| keys.into_iter().find_map(|key| labels.get(key)).cloned();
        Self {
            canonical_name: first(label::CANONICAL_NAMES).unwrap_or_else(|| workload_name.clone()),
            canonical_revision: first(label::CANONICAL_REVISIONS)
                .unwrap_or_else(|| "latest".into()),
            workload_name,
        }
    }
}

pub(crate) fn of_workload_entry(metadata: &Metadata, labels: &Labels) -> Text {
    let group = metadata.annotations.get(annotation::AUTO_REGISTRATION_GROUP);
    group.or(labels.get(label::WORKLOAD_NAME)).unwrap_or(&metadata.name).clone()
}

pub fn of_pod(metadata: &Metadata) -> Text {
    let by_owner = || top_owner(metadata).filter(|name| !name.is_empty()).map(Text::from);
    metadata
        .labels
        .get(label::WORKLOAD_NAME)
        .cloned()
        .or_else(by_owner)
        .unwrap_or_else(|| metadata.name.clone())
}

fn top_owner(metadata: &Metadata) -> Option<&str> {
    let owner = metadata.controller.as_ref().filter(|_| metadata.name_is_generated)?;
    let label = |key: &str| metadata.labels.get(key).map(Text::as_str);
    Some(owner_above(&owner.kind, &owner.name, label).map_or(owner.name.as_str(), |(_, name)| name))
}
