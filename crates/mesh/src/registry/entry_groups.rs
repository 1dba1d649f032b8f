//! The endpoints of ServiceEntries.

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::networking::{EntryPort, ServiceEntry};
use mizzen_collections::{Collection, Contest, Shared, text};
use smallvec::smallvec;

use super::backends::{self, Backend};
use super::groups::{Binding, Group, GroupKey, Member};
use super::{Backends, Catalog, Health, Resolution, Service, Sources};
use crate::{Builder, Context, Settings};

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    sources: Sources,
    catalog: Catalog,
    backends: Backends,
) -> Collection<GroupKey, Arc<Group>> {
    let (selects_pods, dual_stack) = (settings.service_entries_select_pods, settings.dual_stack);
    let groups = builder.flat_map(
        "entry endpoints",
        catalog.of_entries,
        Contest::default(),
        move |context, rank, service| {
            let entry = context.get(sources.objects.service_entries, &service.origin.key);
            // Each address of an entry brings the endpoints again. That is copied where it is all
            // that istiod gets wrong.
            let is_repeat = !rank.is_first_address()
                && service.resolution == Resolution::Endpoints
                && service.ports.iter().any(|port| port.protocol.is_http());
            let Some(entry) = entry.filter(|_| !is_repeat) else { return Vec::new() };
            let member = |backend: &Backend| member(backend, &entry.spec.ports, dual_stack);
            let members = match entry.spec.workload_selector {
                None => written(context, sources, service, entry).iter().map(member).collect(),
                Some(_) => selected(context, backends, service, selects_pods).map(member).collect(),
            };
            let is_round_robin = service.resolution == Resolution::DnsRoundRobin;
            let group = Arc::new(Group { service: service.key(), members });
            vec![(GroupKey::Entry(Box::new(rank.clone())), (group, is_round_robin))]
        },
    );
    let by_service =
        builder.index("entry endpoints by service", groups, |_, (it, _)| [it.service.clone()]);
    builder.map("usable entry endpoints", groups, move |context, key, (group, is_round_robin)| {
        if !is_round_robin {
            return Some(group.clone());
        }
        let rivals = context.lookup(by_service, &group.service).into_iter();
        let older = rivals.filter(|(other, _)| *other < key).map(|(_, (group, _))| &**group);
        Some(Arc::new(one_for_each_port(group, older)))
    })
}

/// DNS_ROUND_ROBIN gives a port one endpoint, and none if an older entry gives it some.
fn one_for_each_port<'a>(group: &Group, older: impl Iterator<Item = &'a Group>) -> Group {
    let taken = older.flat_map(|group| &group.members).flat_map(|member| member.bindings.iter());
    let taken = BTreeSet::from_iter(taken.map(|binding| binding.number));
    let members = group.members.first().map(|first| {
        let free = first.bindings.iter().filter(|binding| !taken.contains(&binding.number));
        Member { endpoint: first.endpoint.clone(), bindings: Shared::new(free.cloned().collect()) }
    });
    let members = members.into_iter().filter(|member| !member.bindings.is_empty()).collect();
    Group { service: group.service.clone(), members }
}

fn resolves_names(service: &Service) -> bool {
    matches!(service.resolution, Resolution::Dns | Resolution::DnsRoundRobin)
}

fn written(
    context: &Context<'_>,
    sources: Sources,
    service: &Service,
    entry: &ServiceEntry,
) -> Vec<Backend> {
    let key = &service.origin.key;
    if entry.spec.endpoints.is_empty() && resolves_names(service) {
        return vec![backends::of_host(key, &service.hostname)];
    }
    let backends = entry.spec.endpoints.iter().enumerate().map(|(position, spec)| {
        let name = text!("{}-{position}", key.name);
        backends::of_entry(context, sources, key, name, spec, &spec.labels)
    });
    backends.collect()
}

fn selected<'a>(
    context: &Context<'a>,
    backends: Backends,
    service: &Service,
    selects_pods: bool,
) -> impl Iterator<Item = &'a Backend> {
    let selector = service.selector.clone().into();
    let select = |index| context.selected(index, &service.namespace, &selector);
    let pods = if selects_pods { select(backends.pods_by_label) } else { Vec::new() };
    let all = pods.into_iter().chain(select(backends.entries_by_label));
    all.map(|(_, backend)| backend.as_ref()).filter(|backend| {
        matches!(backend.endpoint.health, Health::Healthy | Health::Unchecked)
            && (resolves_names(service) || !backend.needs_resolving())
    })
}

fn member(backend: &Backend, ports: &[EntryPort], dual_stack: bool) -> Member {
    let mut endpoint = backend.endpoint.clone();
    if !dual_stack {
        endpoint.addresses.truncate(1);
    }
    let socket = backend.endpoint.addresses.first().and_then(|path| path.strip_prefix("unix://"));
    if let Some(path) = socket {
        endpoint.addresses = smallvec![path.into()];
    }
    let binding = |port: &EntryPort| Binding {
        name: port.name.clone(),
        number: Some(port.number),
        target: match (socket, backend.port_named(&port.name), port.target_port) {
            (Some(_), ..) => 0,
            (_, Some(own), _) => own,
            (.., 0) => port.number,
            (.., target) => target,
        },
    };
    Member { endpoint, bindings: Shared::new(ports.iter().map(binding).collect()) }
}
