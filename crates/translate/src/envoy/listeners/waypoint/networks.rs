//! What waypoints and east-west gateways need for the tunnels of other networks.
//!
//! Such a tunnel names a service by host and port, since an address means nothing outside its network.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_collections::{Text, text};
use mizzen_mesh::proxies::ProxyTraits;
use mizzen_mesh::registry::Service;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::core::v3::TypedExtensionConfig;
use mizzen_wire::envoy::config::listener::v3::{Filter, FilterChain, Listener};
use mizzen_wire::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::{
    SharedWithUpstream, Value,
};
use mizzen_wire::envoy::extensions::filters::http::set_filter_state::v3 as set_filter_state;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use mizzen_wire::envoy::extensions::formatter::cel::v3::Cel;
use mizzen_wire::envoy::extensions::matching::common_inputs::network::v3::FilterStateInput;
use mizzen_wire::xds::r#type::matcher::v3::Matcher;
use mizzen_wire::xds::r#type::matcher::v3::matcher::OnMatch;
use mizzen_wire::{Resource, pack};

use super::matchers::{exact, extension, nested, to_chain};
use crate::envoy::filters;
use crate::envoy::listeners::hbone::{self, TUNNEL_AUTHORITY, TUNNEL_DESTINATION};
use crate::envoy::listeners::options::Options;
use crate::envoy::listeners::tcp_proxy;
use crate::envoy::naming::{BLACK_HOLE, FORWARD_INNER_CONNECT, HBONE_PORT, Lane, served_cluster};
use crate::envoy::telemetry::access_log::Logger;

/// In this, the outer tunnel says what kind of proxy opened it.
pub(super) const SOURCE_HEADER: &str = "x-istio-source";
const SOURCE_STATE: &str = "io.istio.source";

/// Those at which a waypoint serves it. A global service has one in each cluster of the network.
pub(super) fn addresses(
    context: &Context<'_>,
    mesh: &Mesh,
    service: &Service,
    traits: &ProxyTraits,
) -> BTreeSet<Text> {
    let own = service.addresses_for(&traits.address_view()).into_iter().cloned();
    let merged =
        traits.passage.crossing.and_then(|_| context.get(mesh.services.all, &service.key()));
    let global = merged.into_iter().flat_map(|merged| merged.global.iter().flatten());
    let reachable = global.filter(|(network, range)| {
        let has_family = match range.addr().is_ipv4() {
            true => traits.ip_mode.has_ipv4(),
            false => traits.ip_mode.has_ipv6(),
        };
        has_family && (traits.network.is_empty() || *network == traits.network)
    });
    own.chain(reachable.map(|(_, range)| text!("{}", range.addr()))).collect()
}

/// Names go first, since one address may be different services' in different networks.
pub(super) fn by_authority(choices: BTreeMap<String, OnMatch>, otherwise: Matcher) -> Matcher {
    if choices.is_empty() {
        return otherwise;
    }
    by_state("authority-filter-state", TUNNEL_AUTHORITY, choices, nested(otherwise))
}

/// An east-west gateway sends to a service's waypoint, unless the client's side has seen to its policy.
pub(super) fn past_waypoint(
    context: &Context<'_>,
    mesh: &Mesh,
    service: &Service,
    chain: &str,
) -> OnMatch {
    let key = service.key();
    let Some(waypoint) = mesh.duties.detours.and_then(|all| context.get(all, &key)) else {
        return to_chain(chain);
    };
    let detour = served_cluster(HBONE_PORT, Lane::Tcp, "", waypoint);
    let of_ingress =
        if context.get(mesh.detours, &key).is_some() { detour.as_str() } else { chain };
    let choices = [("waypoint", chain), ("gateway", of_ingress)];
    let choices = choices.map(|(source, chain)| (source.to_owned(), to_chain(chain)));
    nested(by_state("request-source-filter-state", SOURCE_STATE, choices.into(), to_chain(&detour)))
}

fn by_state(name: &str, key: &str, choices: BTreeMap<String, OnMatch>, rest: OnMatch) -> Matcher {
    let input = FilterStateInput { key: key.into(), ..Default::default() };
    Matcher { on_no_match: Some(rest.into()), ..exact(extension(name, &input), choices) }
}

/// Keeps [`SOURCE_HEADER`] for [`past_waypoint`].
pub(super) fn note_source(options: &Options) -> HttpFilter {
    let (factory, value) = (hbone::text_factory(options), format!("%REQ({SOURCE_HEADER})%"));
    let mut config = set_filter_state::Config::default();
    config.on_request_headers.push(hbone::note(
        SOURCE_STATE,
        factory,
        &value,
        SharedWithUpstream::Once,
    ));
    filters::http("request_source", &config)
}

/// Gives a tunnel that named a host the service's own `address` as its original destination.
pub(super) fn default_destination(address: &str) -> Filter {
    let key = TUNNEL_DESTINATION;
    let format = format!("%CEL('{key}' in filter_state ? filter_state['{key}']: r'{address}')%");
    let target = "envoy.network.transport_socket.original_dst_address";
    let mut note = hbone::note(target, "", &format, SharedWithUpstream::None);
    if let Some(Value::FormatString(format)) = &mut note.value {
        let typed_config = Some(pack(&Cel::default()));
        format
            .formatters
            .push(TypedExtensionConfig { name: "envoy.formatter.cel".into(), typed_config });
    }
    hbone::noting("set_dst_address", vec![note])
}

/// The listener through which an east-west gateway passes the inner tunnel on, unopened.
pub(super) fn forwarding(options: &Options) -> Resource {
    let filters = vec![tcp_proxy::filter(&TcpProxy {
        access_log: options.reporting.access_logs(Logger::TunnelRelay),
        ..tcp_proxy::bare(FORWARD_INNER_CONNECT)
    })];
    hbone::with_cluster(Listener {
        use_original_dst: Some(false.into()),
        filter_chains: vec![FilterChain { filters, ..Default::default() }],
        ..hbone::internal(FORWARD_INNER_CONNECT, options)
    })
}

/// Envoy wants a chain, though nothing matches it.
pub(super) fn black_hole() -> FilterChain {
    let filters = vec![tcp_proxy::filter(&tcp_proxy::bare(BLACK_HOLE))];
    FilterChain { name: "virtualInbound-blackhole".into(), filters, ..Default::default() }
}
