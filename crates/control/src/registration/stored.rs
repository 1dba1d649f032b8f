//! What is read of WorkloadEntries and WorkloadGroups.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use mizzen_api::names::{annotation, label};
use mizzen_api::{Installation, Kind};
use mizzen_collections::Text;
use serde_json::Value;

use crate::request::{resource, resource_of};
use crate::statuses::conditions;

pub(super) const HEALTHY: &str = "Healthy";
/// Says whose an entry is if its group's template names no account. istiod ignores it.
pub(super) const REGISTRANT: &str = "mizzen/registered-by";
const MOST_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Entry {
    /// Empty if it has none.
    pub(super) account: Text,
    pub(super) is_registered: bool,
    pub(super) is_checked: bool,
    /// False if it is another revision's, or is being deleted.
    pub(super) is_ours_to_clean: bool,
    pub(super) controller: Text,
    pub(super) connected: Option<Timestamp>,
    pub(super) disconnected: Option<Timestamp>,
    pub(super) health: Option<Health>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Health {
    pub(super) passes: bool,
    pub(super) message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Group {
    pub(super) account: Text,
    pub(super) network: Text,
    /// False if it is another revision's, or is being deleted.
    pub(super) is_open: bool,
}

impl Entry {
    pub(super) fn resource() -> ApiResource {
        resource_of(Kind::WorkloadEntry)
    }

    pub(super) fn of(object: &DynamicObject, installation: &Installation) -> Self {
        let note = |name| object.annotations().get(name).map_or("", String::as_str);
        let written = text(&object.data["spec"]["serviceAccount"]);
        let health = conditions(object).iter().find(|condition| condition["type"] == HEALTHY);
        Self {
            account: if written.is_empty() { note(REGISTRANT) } else { written }.into(),
            is_registered: !note(annotation::AUTO_REGISTRATION_GROUP).is_empty(),
            is_checked: object.annotations().contains_key(annotation::HEALTH_CHECKS),
            is_ours_to_clean: is_current(object, installation),
            controller: note(annotation::WORKLOAD_CONTROLLER).into(),
            connected: note(annotation::CONNECTED_AT).parse().ok(),
            disconnected: note(annotation::DISCONNECTED_AT).parse().ok(),
            health: health
                .map(|it| Health::new((it["status"] != "True").then(|| text(&it["message"])))),
        }
    }
}

impl Health {
    pub(super) fn new(failure: Option<&str>) -> Self {
        let message = failure.unwrap_or_default();
        let message = message[..message.floor_char_boundary(MOST_MESSAGE_BYTES)].into();
        Self { passes: failure.is_none(), message }
    }
}

impl Group {
    pub(super) fn resource() -> ApiResource {
        resource(Kind::WorkloadEntry.info().group, "WorkloadGroup")
    }

    pub(super) fn of(object: &DynamicObject, installation: &Installation) -> Self {
        let template = &object.data["spec"]["template"];
        Self {
            account: text(&template["serviceAccount"]).into(),
            network: text(&template["network"]).into(),
            is_open: is_current(object, installation),
        }
    }
}

fn is_current(object: &DynamicObject, installation: &Installation) -> bool {
    let revision = object.labels().get(label::REVISION).map(String::as_str);
    installation.takes_revision(revision) && object.metadata.deletion_timestamp.is_none()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
