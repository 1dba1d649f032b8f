//! The metrics that are not those of xDS, the CA or a webhook, and the text that a scrape gets.

mod events;
mod staleness;

use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_api::Severity;
use mizzen_translate::Pipeline;
use mizzen_xds::Hub;
use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub(super) use self::events::Events;

/// istiod's counters of these families have no `_total`, which our library always adds.
const WITHOUT_SUFFIX: [&str; 3] = ["citadel_", "galley_", "pilot_"];
/// A proxy says what it likes about its version.
const LONGEST_VERSION: usize = 64;

type Gauges<V> = Family<[(&'static str, V); 1], Gauge>;

/// What is measured for each scrape, so that no commit and no connection pays for it.
#[derive(Clone)]
pub(super) struct Sampled {
    hub: Arc<Hub>,
    diagnostics: Gauges<&'static str>,
    entries: Gauges<&'static str>,
    proxies: Gauges<String>,
    rejecting: Gauge,
    stale: Gauges<String>,
}

impl Sampled {
    pub(super) fn register(hub: Arc<Hub>, own: &mut Registry, istiod: &mut Registry) -> Self {
        let (diagnostics, entries, proxies, rejecting, stale) = Default::default();
        let sampled = Self { hub, diagnostics, entries, proxies, rejecting, stale };
        let problems = "Problems that stand with objects, files and watches";
        own.register("diagnostics", problems, sampled.diagnostics.clone());
        own.register(
            "collection_entries",
            "What each collection of the graph holds",
            sampled.entries.clone(),
        );
        let help = "Proxies that have rejected a response and accepted none of its type since";
        own.register("xds_rejecting_proxies", help, sampled.rejecting.clone());
        let help = "Sources that cannot be read, of which the last known content is served";
        own.register("stale_sources", help, sampled.stale.clone());
        istiod.register("pilot_xds", "Proxies that are connected", sampled.proxies.clone());

        let build = Family::<[(&str, &str); 2], Gauge>::default();
        build.get_or_create(&[("component", "pilot"), ("tag", env!("CARGO_PKG_VERSION"))]).set(1);
        istiod.register("istio_build", "The version that is running", build);
        sampled
    }

    /// Gives the stale sources, for [`text`](Self::text).
    pub(super) fn measure_graph(&self, pipeline: &Pipeline) -> Vec<(String, usize)> {
        let graph = &pipeline.graph;
        for severity in Severity::ALL {
            let count =
                graph.diagnostics().filter(|diagnostic| diagnostic.severity == severity).count();
            self.diagnostics.get_or_create(&[("severity", severity.name())]).set(count as i64);
        }
        for (name, size) in graph.sizes() {
            self.entries.get_or_create(&[("collection", name)]).set(size as i64);
        }
        staleness::stale_sources(pipeline)
    }

    /// Taking the registries keeps two scrapes from counting at once.
    pub(super) fn text(
        &self,
        stale: Vec<(String, usize)>,
        own: &mut Registry,
        istiod: &mut Registry,
    ) -> String {
        self.stale.clear();
        for (source, count) in stale {
            self.stale.get_or_create(&[("source", source)]).set(count as i64);
        }
        let (connections, mut counts) = (self.hub.connections(), BTreeMap::new());
        for version in connections.iter().map(|connection| &connection.profile.version) {
            *counts.entry(&version[..version.floor_char_boundary(LONGEST_VERSION)]).or_insert(0) +=
                1;
        }
        let rejecting = connections
            .iter()
            .filter(|connection| connection.progress().iter().any(|it| it.rejection.is_some()));
        self.rejecting.set(rejecting.count() as i64);
        // With no series at all, a dashboard shows a gap and not a zero.
        if counts.is_empty() {
            counts.insert("", 0);
        }
        self.proxies.clear();
        for (version, count) in counts {
            self.proxies.get_or_create(&[("version", version.to_owned())]).set(count);
        }
        let mut text = String::new();
        for registry in [own, istiod] {
            encode(&mut text, registry).expect("writing to a string cannot fail");
        }
        text.split_inclusive('\n').flat_map(without_suffix).collect()
    }
}

/// The parts of a line before and after a `_total` that istiod does not have.
fn without_suffix(line: &str) -> [&str; 2] {
    let named = ["# HELP ", "# TYPE "].iter().find_map(|start| line.strip_prefix(start));
    let named = named.unwrap_or(line);
    let (head, rest) =
        line.split_at(line.len() - named.trim_start_matches(|it| it != ' ' && it != '{').len());
    let is_bare = WITHOUT_SUFFIX.iter().any(|family| named.starts_with(family));
    [head.strip_suffix("_total").filter(|_| is_bare).unwrap_or(head), rest]
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_suffix_of_istiods_bare_counters_is_dropped() {
        for (line, expected) in [
            (
                "# TYPE pilot_total_xds_rejects_total counter",
                "# TYPE pilot_total_xds_rejects counter",
            ),
            ("pilot_xds_pushes_total{type=\"a_total\"} 1", "pilot_xds_pushes{type=\"a_total\"} 1"),
            ("pilot_xds{version=\"x_total \"} 1", "pilot_xds{version=\"x_total \"} 1"),
            ("sidecar_injection_success_total 1", "sidecar_injection_success_total 1"),
        ] {
            assert_eq!(super::without_suffix(line).concat(), expected);
        }
    }
}
