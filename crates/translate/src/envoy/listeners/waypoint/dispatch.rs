//! How a waypoint picks a filter chain: by address, then by port, then by what the client sends.
//! A connection to any other address matches nothing, and is closed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use mizzen_api::address::parse_range;
use mizzen_api::{Diagnostic, Protocol, Proxies, host};
use mizzen_collections::{Collection, Shared, Text, text};
use mizzen_mesh::proxies::{ProxyId, ProxyTraits};
use mizzen_mesh::registry::{Port, Resolution, Service};
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::core::v3::TrafficDirection;
use mizzen_wire::envoy::config::listener::v3::{Listener, ListenerFilter};
use mizzen_wire::envoy::extensions::matching::common_inputs::network::v3::{
    ApplicationProtocolInput, DestinationIpInput, DestinationPortInput,
};
use mizzen_wire::xds::core::v3::CidrRange;
use mizzen_wire::xds::r#type::matcher::v3::ip_matcher::IpRangeMatcher;
use mizzen_wire::xds::r#type::matcher::v3::matcher::OnMatch;
use mizzen_wire::xds::r#type::matcher::v3::matcher::matcher_tree::TreeType;
use mizzen_wire::xds::r#type::matcher::v3::{IpMatcher, Matcher};

use super::matchers::{exact, extension, nested, to_chain, tree};
use super::{Profile, networks};
use crate::envoy::filters;
use crate::envoy::listeners::{hbone, lanes};
use crate::envoy::naming::{Lane, MAIN_INTERNAL, served_cluster};

/// All of `main_internal` but its chains.
pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
    profiles: Collection<ProxyId, Profile>,
) -> Collection<ProxyId, Option<Resource>> {
    let resolves_server_names = settings.waypoints_resolve_server_names;
    builder.map_shared(
        [
            "waypoint dispatch keys",
            "waypoint dispatch audiences",
            "waypoint dispatch",
            "waypoints' dispatch",
        ],
        profiles,
        |_, _, Profile { post, options, .. }| Some((post.clone(), options.clone())),
        move |context, (post, options)| {
            let services = context.get(mesh.duties.services, post)?;
            let workloads = context.get(mesh.duties.workloads, post).map(|all| &all[..]);
            let traits = &*options.traits;
            let (mut range_matchers, mut by_authority) = (Vec::new(), BTreeMap::new());
            for service in services.iter() {
                let by_port = choices(context, &mesh, traits, service, resolves_server_names);
                let addresses = networks::addresses(context, &mesh, service, traits);
                let Some(matcher) = of_service(context, service, &by_port, &addresses) else {
                    continue;
                };
                range_matchers.push(matcher);
                let named = |(port, choice)| (format!("{}:{port}", service.hostname), choice);
                by_authority.extend(
                    by_port.into_iter().filter(|_| traits.passage.crossing.is_some()).map(named),
                );
            }
            range_matchers.extend(workloads.and_then(of_workloads));
            let by_address = TreeType::CustomMatch(extension("ip", &IpMatcher { range_matchers }));
            let by_address = tree(extension("ip", &DestinationIpInput {}), by_address);

            let mut listener = Listener {
                traffic_direction: TrafficDirection::Inbound.into(),
                filter_chain_matcher: Some(networks::by_authority(by_authority, by_address)),
                ..hbone::internal(MAIN_INTERNAL, options)
            };
            let open =
                Vec::from_iter(services.iter().flat_map(|it| ports(it, resolves_server_names)));
            if traits.passage.is_east_west && open.is_empty() {
                listener.filter_chains.push(networks::black_hole());
            }
            let open = open.into_iter().map(|port| (port.number, lanes_of(port, traits)));
            listener.listener_filters.push(http_inspector(open, workloads.is_some()));
            listener.listener_filters.extend(tls_inspector(services));
            Some(Resource::encode(Text::default(), &listener))
        },
    )
}

/// Those that have chains.
pub(super) fn ports(service: &Service, resolves_server_names: bool) -> Vec<&Port> {
    let mut seen = BTreeSet::new();
    let has_chains = |port: &&Port| {
        port.protocol != Protocol::Udp
            && (resolves_server_names || !goes_by_server_name(service, port))
            && seen.insert(port.number)
    };
    service.ports.iter().filter(has_chains).collect()
}

/// What reaches an east-west gateway is another tunnel, whatever the port's protocol.
pub(super) fn lanes_of(port: &Port, traits: &ProxyTraits) -> &'static [Lane] {
    if traits.passage.is_east_west { &[Lane::Tcp] } else { Lane::all(port.protocol) }
}

pub(super) fn direct_chain(lane: Lane) -> Text {
    text!("direct-{}", lane.name())
}

