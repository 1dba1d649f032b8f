//! HTTP routes, and the outbound route tables of sidecars and gRPC clients.
//!
//! An audience's tables are made in two steps. The first decides from its services which virtual
//! hosts there are, and the second fills in HTTP rules, so that an edit to a rule takes only that.

mod answering;
mod candidates;
mod claims;
mod domains;
mod filter_configs;
mod forwarding;
mod gateway;
mod hashing;
mod headers;
mod listing;
mod matching;
mod names;
mod proxyless;
mod retries;
mod rules;
mod session;
mod share;
mod site;
mod standard;
mod tables;
mod virtual_host;
mod waypoint;

use std::sync::Arc;

use mizzen_collections::{Collection, Labels, Shared, Text};
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::registry::AddressView;
use mizzen_mesh::routes::Client;
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::{ProxyResources, ResourceSet};

use self::candidates::Viewer;
pub use self::domains::host_variants;
pub(super) use self::gateway::declare as of_routers;
pub use self::rules::{route_match, routes};
pub use self::session::Session;
pub use self::site::{Backend, Site, Style};
pub use self::standard::inbound_table;
use self::tables::Tables;
pub use self::waypoint::{Dispatcher, WaypointTable};
use super::patches::Selections;
use super::shares::Share;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Audience {
    scope: ScopeKey,
    /// Those that some route or DestinationRule selects it by.
    labels: Labels,
    addresses: AddressView,
    dns_domain: Text,
    style: Shared<Style>,
    names: Shared<Vec<Text>>,
}

/// The route tables with the given names, for each sidecar or gRPC client that has any.
pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
    names: Collection<ProxyId, Shared<Vec<Text>>>,
    patches: Option<Selections>,
) -> Share {
    let marks_mirrored_hosts = settings.marks_mirrored_hosts;
    let keys = builder.map("route table keys", names, move |context, id, names| {
        let proxy = context.get(mesh.proxies.all, id)?;
        let names = patches.map_or_else(|| names.clone(), |it| it.with_tables(context, id, names));
        Some(Shared::new(Audience::of(context, &mesh, proxy, names, marks_mirrored_hosts)))
    });
    let audiences = builder.distinct("route table audiences", keys, |_, key| [key.clone()]);
    let (tables, keeps_sessions) = (Tables::new(mesh.routes), settings.persistent_sessions);
    let layouts = builder.map("route table layouts", audiences, {
        let tables = tables.clone();
        move |context, audience, ()| {
            let Audience { scope, labels, addresses, dns_domain, style, names } = &**audience;
            let viewer = Viewer {
                scope: mesh.scopes.get(context, scope),
                client: Client { namespace: &scope.namespace, labels, gateway: None },
                rules: mesh.destination_rules.outbound(context, &scope.namespace, labels),
                addresses,
                dns_domain,
                style: style.clone(),
                keeps_sessions,
            };
            Some(Arc::new(tables.lay_out(context, &viewer, names)))
        }
    });
    let complete = builder.map("route tables", layouts, move |context, _, layouts| {
        Some(ResourceSet::from_iter(layouts.iter().map(|layout| tables.complete(context, layout))))
    });
    Box::new(move |context, id| {
        let routes = vec![context.get(complete, context.get(keys, id)?)?.clone()];
        Some(ProxyResources { routes, ..ProxyResources::default() })
    })
}

impl Audience {
    fn of(
        context: &Context<'_>,
        mesh: &Mesh,
        proxy: &Proxy,
        names: Shared<Vec<Text>>,
        marks_mirrored_hosts: bool,
    ) -> Self {
        Self {
            scope: proxy.scope.clone(),
            labels: relevant_labels(context, mesh, proxy),
            addresses: proxy.traits.address_view(),
            dns_domain: proxy.claims.dns_domain.clone(),
            style: Style::of(context, mesh, proxy, marks_mirrored_hosts),
            names,
        }
    }
}

/// Those that some route or DestinationRule selects a proxy by.
fn relevant_labels(context: &Context<'_>, mesh: &Mesh, proxy: &Proxy) -> Labels {
    let (own, rules) = (&proxy.labels, mesh.destination_rules);
    let for_rules = rules.relevant_labels(context, &proxy.namespace, own);
    mesh.routes.relevant_labels(context, own).overlaid(&for_rules)
}

impl Style {
    pub(super) fn of(
        context: &Context<'_>,
        mesh: &Mesh,
        proxy: &Proxy,
        marks_mirrored_hosts: bool,
    ) -> Shared<Self> {
        let config = proxy.traits.config.as_ref();
        let headers =
            &config.unwrap_or_else(|| context.one(mesh.config.default_config)).proxy_headers;
        Shared::new(Self {
            default_retries: context.one(mesh.config.default_http_retry_policy).clone(),
            counts_attempts: !headers.attempt_count.disabled,
            forwards_host: headers.x_forwarded_host.enabled,
            marks_mirrored_hosts,
            is_proxyless: proxy.traits.is_grpc,
        })
    }
}
