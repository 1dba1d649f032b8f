//! The services of the mesh, found by any host that covers them or that they cover.

use std::collections::BTreeMap;

use mizzen_api::host;
use mizzen_collections::{Shared, Text, text};
use mizzen_mesh::registry::Service;

use super::Linter;

/// By host, spelt backwards, so that those under one wildcard are neighbours.
pub(super) struct Hosts<'a>(BTreeMap<String, Vec<&'a Shared<Service>>>);

impl<'a> Hosts<'a> {
    pub(super) fn new(linter: &Linter<'a>) -> Self {
        let Linter { view, objects, mesh, .. } = linter;
        let services = view
            .all(objects.everywhere.services)
            .into_iter()
            .map(|(key, _)| linter.qualify(&key.name, key));
        let entries = view.all(objects.service_entries).into_iter();
        let entries = entries.flat_map(|(_, entry)| entry.spec.hosts.iter().cloned());
        Self(
            services
                .chain(entries)
                .map(|it| (backwards(&it), mesh.registry.named(view, &it)))
                .collect(),
        )
    }

    /// Those that `pattern` stands for.
    pub(super) fn within(&self, pattern: &str) -> impl Iterator<Item = &'a Shared<Service>> {
        let (start, is_wildcard) =
            (backwards(pattern.trim_start_matches('*')), host::is_wildcard(pattern));
        let near = self.0.range(start.clone()..);
        let near =
            near.take_while(
                move |(own, _)| if is_wildcard { own.starts_with(&start) } else { **own == start },
            );
        near.flat_map(|(_, services)| services.iter().copied())
    }

    /// Those with this very host, and then those with a wildcard that covers it.
    pub(super) fn covering(&self, host: &Text) -> impl Iterator<Item = &'a Shared<Service>> {
        covering(host).filter_map(|name| self.0.get(&backwards(&name))).flatten().copied()
    }
}

/// `host`, and then each wildcard that covers it by whole labels, the narrowest first.
pub(super) fn covering(host: &Text) -> impl Iterator<Item = Text> {
    let wider = host.match_indices('.').map(|(dot, _)| text!("*{}", &host[dot..]));
    [host.clone()].into_iter().chain(wider).chain(["*".into()])
}

fn backwards(host: &str) -> String {
    host.chars().rev().collect()
}
