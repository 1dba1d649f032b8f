//! Which Telemetry objects apply to a proxy.

mod inheritance;

use std::sync::Arc;

use mizzen_api::security::{PolicySelector, TargetRef};
use mizzen_api::telemetry::Telemetry;
use mizzen_api::{Concern, Diagnostic, Kind, ObjectKey, Proxies};
use mizzen_collections::{Collection, Contest, Singleton, Text};

pub use self::inheritance::{Logging, MetricChange, Metrics, logging, metrics};
use crate::attachment::{Attached, Attachment, Subject};
use crate::{Builder, Config, Context, Objects, Settings};

#[derive(Clone, Copy)]
pub struct Telemetries {
    root_namespace: Singleton<Text>,
    /// The oldest without a selector in each namespace.
    defaults: Collection<Text, (ObjectKey, Arc<Telemetry>)>,
    specific: Attached<(ObjectKey, Arc<Telemetry>)>,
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
                Some(
                    Diagnostic::warning(loser.of_kind(Kind::Telemetry), "", message)
                        .about(Concern::Conflict),
                )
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
            (!is_default(object)).then(|| (attachment, (key.clone(), object.clone())))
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
        own.sort_by_key(|(_, object)| object.metadata.age());
        report_shadowed_logs(context, &own);
        defaults.chain(own).map(|(_, object)| &**object).collect()
    }

    /// Those that the object with this key inherits from, wherever it applies.
    pub fn wider_than<'a>(&self, context: &Context<'a>, key: &ObjectKey) -> Vec<&'a Telemetry> {
        let namespaces = [context.one(self.root_namespace), &key.namespace].into_iter();
        let defaults = namespaces.filter_map(|namespace| context.get(self.defaults, namespace));
        defaults.filter(|(other, _)| other != key).map(|(_, object)| &**object).collect()
    }
}

/// istiod gives the same access logs to all of a waypoint's services whose youngest object is the
/// same, whatever older ones each has.
fn report_shadowed_logs(context: &Context<'_>, own: &[&(ObjectKey, Arc<Telemetry>)]) {
    let Some(((youngest, shared), older)) = own.split_last() else { return };
    let is_service =
        |target: &TargetRef| matches!(target.kind.as_str(), "Service" | "ServiceEntry");
    if matches!(shared.spec.targets(), [only] if is_service(only)) {
        return;
    }
    for (key, object) in older {
        if !object.spec.access_logging.is_empty() && object.spec.targets().iter().any(is_service) {
            let message = format!(
                "it applies to just its targets, where istiod may ignore it or spread it to those \
                 of the younger {}",
                youngest.of_kind(Kind::Telemetry)
            );
            let object = key.of_kind(Kind::Telemetry);
            let departure = Diagnostic::departure(object, "spec.accessLogging", message);
            context.report(departure.only_for(Proxies::Envoy));
        }
    }
}

fn is_default(Telemetry { spec, .. }: &Telemetry) -> bool {
    PolicySelector::labels(&spec.selector).is_none() && spec.targets().is_empty()
}
