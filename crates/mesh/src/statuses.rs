//! The status conditions that objects should have and do not.

mod of_policies;
mod of_waypoint_users;

use std::sync::Arc;

use mizzen_api::status::{Condition, ConditionType, StoredStatus};
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::{Collection, Text, Value};

use crate::waypoints::Waypoints;
use crate::{Builder, Config, Context, Inputs, Objects, Settings};

/// All of an object's conditions, ordered by type.
pub type Conditions = Arc<[Condition]>;

#[derive(Clone, Copy)]
pub struct Statuses {
    /// For each kind, the objects whose stored conditions differ from these.
    pub outdated: [(Kind, Collection<ObjectKey, Conditions>); 4],
}

#[derive(Clone, Copy)]
struct Reporter {
    inputs: Inputs,
    objects: Objects,
    config: Config,
    waypoints: Waypoints,
    sends_dry_runs: bool,
}

type Describe<T> = fn(&Reporter, &Context<'_>, &ObjectKey, &T, &StoredStatus) -> Vec<Condition>;

impl Statuses {
    /// Only ambient mode has conditions.
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        inputs: Inputs,
        objects: Objects,
        config: Config,
        waypoints: Waypoints,
    ) -> Option<Self> {
        let sends_dry_runs = settings.dry_run_authorizations;
        let reporter = Reporter { inputs, objects, config, waypoints, sends_dry_runs };
        settings.ambient.then(|| Self {
            outdated: [
                reporter.outdated(
                    builder,
                    ("service statuses", Kind::Service),
                    objects.services,
                    |this, context, key, service, _| this.of_service(context, key, service),
                ),
                reporter.outdated(
                    builder,
                    ("service entry statuses", Kind::ServiceEntry),
                    objects.service_entries,
                    |this, context, key, entry, _| this.of_service_entry(context, key, entry),
                ),
                reporter.outdated(
                    builder,
                    ("workload entry statuses", Kind::WorkloadEntry),
                    objects.workload_entries,
                    |this, context, key, entry, _| this.of_workload_entry(context, key, entry),
                ),
                reporter.outdated(
                    builder,
                    ("policy statuses", Kind::AuthorizationPolicy),
                    objects.authorization_policies,
                    |this, context, key, policy, stored| {
                        vec![this.of_policy(context, key, policy, stored)]
                    },
                ),
            ],
        })
    }
}

impl Reporter {
    fn outdated<T: Value>(
        self,
        builder: &mut Builder,
        (name, kind): (&'static str, Kind),
        source: Collection<ObjectKey, T>,
        describe: Describe<T>,
    ) -> (Kind, Collection<ObjectKey, Conditions>) {
        let blank = StoredStatus::default();
        let outdated = builder.map(name, source, move |context, key, object| {
            let stored = context.get(self.inputs.statuses.collection(), &key.of_kind(kind));
            let stored = stored.map_or(&blank, |stored| &**stored);
            let wanted = describe(&self, context, key, object, stored);
            (wanted != stored.conditions).then(|| Conditions::from(wanted))
        });
        (kind, outdated)
    }
}

fn condition(
    r#type: ConditionType,
    holds: bool,
    reason: &str,
    message: impl Into<Text>,
) -> Condition {
    let (reason, message) = (reason.into(), message.into());
    Condition { r#type, holds, reason, message, observed_generation: 0 }
}
