//! Merges the DestinationRules of one namespace, host by host.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_api::{Age, Concern, Diagnostic, Kind, host};
use mizzen_collections::{Labels, Shared, Text};

use super::Rule;

/// One object, or several that were merged, and the clients that it is for.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Offer {
    pub(super) host: Text,
    pub(super) age: Age,
    pub(super) export_to: BTreeSet<Text>,
    pub(super) selector: Option<Labels>,
    pub(super) rule: Shared<Rule>,
}

impl Offer {
    pub(super) fn is_exported_to(&self, namespace: &str) -> bool {
        self.export_to.is_empty()
            || self.export_to.iter().any(|name| *name == "*" || *name == namespace)
    }

    /// Takes the subsets that are new, and the traffic policy if there was none.
    fn absorb(&mut self, later: &Rule, report: &impl Fn(Diagnostic)) {
        let mut rule = Rule::clone(&self.rule);
        let shadowed = |field: &str, what: String| {
            let message = format!("{what} gives way to that of {}", self.rule.source);
            report(
                Diagnostic::warning(later.source.of_kind(Kind::DestinationRule), field, message)
                    .about(Concern::Conflict),
            );
        };
        for subset in &later.subsets {
            match rule.subset(&subset.name) {
                None => rule.subsets.push(subset.clone()),
                Some(kept) if kept == subset => {}
                Some(_) => shadowed("spec.subsets", format!("the subset {}", subset.name)),
            }
        }
        if rule.traffic_policy.is_none() {
            rule.traffic_policy.clone_from(&later.traffic_policy);
        } else if later.traffic_policy.is_some() && later.traffic_policy != rule.traffic_policy {
            shadowed("spec.trafficPolicy", "the traffic policy".into());
        }
        self.rule = Shared::new(rule);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Pool {
    exact: BTreeMap<Text, Vec<Offer>>,
    /// The longest host first.
    wildcards: Vec<(Text, Vec<Offer>)>,
}

impl Pool {
    pub(super) fn merge<'a>(
        offers: impl Iterator<Item = &'a Offer>,
        report: impl Fn(Diagnostic),
    ) -> Self {
        let mut offers = Vec::from_iter(offers);
        offers.sort_by_key(|offer| (offer.selector.is_none(), &offer.age));
        let mut by_host = BTreeMap::<Text, Vec<Offer>>::new();
        for offer in offers {
            add(by_host.entry(offer.host.clone()).or_default(), offer, &report);
        }
        let (mut wildcards, exact): (Vec<_>, Vec<_>) =
            by_host.into_iter().partition(|(host, _)| host::is_wildcard(host));
        wildcards.sort_by_key(|(host, _)| std::cmp::Reverse(host.len()));
        Self { exact: exact.into_iter().collect(), wildcards }
    }

    /// The offers for the most specific host that covers `host`.
    pub(super) fn offers(&self, host: &Text) -> &[Offer] {
        let covering = || {
            let found = self.wildcards.iter().find(|(pattern, _)| host::is_within(host, pattern));
            found.map(|(_, offers)| offers)
        };
        self.exact.get(host).or_else(covering).map_or(&[], Vec::as_slice)
    }
}

/// An offer joins each earlier one all of whose namespaces it reaches. The last earlier one alone
/// decides whether it also stands by itself, as in istiod.
fn add(earlier: &mut Vec<Offer>, offer: &Offer, report: &impl Fn(Diagnostic)) {
    let mut stands_alone = true;
    for other in earlier.iter_mut() {
        let same_reach = offer.export_to == other.export_to;
        let wider_reach =
            !other.export_to.is_empty() && offer.export_to.is_superset(&other.export_to);
        let same_clients = offer.selector == other.selector;
        let rival_selectors = offer.selector.is_some() && !same_clients;
        let joins = (same_reach || wider_reach) && !rival_selectors;
        stands_alone = !(joins && (same_reach || same_clients));
        if joins {
            other.absorb(&offer.rule, report);
        }
    }
    if stands_alone {
        earlier.push(offer.clone());
    }
}
