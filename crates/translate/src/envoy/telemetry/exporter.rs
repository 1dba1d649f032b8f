//! Where a tracer sends its spans.

use mizzen_api::Duration;
use mizzen_api::mesh_config::{HttpExport, Naming, OpenTelemetry, ProviderHeader, TraceContext, Zipkin};
use mizzen_collections::Text;
use mizzen_mesh::proxies::VersionBand;
use mizzen_wire::envoy::config::core::v3::{GrpcService, HeaderValue, HttpService, HttpUri, TypedExtensionConfig, http_uri};
use mizzen_wire::envoy::config::trace::v3::zipkin_config::{CollectorEndpointVersion, TraceContextOption};
use mizzen_wire::envoy::config::trace::v3::{
    DatadogConfig, OpenTelemetryConfig, SkyWalkingConfig, ZipkinConfig, tracing,
};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::Tracing;
use mizzen_wire::envoy::extensions::tracers::opentelemetry::resource_detectors::v3::{
    DynatraceResourceDetectorConfig, EnvironmentResourceDetectorConfig,
};
use mizzen_wire::envoy::extensions::tracers::opentelemetry::samplers::v3::DynatraceSamplerConfig;
use mizzen_wire::pack;

use super::tracer::Tracer;
use crate::envoy::values::{duration, extension, overwriting_header};

/// Envoy requires one.
const EXPORT_TIMEOUT: Duration = Duration::from_seconds(5);

impl Tracer {
    pub(super) fn exporter(&self, version: VersionBand, service: &Text) -> Option<Tracing> {
        let provider = &self.collector.provider;
        let (name, config, longest_tag) = if let Some(zipkin) = &provider.zipkin {
            ("zipkin", pack(&self.zipkin(zipkin, version)), zipkin.max_tag_length)
        } else if let Some(datadog) = &provider.datadog {
            let config = DatadogConfig {
                collector_cluster: self.collector.cluster.to_string(),
                collector_hostname: self.collector.hostname.to_string(),
                service_name: service.into(),
                ..Default::default()
            };
            ("datadog", pack(&config), datadog.max_tag_length)
        } else if provider.skywalking.is_some() {
            let config = SkyWalkingConfig {
                grpc_service: Some(self.collector.grpc_service()),
                client_config: None,
            };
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
            let uri = format!("http://{}{path}", self.collector.hostname);
            config.collector_service = Some(http_service(
                uri,
                &self.collector.cluster,
                settings.timeout,
                &settings.headers,
            ));
        } else {
            config.collector_cluster = self.collector.cluster.to_string();
            config.collector_endpoint = path.into();
            config.collector_hostname = self.collector.hostname.to_string();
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
            let uri = joined(&self.collector.hostname, &http.path);
            config.http_service =
                Some(http_service(uri, &self.collector.cluster, http.timeout, &http.headers));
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
                ..self.collector.grpc_service()
            });
        }
        let name = |detector| format!("envoy.tracers.opentelemetry.resource_detectors.{detector}");
        let detectors = settings.resource_detectors;
        let environment =
            || extension(&name("environment"), &EnvironmentResourceDetectorConfig::default());
        config.resource_detectors.extend(detectors.environment.map(|_| environment()));
        config.resource_detectors.extend(
            (detectors.dynatrace).map(|_| {
                extension(&name("dynatrace"), &DynatraceResourceDetectorConfig::default())
            }),
        );
        // The injector then puts the service's other attributes into the proxy's environment.
        if settings.service_attribute_enrichment == Naming::OpenTelemetry
            && detectors.environment.is_none()
        {
            config.resource_detectors.push(environment());
        }
        OpenTelemetryConfig { sampler: self.dynatrace_sampler(settings), ..config }
    }

    fn dynatrace_sampler(&self, settings: &OpenTelemetry) -> Option<TypedExtensionConfig> {
        let ((hostname, cluster), sampler) =
            self.sampler.as_ref().zip(settings.dynatrace_sampler.as_ref())?;
        let (path, HttpExport { timeout, headers, .. }) = match &sampler.http_service {
            Some(own) => (own.http.path.as_str(), &own.http),
            None => ("api/v2/samplingConfiguration", settings.http.as_ref()?),
        };
        let config = DynatraceSamplerConfig {
            tenant: sampler.tenant.to_string(),
            cluster_id: sampler.cluster_id,
            root_spans_per_minute: sampler.root_spans_per_minute,
            http_service: Some(http_service(joined(hostname, path), cluster, *timeout, headers)),
        };
        Some(extension("envoy.tracers.opentelemetry.samplers.dynatrace", &config))
    }
}

fn joined(hostname: &str, path: &str) -> String {
    match path {
        "" => hostname.into(),
        _ => format!("{hostname}/{}", path.trim_start_matches('/')),
    }
}

fn http_service(
    uri: String,
    cluster: &str,
    timeout: Option<Duration>,
    headers: &[ProviderHeader],
) -> HttpService {
    let http_uri = Some(HttpUri {
        uri,
        timeout: Some(duration(timeout.unwrap_or(EXPORT_TIMEOUT))),
        http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster(cluster.into())),
    });
    let added = headers.iter().map(|header| overwriting_header(&header.name, &header.value));
    HttpService { http_uri, request_headers_to_add: added.collect(), ..Default::default() }
}
