//! Which Telemetry objects apply to a proxy.

use std::sync::Arc;

use mizzen_api::security::PolicySelector;
use mizzen_api::telemetry::Telemetry;
use mizzen_api::{Diagnostic, Kind, ObjectKey};
use mizzen_collections::{Collection, Contest, Singleton, Text};

use crate::attachment::{Attached, Attachment, Subject};
use crate::{Builder, Config, Context, Objects, Settings};

#[derive(Clone, Copy)]
pub struct Telemetries {
    root_namespace: Singleton<Text>,
    /// The oldest without a selector in each namespace.
    defaults: Collection<Text, (ObjectKey, Arc<Telemetry>)>,
    specific: Attached<Arc<Telemetry>>,
}

impl Telemetries {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        config: Config,
    ) -> Self {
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
                Vec::from_iter(
                    is_default(object)
                        .then(|| (key.namespace.clone(), (key.clone(), object.clone()))),
                )
            },
        );
        let specific = builder.map("specific telemetry", objects.telemetries, |_, key, object| {
            let attachment =
                Attachment::new(key, &object.spec.selector, object.spec.targets(), false);
            (!is_default(object)).then(|| (attachment, object.clone()))
        });
        let names = ["telemetry by selector", "telemetry by target"];
        let specific = Attached::declare(builder, settings, config, names, specific);
        Self { root_namespace: config.root_namespace, defaults, specific }
    }

    /// The mesh's, the namespace's and then the proxy's own, the oldest first. Later ones override.
    ///
    /// For a waypoint's service the service's namespace follows, and only its objects can be the
    /// proxy's own.
    pub fn of<'a>(&self, context: &Context<'a>, subject: Subject<'_>) -> Vec<&'a Telemetry> {
        let nearest = subject.service.map_or(subject.namespace, |service| &service.namespace);
        let mut namespaces = vec![context.one(self.root_namespace), subject.namespace, nearest];
        namespaces.dedup();
        let defaults =
            namespaces.into_iter().filter_map(|namespace| context.get(self.defaults, namespace));
        let mut own = self.specific.to(context, subject, nearest);
        own.sort_by_key(|object| object.metadata.age());
        defaults.map(|(_, object)| object).chain(own).map(Arc::as_ref).collect()
    }
}

fn is_default(Telemetry { spec, .. }: &Telemetry) -> bool {
    PolicySelector::labels(&spec.selector).is_none() && spec.targets().is_empty()
}
