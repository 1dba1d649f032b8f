//! Which Telemetry objects apply to a workload.

use std::sync::Arc;

use mizzen_api::security::PolicySelector;
use mizzen_api::telemetry::Telemetry;
use mizzen_api::{Diagnostic, Kind, ObjectKey};
use mizzen_collections::{Collection, Contest, Labels, SelectorIndex, Singleton, Text};

use crate::{Builder, Config, Context, Objects};

#[derive(Clone, Copy)]
pub struct Telemetries {
    root_namespace: Singleton<Text>,
    /// The oldest without a selector in each namespace.
    defaults: Collection<Text, (ObjectKey, Arc<Telemetry>)>,
    by_selector: SelectorIndex<Text, ObjectKey, Arc<Telemetry>>,
}

impl Telemetries {
    pub(crate) fn declare(builder: &mut Builder, objects: Objects, config: Config) -> Self {
        let oldest = Contest::<_, (ObjectKey, Arc<Telemetry>), _> {
            order: |(_, left), (_, right)| left.metadata.age().cmp(&right.metadata.age()),
            report: |_, (winner, _), (loser, _)| {
                let message =
                    format!("it has no effect, since {} is older", winner.of_kind(Kind::Telemetry));
                Some(Diagnostic::warning(loser.of_kind(Kind::Telemetry), "", message))
            },
        };
        let defaults = builder.flat_map(
            "telemetry defaults",
            objects.telemetries,
            oldest,
            |_, key, object| {
                let is_default = PolicySelector::labels(&object.spec.selector).is_none()
                    && !object.spec.has_targets();
                Vec::from_iter(
                    is_default.then(|| (key.namespace.clone(), (key.clone(), object.clone()))),
                )
            },
        );
        let by_selector =
            builder.selector_index("telemetry by selector", objects.telemetries, |key, object| {
                let labels = PolicySelector::labels(&object.spec.selector)
                    .filter(|_| !object.spec.has_targets())?;
                Some((key.namespace.clone(), labels.clone().into()))
            });
        Self { root_namespace: config.root_namespace, defaults, by_selector }
    }

    /// The mesh's, the namespace's and then the workload's own, the oldest first. Later ones override.
    pub fn of_workload<'a>(
        &self,
        context: &Context<'a>,
        namespace: &Text,
        labels: &Labels,
    ) -> Vec<&'a Telemetry> {
        let mut namespaces = vec![context.one(self.root_namespace), namespace];
        namespaces.dedup();
        let defaults =
            namespaces.into_iter().filter_map(|namespace| context.get(self.defaults, namespace));
        let mut own = context.selecting(self.by_selector, namespace, labels);
        own.sort_by_key(|(_, object)| object.metadata.age());
        let own = own.into_iter().map(|(_, object)| &**object);
        defaults.map(|(_, object)| &**object).chain(own).collect()
    }
}