/// The client then chooses the server, by a name that nothing checks.
fn goes_by_server_name(service: &Service, port: &Port) -> bool {
    is_tls(port)
        && service.resolution == Resolution::DynamicDns
        && host::is_wildcard(&service.hostname)
}

fn is_tls(port: &Port) -> bool {
    matches!(port.protocol, Protocol::Tls | Protocol::Https)
}

/// By port.
fn choices(
    context: &Context<'_>,
    mesh: &Mesh,
    traits: &ProxyTraits,
    service: &Service,
    resolves_server_names: bool,
) -> BTreeMap<String, OnMatch> {
    let ports = ports(service, resolves_server_names);
    if service.ports.iter().any(|port| goes_by_server_name(service, port) && !ports.contains(&port))
    {
        let message = "a waypoint serves a wildcard's TLS ports only with \
                       ENABLE_WILDCARD_HOST_SERVICE_ENTRIES_FOR_TLS";
        context.report(
            Diagnostic::warning(service.origin.clone(), "spec.ports", message)
                .only_for(Proxies::Envoy),
        );
    }
    BTreeMap::from_iter(ports.iter().map(|port| {
        let chain = |lane| served_cluster(port.number, lane, "", &service.hostname);
        let choice = match *lanes_of(port, traits) {
            [only] if traits.passage.is_east_west => {
                networks::past_waypoint(context, mesh, service, &chain(only))
            }
            [only] => to_chain(&chain(only)),
            _ => by_protocol(chain),
        };
        (port.number.to_string(), choice)
    }))
}

fn of_service(
    context: &Context<'_>,
    service: &Service,
    by_port: &BTreeMap<String, OnMatch>,
    addresses: &BTreeSet<Text>,
) -> Option<IpRangeMatcher> {
    let ranges =
        Vec::from_iter(addresses.iter().filter_map(|address| parse_range(address)).map(range));
    if ranges.is_empty() && !by_port.is_empty() {
        let message = "its waypoint has no address of the same IP family, and leaves it out";
        context.report(
            Diagnostic::departure(service.origin.clone(), "spec.ipFamilies", message)
                .only_for(Proxies::Envoy),
        );
    }
    (!ranges.is_empty() && !by_port.is_empty()).then(|| IpRangeMatcher {
        ranges,
        on_match: Some(nested(exact(extension("port", &DestinationPortInput {}), by_port.clone()))),
        exclusive: false,
    })
}

fn of_workloads(addresses: &[IpAddr]) -> Option<IpRangeMatcher> {
    (!addresses.is_empty()).then(|| IpRangeMatcher {
        ranges: addresses.iter().map(|&address| range(address.into())).collect(),
        on_match: Some(by_protocol(direct_chain)),
        exclusive: false,
    })
}

fn by_protocol(chain: impl Fn(Lane) -> Text) -> OnMatch {
    let sniffed = lanes::SNIFFED_HTTP.iter();
    let http = sniffed.map(|name| (format!("'{name}'"), to_chain(&chain(Lane::Http))));
    nested(Matcher {
        on_no_match: Some(to_chain(&chain(Lane::Tcp)).into()),
        ..exact(extension("application-protocol", &ApplicationProtocolInput {}), http.collect())
    })
}

/// A server that speaks first would wait for ever on a client that the inspector is waiting for,
/// so it is off on the ports where every service agrees. A workload may speak anything anywhere.
fn http_inspector(
    ports: impl Iterator<Item = (u16, &'static [Lane])>,
    has_workloads: bool,
) -> ListenerFilter {
    let mut agreed = BTreeMap::<u32, &[Lane]>::new();
    for (number, own) in ports.filter(|_| !has_workloads) {
        let earlier = agreed.entry(number.into()).or_insert(own);
        if *earlier != own {
            *earlier = Lane::all(Protocol::Unknown);
        }
    }
    agreed.retain(|_, lanes| lanes.len() == 1);
    let filter_disabled = lanes::any_of(&Vec::from_iter(agreed.into_keys()));
    ListenerFilter { filter_disabled, ..filters::http_inspector() }
}

fn tls_inspector(services: &[Shared<Service>]) -> Option<ListenerFilter> {
    let numbers = |wanted: bool| {
        let ports = services.iter().flat_map(|service| &service.ports);
        BTreeSet::from_iter(ports.filter(|it| is_tls(it) == wanted).map(|it| u32::from(it.number)))
    };
    let (tls, others) = (numbers(true), numbers(false));
    let filter_disabled = lanes::any_of(&Vec::from_iter(others.difference(&tls).copied()));
    (!tls.is_empty()).then(|| ListenerFilter { filter_disabled, ..filters::tls_inspector() })
}

fn range(range: IpNet) -> CidrRange {
    CidrRange {
        address_prefix: range.addr().to_string(),
        prefix_len: Some(u32::from(range.prefix_len()).into()),
    }
}
