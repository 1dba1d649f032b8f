//! The stored conditions by which a control plane has said that an object does not work.

use serde_json::Value;

use super::{items, text};
use crate::{Code, Finding, Name};

const OF_ISTIO: [&str; 3] = ["istio.io/WaypointBound", "ZtunnelAccepted", "WaypointAccepted"];
const OF_GATEWAY_API: [&str; 3] = ["Accepted", "Programmed", "ResolvedRefs"];

pub(super) fn check(name: &Name, object: &Value, findings: &mut Vec<Finding>) {
    let types = if name.group == mizzen_api::gateway::GROUP { OF_GATEWAY_API } else { OF_ISTIO };
    let status = &object["status"];
    let parents = items(&status["parents"]).map(|(position, parent)| (Some(position), parent));
    for (parent, holder) in parents.chain([(None, status)]) {
        for (position, condition) in items(&holder["conditions"]) {
            let [r#type, state, reason, message] =
                ["type", "status", "reason", "message"].map(|key| text(&condition[key]));
            if types.contains(&r#type) && (state == "False" || reason == "PartiallyInvalid") {
                let parent = parent.map(|it| format!(".parents[{it}]")).unwrap_or_default();
                findings.push(name.finding(
                    Code::FailingCondition,
                    format!("status{parent}.conditions[{position}]"),
                    format!("{type} is {state} ({reason}): {message}"),
                ));
            }
        }
    }
}
