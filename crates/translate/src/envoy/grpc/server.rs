//! The listener that a gRPC server asks for before it accepts calls on an address.

use mizzen_api::names::label;
use mizzen_api::security::{Action, MtlsMode};
use mizzen_collections::{Shared, Text, text};
use mizzen_mesh::policies::WorkloadPolicies;
use mizzen_mesh::proxies::Proxy;
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::listener::v3::{FilterChain, Listener};
use mizzen_wire::envoy::config::route::v3::{
    NonForwardingAction, Route, RouteConfiguration, RouteMatch, VirtualHost, route, route_match,
};
use mizzen_wire::envoy::extensions::filters::http::rbac::v3::Rbac;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_connection_manager::RouteSpecifier,
};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::DownstreamTlsContext;

use super::{certificates, split_port};
use crate::envoy::listeners::socket;
use crate::envoy::{filters, security, tls};

pub(super) const PREFIX: &str = "xds.istio.io/grpc/lds/inbound/";

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Spec {
    name: Text,
    addresses: Vec<Text>,
    port: u16,
    requires_mtls: bool,
    policies: Shared<WorkloadPolicies>,
}

pub(super) fn name(port: u16) -> Text {
    text!("{PREFIX}0.0.0.0:{port}")
}

/// One for each address that it asks for and that some service leads to.
pub(super) fn specs(
    context: &Context<'_>,
    mesh: &Mesh,
    proxy: &Proxy,
) -> impl Iterator<Item = Spec> {
    proxy.claims.requested.listeners.iter().filter_map(move |name| {
        let (host, port) = split_port(name.strip_prefix(PREFIX)?)?;
        let port = port.parse().ok()?;
        let target = proxy.targets.iter().rfind(|target| target.target_port == port)?;
        let others = target.service.addresses_for(&proxy.traits.address_view()).into_iter().skip(1);
        // gRPC cannot accept both kinds of connection, so a label decides what PERMISSIVE means.
        let mtls = mesh.mtls.of_workload(context, &proxy.namespace, &proxy.labels);
        let requires_mtls = match mtls.mode(Some(port)) {
            MtlsMode::Strict => true,
            MtlsMode::Disable => false,
            _ => proxy.labels.get(label::TLS_MODE).is_some_and(|mode| *mode == "istio"),
        };
        Some(Spec {
            name: name.clone(),
            addresses: [host.into()].into_iter().chain(others.cloned()).collect(),
            port,
            requires_mtls,
            policies: mesh.policies.of_workload(context, &proxy.namespace, &proxy.labels),
        })
    })
}

/// Reports the rules that servers cannot test, once for each set of policies.
pub(super) fn declare_reports(builder: &mut Builder, mesh: Mesh) {
    builder.map_shared(
        ["gRPC server keys", "gRPC server audiences", "gRPC reports", "proxies' gRPC reports"],
        mesh.proxies.grpc,
        move |context, _, proxy| specs(context, &mesh, proxy).next().map(|spec| spec.policies),
        |context, policies| security::grpc_departures(policies).for_each(|it| context.report(it)),
    );
}

pub(super) fn build(spec: &Spec) -> Resource {
    let actions = [
        (Action::Deny, "envoy.filters.http.rbac.DENY"),
        (Action::Allow, "envoy.filters.http.rbac"),
    ];
    let access = actions.into_iter().filter_map(|(action, name)| {
        let rules = Some(security::grpc_rules(&spec.policies, action)?);
        Some(filters::http(name, &Rbac { rules, ..Default::default() }))
    });
    let manager = HttpConnectionManager {
        http_filters: access.chain([filters::router(false)]).collect(),
        route_specifier: Some(RouteSpecifier::RouteConfig(serve_everything())),
        ..Default::default()
    };
    let kind = if spec.requires_mtls { "mtls" } else { "plaintext" };
    let chain = FilterChain {
        name: format!("inbound-{kind}"),
        filters: vec![filters::network(&format!("inbound-hcm{kind}"), &manager)],
        transport_socket: spec.requires_mtls.then(|| {
            tls::socket(&DownstreamTlsContext {
                common_tls_context: Some(certificates::context(&[])),
                require_client_certificate: Some(true.into()),
                ..Default::default()
            })
        }),
        ..Default::default()
    };
    let listener = Listener {
        filter_chains: vec![chain],
        ..socket::listener(&spec.name, &spec.addresses, spec.port)
    };
    Resource::encode(spec.name.clone(), &listener)
}

fn serve_everything() -> RouteConfiguration {
    let path_specifier = Some(route_match::PathSpecifier::Prefix("/".into()));
    let route = Route {
        r#match: Some(RouteMatch { path_specifier, ..Default::default() }),
        action: Some(route::Action::NonForwardingAction(NonForwardingAction {})),
        ..Default::default()
    };
    let host = VirtualHost { domains: vec!["*".into()], routes: vec![route], ..Default::default() };
    RouteConfiguration { name: "inbound".into(), virtual_hosts: vec![host], ..Default::default() }
}
