//! The differences in a gRPC client's resources that keep grpc-go from rejecting them.

use std::collections::{BTreeSet, HashSet};

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};
use serde_json::Value;

use crate::{Difference, Dump};

const SESSIONS: &str = "envoy.filters.http.stateful_session";

pub(super) fn mark_for_grpc(theirs: &Dump, differences: &mut [Difference]) {
    for difference in differences {
        let resource = theirs.0.get(&difference.type_url).and_then(|it| it.get(&difference.name));
        if let Some(what) = resource.and_then(|resource| unusable(difference, resource)) {
            difference.intended = Some(format!("grpc-go cannot use {what}"));
        }
    }
}

/// `resource` is istiod's.
fn unusable(difference: &Difference, resource: &Value) -> Option<&'static str> {
    let Difference { type_url, field, ours, theirs, .. } = difference;
    let text = |side: &Option<Value>| side.as_ref().map(Value::to_string).unwrap_or_default();
    let (our_text, their_text) = (text(ours), text(theirs));
    let is_override = |filter| {
        field.contains("typedPerFilterConfig")
            && (field.contains(filter) || their_text.starts_with(&format!("{{\"{filter}\"")))
    };
    Some(match type_url.as_str() {
        ROUTE if field.ends_with(".pathSeparatedPrefix") && ours.is_none() => {
            "a prefix of whole segments"
        }
        ROUTE
            if field.ends_with(".safeRegex") && theirs.is_none() && our_text.contains("(/.*)?") =>
        {
            "a prefix of whole segments"
        }
        ROUTE if field.contains(".match.headers") && our_text.eq_ignore_ascii_case(&their_text) => {
            "a header name with capitals"
        }
        ROUTE if is_override("envoy.filters.http.cors") => "a CORS policy",
        ROUTE if is_override(SESSIONS) => "persistent sessions",
        LISTENER if field.ends_with(".isOptional") => "persistent sessions",
        CLUSTER
            if resource["lbPolicy"] == "MAGLEV"
                && (field == "lbPolicy" || field == "maglevLbConfig") =>
        {
            "Maglev"
        }
        ASSIGNMENT if is_irregular(resource) => "an address twice, or a priority with no endpoint",
        _ => return None,
    })
}

fn is_irregular(assignment: &Value) -> bool {
    let (mut addresses, mut priorities) = (HashSet::new(), BTreeSet::new());
    for group in assignment["endpoints"].as_array().into_iter().flatten() {
        for endpoint in group["lbEndpoints"].as_array().into_iter().flatten() {
            priorities.insert(group["priority"].as_u64().unwrap_or_default());
            if !addresses.insert(&endpoint["endpoint"]["address"]) {
                return true;
            }
        }
    }
    (0..).zip(priorities).any(|(expected, priority)| priority != expected)
}
