//! The filter chains on which a waypoint enforces policy and follows routes.

use mizzen_api::extensions::Mode;
use mizzen_api::{Protocol, host};
use mizzen_collections::{Shared, Singleton, Text, text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::policies::WorkloadPolicies;
use mizzen_mesh::registry::Port;
use mizzen_mesh::waypoints::Duty;
use mizzen_mesh::{Context, Mesh, Settings};
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::common::mutation_rules::v3 as mutation_rules;
use mizzen_wire::envoy::config::listener::v3::{Filter, FilterChain};
use mizzen_wire::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::SharedWithUpstream;
use mizzen_wire::envoy::extensions::filters::http::header_mutation::v3::{HeaderMutation, Mutations};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, RouteSpecifier,
};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{HttpConnectionManager, HttpFilter};

use super::dispatch::{self, direct_chain};
use super::{Profile, networks, streams};
use crate::envoy::filters::{self, istio, istio::Direction};
use crate::envoy::listeners::connection_manager::{self, HttpStyle};
use crate::envoy::listeners::hbone::{self, TUNNEL_DESTINATION};
use crate::envoy::listeners::options::Options;
use crate::envoy::listeners::tcp_proxy::Forwarding;
use crate::envoy::listeners::{socket, splice};
use crate::envoy::naming::{ENCAPSULATE, Lane, served_cluster};
use crate::envoy::plugins::Plugins;
use crate::envoy::routes::{Dispatcher, Style, WaypointTable};
use crate::envoy::security::{self, Peer};
use crate::envoy::telemetry::reporting::Reporters;
use crate::envoy::telemetry::tracing::{Spans, Tracers};
use crate::envoy::values::overwriting_header;
use crate::memo::Memo;

/// With this, applications are told who the client is and not only that it came by the waypoint.
const NAMES_CLIENT: &str = "ambient.istio.io/xfcc-include-client-identity";

pub(super) struct Chains {
    settings: Settings,
    mesh: Mesh,
    reporters: Singleton<Reporters>,
    tracers: Tracers,
    built: Memo<Spec, Resource>,
}

#[derive(PartialEq, Eq, Hash)]
struct Spec {
    name: Text,
    options: Shared<Options>,
    policies: Shared<WorkloadPolicies>,
    /// Whether the traffic goes on to the very address that the client named.
    is_direct: bool,
    /// The address and port that stand in where a tunnel of another network names a host.
    destination: Option<Text>,
    work: Work,
}

#[derive(PartialEq, Eq, Hash)]
enum Work {
    Tcp(u16, Forwarding),
    Http(HttpWork),
}

#[derive(PartialEq, Eq, Hash)]
struct HttpWork {
    port: u16,
    style: HttpStyle,
    table: WaypointTable,
    spans: Option<Shared<Spans>>,
    names_client: bool,
}

impl Chains {
    pub(super) fn new(
        settings: &Settings,
        mesh: Mesh,
        reporters: Singleton<Reporters>,
        tracers: Tracers,
    ) -> Self {
        Self { settings: settings.clone(), mesh, reporters, tracers, built: Memo::new(build) }
    }

    /// Each as a part of a listener. With no duty, those for workloads' own addresses.
    pub(super) fn of(
        &self,
        context: &Context<'_>,
        Profile { proxy, post, options }: &Profile,
        duty: Option<&Duty>,
    ) -> Option<Vec<Resource>> {
        let (mesh, service) = (&self.mesh, duty.map(|duty| &*duty.service));
        let dispatcher = Dispatcher {
            context,
            mesh,
            proxy,
            post,
            style: Style::of(context, mesh, proxy, self.settings.marks_mirrored_hosts),
            keeps_sessions: self.settings.persistent_sessions,
        };
        let traits = &*proxy.traits;
        // An east-west gateway cannot see the client, so a service's policies are left to its own side.
        let subject = Subject::of(proxy, service.filter(|_| !traits.passage.is_east_west));
        let takes_names = traits.passage.crossing.is_some() && !traits.passage.is_east_west;
        let address = service
            .filter(|it| takes_names && !networks::addresses(context, mesh, it, traits).is_empty())
            .map(|service| service.address_for(&traits.address_view()));
        let policies = mesh.policies.of(context, subject);
        let reporting = context.one(self.reporters).of(context, mesh, subject, Direction::Inbound);
        let options = &options.turned(reporting, Plugins::of(context, mesh, subject, Mode::Server));
        let spans = self.tracers.spans_for(
            context,
            mesh,
            (proxy, service),
            &options.config,
            Direction::Inbound,
        );
        let names_client = proxy.claims.annotations.get(NAMES_CLIENT);
        let wildcard = service.map(|it| &it.hostname).filter(|name| host::is_wildcard(name));

        let chain = |port: &Port, lane: Lane| {
            let served = service.map(|it| served_cluster(port.number, lane, "", &it.hostname));
            let cluster = served.clone().unwrap_or_else(|| ENCAPSULATE.into());
            let work = match lane {
                Lane::Tcp => Work::Tcp(
                    port.number,
                    streams::forwarding(&dispatcher, options, cluster, duty, port),
                ),
                Lane::Http => Work::Http(HttpWork {
                    port: port.number,
                    style: HttpStyle {
                        exchanges_metadata: false,
                        dynamic_host: wildcard.cloned(),
                        ..HttpStyle::new(Direction::Inbound, port.protocol)
                    },
                    table: dispatcher.table(cluster, duty, port.number)?,
                    spans: spans.clone(),
                    names_client: names_client.is_some_and(|it| it.eq_ignore_ascii_case("true")),
                }),
            };
            Some(self.built.get(Spec {
                name: served.unwrap_or_else(|| direct_chain(lane)),
                options: options.clone(),
                policies: policies.clone(),
                is_direct: duty.is_none(),
                destination: address.map(|address| text!("{address}:{}", port.number)),
                work,
            }))
        };
        let any_port = socket::port(0, "unknown".into(), Protocol::Unknown);
        let ports = match service {
            Some(service) => dispatch::ports(service, self.settings.waypoints_resolve_server_names),
            None => vec![&any_port],
        };
        let mut chains = Vec::new();
        for port in ports {
            for &lane in dispatch::lanes_of(port, traits) {
                chains.push(chain(port, lane)?);
            }
        }
        Some(chains)
    }
}

