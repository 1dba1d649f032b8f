//! What proxyless gRPC clients and servers are sent. They get only what they name, and gRPC rejects
//! what it does not know, so their listeners and clusters are far plainer than Envoy's.

mod certificates;
mod client;
mod clusters;
mod server;

use mizzen_collections::{Collection, Shared};
use mizzen_mesh::proxies::{Proxy, ProxyId, RequestedNames};
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::{ProxyResources, ResourceSet};

use super::naming::outbound_cluster;
use super::routes;
use crate::memo::Memo;

/// Asks for the client listener of every service.
const EVERY_LISTENER: &str = "*";

/// Their endpoints come from the same load assignments as Envoy's.
pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
) -> Collection<ProxyId, ProxyResources> {
    let clients = client::declare(builder, settings, mesh);
    let clusters = clusters::declare(builder, mesh);
    let route_names = builder.map("gRPC route names", mesh.proxies.grpc, |_, _, proxy| {
        Some(Shared::new(proxy.claims.requested.routes.clone()))
    });
    let routes = routes::declare(builder, settings, mesh, route_names, None);
    server::declare_reports(builder, mesh);
    let servers = Memo::new(server::build);
    builder.map("gRPC resources", mesh.proxies.grpc, move |context, id, proxy| {
        let servers = server::specs(context, &mesh, proxy).map(|spec| servers.get(spec));
        Some(ProxyResources {
            listeners: vec![context.get(clients, id)?.clone(), ResourceSet::from_iter(servers)],
            clusters: vec![context.get(clusters, id)?.clone()],
            ..routes(context, id)?
        })
    })
}

/// What a client would ask for if it called every service in its scope and served all its own ports.
pub fn every_name(view: &Context<'_>, mesh: &Mesh, proxy: &Proxy) -> RequestedNames {
    let mut names = RequestedNames::default();
    names.listeners.push(EVERY_LISTENER.into());
    names.listeners.extend(proxy.targets.iter().map(|target| server::name(target.target_port)));
    let rules = mesh.destination_rules.outbound(view, &proxy.namespace, &proxy.labels);
    for service in &mesh.scopes.get(view, &proxy.scope).services {
        let rule = rules.rule(&service.hostname, &service.namespace);
        for port in &service.ports {
            let name = |subset| outbound_cluster(port.number, subset, &service.hostname);
            names.routes.push(name(""));
            names.clusters.push(name(""));
            let subsets = rule.into_iter().flat_map(|rule| &rule.subsets);
            names.clusters.extend(subsets.map(|subset| name(&subset.name)));
        }
    }
    names
}

/// Splits `host:port` or `[host]:port`.
fn split_port(address: &str) -> Option<(&str, &str)> {
    let (host, port) = address.rsplit_once(':')?;
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    bracketed.or((!host.contains(':')).then_some(host)).map(|host| (host, port))
}
