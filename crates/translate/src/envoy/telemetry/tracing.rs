//! How a connection manager samples requests and where it sends their spans.

use mizzen_api::Duration;
use mizzen_api::mesh_config::{
    ExtensionProvider, MeshConfig, OpenTelemetry, ProviderHeader, ProxyConfig, TraceContext, Zipkin,
};
use mizzen_collections::Text;
use mizzen_mesh::proxies::{Proxy, ProxyTraits, VersionBand};
use mizzen_wire::envoy::config::core::v3::{GrpcService, HeaderValue, HttpService, HttpUri, http_uri};
use mizzen_wire::envoy::config::trace::v3::zipkin_config::{CollectorEndpointVersion, TraceContextOption};
use mizzen_wire::envoy::config::trace::v3::{
    DatadogConfig, OpenTelemetryConfig, SkyWalkingConfig, ZipkinConfig, tracing,
};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::Tracing;
use mizzen_wire::envoy::extensions::tracers::opentelemetry::resource_detectors::v3::{
    DynatraceResourceDetectorConfig, EnvironmentResourceDetectorConfig,
};
use mizzen_wire::envoy::r#type::v3::Percent;
use mizzen_wire::pack;

use super::{Collector, Telemetry, span_tags};
use crate::envoy::values::{duration, extension, overwriting_header};

/// Envoy requires one.
const EXPORT_TIMEOUT: Duration = Duration::from_seconds(5);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tracer {
    /// Whichever the agent wrote into the bootstrap.
    Bootstrap,
    Provider(Box<Collector>),
}

/// How spans name their workload. What the tracer in use does not read is left empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SpanOrigin {
    /// The namespace, canonical name and canonical revision.
    workload: Option<[Text; 3]>,
    service_cluster: Text,
}

impl Tracer {
    pub(super) fn of_mesh(
        config: &MeshConfig,
        locate: impl Fn(&ExtensionProvider) -> Option<Collector>,
    ) -> Option<Self> {
        let Some(name) = config.default_providers.tracing.first() else {
            return config.enable_tracing.then_some(Self::Bootstrap);
        };
        let provider = config.provider(name).filter(|provider| {
            provider.zipkin.is_some()
                || provider.datadog.is_some()
                || provider.skywalking.is_some()
                || provider.opentelemetry.is_some()
        })?;
        Some(Self::Provider(locate(provider)?.into()))
    }
}

impl Telemetry {
    pub fn span_origin(&self, proxy: &Proxy, config: &ProxyConfig) -> SpanOrigin {
        let (has_istio_tags, names_service) = match &self.tracer {
            None => (false, false),
            Some(Tracer::Bootstrap) => {
                let chosen = config.tracing.as_ref().and_then(|tracing| tracing.enable_istio_tags);
                (chosen.unwrap_or(true), false)
            }
            Some(Tracer::Provider(collector)) => {
                let provider = &collector.provider;
                (true, provider.datadog.is_some() || provider.opentelemetry.is_some())
            }
        };
        let label = |key| proxy.labels.get(key).cloned().unwrap_or_default();
        SpanOrigin {
            workload: has_istio_tags.then(|| {
                [
                    proxy.namespace.clone(),
                    label("service.istio.io/canonical-name"),
                    label("service.istio.io/canonical-revision"),
                ]
            }),
            service_cluster: if names_service {
                proxy.claims.service_cluster.clone()
            } else {
                Text::default()
            },
        }
    }

    pub fn tracing(
        &self,
        traits: &ProxyTraits,
        config: &ProxyConfig,
        origin: &SpanOrigin,
    ) -> Option<Tracing> {
        let exporting = match self.tracer.as_ref()? {
            Tracer::Bootstrap => Tracing::default(),
            Tracer::Provider(collector) => {
                collector.exporter(traits.version, &origin.service_cluster)?
            }
        };
        let own = config.tracing.clone().unwrap_or_default();
        let sampling = match own.sampling.get() {
            0.0 => self.sampling.get(),
            chosen if (0.0..=100.0).contains(&chosen) => chosen,
            _ => 1.0,
        };
        let mut custom_tags = Vec::from_iter(own.custom_tags.iter().filter_map(span_tags::custom));
        if let Some([namespace, name, revision]) = &origin.workload {
            let identity = [
                ("istio.canonical_revision", revision, "latest"),
                ("istio.canonical_service", name, "unknown"),
                ("istio.cluster_id", &traits.cluster, "unknown"),
                ("istio.mesh_id", &traits.mesh_id, "unknown"),
                ("istio.namespace", namespace, "default"),
            ];
            let literals = identity.map(|(tag, value, default)| {
                span_tags::literal(tag, if value.is_empty() { default } else { value })
            });
            custom_tags.splice(..0, literals.into_iter().chain(span_tags::dry_run_verdicts()));
        }
        custom_tags.sort_by(|left, right| left.tag.cmp(&right.tag));
        Some(Tracing {
            client_sampling: Some(Percent { value: 100.0 }),
            random_sampling: Some(Percent { value: sampling }),
            overall_sampling: Some(Percent { value: 100.0 }),
            max_path_tag_length: exporting
                .max_path_tag_length
                .or((own.max_path_tag_length != 0).then(|| own.max_path_tag_length.into())),
            custom_tags,
            ..exporting
        })
    }
}

