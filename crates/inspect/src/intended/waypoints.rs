//! How far a departure reaches on a waypoint.

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER};

use crate::Difference;

/// Whether it is in the filters of a service's chain, which a patch may have renamed.
pub(super) fn is_in_served_chain(difference: &Difference) -> bool {
    let chain = difference.field.strip_prefix("filterChains[");
    is_in_main_listener(difference)
        && chain.is_some_and(|chain| !chain.starts_with("direct-") && chain.contains("].filters"))
}

/// Whether it can come of serving another namespace's service under `host`, or under a name that
/// begins so.
pub(super) fn concerns_host(difference: &Difference, host: &str) -> bool {
    let Difference { type_url, name, field, ours, theirs, .. } = difference;
    let is_for_host = |name: &str| name.contains(&format!("|{host}"));
    if [CLUSTER, ASSIGNMENT].contains(&type_url.as_str()) {
        return is_for_host(name);
    }
    let mut chains = ours.iter().chain(theirs).filter(|_| field == "filterChains[]");
    is_in_main_listener(difference)
        && (["filterChainMatcher.", "listenerFilters"].iter().any(|it| field.starts_with(it))
            || is_for_host(field)
            || chains.any(|chain| chain["name"].as_str().is_some_and(is_for_host)))
}

fn is_in_main_listener(difference: &Difference) -> bool {
    difference.type_url == LISTENER && difference.name == "main_internal"
}
