//! Finding the resources that a proxy's rejection is about.

use mizzen_collections::Text;
use mizzen_wire::Resource;

use super::kind::Kind;
use super::set::Set;
use super::watch::is_unknown;
use crate::Rejected;

/// What a proxy had, and what a response would have left it with.
pub(crate) struct Offer {
    pub(super) kind: Kind,
    pub(super) before: Set,
    pub(super) after: Set,
}

impl Offer {
    pub(crate) fn rejected(&self, reason: &str) -> Vec<Rejected> {
        let changes = self.before.changes(&self.after);
        let new = Vec::from_iter(changes.filter_map(|change| change.new));
        let words = reason.split_whitespace().map(|word| word.trim_matches([':', ',', '\'', '"']));
        let mut named = Vec::from_iter(words.filter_map(|word| self.after.get(&Text::from(word))));
        named.sort_by_key(|resource| resource.name());
        named.dedup_by_key(|resource| resource.name());
        // Envoy says which listener or cluster it means. A table's name, such as 80, may be chance.
        named.retain(|resource| !self.kind.is_named() || new.contains(resource));
        let describe = |sent: &Resource| Rejected {
            name: sent.name().clone(),
            before: self.before.get(sent.name()).filter(|it| !is_unknown(it)).cloned(),
            sent: Some(sent.clone()),
        };
        let chosen = if named.is_empty() { new } else { named };
        chosen.into_iter().filter(|it| !is_unknown(it)).map(describe).collect()
    }
}
