//! Which connections Envoy drains when a listener is updated.
//!
//! If nothing changes but filter chains and their matcher, it updates the listener in place, and the
//! connections of each chain that has an equal in the new listener stay open.

use mizzen_wire::type_url::LISTENER;
use mizzen_wire::{Resource, json};
use serde::Serialize;
use serde_json::Value;

const CHAINS: &str = "filterChains";
const DEFAULT_CHAIN: &str = "defaultFilterChain";
const MATCHER: &str = "filterChainMatcher";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Drain {
    /// All of its connections.
    Listener,
    /// Those of the filter chains with these names, which may repeat or be empty.
    Chains(Vec<String>),
}

impl Drain {
    pub(super) fn of_removal(type_url: &str, old: &Resource) -> Result<Option<Self>, json::Error> {
        if type_url != LISTENER {
            return Ok(None);
        }
        Ok(takes_connections(&json::from_encoded(type_url, &old.body())?).then_some(Self::Listener))
    }

    /// Chains that both have may have been left out. `has_chains` is of the whole new listener.
    pub(super) fn of_update(mut before: Value, mut after: Value, has_chains: bool) -> Option<Self> {
        if !takes_connections(&before) {
            return None;
        }
        let [[old, old_default, _], [new, new_default, _]] = [&mut before, &mut after]
            .map(|listener| [CHAINS, DEFAULT_CHAIN, MATCHER].map(|field| listener[field].take()));
        if before != after || !has_chains {
            return Some(Self::Listener);
        }
        let is_kept = |chain: &&Value| new.as_array().is_some_and(|new| new.contains(chain));
        let dropped = old.as_array().into_iter().flatten().filter(|chain| !is_kept(chain));
        let default = Some(&old_default).filter(|old| !old.is_null() && **old != new_default);
        let names = dropped.chain(default).map(|chain| chain["name"].as_str().unwrap_or_default());
        let names = Vec::from_iter(names.map(str::to_owned));
        (!names.is_empty()).then_some(Self::Chains(names))
    }
}

/// A gRPC client's listener is only a way to its routes.
fn takes_connections(listener: &Value) -> bool {
    listener.get("apiListener").is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_chains_that_lose_their_equal_drain_unless_anything_else_changes() {
        let (web, tcp) = (json!({"name": "web", "filters": [1]}), json!({"name": "tcp"}));
        let before = json!({CHAINS: [web, tcp], DEFAULT_CHAIN: {"name": "rest"}});
        let chains = |name: &str| Some(Drain::Chains(vec![name.to_owned()]));
        for (field, value, expected) in [
            (CHAINS, json!([tcp, {"name": "new"}, web]), None),
            (MATCHER, json!({"onNoMatch": {}}), None),
            (CHAINS, json!([{"name": "web", "filters": [2]}, tcp]), chains("web")),
            (CHAINS, json!([web]), chains("tcp")),
            (DEFAULT_CHAIN, Value::Null, chains("rest")),
            (CHAINS, json!([]), Some(Drain::Listener)),
            ("listenerFilters", json!([{}]), Some(Drain::Listener)),
        ] {
            let mut after = before.clone();
            after[field] = value;
            let has_chains = after[CHAINS] != json!([]);
            assert_eq!(Drain::of_update(before.clone(), after, has_chains), expected, "{field}");
        }
    }
}
