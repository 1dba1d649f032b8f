//! The paths from workloads to services whose verdict changes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use mizzen_explain::{Access, Reach, ServiceReach, Verdict};
use serde::Serialize;

/// Sources that fare alike at one port of a service.
#[derive(Serialize)]
pub(super) struct Paths {
    /// Workloads, as `namespace/name`.
    pub(super) from: Vec<String>,
    /// As `host:port`.
    pub(super) to: String,
    /// Absent where there is no such service.
    pub(super) before: Option<Verdict>,
    pub(super) after: Option<Verdict>,
    /// What decides afterwards, or else what did before.
    pub(super) cause: Option<String>,
}

pub(super) fn between(before: &Reach, after: &Reach) -> Vec<Paths> {
    let names = [before, after].map(|reach| {
        Vec::from_iter(reach.sources.iter().map(|it| format!("{}/{}", it.namespace, it.name)))
    });
    let earlier: HashMap<_, _> = names[0].iter().zip(0..).collect();
    let sources = names[1].iter().enumerate();
    let sources =
        Vec::from_iter(sources.filter_map(|(new, name)| Some([*earlier.get(name)?, new])));

    let mut services = BTreeMap::<_, [Option<&ServiceReach>; 2]>::new();
    for (side, reach) in [before, after].into_iter().enumerate() {
        for service in &reach.services {
            let key = (&service.namespace, &service.host, service.port);
            services.entry(key).or_default()[side] = Some(service);
        }
    }
    let mut paths = Vec::new();
    for ((_, host, port), [old, new]) in services {
        let (old, new) = (by_source(before, old), by_source(after, new));
        let mut alike = BTreeMap::<_, (_, BTreeSet<_>)>::new();
        for &[from, to] in &sources {
            let sides = [old[from], new[to]];
            let [was, is] = sides.map(|access| access.map(|it| it.verdict));
            if was != is {
                let key = sides.map(|access| access.map(|it| it.group));
                alike.entry(key).or_insert((sides, BTreeSet::new())).1.insert(&names[1][to]);
            }
        }
        paths.extend(
            alike.into_values().map(|([old, new], from)| Paths {
                from: from.into_iter().cloned().collect(),
                to: format!("{host}:{port}"),
                before: old.map(|access| access.verdict),
                after: new.map(|access| access.verdict),
                cause: [new, old]
                    .into_iter()
                    .flatten()
                    .find_map(|it| Some(it.cause.as_ref()?.to_string())),
            }),
        );
    }
    paths
}

fn by_source<'a>(reach: &Reach, service: Option<&'a ServiceReach>) -> Vec<Option<&'a Access>> {
    let mut all = vec![None; reach.sources.len()];
    for access in service.into_iter().flat_map(|service| &service.access) {
        reach.groups[access.group as usize].iter().for_each(|&it| all[it as usize] = Some(access));
    }
    all
}
