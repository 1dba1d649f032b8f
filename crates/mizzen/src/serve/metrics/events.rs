//! Counting the changes to objects, under istiod's names.

use mizzen_api::{Diagnostic, Kind, for_each_kind};
use mizzen_collections::Commit;
use mizzen_mesh::Inputs;
use mizzen_translate::Resources;
use mizzen_translate::envoy::Envoy;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

const EVENTS: [&str; 3] = ["add", "update", "delete"];

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

#[derive(Clone, Default)]
pub(in crate::serve) struct Events {
    of_registry: Counters<2>,
    of_config: Counters<2>,
    triggers: Counters<1>,
    pub(in crate::serve) internal_errors: Counter,
}

impl Events {
    pub(in crate::serve) fn register(&self, registry: &mut Registry) {
        // A rate misses the first step of a series that does not begin at zero.
        Kind::ALL.iter().for_each(|&kind| self.add(kind, [0; 3], true));
        registry.register(
            "pilot_k8s_reg_events",
            "Changes to Kubernetes' own objects",
            self.of_registry.clone(),
        );
        registry.register(
            "pilot_k8s_cfg_events",
            "Changes to config objects",
            self.of_config.clone(),
        );
        registry.register(
            "pilot_push_triggers",
            "Changes in batches that changed what proxies are sent",
            self.triggers.clone(),
        );
        registry.register(
            "pilot_total_xds_internal_errors",
            "Proxies for which nothing could be built",
            self.internal_errors.clone(),
        );
    }

    pub(in crate::serve) fn count(
        &self,
        commit: &Commit<'_, Diagnostic>,
        inputs: &Inputs,
        envoy: &Envoy,
        feeds: &[Resources],
    ) {
        let has_news = commit.changes(envoy.assignments).next().is_some()
            || commit.changes(envoy.resources).next().is_some()
            || feeds.iter().any(|&feed| commit.changes(feed).next().is_some());
        macro_rules! count_each {
            ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {$(
                let mut counts = [0; EVENTS.len()];
                for change in commit.changes(inputs.$input.collection()) {
                    counts[usize::from(change.old.is_some()) + usize::from(change.new.is_none())] += 1;
                }
                if counts != [0; EVENTS.len()] {
                    self.add(Kind::$variant, counts, has_news);
                }
            )*};
        }
        for_each_kind!(count_each);
    }

    fn add(&self, kind: Kind, counts: [u64; EVENTS.len()], has_news: bool) {
        let (family, name, trigger) = match kind {
            Kind::Namespace => (&self.of_registry, "Namespaces", "namespace"),
            Kind::Node => (&self.of_registry, "Nodes", "endpoint"),
            Kind::Pod => (&self.of_registry, "Pods", "endpoint"),
            Kind::EndpointSlice => (&self.of_registry, "EndpointSlice", "endpoint"),
            Kind::Service => (&self.of_registry, "Services", "service"),
            Kind::MeshConfig => (&self.of_config, "MeshConfig", "global"),
            Kind::WorkloadEntry => (&self.of_config, kind.info().name, "endpoint"),
            _ => (&self.of_config, kind.info().name, "config"),
        };
        for (event, count) in EVENTS.into_iter().zip(counts) {
            family.get_or_create(&[("event", event), ("type", name)]).inc_by(count);
        }
        if has_news {
            self.triggers.get_or_create(&[("type", trigger)]).inc_by(counts.iter().sum());
        }
    }
}
