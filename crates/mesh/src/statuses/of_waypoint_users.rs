//! Whether a service or a WorkloadEntry has the waypoint that it asks for or needs.

use mizzen_api::ObjectKey;
use mizzen_api::host::is_wildcard;
use mizzen_api::kubernetes::{Service, ServiceType};
use mizzen_api::networking::{ServiceEntry, WorkloadEntry};
use mizzen_api::status::Condition;
use mizzen_api::status::ConditionType::{WaypointBound, WaypointMissing};

use super::{Reporter, condition};
use crate::Context;
use crate::services::Routing;
use crate::waypoints::{Choice, Traffic};

impl Reporter {
    pub(super) fn of_service(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        service: &Service,
    ) -> Vec<Condition> {
        if service.spec.r#type == ServiceType::ExternalName {
            return Vec::new();
        }
        Vec::from_iter(self.service_binding(context, key, &service.metadata))
    }

    pub(super) fn of_service_entry(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        entry: &ServiceEntry,
    ) -> Vec<Condition> {
        let binding = self.service_binding(context, key, &entry.metadata);
        let missing = |reason, message| Some(condition(WaypointMissing, true, reason, message));
        let missing = if binding.as_ref().is_some_and(|binding| binding.holds) {
            None
        } else if entry.races_connections() {
            let message =
                "the connect strategy has no effect on ambient clients without a waypoint";
            missing("NoWaypointForRacingConnectStrategy", message)
        } else if entry.spec.hosts.iter().any(|host| is_wildcard(host)) {
            let message = "a wildcard host has no effect on ambient clients without a waypoint";
            missing("NoWaypointForWildcardService", message)
        } else {
            None
        };
        binding.into_iter().chain(missing).collect()
    }

    pub(super) fn of_workload_entry(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        entry: &WorkloadEntry,
    ) -> Vec<Condition> {
        let labels = entry.labels();
        if self.waypoints.instance_of(context, key, &labels).is_some() {
            return Vec::new();
        }
        Vec::from_iter(binding(self.waypoints.choose(context, key, &labels, Traffic::Workload), ""))
    }

    fn service_binding(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        metadata: &mizzen_api::Metadata,
    ) -> Option<Condition> {
        let remark = match Routing::ingress_choice(context, self.objects, key, metadata) {
            Some(true) => ", which ingress traffic passes through too",
            Some(false) => ", which ingress traffic bypasses",
            None => "",
        };
        binding(Routing::waypoint_choice(context, self.waypoints, key, metadata), remark)
    }
}

fn binding(choice: Choice, remark: &str) -> Option<Condition> {
    Some(match choice.transpose()? {
        Ok(waypoint) => {
            let message = format!("Successfully attached to waypoint {}{remark}", waypoint.key);
            condition(WaypointBound, true, "WaypointAccepted", message)
        }
        Err(refusal) => condition(WaypointBound, false, refusal.code, refusal.message()),
    })
}
