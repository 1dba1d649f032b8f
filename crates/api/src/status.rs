//! The status conditions that the control plane reports on objects.

use mizzen_collections::{Shared, Text};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::Kind;
use crate::gateway::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub enum ConditionType {
    #[serde(rename = "istio.io/WaypointBound")]
    WaypointBound,
    #[serde(rename = "istio.io/WaypointMissing")]
    WaypointMissing,
    ZtunnelAccepted,
    WaypointAccepted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub r#type: ConditionType,
    pub holds: bool,
    pub reason: Text,
    pub message: Text,
    /// Zero if it names none.
    pub observed_generation: i64,
}

impl Condition {
    /// Gives nothing for a condition that is some other controller's.
    pub fn from_value(stored: &Value) -> Option<Self> {
        let text = |field: &str| Text::from(stored[field].as_str().unwrap_or_default());
        let generation = &stored["observedGeneration"];
        Some(Self {
            r#type: ConditionType::deserialize(&stored["type"]).ok()?,
            holds: stored["status"] == "True",
            reason: text("reason"),
            message: text("message"),
            // istiod writes it as a string.
            observed_generation: (generation.as_i64())
                .or_else(|| generation.as_str()?.parse().ok())
                .unwrap_or(0),
        })
    }

    /// Those of a stored list that are the control plane's, ordered by type.
    pub fn all_in(stored: &[Value]) -> Vec<Self> {
        let mut conditions = Vec::from_iter(stored.iter().filter_map(Self::from_value));
        conditions.sort_by_key(|condition| condition.r#type);
        conditions
    }
}

/// What decides whether an object's conditions are current. It is kept apart from the object, so
/// that writing a status reruns nothing that proxies depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StoredStatus {
    pub generation: i64,
    pub is_unreadable: bool,
    /// Ordered by type.
    pub conditions: Vec<Condition>,
    /// The whole status of one of Gateway API's kinds.
    pub report: Option<Shared<Report>>,
}

impl StoredStatus {
    /// Gives nothing where there is nothing to keep, as for most Services.
    pub(crate) fn read<'de>(
        kind: Kind,
        whole: impl Deserializer<'de>,
        is_unreadable: bool,
    ) -> Option<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Generation,
            status: Option<Conditions>,
        }

        #[derive(Deserialize)]
        struct Generation {
            generation: Option<i64>,
        }

        #[derive(Deserialize)]
        struct Conditions {
            conditions: Option<Vec<Value>>,
        }

        if kind.is_gateway_api() && kind != Kind::ReferenceGrant {
            let (generation, report) = Report::read(whole)?;
            return Some(Self { generation, report: Some(Shared::new(report)), ..Self::default() });
        }
        let is_policy = kind == Kind::AuthorizationPolicy;
        if !is_policy && !matches!(kind, Kind::Service | Kind::ServiceEntry | Kind::WorkloadEntry) {
            return None;
        }
        let Head { metadata, status } = Head::deserialize(whole).ok()?;
        let stored = status.and_then(|status| status.conditions).unwrap_or_default();
        let conditions = Condition::all_in(&stored);
        let generation = metadata.generation.unwrap_or(0);
        (is_policy || !conditions.is_empty()).then_some(Self {
            generation,
            is_unreadable,
            conditions,
            report: None,
        })
    }
}
