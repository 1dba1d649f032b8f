//! The standing of each remote cluster, read for each scrape.

use std::fmt;

use mizzen_source::remotes::{Remotes, State};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// `registry` must add no prefix.
pub(in crate::serve) fn register_metrics(remotes: &Remotes, registry: &mut Registry) {
    registry.register_collector(Box::new(Standings(remotes.clone())));
}

struct Standings(Remotes);

type Sample<'a, const LABELS: usize> = ([(&'static str, &'a str); LABELS], i64);

impl Collector for Standings {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let all = self.0.standings();
        let usable = all.iter().filter(|it| it.state != State::Refused).count() as i64;
        let counts = [([("cluster_type", "local")], 1), ([("cluster_type", "remote")], usable)];
        gauges(&mut encoder, "istiod_managed_clusters", "Clusters that are read.", counts)?;
        if all.is_empty() {
            return Ok(());
        }
        let states = all.iter().flat_map(|it| {
            State::ALL.map(|state| {
                let labels =
                    [("cluster", &*it.id), ("cluster_type", "remote"), ("status", state.name())];
                (labels, i64::from(it.state == state))
            })
        });
        let help = "1 for the state that each remote cluster is in.";
        gauges(&mut encoder, "istiod_remote_cluster_sync_status", help, states)?;
        let up =
            all.iter().map(|it| ([("cluster_id", &*it.id)], i64::from(it.state == State::Synced)));
        let help = "Whether each remote cluster is listed and watched.";
        gauges(&mut encoder, "mizzen_remote_cluster_up", help, up)
    }
}

fn gauges<'a, const LABELS: usize>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = Sample<'a, LABELS>>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    let mut samples = samples.into_iter();
    samples.try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
}

impl fmt::Debug for Standings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.standings().fmt(formatter)
    }
}
