//! The statuses of Gateway API's kinds. With no times or generations in them, thousands of routes
//! share one.

use mizzen_collections::Text;
use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Classes, GatewayAddress, ParentRef, RouteKind};
use crate::Kind;
use crate::metadata::or_default;

/// The types of condition that are the control plane's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Topic {
    Accepted,
    Conflicted,
    PartiallyInvalid,
    Programmed,
    ResolvedRefs,
    ResolvedWaypoints,
}

impl Topic {
    /// Gives nothing for a type that is some other controller's.
    pub fn named(name: &str) -> Option<Self> {
        Self::deserialize(IntoDeserializer::<Error>::into_deserializer(name)).ok()
    }
}

/// One condition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Verdict {
    pub topic: Topic,
    pub holds: bool,
    pub reason: Text,
    pub message: Text,
    /// Whether it was stored for another generation than the object's.
    pub is_stale: bool,
}

impl Verdict {
    pub const NO_WAYPOINT_MISSING: &str = "no waypoint is missing";

    pub fn is_fault(&self) -> bool {
        self.holds == matches!(self.topic, Topic::Conflicted | Topic::PartiallyInvalid)
    }

    /// The words for "all is well" do not count, so taking over from istiod rewrites few statuses.
    fn is_met_by(&self, stored: &Self) -> bool {
        let has_news = self.has_news() || stored.has_news();
        (self.topic, self.holds, &self.reason) == (stored.topic, stored.holds, &stored.reason)
            && !stored.is_stale
            && (!has_news || self.message == stored.message)
    }

    /// Only its words tell of a missing waypoint. The second are istiod's for none.
    fn has_news(&self) -> bool {
        let all_is_well = [Self::NO_WAYPOINT_MISSING, "All waypoints resolved"];
        self.is_fault()
            || (self.topic == Topic::ResolvedWaypoints && !all_is_well.contains(&&*self.message))
    }
}

/// A status of any kind. Every list of verdicts is ordered by topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Report {
    pub verdicts: Vec<Verdict>,
    /// Of a route, or the ancestors of a policy.
    pub parents: Vec<ParentReport>,
    pub listeners: Vec<ListenerReport>,
    /// While there are none to report, a Gateway keeps those that it has.
    pub addresses: Vec<GatewayAddress>,
    pub attached_listener_sets: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ParentReport {
    pub parent: ParentRef,
    pub controller: Text,
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ListenerReport {
    pub name: Text,
    pub kinds: Vec<RouteKind>,
    pub attached_routes: usize,
    pub verdicts: Vec<Verdict>,
}

impl Report {
    /// Whether `stored` says all this, and nothing more in the control plane's name.
    pub fn is_met_by(&self, stored: &Self, kind: Kind, classes: &Classes) -> bool {
        let ours = stored.parents.iter().filter(|it| classes.writes_as(kind, &it.controller));
        let wanted = self.parents_beside(kind, stored.parents.len() - ours.clone().count());
        let has_parent = |wanted: &ParentReport| {
            ours.clone().any(|it| {
                (&it.parent, &it.controller) == (&wanted.parent, &wanted.controller)
                    && are_met(&wanted.verdicts, &it.verdicts)
            })
        };
        let is_listener_met = |(wanted, it): (&ListenerReport, &ListenerReport)| {
            (&wanted.name, &wanted.kinds, wanted.attached_routes)
                == (&it.name, &it.kinds, it.attached_routes)
                && are_met(&wanted.verdicts, &it.verdicts)
        };
        are_met(&self.verdicts, &stored.verdicts)
            && wanted.len() == ours.clone().count()
            && wanted.iter().all(has_parent)
            && self.listeners.len() == stored.listeners.len()
            && self.listeners.iter().zip(&stored.listeners).all(is_listener_met)
            && (self.addresses.is_empty() || self.addresses == stored.addresses)
            && self.attached_listener_sets == stored.attached_listener_sets
    }

    /// As many of its parents as the API server takes beside that many of other controllers'.
    pub fn parents_beside(&self, kind: Kind, foreign: usize) -> &[ParentReport] {
        let limit: usize = if kind == Kind::BackendTlsPolicy { 16 } else { 32 };
        &self.parents[..self.parents.len().min(limit.saturating_sub(foreign))]
    }

    /// The generation and the status of a whole object.
    pub fn read<'de>(whole: impl Deserializer<'de>) -> Option<(i64, Self)> {
        let Head { metadata: Generation { generation }, status } = Head::deserialize(whole).ok()?;
        let verdicts = |conditions| verdicts(conditions, generation);
        let parents = status.parents.into_iter().map(|it| ParentReport {
            parent: it.parent_ref,
            controller: it.controller_name,
            verdicts: verdicts(it.conditions),
        });
        let listeners = status.listeners.into_iter().map(|it| ListenerReport {
            name: it.name,
            kinds: it.supported_kinds,
            attached_routes: it.attached_routes,
            verdicts: verdicts(it.conditions),
        });
        let report = Self {
            parents: parents.collect(),
            listeners: listeners.collect(),
            verdicts: verdicts(status.conditions),
            addresses: status.addresses,
            attached_listener_sets: status.attached_listener_sets,
        };
        Some((generation, report))
    }
}

fn are_met(wanted: &[Verdict], stored: &[Verdict]) -> bool {
    wanted.len() == stored.len() && wanted.iter().zip(stored).all(|(own, it)| own.is_met_by(it))
}

fn verdicts(conditions: Vec<Condition>, generation: i64) -> Vec<Verdict> {
    let mut verdicts = Vec::from_iter(conditions.into_iter().filter_map(|it| {
        Some(Verdict {
            topic: Topic::named(&it.r#type)?,
            holds: it.status == "True",
            reason: it.reason,
            message: it.message,
            is_stale: it.observed_generation != generation,
        })
    }));
    verdicts.sort_by_key(|verdict| verdict.topic);
    verdicts
}

#[derive(Deserialize)]
struct Head {
    metadata: Generation,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Generation {
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    #[serde(alias = "ancestors")]
    parents: Vec<Parent>,
    listeners: Vec<Listener>,
    addresses: Vec<GatewayAddress>,
    attached_listener_sets: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parent {
    #[serde(alias = "ancestorRef")]
    parent_ref: ParentRef,
    controller_name: Text,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listener {
    name: Text,
    supported_kinds: Vec<RouteKind>,
    attached_routes: usize,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: Text,
    message: Text,
    observed_generation: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn istiods_words_for_no_missing_waypoint_stay_and_any_others_are_replaced() {
        let [own, istiods, remark] =
            [Verdict::NO_WAYPOINT_MISSING, "All waypoints resolved", "it has no waypoint"].map(
                |message| Verdict {
                    topic: Topic::ResolvedWaypoints,
                    holds: true,
                    reason: "ResolvedWaypoints".into(),
                    message: message.into(),
                    is_stale: false,
                },
            );
        assert!(own.is_met_by(&istiods) && remark.is_met_by(&remark));
        assert!(!own.is_met_by(&remark) && !remark.is_met_by(&istiods));
    }
}
