//! What the discovery service counts.

use mizzen_wire::type_url::short_name;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use crate::ResourceType;

pub(crate) struct Metrics {
    pub(crate) streams: Gauge,
    pub(crate) by_feed: Vec<FeedMetrics>,
}

pub(crate) struct FeedMetrics {
    pub(crate) resources: Gauge,
    pub(crate) responses: Counter,
    pub(crate) sent_resources: Counter,
    pub(crate) sent_bytes: Counter,
    pub(crate) rejections: Counter,
}

type ByType<M> = Family<[(&'static str, &'static str); 1], M>;

fn by_type<M: Default + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> impl Fn(&ResourceType) -> M + use<M>
where
    ByType<M>: Metric,
{
    let family = ByType::<M>::default();
    registry.register(name, help, family.clone());
    move |kind| family.get_or_create(&[("type", short_name(kind.url))]).clone()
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
        let for_type = |kind| FeedMetrics {
            resources: resources(kind),
            responses: responses(kind),
            sent_resources: sent_resources(kind),
            sent_bytes: sent_bytes(kind),
            rejections: rejections(kind),
        };
        Self { streams, by_feed: types.iter().map(for_type).collect() }
    }
}
