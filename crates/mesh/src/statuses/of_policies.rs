//! Whether ztunnel or a waypoint takes an AuthorizationPolicy.

use std::collections::BTreeSet;

use mizzen_api::security::{Action, AuthorizationPolicy, TargetRef};
use mizzen_api::status::ConditionType::{WaypointAccepted, ZtunnelAccepted};
use mizzen_api::status::{Condition, StoredStatus};
use mizzen_api::{Metadata, ObjectKey};

use super::{Reporter, condition};
use crate::Context;
use crate::services::Routing;

const WAYPOINT_CONTROLLER: &str = "istio.io/mesh-controller";

impl Reporter {
    pub(super) fn of_policy(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        policy: &AuthorizationPolicy,
        stored: &StoredStatus,
    ) -> Condition {
        let verdict = match policy.spec.targets() {
            [] => self.on_ztunnel(policy),
            [only] => self.on_target(context, key, only),
            several => self.on_targets(context, key, several),
        };
        let verdict = if stored.is_unreadable {
            let message = "the policy cannot be read, and denies all connections in its scope";
            condition(verdict.r#type, false, "Invalid", message)
        } else {
            verdict
        };
        Condition { observed_generation: stored.generation, ..verdict }
    }

    fn on_ztunnel(&self, policy: &AuthorizationPolicy) -> Condition {
        let unsupported =
            |holds, message: &str| condition(ZtunnelAccepted, holds, "UnsupportedValue", message);
        let (denies, effect) = match policy.spec.action {
            _ if policy.is_dry_run() && !self.sends_dry_runs => {
                return unsupported(false, "dry-run policies are not enabled for ztunnel");
            }
            Action::Audit | Action::Custom => {
                return unsupported(false, "ztunnel applies only ALLOW and DENY policies");
            }
            Action::Allow => (false, "a rule that has one allows nothing"),
            Action::Deny => (true, "they count as matched"),
        };
        let rules = policy.spec.rules.iter();
        let fields = BTreeSet::from_iter(rules.flat_map(|rule| rule.request_fields(denies)));
        if fields.is_empty() {
            return condition(ZtunnelAccepted, true, "Accepted", "attached to ztunnel");
        }
        let fields = Vec::from_iter(fields).join(", ");
        let message = format!(
            "ztunnel cannot evaluate HTTP fields ({fields}), so {effect}; a waypoint can enforce them"
        );
        unsupported(true, &message)
    }

    fn on_targets(
        &self,
        context: &Context<'_>,
        policy: &ObjectKey,
        targets: &[TargetRef],
    ) -> Condition {
        let unbound = targets.iter().filter(|it| !self.on_target(context, policy, it).holds);
        let unbound = Vec::from_iter(unbound.map(|it| format!("{} {}", it.kind, it.name)));
        if unbound.is_empty() {
            return condition(WaypointAccepted, true, "Accepted", "");
        }
        let holds = unbound.len() < targets.len();
        let reason = if holds { "PartiallyInvalid" } else { "Invalid" };
        let message = format!("no waypoint serves {}", unbound.join(", "));
        condition(WaypointAccepted, holds, reason, message)
    }

    fn on_target(
        &self,
        context: &Context<'_>,
        policy: &ObjectKey,
        target: &TargetRef,
    ) -> Condition {
        let mut key = policy.sibling(&target.name);
        if !target.namespace.is_empty() {
            key.namespace = target.namespace.clone();
        }
        let bound = |to: &ObjectKey| {
            condition(WaypointAccepted, true, "Accepted", format!("bound to {to}"))
        };
        let unbound = |reason, problem: &str| {
            let message = format!("{} {} {problem}", target.kind, target.name);
            condition(WaypointAccepted, false, reason, message)
        };
        let through_waypoint = |service: &Metadata| match Routing::waypoint_choice(
            context,
            self.waypoints,
            &key,
            service,
        ) {
            Ok(Some(waypoint)) => bound(&waypoint.key),
            _ => unbound("AncestorNotBound", "has no waypoint"),
        };
        let objects = self.objects;
        let verdict = match target.kind.as_str() {
            "GatewayClass" if !self.config.is_root(context, &key.namespace) => {
                Some(unbound("Invalid", "can be a target only from the root namespace"))
            }
            "GatewayClass" => {
                let key = key.cluster_wide(&target.name);
                context.get(objects.gateway_classes, &key).map(|class| {
                    if class.spec.controller_name == WAYPOINT_CONTROLLER {
                        bound(&key)
                    } else {
                        unbound("Invalid", "is not a class of waypoints")
                    }
                })
            }
            "Gateway" => context.get(self.waypoints.all, &key).map(|_| bound(&key)),
            "Service" => {
                context.get(objects.services, &key).map(|it| through_waypoint(&it.metadata))
            }
            "ServiceEntry" => {
                context.get(objects.service_entries, &key).map(|it| through_waypoint(&it.metadata))
            }
            _ => Some(unbound("Invalid", "is of a kind that cannot be a target")),
        };
        verdict.unwrap_or_else(|| unbound("TargetNotFound", "does not exist or is not ready"))
    }
}
