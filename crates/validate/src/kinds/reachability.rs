//! Warns of the rules and matches of a VirtualService that earlier ones leave no traffic for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use mizzen_api::Concern;

use crate::field::Field;

/// The fields with which a match may take what one without them does not.
const WIDENING: [&str; 2] = ["ignoreUriCase", "gateways"];

pub(super) fn check(rules: Field<'_>) {
    // The prefixes of paths that are taken under each set of other conditions.
    let mut taken: HashMap<String, BTreeSet<&str>> = HashMap::new();
    let mut is_past_default = false;
    for rule in rules.items() {
        if is_past_default {
            rule.warn_of(Concern::ShadowedRoute, "is never reached: an earlier rule has no match");
            continue;
        }
        is_past_default = !rule.get("match").is_filled();
        for condition in rule.get("match").items() {
            let prefix = condition.get("uri").get("prefix");
            let others = condition
                .entries()
                .filter(|(key, _)| *key != "name" && !(*key == "uri" && prefix.is_set()))
                .map(|(key, field)| (key, field.value));
            let (others, prefix) = (BTreeMap::from_iter(others), prefix.text());
            let path = condition.get("uri").get("exact").text_or(prefix);
            let without = |is_dropped: &dyn Fn(&str) -> bool| {
                let kept =
                    others.iter().filter(|(key, _)| WIDENING.contains(key) || !is_dropped(key));
                format!("{:?}", Vec::from_iter(kept))
            };
            // An earlier match may ask the same, one thing less, or nothing but a path.
            let fewer = others.keys().map(|dropped| without(&|key| key == *dropped));
            let mut wider = fewer.chain([without(&|_| true), without(&|_| false)]);
            let is_taken = wider.any(|conditions| {
                // Whatever sorts between a prefix and a longer one was covered, and so left out.
                let nearest = taken.get(&conditions).and_then(|it| it.range(..=path).next_back());
                nearest.is_some_and(|earlier| path.starts_with(earlier))
            });
            if is_taken {
                condition.warn_of(
                    Concern::ShadowedRoute,
                    "is never reached: an earlier match takes its traffic",
                );
            } else {
                let prefixes = taken.entry(without(&|_| false)).or_default();
                let longer = prefixes.range(prefix..).take_while(|own| own.starts_with(prefix));
                for covered in Vec::from_iter(longer.copied()) {
                    prefixes.remove(covered);
                }
                prefixes.insert(prefix);
            }
        }
    }
}