impl Collector {
    fn exporter(&self, version: VersionBand, service: &Text) -> Option<Tracing> {
        let provider = &self.provider;
        let (name, config, longest_tag) = if let Some(zipkin) = &provider.zipkin {
            ("zipkin", pack(&self.zipkin(zipkin, version)), zipkin.max_tag_length)
        } else if let Some(datadog) = &provider.datadog {
            let config = DatadogConfig {
                collector_cluster: self.cluster.to_string(),
                collector_hostname: self.hostname.to_string(),
                service_name: service.into(),
                ..Default::default()
            };
            ("datadog", pack(&config), datadog.max_tag_length)
        } else if provider.skywalking.is_some() {
            let config =
                SkyWalkingConfig { grpc_service: Some(self.grpc_service()), client_config: None };
            ("skywalking", pack(&config), 0)
        } else {
            let settings = provider.opentelemetry.as_ref()?;
            (
                "opentelemetry",
                pack(&self.open_telemetry(settings, service)),
                settings.max_tag_length,
            )
        };
        Some(Tracing {
            provider: Some(tracing::Http {
                name: format!("envoy.tracers.{name}"),
                config_type: Some(tracing::http::ConfigType::TypedConfig(config)),
            }),
            max_path_tag_length: (longest_tag != 0).then(|| longest_tag.into()),
            spawn_upstream_span: provider.skywalking.is_some().then(|| true.into()),
            ..Default::default()
        })
    }

    fn zipkin(&self, settings: &Zipkin, version: VersionBand) -> ZipkinConfig {
        let path = if settings.path.is_empty() { "/api/v2/spans" } else { &settings.path };
        let mut config = ZipkinConfig {
            collector_endpoint_version: CollectorEndpointVersion::HttpJson.into(),
            trace_id_128bit: !settings.short_trace_ids,
            shared_span_context: Some(false.into()),
            ..Default::default()
        };
        if version >= VersionBand::V1_29 {
            let uri = format!("http://{}{path}", self.hostname);
            config.collector_service =
                Some(self.http_service(uri, settings.timeout, &settings.headers));
        } else {
            config.collector_cluster = self.cluster.to_string();
            config.collector_endpoint = path.into();
            config.collector_hostname = self.hostname.to_string();
        }
        if version >= VersionBand::V1_28 && settings.trace_context_option == TraceContext::B3AndW3c
        {
            config.trace_context_option = TraceContextOption::UseB3WithW3cPropagation.into();
        }
        config
    }

    fn open_telemetry(&self, settings: &OpenTelemetry, service: &Text) -> OpenTelemetryConfig {
        let mut config = OpenTelemetryConfig { service_name: service.into(), ..Default::default() };
        if let Some(http) = &settings.http {
            let mut uri = self.hostname.to_string();
            if !http.path.is_empty() {
                uri = format!("{uri}/{}", http.path.trim_start_matches('/'));
            }
            config.http_service = Some(self.http_service(uri, http.timeout, &http.headers));
        } else {
            let grpc = settings.grpc.clone().unwrap_or_default();
            let metadata = |header: &ProviderHeader| HeaderValue {
                key: header.name.to_string(),
                value: header.value.to_string(),
                ..Default::default()
            };
            config.grpc_service = Some(GrpcService {
                timeout: grpc.timeout.map(duration),
                initial_metadata: grpc.initial_metadata.iter().map(metadata).collect(),
                ..self.grpc_service()
            });
        }
        let name = |detector| format!("envoy.tracers.opentelemetry.resource_detectors.{detector}");
        let detectors = settings.resource_detectors;
        config.resource_detectors.extend((detectors.environment).map(|_| {
            extension(&name("environment"), &EnvironmentResourceDetectorConfig::default())
        }));
        config.resource_detectors.extend(
            (detectors.dynatrace).map(|_| {
                extension(&name("dynatrace"), &DynatraceResourceDetectorConfig::default())
            }),
        );
        config
    }

    fn http_service(
        &self,
        uri: String,
        timeout: Option<Duration>,
        headers: &[ProviderHeader],
    ) -> HttpService {
        let mut service = HttpService::default();
        service.http_uri = Some(HttpUri {
            uri,
            timeout: Some(duration(timeout.unwrap_or(EXPORT_TIMEOUT))),
            http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster(self.cluster.to_string())),
        });
        service
            .request_headers_to_add
            .extend(headers.iter().map(|header| overwriting_header(&header.name, &header.value)));
        service
    }
}
