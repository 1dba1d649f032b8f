//! Whether a connection manager traces requests, how many, and with which tags.

use std::collections::BTreeMap;

use mizzen_api::mesh_config::{CustomTag, ExtensionProvider, ProxyConfig};
use mizzen_api::telemetry::{TracingRule, WorkloadMode};
use mizzen_api::{Casualty, Concern, Diagnostic, Kind, ObjectRef, Percent};
use mizzen_collections::{Collection, Shared, Singleton, Text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::proxies::{Proxy, VersionBand};
use mizzen_mesh::registry::Service;
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::Tracing;
use mizzen_wire::envoy::r#type::v3 as envoy;

use super::tracer::Tracer;
use super::{Collector, span_tags};
use crate::envoy::filters::istio::Direction;

const PROVIDERS_FIELD: &str = "data.mesh.extensionProviders";

#[derive(Clone, Copy)]
pub struct Tracers {
    offer: Singleton<Offer>,
    /// The clusters that tracers demand and a scope lacks. Proxies read this and not their scope,
    /// which changes far more often.
    lacking: Collection<ScopeKey, Vec<Text>>,
}

/// What mesh config offers for tracing.
#[derive(Clone, Debug, PartialEq)]
struct Offer {
    /// Those that take spans, and whose service exists.
    usable: Vec<Shared<Tracer>>,
    default_provider: Option<Text>,
    /// Whether proxies for which nothing names a provider use the tracer of their bootstrap.
    uses_bootstrap: bool,
    sampling: Percent,
    spawns_upstream_spans: bool,
    source: ObjectRef,
}

/// How one workload traces the requests of one direction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Spans {
    /// With none, the bootstrap's tracer takes them.
    tracer: Option<Shared<Tracer>>,
    /// Empty unless the tracer reads it.
    service_name: Text,
    version: VersionBand,
    sampling: Percent,
    longest_path: u32,
    /// The values of the tags that name the workload, if it has Istio's tags.
    identity: Option<[Text; 5]>,
    tags: BTreeMap<Text, CustomTag>,
    keeps_context: bool,
    /// Whether it stands between two workloads, and names both.
    names_peers: bool,
    spawns_upstream: bool,
    pub samples_by_request_id: bool,
}

impl Offer {
    fn named(&self, name: &str) -> Option<&Shared<Tracer>> {
        self.usable.iter().find(|tracer| tracer.collector.provider.name.eq_ignore_ascii_case(name))
    }

    fn complaint(&self, name: &str) -> Option<String> {
        let message =
            || format!("nothing is traced, since {name:?} is not a tracer whose service exists");
        self.named(name).is_none().then(message)
    }
}

