//! The same counts under istiod's names, labels and buckets, for the dashboards that exist.

use mizzen_wire::type_url;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::ByType;

const SECONDS: [f64; 8] = [0.01, 0.1, 1.0, 3.0, 5.0, 10.0, 20.0, 30.0];
const BYTES: [f64; 6] = [1.0, 1e4, 1e6, 4e6, 1e7, 4e7];

pub(crate) struct IstiodMetrics {
    pushes: ByType<Counter>,
    rejects: ByType<Counter>,
    time: ByType<Histogram>,
    size: ByType<Histogram>,
}

pub(super) struct IstiodSeries {
    pub(super) pushes: Counter,
    pub(super) rejects: Counter,
    pub(super) time: Histogram,
    pub(super) size: Histogram,
}

impl IstiodMetrics {
    pub(super) fn new() -> Self {
        Self {
            pushes: ByType::default(),
            rejects: ByType::default(),
            time: ByType::<Histogram>::new_with_constructor(|| Histogram::new(SECONDS)),
            size: ByType::<Histogram>::new_with_constructor(|| Histogram::new(BYTES)),
        }
    }

    pub(super) fn series(&self, url: &'static str) -> IstiodSeries {
        let label = [("type", type_url::abbreviation(url))];
        IstiodSeries {
            pushes: self.pushes.get_or_create_owned(&label),
            rejects: self.rejects.get_or_create_owned(&label),
            time: self.time.get_or_create_owned(&label),
            // istiod labels this one with the whole URL.
            size: self.size.get_or_create_owned(&[("type", url)]),
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("pilot_xds_pushes", "Responses sent", self.pushes.clone());
        registry.register(
            "pilot_total_xds_rejects",
            "Responses that a proxy rejected",
            self.rejects.clone(),
        );
        registry.register(
            "pilot_xds_push_time",
            "Seconds from queueing a response until the last of it had left",
            self.time.clone(),
        );
        registry.register(
            "pilot_xds_config_size_bytes",
            "The sizes of responses",
            self.size.clone(),
        );
    }
}