fn build(spec: &Spec) -> Resource {
    let Spec { options, policies, .. } = spec;
    let mut filters = Vec::from_iter(spec.is_direct.then(keep_destination));
    filters.extend(spec.destination.as_deref().map(networks::default_destination));
    let clusters = match &spec.work {
        Work::Tcp(port, forwarding) => {
            filters.extend(istio::tcp_exchange(options.extensions));
            let guards = security::network_filters(policies, Peer::Tunnelled);
            filters.extend(options.plugins.on_port(*port).around(&guards));
            filters.extend(options.tcp_stats(Direction::Inbound));
            filters.extend(forwarding.carriers(options));
            forwarding.clusters().into()
        }
        Work::Http(work) => {
            let (table, clusters) = work.table.build();
            let manager = HttpConnectionManager {
                route_specifier: Some(RouteSpecifier::RouteConfig(table)),
                ..manager(options, policies, work)
            };
            filters.push(filters::network(connection_manager::FILTER_NAME, &manager));
            clusters
        }
    };
    let chain = FilterChain { name: spec.name.to_string(), filters, ..Default::default() };
    Resource::part(spec.name.clone(), splice::LISTENER_FILTER_CHAINS, &chain, clusters)
}

fn manager(
    options: &Options,
    policies: &WorkloadPolicies,
    work: &HttpWork,
) -> HttpConnectionManager {
    let mut guards = Vec::from_iter(work.names_client.then(name_client));
    // As with istiod, a plugin that lists ports is for none of these chains.
    let [early, _] = options.plugins.on_port(0).split();
    guards.extend(early.around(&security::gateway_http_filters(policies, Peer::Tunnelled)));
    // The connection has no certificate of its own, so Envoy would otherwise drop the header.
    let certificate_header = match work.names_client {
        true => ForwardClientCertDetails::AlwaysForwardOnly,
        false => ForwardClientCertDetails::Sanitize,
    };
    let traced = connection_manager::traced(work.spans.as_deref());
    HttpConnectionManager {
        stat_prefix: format!("inbound_0.0.0.0_{};", work.port),
        tracing: traced.tracing,
        request_id_extension: traced.request_id_extension,
        forward_client_cert_details: certificate_header.into(),
        set_current_client_cert_details: None,
        ..connection_manager::build(options, &work.style, &guards)
    }
}

/// Hands the address that the client named on to the listener that opens tunnels.
fn keep_destination() -> Filter {
    let value = format!("%FILTER_STATE({TUNNEL_DESTINATION}:PLAIN)%");
    let note = hbone::note(TUNNEL_DESTINATION, "", &value, SharedWithUpstream::Once);
    hbone::noting("connect_authority", vec![note])
}

fn name_client() -> HttpFilter {
    let header = overwriting_header(
        "x-forwarded-client-cert",
        "By=%FILTER_STATE(io.istio.local_principal:PLAIN)%;\
         URI=%FILTER_STATE(io.istio.peer_principal:PLAIN)%",
    );
    let action = Some(mutation_rules::header_mutation::Action::Append(header));
    let mutations = Mutations {
        request_mutations: vec![mutation_rules::HeaderMutation { action }],
        ..Default::default()
    };
    let config = HeaderMutation { mutations: Some(mutations), ..Default::default() };
    filters::http("istio.waypoint.xfcc_client_identity", &config)
}
