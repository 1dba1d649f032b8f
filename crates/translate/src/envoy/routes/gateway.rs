//! The route tables of routers.
//!
//! One table can hold thousands of hosts, so nothing here is done for a table as a whole but putting
//! its bytes in a row. Each route set finds the hosts that it serves, each host finds its sets, and
//! the first set of a host builds that virtual host.

mod hosts;
mod virtual_hosts;

use std::sync::Arc;

use mizzen_collections::{Collection, Labels, Shared, Text};
use mizzen_mesh::gateways::Post;
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::{Builder, Mesh, Settings};
use mizzen_wire::{ProxyResources, Resource, ResourceSet};

use self::hosts::Hosts;
use super::Style;
use super::tables::Head;
use crate::envoy::shares::Share;
use crate::shards::{SHARDS, shard_of};

/// One table as some routers see it. It stays the same while servers and routes come and go.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Table {
    name: Text,
    post: Shared<Post>,
    /// Those that some route or DestinationRule selects the routers by.
    labels: Labels,
    style: Shared<Style>,
}

/// The tables with the given names, for each router.
pub(in crate::envoy) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    mesh: Mesh,
    names: Collection<ProxyId, Shared<Vec<Text>>>,
) -> Share {
    let marks_mirrored_hosts = settings.marks_mirrored_hosts;
    let keys = builder.map("gateway table keys", names, move |context, id, names| {
        let (proxy, post) =
            (context.get(mesh.proxies.all, id)?, context.get(mesh.gateways.posts, id)?);
        let labels = super::relevant_labels(context, &mesh, proxy);
        let style = Style::of(context, &mesh, proxy, marks_mirrored_hosts);
        let table = |name: &Text| {
            let (post, labels, style) = (post.clone(), labels.clone(), style.clone());
            Shared::new(Table { name: name.clone(), post, labels, style })
        };
        Some(Shared::new(Vec::from_iter(names.iter().map(table))))
    });
    let tables = builder.distinct("gateway tables", keys, |_, tables| tables.to_vec());
    let hosts = Hosts::declare(builder, mesh, tables);

    let keeps_sessions = settings.persistent_sessions;
    let built =
        builder.map("gateway virtual hosts", hosts.of_sets, move |context, source, legs| {
            let built = virtual_hosts::of_set(context, &mesh, &hosts, source, legs, keeps_sessions);
            (!built.is_empty()).then(|| built.into_boxed_slice())
        });
    let place = |(table, host): &(Shared<Table>, Resource)| (table.clone(), shard_of(host.name()));
    let by_shard = builder.index("gateway virtual hosts by shard", built, move |_, built| {
        Vec::from_iter(built.iter().map(place))
    });
    let shards = builder.distinct("gateway table shards", built, move |_, built| {
        Vec::from_iter(built.iter().map(place))
    });
    let shards = builder.map("gateway table parts", shards, move |context, shard, ()| {
        let all = context.lookup(by_shard, shard).into_iter().flat_map(|(_, built)| built);
        let own = all.filter(|built| built.0 == shard.0 && shard_of(built.1.name()) == shard.1);
        Some(Arc::<[Resource]>::from_iter(own.map(|(_, host)| host.clone())))
    });
    let redirecting =
        builder.map("gateway redirects", hosts.servers, move |context, table, servers| {
            virtual_hosts::without_routes(context, &hosts, table, servers)
        });
    let complete =
        builder.map("gateway route tables", hosts.servers, move |context, table, servers| {
            let shards =
                (0..SHARDS).filter_map(|shard| context.get(shards, &(table.clone(), shard)));
            let mut parts = Vec::from_iter(shards.flat_map(|shard| shard.iter()).cloned());
            parts.extend(context.get(redirecting, table).cloned());
            if parts.is_empty() {
                parts.push(virtual_hosts::black_hole(servers.first()?.server.port.number));
            }
            Some(Head { name: table.name.clone(), is_proxyless: false }.with(parts.into()))
        });
    Box::new(move |context, id| {
        let tables = context.get(keys, id)?.iter().map(|key| context.get(complete, key).cloned());
        let routes = vec![tables.collect::<Option<ResourceSet>>()?];
        Some(ProxyResources { routes, ..ProxyResources::default() })
    })
}
