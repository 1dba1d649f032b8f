//! What the discovery service counts.

mod istiod;

use std::time::Duration;

use mizzen_wire::type_url::{EXTENSION_CONFIG, SECRET, short_name};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use self::istiod::{IstiodMetrics, IstiodSeries};
use crate::ResourceType;
use crate::envoy::Kind;

pub(crate) struct Metrics {
    pub(crate) streams: Gauge,
    pub(crate) feed_sizes: Vec<Gauge>,
    pub(crate) by_feed: Vec<TypeMetrics>,
    pub(crate) by_kind: [TypeMetrics; Kind::ALL.len()],
    pub(crate) of_secrets: TypeMetrics,
    pub(crate) of_extensions: TypeMetrics,
    pub(crate) istiod: IstiodMetrics,
}

pub(crate) struct TypeMetrics {
    pub(crate) url: &'static str,
    /// Stands for this type in a set of them.
    pub(crate) bit: u32,
    responses: Counter,
    sent_resources: Counter,
    sent_bytes: Counter,
    rejections: Counter,
    istiod: IstiodSeries,
}

impl TypeMetrics {
    pub(crate) fn record(&self, resources: usize, bytes: usize) {
        self.responses.inc();
        self.sent_resources.inc_by(resources as u64);
        self.sent_bytes.inc_by(bytes as u64);
        self.istiod.pushes.inc();
        self.istiod.size.observe(bytes as f64);
    }

    pub(crate) fn record_rejection(&self) {
        self.rejections.inc();
        self.istiod.rejects.inc();
    }
}

type ByType<M> = Family<[(&'static str, &'static str); 1], M>;

fn by_type<M: Default + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> impl Fn(&'static str) -> M + use<M>
where
    ByType<M>: Metric,
{
    let family = ByType::<M>::default();
    registry.register(name, help, family.clone());
    move |url| family.get_or_create(&[("type", short_name(url))]).clone()
}

impl Metrics {
    pub(crate) fn register(types: &[ResourceType], registry: &mut Registry) -> Self {
        let streams = Gauge::default();
        registry.register("xds_streams", "Proxies that are connected", streams.clone());
        let resources = by_type(registry, "xds_resources", "Resources that are being served");
        let responses = by_type(registry, "xds_responses", "Responses sent");
        let sent_resources = by_type(registry, "xds_sent_resources", "Resources and removals sent");
        let sent_bytes = by_type(registry, "xds_sent_bytes", "Bytes of responses sent");
        let rejections = by_type(registry, "xds_rejections", "Responses that a proxy rejected");
        let (istiod, mut positions) = (IstiodMetrics::new(), 0..);
        let mut for_type = |url| TypeMetrics {
            url,
            bit: positions.next().map_or(0, |position: u32| 1 << position),
            istiod: istiod.series(url),
            responses: responses(url),
            sent_resources: sent_resources(url),
            sent_bytes: sent_bytes(url),
            rejections: rejections(url),
        };
        Self {
            streams,
            feed_sizes: types.iter().map(|kind| resources(kind.url)).collect(),
            by_feed: types.iter().map(|kind| for_type(kind.url)).collect(),
            by_kind: Kind::ALL.map(|kind| for_type(kind.url())),
            of_secrets: for_type(SECRET),
            of_extensions: for_type(EXTENSION_CONFIG),
            istiod,
        }
    }

    /// For either of the types that may hold secrets.
    pub(crate) fn of_private(&self, url: &str) -> &TypeMetrics {
        if url == SECRET { &self.of_secrets } else { &self.of_extensions }
    }

    /// Responses of these `types` have been handed to the transport, so long after being queued.
    pub(crate) fn record_departure(&self, types: u32, took: Duration) {
        let all =
            self.by_feed.iter().chain(&self.by_kind).chain([&self.of_secrets, &self.of_extensions]);
        for metrics in all.filter(|metrics| types & metrics.bit != 0) {
            metrics.istiod.time.observe(took.as_secs_f64());
        }
    }
}
