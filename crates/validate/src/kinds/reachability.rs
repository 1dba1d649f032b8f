//! Warns of the rules and matches of a VirtualService that earlier ones leave no traffic for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::field::Field;

pub(super) fn check(rules: Field<'_>) {
    // The prefixes of paths that are taken under each set of other conditions.
    let mut taken: HashMap<String, BTreeSet<&str>> = HashMap::new();
    let mut is_past_default = false;
    for rule in rules.items() {
        if is_past_default {
            rule.warn("is never reached: an earlier rule has no match");
            continue;
        }
        is_past_default = !rule.get("match").is_filled();
        for condition in rule.get("match").items() {
            let prefix = condition.get("uri").get("prefix");
            let others = condition
                .entries()
                .filter(|(key, _)| *key != "name" && !(*key == "uri" && prefix.is_set()))
                .map(|(key, field)| (key, field.value));
            let prefixes = taken.entry(format!("{:?}", BTreeMap::from_iter(others))).or_default();
            let prefix = prefix.text();
            // Whatever sorts between a prefix and a longer one was covered, and so left out.
            let nearest = prefixes.range(..=prefix).next_back();
            if nearest.is_some_and(|earlier| prefix.starts_with(earlier)) {
                condition.warn("is never reached: an earlier match takes its traffic");
            } else {
                let longer = prefixes.range(prefix..).take_while(|own| own.starts_with(prefix));
                for covered in Vec::from_iter(longer.copied()) {
                    prefixes.remove(covered);
                }
                prefixes.insert(prefix);
            }
        }
    }
}
