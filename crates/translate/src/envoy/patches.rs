//! EnvoyFilters' patches.
//!
//! They edit what the other generators have encoded, so those know nothing of them. A resource that
//! no patch can match is not decoded, and one that is patched is patched once for all the proxies
//! that hold it and have the same patches for it.

mod cache;
mod chain;
mod cluster;
mod compile;
mod guards;
mod listener;
mod patch;
mod proxy;
mod references;
mod resources;
mod route;
mod run;
mod selection;
mod storage;
mod tally;

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_collections::{Collection, Shared, Text};
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::{ProxyResources, Resource, ResourceSet, type_url};

use self::compile::Compiled;
pub use self::patch::PatchId;
use self::proxy::{Patched, Patcher};
use self::selection::Selection;
pub use self::tally::Count;
use super::shares::{self, Generator};

/// The patches of each proxy that has any.
#[derive(Clone, Copy)]
pub(super) struct Selections {
    compiled: mizzen_mesh::ByObject<Compiled>,
    /// Holds nothing for a proxy whose patches are not known, after a panic.
    of_proxy: Collection<ProxyId, Option<Shared<Selection>>>,
}

#[derive(Clone, Copy)]
pub struct Patches {
    selections: Selections,
    patched: Collection<ProxyId, Patched>,
    /// The configs that patches add for filters to ask for.
    pub(super) extensions: Collection<ProxyId, ResourceSet>,
}

impl Selections {
    pub(super) fn declare(builder: &mut Builder, mesh: Mesh) -> Self {
        let compiled =
            builder.map("compiled patches", mesh.objects.envoy_filters, |context, key, object| {
                Some(Arc::new(Compiled::new(context, key, object)))
            });
        let of_proxy = builder.map_with_fallback(
            "patch selections",
            mesh.proxies.all,
            move |context, id, it| {
                let mut patches = Vec::new();
                for (key, _) in mesh.envoy_filters.of(context, it) {
                    let Some(object) = context.get(compiled, key) else { return Some(None) };
                    patches.extend(object.for_proxy(it));
                }
                (!patches.is_empty())
                    .then(|| Some(Shared::new(Selection::new(context, &mesh, id, it, patches))))
            },
            |_, _| Some(None),
        );
        Self { compiled, of_proxy }
    }

    /// `names` and those of the route tables that a proxy's patches make its listeners ask for.
    pub(super) fn with_tables(
        &self,
        context: &Context<'_>,
        id: &ProxyId,
        names: &Shared<Vec<Text>>,
    ) -> Shared<Vec<Text>> {
        let all = context.get(self.of_proxy, id).into_iter().flatten().flat_map(|it| &it.all);
        let mut more = all.flat_map(|patch| &patch.references.tables).peekable();
        if more.peek().is_none() {
            return names.clone();
        }
        Shared::new(BTreeSet::from_iter(more.chain(names.iter())).into_iter().cloned().collect())
    }
}

impl Patches {
    /// With every proxy's resources, patched or not.
    pub(super) fn declare(
        builder: &mut Builder,
        mesh: Mesh,
        selections: Selections,
        generators: Vec<Generator<Arc<Proxy>>>,
    ) -> (Self, Collection<ProxyId, Arc<ProxyResources>>) {
        let Selections { compiled, of_proxy } = selections;
        let (generators, patcher) = (Arc::<[_]>::from(generators), Patcher::new());
        let patched = builder.map("patched resources", of_proxy, {
            let generators = generators.clone();
            move |context, id, selection| {
                let (selection, proxy) = (selection.as_ref()?, context.get(mesh.proxies.all, id)?);
                Some(patcher.apply(selection, shares::gather(context, id, proxy, &generators)?))
            }
        });
        // After a panic in a patch the proxy has no entry, as its resources may lack a guard.
        let resources =
            builder.map("proxy resources", mesh.proxies.all, move |context, id, it| match context
                .get(of_proxy, id)
            {
                Some(_) => Some(context.get(patched, id)?.resources.clone()),
                None => shares::gather(context, id, it, &generators).map(Arc::new),
            });
        tally::declare(builder, mesh, compiled, patched);
        let extensions = builder.map("patched extensions", of_proxy, |_, _, selection| {
            let added = selection.as_ref()?.extensions().filter_map(|patch| patch.added.clone());
            Some(ResourceSet::from_iter(added)).filter(|set| !set.is_empty())
        });
        (Self { selections, patched, extensions }, resources)
    }

    /// What each usable patch matches in the connected proxies.
    pub fn counts(&self, view: &Context<'_>) -> Vec<(PatchId, Count)> {
        tally::counts(view, self.selections.compiled, self.patched)
    }

    /// Leaves out the routes and endpoints that a proxy's patches keep it from asking for.
    pub(super) fn drop_unnamed(
        &self,
        view: &Context<'_>,
        proxy: ProxyId,
        types: &mut [(&str, Vec<&Resource>)],
    ) {
        if view.get(self.patched, &proxy).is_none() {
            return;
        }
        let (mut assignments, mut tables) = (BTreeSet::new(), BTreeSet::new());
        for (type_url, all) in &*types {
            match *type_url {
                type_url::CLUSTER => {
                    assignments.extend(all.iter().flat_map(|it| it.dependencies()).cloned());
                }
                type_url::LISTENER => {
                    tables.extend(all.iter().flat_map(|it| references::tables_of(it)));
                }
                _ => {}
            }
        }
        for (type_url, all) in types {
            match *type_url {
                type_url::ASSIGNMENT => all.retain(|it| assignments.contains(it.name())),
                type_url::ROUTE => all.retain(|it| tables.contains(it.name())),
                _ => {}
            }
        }
    }
}