impl Tracers {
    pub fn declare(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Self {
        let Settings { trace_sampling: sampling, spawns_upstream_spans, variable, .. } = *settings;
        let source = settings.installation.mesh_config_key().of_kind(Kind::MeshConfig);
        let offer = builder.singleton("tracers", move |context| {
            let config = context.one(mesh.config.whole);
            let locate = |provider: &ExtensionProvider| {
                let mut tracer = Tracer::locate(context, &mesh, provider)?;
                for complaint in tracer.fill_headers(variable) {
                    let message = format!("in {:?}, {complaint}", provider.name);
                    context.report(Diagnostic::warning(source.clone(), PROVIDERS_FIELD, message));
                }
                Some(Shared::new(tracer))
            };
            let offer = Offer {
                usable: config.extension_providers.iter().filter_map(locate).collect(),
                default_provider: config.default_providers.tracing.first().cloned(),
                uses_bootstrap: config.enable_tracing,
                sampling,
                spawns_upstream_spans,
                source: source.clone(),
            };
            if let Some(message) = offer
                .default_provider
                .as_ref()
                .filter(|_| mesh.registry.is_wanted(context))
                .and_then(|name| offer.complaint(name))
            {
                context.report(Diagnostic::warning(
                    source.clone(),
                    "data.mesh.defaultProviders.tracing",
                    message,
                ));
            }
            offer
        });
        builder.map(
            "tracing providers in use",
            mesh.objects.telemetries,
            move |context, key, object| {
                for (position, rule) in object.spec.tracing.iter().enumerate() {
                    // Services are not looked up while no Envoy is connected.
                    let provider =
                        rule.providers.first().filter(|_| mesh.registry.is_wanted(context));
                    if let Some(message) =
                        provider.and_then(|provider| context.one(offer).complaint(&provider.name))
                    {
                        let field = format!("spec.tracing[{position}].providers");
                        let warning =
                            Diagnostic::warning(key.of_kind(Kind::Telemetry), field, message);
                        context.report(warning.about(Concern::MissingProvider));
                    }
                }
                None::<()>
            },
        );
        let lacking =
            builder.map("tracers' absent clusters", mesh.scopes.all, move |context, _, scope| {
                let absent = context.one(offer).usable.iter().filter(|tracer| {
                    let service = || scope.service(&tracer.collector.hostname).map(|it| &**it);
                    tracer.demands_cluster() && !tracer.has_cluster_in(service())
                });
                let clusters =
                    Vec::from_iter(absent.map(|tracer| tracer.collector.cluster.clone()));
                (!clusters.is_empty()).then_some(clusters)
            });
        Self { offer, lacking }
    }

    /// Envoy rejects a listener, policies and all, whose tracer demands a cluster that it lacks.
    fn can_load(&self, context: &Context<'_>, mesh: &Mesh, proxy: &Proxy, tracer: &Tracer) -> bool {
        if !tracer.demands_cluster() {
            return true;
        }
        let Collector { hostname, cluster, .. } = &tracer.collector;
        let has_cluster = match proxy.traits.is_waypoint() {
            true => tracer.has_cluster_in(
                mesh.scopes.gateway_service(context, &proxy.namespace, hostname).as_deref(),
            ),
            false => {
                context.get(self.lacking, &proxy.scope).is_none_or(|all| !all.contains(cluster))
            }
        };
        if !has_cluster {
            let message = format!(
                "proxies in {} trace nothing while they have no cluster {cluster}",
                proxy.namespace
            );
            let source = context.one(self.offer).source.clone();
            let warning = Diagnostic::warning(source, PROVIDERS_FIELD, message);
            context.report(warning.costing(Casualty::Collector(cluster.clone())));
        }
        has_cluster
    }

    /// Gives nothing for requests that are not traced.
    pub fn spans(
        &self,
        context: &Context<'_>,
        mesh: &Mesh,
        proxy: &Proxy,
        config: &ProxyConfig,
        direction: Direction,
    ) -> Option<Shared<Spans>> {
        self.spans_for(context, mesh, (proxy, None), config, direction)
    }

    /// The same, where the proxy may be a waypoint that is handling the traffic of a service.
    pub fn spans_for(
        &self,
        context: &Context<'_>,
        mesh: &Mesh,
        (proxy, service): (&Proxy, Option<&Service>),
        config: &ProxyConfig,
        direction: Direction,
    ) -> Option<Shared<Spans>> {
        let offer = context.one(self.offer);
        let objects = mesh.telemetries.of(context, Subject::of(proxy, service));
        let all = Vec::from_iter(objects.into_iter().flat_map(|object| &object.spec.tracing));
        let other_side = match direction {
            Direction::Inbound => WorkloadMode::Client,
            Direction::Outbound | Direction::Gateway => WorkloadMode::Server,
        };
        let last_first =
            || all.iter().copied().rev().filter(|rule| rule.traffic.mode != other_side);
        let flag = |read: fn(&TracingRule) -> Option<bool>| last_first().find_map(read);
        let own = config.tracing.clone().unwrap_or_default();

        let (tracer, has_istio_tags) = if all.is_empty() && offer.default_provider.is_none() {
            offer.uses_bootstrap.then_some((None, own.enable_istio_tags))?
        } else if flag(|rule| rule.disable_span_reporting) == Some(true) {
            return None;
        } else {
            let named = last_first().find_map(|rule| Some(&rule.providers.first()?.name));
            let tracer = offer.named(named.or(offer.default_provider.as_ref())?)?;
            if !self.can_load(context, mesh, proxy, tracer) {
                return None;
            }
            (Some(tracer.clone()), flag(|rule| rule.enable_istio_tags))
        };
        let own_sampling = match own.sampling.get() {
            0.0 => offer.sampling,
            0.0..=100.0 => own.sampling,
            _ => Percent::new(1.0),
        };
        let tags =
            last_first().find_map(|rule| rule.custom_tags.as_ref()).filter(|it| !it.is_empty());
        Some(Shared::new(Spans {
            spawns_upstream: offer.spawns_upstream_spans
                && direction == Direction::Gateway
                && tracer.is_some(),
            service_name: tracer.as_ref().map(|it| it.service_name(proxy)).unwrap_or_default(),
            version: proxy.traits.version,
            sampling: match &tracer {
                // A sampler must see every request.
                Some(tracer) if tracer.sampler.is_some() => Percent::new(100.0),
                _ => last_first()
                    .find_map(|rule| rule.random_sampling_percentage)
                    .unwrap_or(own_sampling),
            },
            tracer,
            longest_path: own.max_path_tag_length,
            identity: (has_istio_tags != Some(false)).then(|| span_tags::identity(proxy)),
            tags: tags.cloned().unwrap_or(own.custom_tags),
            names_peers: proxy.traits.is_waypoint(),
            keeps_context: flag(|rule| rule.disable_context_propagation) == Some(true),
            samples_by_request_id: flag(|rule| rule.use_request_id_for_trace_sampling)
                != Some(false),
        }))
    }
}

impl Spans {
    pub fn build(&self) -> Tracing {
        let exporting = (self.tracer.as_ref())
            .and_then(|tracer| tracer.exporter(self.version, &self.service_name))
            .unwrap_or_default();
        let mut custom_tags = Vec::from_iter(self.identity.iter().flat_map(span_tags::of_istio));
        custom_tags.extend(self.names_peers.then(span_tags::of_peers).into_iter().flatten());
        custom_tags.extend(
            self.tags.iter().filter_map(|(name, tag)| span_tags::custom(name, tag, self.version)),
        );
        custom_tags.sort_by(|left, right| left.tag.cmp(&right.tag));
        let own_limit = (self.longest_path != 0).then(|| self.longest_path.into());
        Tracing {
            client_sampling: Some(envoy::Percent { value: 100.0 }),
            random_sampling: Some(envoy::Percent { value: self.sampling.get() }),
            overall_sampling: Some(envoy::Percent { value: 100.0 }),
            max_path_tag_length: exporting.max_path_tag_length.or(own_limit),
            spawn_upstream_span: (exporting.spawn_upstream_span)
                .or(self.spawns_upstream.then(|| true.into())),
            custom_tags,
            no_context_propagation: self.keeps_context && self.version >= VersionBand::V1_30,
            ..exporting
        }
    }
}
