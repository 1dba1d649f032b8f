//! Every service, filed so that a scope reads only those it could import.

use mizzen_api::{ObjectKey, host};
use mizzen_collections::{Collection, Contest, Index, Shared, Singleton, Text};

use super::aliases::Aliases;
use super::twins::Twins;
use super::{Service, Sources, from_entry, from_kubernetes};
use crate::services::ServiceKey;
use crate::{Builder, Context, Settings};

/// Names a service, and orders rivals with the one that prevails first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Rank {
    created: i64,
    name: Text,
    namespace: Text,
    is_entry: bool,
    object: Text,
    /// Of its address among those of its ServiceEntry.
    position: u32,
}

impl Rank {
    pub(super) fn of(service: &Service, position: usize) -> Self {
        Self {
            created: service.age.created.as_second(),
            name: service.name.clone(),
            namespace: service.namespace.clone(),
            is_entry: !service.is_kubernetes(),
            object: service.origin.key.name.clone(),
            position: position as u32,
        }
    }

    pub(super) fn is_first_address(&self) -> bool {
        self.position == 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Shelf {
    Public,
    PublicFrom(Text),
    PublicNamed(Text),
    ExportedTo(Text),
}

#[derive(Clone, Copy)]
pub(crate) struct Catalog {
    /// As each cluster has them. In `all`, those of one name are merged.
    pub(super) of_kubernetes: Collection<ObjectKey, Shared<Service>>,
    pub(super) of_entries: Collection<Rank, Shared<Service>>,
    pub(super) all: Collection<Rank, Shared<Service>>,
    by_hostname: Index<Text, Rank, Shared<Service>>,
    shelves: Index<Shelf, Rank, Shared<Service>>,
    /// Most scopes read all of these, so they are put in order once.
    public: Singleton<Vec<Shared<Service>>>,
}

impl Catalog {
    pub(super) fn declare(builder: &mut Builder, settings: &Settings, sources: Sources) -> Self {
        let twins = Twins::declare(builder, settings, sources);
        let aliases = Aliases::declare(builder, settings, sources, twins);
        let of_kubernetes = from_kubernetes::declare(builder, settings, sources, aliases);
        let of_entries = from_entry::declare(builder, settings, sources, aliases);
        let ranked = builder.flat_map(
            "ranked Services",
            of_kubernetes,
            Contest::default(),
            move |context, key, service| {
                let merged = || twins.merged(context, of_kubernetes, service);
                Vec::from_iter(twins.leads(context, key).then(|| (Rank::of(service, 0), merged())))
            },
        );
        let all = builder.join("registered services", [ranked, of_entries], Contest::default());
        let shelves = builder.index("services by importer", all, |_, service| {
            let shelves = |importer| match importer {
                Some(namespace) => vec![Shelf::ExportedTo(namespace)],
                None => vec![
                    Shelf::Public,
                    Shelf::PublicFrom(service.namespace.clone()),
                    Shelf::PublicNamed(service.hostname.clone()),
                ],
            };
            Vec::from_iter(service.visibility.importers().into_iter().flat_map(shelves))
        });
        Self {
            of_kubernetes,
            of_entries,
            all,
            by_hostname: builder
                .index("registered services by host", all, |_, service| [service.hostname.clone()]),
            shelves,
            public: builder.singleton("public services", move |context| {
                let public = context.lookup(shelves, &Shelf::Public);
                public.into_iter().map(|(_, service)| service.clone()).collect()
            }),
        }
    }

    /// At least the services that a client of `namespace` gets for `imports`, each a namespace and a
    /// host. Those exported by name come before the public ones, and then the oldest first.
    pub(crate) fn candidates<'a>(
        &self,
        context: &Context<'a>,
        namespace: &Text,
        imports: &[(Text, Text)],
    ) -> Vec<&'a Shared<Service>> {
        let shelf = |(from, pattern): &(Text, Text)| match (from.as_str(), pattern) {
            (_, pattern) if !host::is_wildcard(pattern) => Shelf::PublicNamed(pattern.clone()),
            ("*", _) => Shelf::Public,
            _ => Shelf::PublicFrom(from.clone()),
        };
        let shelves = Vec::from_iter(imports.iter().map(shelf));
        let exported = context.lookup(self.shelves, &Shelf::ExportedTo(namespace.clone()));
        let mut candidates = Vec::from_iter(exported.into_iter().map(|(_, service)| service));
        if shelves.contains(&Shelf::Public) {
            candidates.extend(context.one(self.public));
        } else {
            let mut public = Vec::from_iter(
                shelves.iter().flat_map(|shelf| context.lookup(self.shelves, shelf)),
            );
            public.sort_by_key(|&(rank, _)| rank);
            public.dedup_by_key(|&mut (rank, _)| rank);
            candidates.extend(public.into_iter().map(|(_, service)| service));
        }
        candidates
    }

    /// Those with this host name that a client of `namespace` can import, in the same order.
    pub(crate) fn exported<'a>(
        &self,
        context: &Context<'a>,
        namespace: &Text,
        hostname: &Text,
    ) -> impl Iterator<Item = &'a Shared<Service>> + use<'a> {
        let mut named = context.lookup(self.by_hostname, hostname);
        let importers = |service: &Service| service.visibility.importers();
        named
            .retain(|(_, it)| importers(it).iter().any(|one| one.iter().all(|it| it == namespace)));
        named.sort_by_key(|(_, it)| importers(it).contains(&None));
        named.into_iter().map(|(_, service)| service)
    }

    /// Every service that claims a host in a namespace, the oldest first.
    pub(super) fn rivals<'a>(
        &self,
        context: &Context<'a>,
        key: &ServiceKey,
    ) -> Vec<&'a Shared<Service>> {
        let named = context.lookup(self.by_hostname, &key.hostname).into_iter();
        named.map(|(_, service)| service).filter(|rival| rival.namespace == key.namespace).collect()
    }

    pub(super) fn service<'a>(
        &self,
        context: &Context<'a>,
        key: &ServiceKey,
    ) -> Option<&'a Shared<Service>> {
        self.rivals(context, key).into_iter().min_by_key(|rival| !rival.is_kubernetes())
    }

    pub(super) fn named<'a>(
        &self,
        context: &Context<'a>,
        hostname: &Text,
    ) -> Vec<&'a Shared<Service>> {
        let mut chosen: Vec<&Shared<Service>> = Vec::new();
        let mut positions = foldhash::HashMap::default();
        for (_, service) in context.lookup(self.by_hostname, hostname) {
            let position = *positions.entry(&service.namespace).or_insert(chosen.len());
            match chosen.get_mut(position) {
                Some(rival) if service.is_kubernetes() => *rival = service,
                Some(_) => {}
                None => chosen.push(service),
            }
        }
        chosen
    }
}
