//! The listener that a gRPC client asks for when it dials `xds:///host:port`.

use mizzen_collections::{Collection, Text, text};
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::registry::{AddressView, Service};
use mizzen_mesh::scopes::{Scope, ScopeKey};
use mizzen_mesh::{Builder, Mesh, Settings};
use mizzen_wire::envoy::config::core::v3::{AggregatedConfigSource, ConfigSource, config_source};
use mizzen_wire::envoy::config::listener::v3::{ApiListener, Listener};
use mizzen_wire::envoy::extensions::filters::http::fault::v3::HttpFault;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, HttpFilter, Rds, http_connection_manager::RouteSpecifier,
};
use mizzen_wire::{Resource, ResourceSet, pack};

use super::{EVERY_LISTENER, server, split_port};
use crate::envoy::filters;
use crate::envoy::listeners::socket;
use crate::envoy::naming::outbound_cluster;
use crate::envoy::routes::Session;
use crate::memo::Memo;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Audience {
    scope: ScopeKey,
    view: AddressView,
    dns_domain: Text,
    names: Vec<Text>,
}

#[derive(PartialEq, Eq, Hash)]
struct Spec {
    /// As the client wrote it.
    dialled: Text,
    hostname: Text,
    port: u16,
    addresses: Vec<Text>,
    session: Option<Session>,
}

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
) -> Collection<ProxyId, ResourceSet> {
    let (memo, keeps_sessions) = (Memo::new(build), settings.persistent_sessions);
    builder.map_shared(
        ["gRPC client keys", "gRPC client audiences", "gRPC listeners", "proxies' gRPC listeners"],
        mesh.proxies.grpc,
        |_, _, proxy| {
            let names = proxy.claims.requested.listeners.iter();
            Some(Audience {
                scope: proxy.scope.clone(),
                view: proxy.traits.address_view(),
                dns_domain: proxy.claims.dns_domain.clone(),
                names: names.filter(|name| !name.starts_with(server::PREFIX)).cloned().collect(),
            })
        },
        move |context, audience| {
            let scope = mesh.scopes.get(context, &audience.scope);
            let mut listeners = Vec::new();
            for name in &audience.names {
                let (host, port) =
                    split_port(name).map_or((&**name, None), |it| (it.0, Some(it.1)));
                for (dialled, service) in audience.services(scope, host) {
                    let numbers = service.ports.iter().map(|port| port.number);
                    let wanted = numbers.filter(|own| port.is_none_or(|it| it == own.to_string()));
                    listeners.extend(wanted.map(|port| {
                        memo.get(Spec {
                            dialled: dialled.clone(),
                            hostname: service.hostname.clone(),
                            port,
                            addresses: addresses(service, &audience.view),
                            session: Session::from_labels(&service.labels)
                                .filter(|_| keeps_sessions),
                        })
                    }));
                }
            }
            ResourceSet::from_iter(listeners)
        },
    )
}

impl Audience {
    /// Those that `host` may mean, each with the name that its listeners get.
    fn services<'a>(&self, scope: &'a Scope, host: &str) -> Vec<(Text, &'a Service)> {
        if host == EVERY_LISTENER {
            return scope.services.iter().map(|it| (it.hostname.clone(), &**it)).collect();
        }
        let hosts = [Some(host.into()), self.complete(host)].into_iter().flatten();
        hosts.filter_map(|full| Some((host.into(), &**scope.service(&full)?))).collect()
    }

    /// Short names are completed only within the client's own namespace.
    fn complete(&self, host: &str) -> Option<Text> {
        let namespace = &self.scope.namespace;
        let mut suffixes = [format!(".{namespace}"), format!(".{namespace}.svc")].into_iter();
        let name = match host.contains('.') {
            true => suffixes.find_map(|suffix| {
                host.strip_suffix(&suffix).filter(|_| self.dns_domain.starts_with(&suffix[1..]))
            })?,
            false => host,
        };
        Some(text!("{name}.{}", self.dns_domain))
    }
}

fn addresses(service: &Service, view: &AddressView) -> Vec<Text> {
    let others = service.addresses_for(view).into_iter().skip(1);
    [service.address_for(view)].into_iter().chain(others).cloned().collect()
}

fn build(Spec { dialled, hostname, port, addresses, session }: &Spec) -> Resource {
    let name = match dialled.contains(':') {
        true => text!("[{dialled}]:{port}"),
        false => text!("{dialled}:{port}"),
    };
    let session = session.iter().map(|session| HttpFilter {
        is_optional: true,
        ..filters::http(Session::FILTER, &session.config())
    });
    let fault = filters::http("envoy.filters.http.fault", &HttpFault::default());
    let manager = HttpConnectionManager {
        http_filters: session.chain([fault, filters::router(false)]).collect(),
        route_specifier: Some(RouteSpecifier::Rds(Rds {
            config_source: Some(over_ads()),
            route_config_name: String::from(&outbound_cluster(*port, "", hostname)),
        })),
        ..Default::default()
    };
    let listener = Listener {
        api_listener: Some(ApiListener { api_listener: Some(pack(&manager)) }),
        ..socket::listener(&name, addresses, *port)
    };
    Resource::encode(name, &listener)
}

pub(super) fn over_ads() -> ConfigSource {
    let ads = config_source::ConfigSourceSpecifier::Ads(AggregatedConfigSource {});
    ConfigSource { config_source_specifier: Some(ads), ..Default::default() }
}
