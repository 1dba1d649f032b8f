//! Which Sidecar applies to a proxy.

use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::networking::Sidecar;
use mizzen_collections::{Labels, SelectorIndex, Text};

use crate::{Builder, Config, Context, Objects};

#[derive(Clone, Copy)]
pub(crate) struct Sidecars {
    config: Config,
    by_selector: SelectorIndex<Text, ObjectKey, Arc<Sidecar>>,
}

impl Sidecars {
    pub(crate) fn declare(builder: &mut Builder, objects: Objects, config: Config) -> Self {
        let by_selector =
            builder.selector_index("Sidecars by selector", objects.sidecars, |key, sidecar| {
                let selector = sidecar.spec.workload_selector.clone().unwrap_or_default();
                Some((key.namespace.clone(), selector.labels.into()))
            });
        Self { config, by_selector }
    }

    /// The oldest that selects it, or else its namespace's default, or else the root namespace's.
    pub(crate) fn choose<'a>(
        &self,
        context: &Context<'a>,
        namespace: &Text,
        labels: &Labels,
    ) -> Option<(&'a ObjectKey, &'a Arc<Sidecar>)> {
        let is_default = |sidecar: &Sidecar| sidecar.spec.workload_selector.is_none();
        let own = context.selecting(self.by_selector, namespace, labels).into_iter();
        own.min_by_key(|(_, sidecar)| (is_default(sidecar), sidecar.metadata.age())).or_else(|| {
            let root = context.one(self.config.root_namespace);
            let of_root = context.selecting(self.by_selector, root, &Labels::default());
            let defaults = of_root.into_iter().filter(|(_, sidecar)| is_default(sidecar));
            defaults.min_by_key(|(_, sidecar)| sidecar.metadata.age())
        })
    }
}
