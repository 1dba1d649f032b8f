//! Which route sets serve each host of a router's tables, and through which servers.

use std::sync::Arc;

use mizzen_api::{Diagnostic, ObjectRef, Proxies, host};
use mizzen_collections::{Collection, Contest, Shared, Text};
use mizzen_mesh::gateways::GatewayServer;
use mizzen_mesh::routes::{Client, RouteSet};
use mizzen_mesh::{Builder, Context, Mesh};

use super::Table;

pub(super) type Servers = Arc<[Shared<GatewayServer>]>;

/// A host in lower case, in a table.
pub(super) type Place = (Shared<Table>, Text);

/// One server's admission of a route set to one host.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Leg {
    pub(super) place: Place,
    server: Shared<GatewayServer>,
    /// The first server of that gateway to admit the set, for whose port the routes are made.
    first: Shared<GatewayServer>,
}

/// What a virtual host is made of.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Host {
    /// Route sets in order, each with the server that its routes are made for.
    pub(super) sets: Box<[(ObjectRef, Shared<GatewayServer>)]>,
    /// The one in its name.
    pub(super) port: u16,
    pub(super) requires_tls: bool,
    /// Whether a server that redirects named it before any set served it.
    pub(super) began_as_redirect: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Hosts {
    pub(super) servers: Collection<Shared<Table>, Servers>,
    pub(super) of_sets: Collection<ObjectRef, Box<[Leg]>>,
    /// Those that some set serves.
    pub(super) all: Collection<Place, Host>,
}

impl Hosts {
    pub(super) fn declare(
        builder: &mut Builder,
        mesh: Mesh,
        tables: Collection<Shared<Table>, ()>,
    ) -> Self {
        let servers = builder.map("servers of tables", tables, move |context, table, ()| {
            let served = context.get(mesh.gateways.at_post, &table.post)?;
            Some(Servers::from(&served.tables.get(&table.name)?[..]))
        });
        let outlets =
            builder.flat_map("gateways of tables", servers, Contest::default(), |_, table, all| {
                let of_gateways = all.chunk_by(|left, right| left.gateway == right.gateway);
                let outlet = |own: &[Shared<GatewayServer>]| {
                    ((own[0].gateway.clone(), table.clone()), Servers::from(own))
                };
                of_gateways.map(outlet).collect()
            });
        let outlets = builder.index("tables by gateway", outlets, |(name, _), _| [name.clone()]);
        let redirects =
            builder.flat_map("redirected hosts", servers, Contest::default(), |_, table, all| {
                let place = |(host, server): (Text, &Shared<GatewayServer>)| {
                    ((table.clone(), host), server.clone())
                };
                redirected(all).map(place).collect()
            });

        let offers = mesh.routes.bound.offers;
        let of_sets = builder.map("hosts of route sets", offers, move |context, _, offer| {
            let mut all = Vec::new();
            for gateway in offer.routers() {
                for ((_, table), servers) in context.lookup(outlets, gateway) {
                    if offer.reaches(&table.post.namespace) {
                        all.extend(legs(context, offer.set(), table, servers));
                    }
                }
            }
            (!all.is_empty()).then(|| all.into_boxed_slice())
        });
        let by_host = builder.index("route sets by gateway host", of_sets, |_, legs| places(legs));
        let hosts = builder.distinct("gateway hosts", of_sets, |_, legs| places(legs));
        let all = builder.map("sets of gateway hosts", hosts, move |context, place, ()| {
            let mut found = context.lookup(by_host, place);
            if found.len() > 1 {
                let namespace = &place.0.post.namespace;
                found.sort_by_cached_key(|&(source, _)| {
                    context.get(offers, source).map(|offer| offer.precedence(namespace))
                });
            }
            let mut legs = Vec::from_iter(found.into_iter().flat_map(|(source, legs)| {
                legs.iter().filter(|leg| leg.place == *place).map(move |leg| (source, leg))
            }));
            legs.sort_by_key(|&(_, leg)| &leg.server);
            let (first, redirect) = (&legs.first()?.1.server, context.get(redirects, place));
            let earlier = redirect.filter(|&server| server < first);
            Some(Host {
                sets: legs
                    .iter()
                    .map(|&(source, leg)| (source.clone(), leg.first.clone()))
                    .collect(),
                port: earlier.unwrap_or(first).server.port.number,
                requires_tls: redirect.is_some()
                    || legs.iter().any(|(_, leg)| leg.server.server.redirects_to_https()),
                began_as_redirect: earlier.is_some(),
            })
        });
        Self { servers, of_sets, all }
    }
}

/// In order of table and host, and without repeats.
pub(super) fn places(legs: &[Leg]) -> Vec<Place> {
    let mut places = Vec::from_iter(legs.iter().map(|leg| leg.place.clone()));
    places.sort();
    places.dedup();
    places
}

/// The hosts of the servers that redirect to HTTPS. As in istiod, they keep their namespaces.
pub(super) fn redirected(
    servers: &[Shared<GatewayServer>],
) -> impl Iterator<Item = (Text, &Shared<GatewayServer>)> {
    servers
        .iter()
        .filter(|own| own.server.redirects_to_https())
        .flat_map(|own| own.server.hosts.iter().filter_map(move |host| Some((domain(host)?, own))))
}

/// `servers` are those of one gateway.
fn legs(
    context: &Context<'_>,
    set: &RouteSet,
    table: &Shared<Table>,
    servers: &[Shared<GatewayServer>],
) -> Vec<Leg> {
    let (namespace, labels) = (&table.post.namespace, &table.labels);
    let (mut legs, mut first) = (Vec::new(), None);
    for own in servers {
        let common = common_hosts(set, own);
        let client = Client { namespace, labels, gateway: Some(&own.gateway) };
        if common.is_empty()
            || (first.is_none() && set.http_view(client, own.server.port.number).is_none())
        {
            continue;
        }
        let first = *first.get_or_insert(own);
        for host in common {
            let Some(host) = domain(host) else {
                let message = format!("{host:?} cannot be a domain, so routers go without it");
                let departure = Diagnostic::departure(set.origin.clone(), "spec.hosts", message);
                context.report(departure.only_for(Proxies::Envoy));
                continue;
            };
            legs.push(Leg {
                place: (table.clone(), host),
                server: own.clone(),
                first: first.clone(),
            });
        }
    }
    legs
}

/// The narrower of each two hosts that overlap, one of the set and one that is open to it.
fn common_hosts<'a>(set: &'a RouteSet, own: &'a GatewayServer) -> Vec<&'a str> {
    let mut common = Vec::new();
    for open in own.server.hosts_for(&set.source.key.namespace) {
        common.extend(set.hosts.iter().filter_map(|wanted| match host::is_within(open, wanted) {
            true => Some(open),
            false => host::is_within(wanted, open).then_some(wanted.as_str()),
        }));
    }
    common.sort_unstable();
    common.dedup();
    common
}

/// Absent for one that would make Envoy reject the table.
fn domain(host: &str) -> Option<Text> {
    (!host.contains(['\0', '\r', '\n'])).then(|| host.to_lowercase().into())
}
