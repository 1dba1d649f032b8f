//! Which access logs and metrics a proxy produces.

use mizzen_api::mesh_config::ExtensionProvider;
use mizzen_api::telemetry::{ProviderRef, Telemetry, WorkloadMode};
use mizzen_api::{Concern, Diagnostic, Kind, ObjectKey};
use mizzen_collections::{Shared, Singleton, Text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::telemetry::{self, Logging, Metrics};
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::envoy::config::accesslog::v3::AccessLog;

use super::access_log::{Log, Logger, Sink};
use crate::envoy::filters::istio::Direction;

/// What mesh config offers for logs and metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct Reporters {
    offers: Vec<Offer>,
    default_loggers: Vec<ProviderRef>,
    default_counters: Vec<ProviderRef>,
    /// From the settings that came before providers. They apply where no provider does.
    older_sinks: Vec<Shared<Sink>>,
    logs_on_listeners: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Offer {
    name: Text,
    /// Absent unless it takes logs, and any service that it needs exists.
    sink: Option<Shared<Sink>>,
    counts: bool,
}

/// What a proxy reports of the traffic of one direction. It does not say which objects asked for
/// that, so proxies that come to the same settings share their listeners.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reporting {
    logs: Vec<Log>,
    logs_on_listeners: bool,
    /// Each takes a filter.
    pub metrics: Vec<Metrics>,
}

impl Reporters {
    pub fn declare(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Singleton<Self> {
        let source = settings.installation.mesh_config_key().of_kind(Kind::MeshConfig);
        let reporters = builder.singleton("log and metrics providers", move |context| {
            let config = context.one(mesh.config.whole);
            let offer = |provider: &ExtensionProvider| Offer {
                name: provider.name.clone(),
                sink: Sink::of_provider(context, &mesh, config, provider).map(Shared::new),
                counts: provider.prometheus.is_some(),
            };
            let references = |names: &[Text]| {
                Vec::from_iter(names.iter().map(|name| ProviderRef { name: name.clone() }))
            };
            let reporters = Self {
                offers: config.extension_providers.iter().map(offer).collect(),
                default_loggers: references(&config.default_providers.access_logging),
                default_counters: references(&config.default_providers.metrics),
                older_sinks: Sink::of_older_settings(config).map(Shared::new).collect(),
                logs_on_listeners: !config.disable_envoy_listener_log,
            };
            // Reading mesh config has reported the names that no provider has.
            let known =
                reporters.default_loggers.iter().filter(|it| reporters.offer(&it.name).is_some());
            for message in known.filter_map(|it| reporters.about_logger(context, &mesh, &it.name)) {
                let field = "data.mesh.defaultProviders.accessLogging";
                context.report(Diagnostic::warning(source.clone(), field, message));
            }
            reporters
        });
        let objects = mesh.objects.telemetries;
        builder.map("log and metrics providers in use", objects, move |context, key, object| {
            context.one(reporters).check(context, &mesh, key, object);
            None::<()>
        });
        reporters
    }

    pub fn of(
        &self,
        context: &Context<'_>,
        mesh: &Mesh,
        subject: Subject<'_>,
        direction: Direction,
    ) -> Shared<Reporting> {
        let objects = mesh.telemetries.of(context, subject);
        let side = match direction {
            Direction::Inbound => WorkloadMode::Server,
            Direction::Outbound | Direction::Gateway => WorkloadMode::Client,
        };
        let metrics = telemetry::metrics(&objects, &self.default_counters, side).into_iter();
        let metrics = metrics.filter(|(name, _)| self.offer(name).is_some_and(|it| it.counts));
        Shared::new(Reporting {
            logs: self.logs(&objects, side),
            logs_on_listeners: self.logs_on_listeners,
            metrics: metrics.map(|(_, metrics)| metrics).collect(),
        })
    }

    fn logs(&self, objects: &[&Telemetry], side: WorkloadMode) -> Vec<Log> {
        let chosen = telemetry::logging(objects, &self.default_loggers, side).into_iter();
        let mut usable = Vec::from_iter(chosen.filter_map(|(name, logging)| {
            let offer = self.offer(name)?;
            Some((&offer.name, offer.sink.as_ref()?, logging))
        }));
        if usable.is_empty() {
            let unfiltered =
                |sink: &Shared<Sink>| Log { sink: sink.clone(), filter: None, is_older: true };
            return self.older_sinks.iter().map(unfiltered).collect();
        }
        usable.sort_by_key(|&(name, ..)| name);
        let logs = usable.into_iter().filter_map(|(_, sink, logging)| match logging {
            Logging::On { filter } => {
                Some(Log { sink: sink.clone(), filter: filter.cloned(), is_older: false })
            }
            Logging::Off => None,
        });
        logs.collect()
    }

    fn offer(&self, name: &str) -> Option<&Offer> {
        self.offers.iter().find(|offer| offer.name.eq_ignore_ascii_case(name))
    }

    fn about_logger(&self, context: &Context<'_>, mesh: &Mesh, name: &str) -> Option<String> {
        // Services are not looked up while no Envoy is connected.
        let is_useless = |offer: &Offer| offer.sink.is_none() && mesh.registry.is_wanted(context);
        self.offer(name).is_none_or(is_useless).then(|| {
            format!("{name:?} gets nothing, since it is not a log provider whose service exists")
        })
    }

    fn about_counter(&self, name: &str) -> Option<String> {
        let message = || format!("{name:?} gets nothing, since it is not a Prometheus provider");
        (!self.offer(name).is_some_and(|offer| offer.counts)).then(message)
    }

    /// Reports the rules that do nothing for want of a provider.
    fn check(&self, context: &Context<'_>, mesh: &Mesh, key: &ObjectKey, object: &Telemetry) {
        type Named = fn(&Telemetry) -> Vec<&[ProviderRef]>;
        let wider = mesh.telemetries.wider_than(context, key);
        let check = |list: &str,
                     named: Named,
                     defaults: &[ProviderRef],
                     complaint: &dyn Fn(&str) -> Option<String>| {
            let inherited = wider.iter().copied().flat_map(named).chain([defaults]);
            let mut has_provider = inherited.flatten().next().is_some();
            for (position, providers) in named(object).into_iter().enumerate() {
                has_provider |= !providers.is_empty();
                let orphaned = (!has_provider).then(|| {
                    "the rule has no effect, since it names no provider and inherits none"
                        .to_owned()
                });
                for message in providers.iter().filter_map(|it| complaint(&it.name)).chain(orphaned)
                {
                    let field = format!("spec.{list}[{position}].providers");
                    context.report(
                        Diagnostic::warning(key.of_kind(Kind::Telemetry), field, message)
                            .about(Concern::MissingProvider),
                    );
                }
            }
        };
        let loggers: Named =
            |it| it.spec.access_logging.iter().map(|it| &it.providers[..]).collect();
        let counters: Named = |it| it.spec.metrics.iter().map(|it| &it.providers[..]).collect();
        let about_logger = |name: &str| self.about_logger(context, mesh, name);
        check("accessLogging", loggers, &self.default_loggers, &about_logger);
        check("metrics", counters, &self.default_counters, &|name| self.about_counter(name));
    }
}

impl Reporting {
    pub fn access_logs(&self, logger: Logger) -> Vec<AccessLog> {
        let logs =
            self.logs.iter().filter(|_| self.logs_on_listeners || logger != Logger::Listener);
        logs.filter_map(|log| log.build(logger)).collect()
    }
}
