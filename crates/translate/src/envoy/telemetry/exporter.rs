//! Where a tracer sends its spans.

use mizzen_api::Duration;
use mizzen_api::mesh_config::{OpenTelemetry, ProviderHeader, TraceContext, Zipkin};
use mizzen_collections::Text;
use mizzen_mesh::proxies::VersionBand;
use mizzen_wire::envoy::config::core::v3::{GrpcService, HeaderValue, HttpService, HttpUri, http_uri};
use mizzen_wire::envoy::config::trace::v3::zipkin_config::{CollectorEndpointVersion, TraceContextOption};
use mizzen_wire::envoy::config::trace::v3::{
    DatadogConfig, OpenTelemetryConfig, SkyWalkingConfig, ZipkinConfig, tracing,
};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::Tracing;
use mizzen_wire::envoy::extensions::tracers::opentelemetry::resource_detectors::v3::{
    DynatraceResourceDetectorConfig, EnvironmentResourceDetectorConfig,
};
use mizzen_wire::pack;

use super::Collector;
use crate::envoy::values::{duration, extension, overwriting_header};

/// Envoy requires one.
const EXPORT_TIMEOUT: Duration = Duration::from_seconds(5);

impl Collector {
    pub(super) fn exporter(&self, version: VersionBand, service: &Text) -> Option<Tracing> {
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
        let http_uri = Some(HttpUri {
            uri,
            timeout: Some(duration(timeout.unwrap_or(EXPORT_TIMEOUT))),
            http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster(self.cluster.to_string())),
        });
        let added = headers.iter().map(|header| overwriting_header(&header.name, &header.value));
        HttpService { http_uri, request_headers_to_add: added.collect(), ..Default::default() }
    }
}
