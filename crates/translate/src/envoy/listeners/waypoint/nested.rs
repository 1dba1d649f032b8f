//! The listeners that open a tunnel within a tunnel, for a gateway into another network to unwrap.

use mizzen_wire::Resource;
use mizzen_wire::envoy::config::listener::v3::Listener;
use mizzen_wire::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::SharedWithUpstream;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::TunnelingConfig;

use super::networks::SOURCE_HEADER;
use crate::envoy::listeners::hbone::{self, TUNNEL_DESTINATION};
use crate::envoy::listeners::options::Options;
use crate::envoy::naming::{INNER_CONNECT_ORIGINATE, OUTER_CONNECT_ORIGINATE};
use crate::envoy::values::overwriting_header;

/// The filter state that holds the host and port which both tunnels ask for.
const TARGET: &str = "istio.double_hbone.hbone_target_address";

pub(in crate::envoy::listeners) fn listeners(options: &Options) -> [Resource; 2] {
    let tunnel = |name, value: &str| TunnelingConfig {
        hostname: format!("%FILTER_STATE({TARGET}:PLAIN)%"),
        headers_to_add: vec![overwriting_header(name, value)],
        ..Default::default()
    };
    // Envoy reads a header's value as a format.
    let network = options.traits.network.replace('%', "%%");
    let inner = tunnel("x-forwarded-network", &network);
    let mut inner = Listener {
        listener_filters: Vec::new(),
        ..hbone::opening(INNER_CONNECT_ORIGINATE, options, inner, options.mesh.baggage)
    };
    let notes = [
        (TUNNEL_DESTINATION, "", "%DYNAMIC_METADATA(envoy.filters.listener.original_dst:local)%"),
        (
            TARGET,
            hbone::text_factory(options),
            "%DYNAMIC_METADATA(istio:double_hbone:hbone_target_address)%",
        ),
    ]
    .map(|(key, factory, format)| {
        hbone::note(key, factory, format, SharedWithUpstream::Transitive)
    });
    let propagation = hbone::noting("propagate_endpoint_metadata", notes.into());
    inner.filter_chains[0].filters.insert(0, propagation);

    let outer =
        tunnel(SOURCE_HEADER, if options.traits.is_waypoint() { "waypoint" } else { "gateway" });
    [inner, hbone::opening(OUTER_CONNECT_ORIGINATE, options, outer, false)].map(hbone::with_cluster)
}
