//! Endpoints, kept in the groups that they change in: a slice, or what one selector picks.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use mizzen_api::ObjectKey;
use mizzen_collections::{Collection, Contest, Index, Shared, Singleton, Text, text};

use super::catalog::Rank;
use super::{Backends, Catalog, Endpoint, Port, Service, Sources, entry_groups, service_groups};
use crate::services::ServiceKey;
use crate::{Builder, Context, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum GroupKey {
    Slice(ObjectKey),
    /// The pods of a Service that has no slice.
    SelectedPods(ObjectKey),
    /// The WorkloadEntries of a Service.
    SelectedEntries(ObjectKey),
    /// One host of a ServiceEntry.
    Entry(Box<Rank>),
}

impl GroupKey {
    /// That of the object behind it. A ServiceEntry's is the local one, whatever it selects.
    fn cluster(&self) -> Option<&Text> {
        match self {
            Self::Slice(key) | Self::SelectedPods(key) | Self::SelectedEntries(key) => {
                Some(&key.cluster)
            }
            Self::Entry(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Group {
    pub(super) service: ServiceKey,
    pub(super) members: Box<[Member]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub(super) endpoint: Endpoint,
    pub(super) bindings: Shared<Vec<Binding>>,
}

/// Ties a port of a service to the one that an endpoint listens on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Binding {
    pub(super) name: Text,
    /// Absent for a Kubernetes Service, whose ports are known by name.
    pub(super) number: Option<u16>,
    pub(super) target: u16,
}

impl Binding {
    pub(super) fn serves(&self, port: &Port) -> bool {
        self.number.map_or(self.name == port.name, |number| number == port.number)
    }

    /// Whether it serves some port with this number: a Service may have one each for TCP and UDP.
    pub(super) fn serves_number(&self, service: &Service, number: u16) -> bool {
        service.ports.iter().any(|port| port.number == number && self.serves(port))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Groups {
    pub(super) all: Collection<GroupKey, Arc<Group>>,
    by_service: Index<ServiceKey, GroupKey, Arc<Group>>,
    pub(super) identities: Collection<ServiceKey, Shared<Vec<Text>>>,
    local_cluster: Singleton<Text>,
}

impl Groups {
    pub(super) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        sources: Sources,
        catalog: Catalog,
        backends: Backends,
    ) -> Self {
        let parts = [
            service_groups::declare_slices(builder, settings, sources, catalog, backends),
            service_groups::declare_selections(builder, settings, sources, catalog, backends),
            entry_groups::declare(builder, settings, sources, catalog, backends),
        ];
        let all = builder.join("endpoint groups", parts, Contest::default());
        Self {
            all,
            by_service: builder
                .index("endpoint groups by service", all, |_, group| [group.service.clone()]),
            identities: declare_identities(builder, sources, catalog, all),
            local_cluster: sources.networks.local_cluster,
        }
    }

    pub(super) fn endpoints<'a>(
        &self,
        context: &Context<'a>,
        service: &ServiceKey,
        cluster: Option<&Text>,
        is_wanted: impl Fn(&Binding) -> bool,
    ) -> Vec<(&'a Endpoint, u16)> {
        let mut endpoints = Vec::new();
        // An endpoint that moves between slices is in both for a while.
        let mut in_slices = HashSet::default();
        for (key, group) in context.lookup(self.by_service, service) {
            let home = || key.cluster().unwrap_or_else(|| context.one(self.local_cluster));
            if cluster.is_some_and(|cluster| cluster != home()) {
                continue;
            }
            for Member { endpoint, bindings } in &group.members {
                for binding in bindings.iter() {
                    let is_kept = is_wanted(binding)
                        && (!matches!(key, GroupKey::Slice(_))
                            || in_slices.insert((
                                key.cluster(),
                                endpoint.addresses.first(),
                                &binding.name,
                            )));
                    if is_kept {
                        endpoints.push((endpoint, binding.target));
                    }
                }
            }
        }
        endpoints
    }
}

fn declare_identities(
    builder: &mut Builder,
    sources: Sources,
    catalog: Catalog,
    groups: Collection<GroupKey, Arc<Group>>,
) -> Collection<ServiceKey, Shared<Vec<Text>>> {
    let presented = builder.distinct("presented identities", groups, |_, group| {
        let serving = group.members.iter().filter(|member| !member.bindings.is_empty());
        let all = serving.map(|member| &member.endpoint.workload.identity);
        let distinct = HashSet::from_iter(all.filter(|identity| !identity.is_empty()));
        Vec::from_iter(
            distinct.into_iter().map(|identity| (group.service.clone(), identity.clone())),
        )
    });
    let presented =
        builder.index("identities by service", presented, |(service, _), ()| [service.clone()]);
    let keys = builder.distinct("registered hosts", catalog.all, |_, service| [service.key()]);
    builder.map("service identities", keys, move |context, key, ()| {
        // Of several entries for one host, the newest declares the names for all.
        let declared = &catalog.rivals(context, key).pop()?.subject_alt_names;
        let presented = context.lookup(presented, key).into_iter().map(|((_, name), ())| name);
        let mut names = BTreeSet::new();
        for name in presented.chain(declared) {
            names.insert(name.clone());
            if let Some(path) = workload_path(name) {
                let aliases = context.one(sources.config.trust_domain_aliases);
                names.extend(aliases.iter().map(|alias| text!("spiffe://{alias}/{path}")));
            }
        }
        let mut names = Vec::from_iter(names);
        names.shrink_to_fit();
        (!names.is_empty()).then(|| Shared::new(names))
    })
}

/// What follows the trust domain in a workload's SPIFFE URI.
fn workload_path(identity: &str) -> Option<&str> {
    let (_, path) = identity.strip_prefix("spiffe://")?.split_once('/')?;
    matches!(Vec::from_iter(path.split('/'))[..], ["ns", _, "sa", _]).then_some(path)
}
