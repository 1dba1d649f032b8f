//! Services outside the mesh's control plane that proxies authorize with or report to.

use std::collections::BTreeMap;

use mizzen_collections::Text;
use serde::{Deserialize, Deserializer};

use crate::Duration;

/// The providers that apply to every proxy, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DefaultProviders {
    pub tracing: Vec<Text>,
    pub metrics: Vec<Text>,
    pub access_logging: Vec<Text>,
}

/// One field besides the name is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtensionProvider {
    pub name: Text,
    pub envoy_ext_authz_http: Option<HttpAuthorizer>,
    pub envoy_ext_authz_grpc: Option<GrpcAuthorizer>,
    pub prometheus: Option<Present>,
    pub envoy_file_access_log: Option<FileLog>,
    pub envoy_http_als: Option<GrpcLog>,
    pub envoy_tcp_als: Option<GrpcLog>,
    pub envoy_otel_als: Option<OpenTelemetryLog>,
    pub zipkin: Option<Zipkin>,
    pub datadog: Option<Datadog>,
    pub skywalking: Option<SkyWalking>,
    pub opentelemetry: Option<OpenTelemetry>,
    pub sds: Option<SecretServer>,
}

impl ExtensionProvider {
    pub(super) fn built_in() -> Vec<Self> {
        let stdout = FileLog { path: "/dev/stdout".into(), ..FileLog::default() };
        vec![
            Self { name: "prometheus".into(), prometheus: Some(Present {}), ..Self::default() },
            Self { name: "envoy".into(), envoy_file_access_log: Some(stdout), ..Self::default() },
        ]
    }

    /// The headers that go with a tracer's calls.
    pub fn header_lists(&mut self) -> Vec<&mut Vec<ProviderHeader>> {
        let mut lists = Vec::from_iter(self.zipkin.as_mut().map(|zipkin| &mut zipkin.headers));
        if let Some(OpenTelemetry { http, grpc, dynatrace_sampler, .. }) = &mut self.opentelemetry {
            let sampler = dynatrace_sampler.as_mut().and_then(|it| it.http_service.as_mut());
            lists.extend(http.as_mut().map(|http| &mut http.headers));
            lists.extend(grpc.as_mut().map(|grpc| &mut grpc.initial_metadata));
            lists.extend(sampler.map(|sampler| &mut sampler.http.headers));
        }
        lists
    }

    /// The service that proxies call, as `host` or `namespace/host`, and its port.
    pub fn service(&self) -> Option<(&Text, u32)> {
        macro_rules! first_of {
            ($($kind:ident),*) => {
                None$(.or(self.$kind.as_ref().map(|kind| (&kind.service, kind.port))))*
            };
        }
        first_of!(
            envoy_ext_authz_http,
            envoy_ext_authz_grpc,
            envoy_http_als,
            envoy_tcp_als,
            envoy_otel_als,
            zipkin,
            datadog,
            skywalking,
            opentelemetry,
            sds
        )
    }
}

/// A choice that has no settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct Present {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpAuthorizer {
    pub service: Text,
    pub port: u32,
    pub timeout: Option<Duration>,
    pub path_prefix: Text,
    pub fail_open: bool,
    pub status_on_error: Text,
    /// The former name of `include_request_headers_in_check`.
    pub include_headers_in_check: Vec<Text>,
    pub include_request_headers_in_check: Vec<Text>,
    pub include_additional_headers_in_check: BTreeMap<Text, Text>,
    pub include_request_body_in_check: Option<CheckedBody>,
    pub headers_to_upstream_on_allow: Vec<Text>,
    pub headers_to_downstream_on_deny: Vec<Text>,
    pub headers_to_downstream_on_allow: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GrpcAuthorizer {
    pub service: Text,
    pub port: u32,
    pub timeout: Option<Duration>,
    pub fail_open: bool,
    pub status_on_error: Text,
    pub include_request_body_in_check: Option<CheckedBody>,
}

/// How much of a request's body an authorizer is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckedBody {
    pub max_request_bytes: u32,
    pub allow_partial_message: bool,
    pub pack_as_bytes: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FileLog {
    pub path: Text,
    pub log_format: Option<LogFormat>,
    pub omit_empty_values: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct LogFormat {
    pub text: Option<Text>,
    /// A JSON object, kept as text so that it can be hashed.
    #[serde(deserialize_with = "object_as_text")]
    pub labels: Option<Text>,
}

fn object_as_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Text>, D::Error> {
    let object = serde_json::Map::deserialize(deserializer)?;
    Ok(Some(serde_json::Value::Object(object).to_string().into()))
}

/// Envoy's access log service. The lists of headers are for its HTTP form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GrpcLog {
    pub service: Text,
    pub port: u32,
    pub log_name: Text,
    pub filter_state_objects_to_log: Vec<Text>,
    pub additional_request_headers_to_log: Vec<Text>,
    pub additional_response_headers_to_log: Vec<Text>,
    pub additional_response_trailers_to_log: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OpenTelemetryLog {
    pub service: Text,
    pub port: u32,
    pub log_name: Text,
    pub log_format: LogFormat,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Zipkin {
    pub service: Text,
    pub port: u32,
    pub max_tag_length: u32,
    #[serde(rename = "enable64bitTraceId")]
    pub short_trace_ids: bool,
    pub path: Text,
    pub trace_context_option: TraceContext,
    pub timeout: Option<Duration>,
    pub headers: Vec<ProviderHeader>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum TraceContext {
    #[default]
    #[serde(rename = "USE_B3")]
    B3,
    #[serde(rename = "USE_B3_WITH_W3C_PROPAGATION")]
    B3AndW3c,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Datadog {
    pub service: Text,
    pub port: u32,
    pub max_tag_length: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct SkyWalking {
    pub service: Text,
    pub port: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OpenTelemetry {
    pub service: Text,
    pub port: u32,
    pub max_tag_length: u32,
    pub http: Option<HttpExport>,
    pub grpc: Option<GrpcExport>,
    pub resource_detectors: ResourceDetectors,
    pub service_attribute_enrichment: Naming,
    pub dynatrace_sampler: Option<DynatraceSampler>,
}

/// Whose conventions name a span's service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum Naming {
    #[default]
    #[serde(rename = "ISTIO_CANONICAL")]
    Istio,
    #[serde(rename = "OTEL_SEMANTIC_CONVENTIONS")]
    OpenTelemetry,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DynatraceSampler {
    pub tenant: Text,
    pub cluster_id: i32,
    pub root_spans_per_minute: u32,
    /// With none, it asks the service that the spans go to.
    pub http_service: Option<DynatraceApi>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct DynatraceApi {
    pub service: Text,
    pub port: u32,
    pub http: HttpExport,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct HttpExport {
    pub path: Text,
    pub timeout: Option<Duration>,
    pub headers: Vec<ProviderHeader>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GrpcExport {
    pub timeout: Option<Duration>,
    pub initial_metadata: Vec<ProviderHeader>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderHeader {
    pub name: Text,
    pub value: Text,
    /// The variable of the control plane's that holds the value.
    pub env_name: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ResourceDetectors {
    pub environment: Option<Present>,
    pub dynatrace: Option<Present>,
}

/// A server of secrets, which a `credentialName` reaches as `sds://<name>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct SecretServer {
    pub name: Text,
    pub service: Text,
    pub port: u32,
}
