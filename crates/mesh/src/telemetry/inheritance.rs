//! What the metrics and access log rules of several Telemetry objects come to.
//!
//! Objects are given from the widest to the narrowest. A rule that names no provider is about those
//! of the rule before it, and only the providers that were named last are in use at all.

use std::collections::BTreeMap;

use mizzen_api::Duration;
use mizzen_api::telemetry::{
    LoggingRule, MetricOverride, ProviderRef, STANDARD_METRICS, Telemetry, WorkloadMode,
};
use mizzen_collections::Text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logging<'a> {
    /// Unlike no word at all, this keeps mesh config's older settings from applying.
    Off,
    On {
        filter: Option<&'a Text>,
    },
}

/// How one provider's metrics differ from the standard ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Metrics {
    pub tcp_interval: Option<Duration>,
    /// By the name that Telemetry has for the metric.
    pub changes: BTreeMap<Text, MetricChange>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MetricChange {
    pub is_dropped: bool,
    /// The expression of each tag that is set, or none for one that is removed.
    pub tags: BTreeMap<Text, Option<Text>>,
}

/// By the provider's name as it is written. `side` is the client's or the server's.
pub fn logging<'a>(
    objects: &[&'a Telemetry],
    defaults: &'a [ProviderRef],
    side: WorkloadMode,
) -> BTreeMap<&'a Text, Logging<'a>> {
    let all = || objects.iter().copied().flat_map(|object| &object.spec.access_logging);
    if all().next().is_none() {
        return defaults.iter().map(|it| (&it.name, Logging::On { filter: None })).collect();
    }
    let applies = |rule: &&LoggingRule| rule.traffic.mode.covers(side);
    // Here the rules of one object add to each other's providers.
    let named_by = |object: &&'a Telemetry| {
        let rules = object.spec.access_logging.iter().filter(applies);
        Vec::from_iter(rules.flat_map(|rule| &rule.providers))
    };
    let in_use = objects.iter().rev().map(named_by).find(|named| !named.is_empty());
    let in_use = in_use.unwrap_or_else(|| defaults.iter().collect());

    let (mut current, mut filters, mut chosen) = (defaults, BTreeMap::new(), BTreeMap::new());
    for rule in all() {
        if !rule.providers.is_empty() {
            current = &rule.providers;
        }
        if !applies(&rule) {
            continue;
        }
        // Only a rule that names a provider can set its filter, or take it away.
        let filter = rule.filter.as_ref().map(|filter| &filter.expression);
        filters.extend(rule.providers.iter().map(|provider| (&provider.name, filter)));
        for ProviderRef { name } in current.iter().filter(|provider| in_use.contains(provider)) {
            let on = Logging::On { filter: filters.get(name).copied().flatten() };
            chosen.insert(name, if rule.disabled == Some(true) { Logging::Off } else { on });
        }
    }
    chosen
}

/// The same for metrics, without the providers for which they are all turned off.
pub fn metrics<'a>(
    objects: &[&'a Telemetry],
    defaults: &'a [ProviderRef],
    side: WorkloadMode,
) -> BTreeMap<&'a Text, Metrics> {
    let all = || objects.iter().copied().flat_map(|object| &object.spec.metrics);
    let named_last = all().rev().map(|rule| &rule.providers[..]).find(|named| !named.is_empty());
    let of_provider = |provider: &'a ProviderRef| {
        let (mut metrics, mut is_on, mut is_meant) =
            (Metrics::default(), true, defaults.contains(provider));
        for rule in all() {
            if !rule.providers.is_empty() {
                is_meant = rule.providers.contains(provider);
            }
            if !is_meant {
                continue;
            }
            metrics.tcp_interval = rule.reporting_interval.or(metrics.tcp_interval);
            for written in rule.overrides.iter().filter(|it| it.selector.mode.covers(side)) {
                // Whatever follows an override that turns all off turns all on again.
                is_on = written.selector.metric().is_some() || written.disabled != Some(true);
                if is_on {
                    metrics.apply(written);
                }
            }
        }
        is_on.then_some((&provider.name, metrics))
    };
    named_last.unwrap_or(defaults).iter().filter_map(of_provider).collect()
}

impl Metrics {
    fn apply(&mut self, written: &MetricOverride) {
        let names = match written.selector.metric() {
            Some(name) => vec![name.clone()],
            None => STANDARD_METRICS.map(|(name, _)| Text::from(name)).into(),
        };
        for name in names {
            let change = self.changes.entry(name).or_default();
            change.is_dropped = written.disabled.unwrap_or(change.is_dropped);
            let tags = written.tag_overrides.iter();
            change.tags.extend(tags.map(|(tag, how)| (tag.clone(), how.expression().cloned())));
        }
    }
}
