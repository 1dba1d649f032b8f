//! Access logs: to files, to Envoy's log service and to OpenTelemetry.

use mizzen_api::mesh_config::{
    ExtensionProvider, FileLog, GrpcLog, LogEncoding, MeshConfig, OpenTelemetryLog,
};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::accesslog::v3::access_log::ConfigType;
use mizzen_wire::envoy::config::accesslog::v3::access_log_filter::FilterSpecifier;
use mizzen_wire::envoy::config::accesslog::v3::{
    AccessLog, AccessLogFilter, AndFilter, ComparisonFilter, ExtensionFilter, ResponseFlagFilter,
    StatusCodeFilter, comparison_filter, extension_filter,
};
use mizzen_wire::envoy::config::core::v3::{ApiVersion, GrpcService, RuntimeUInt32};
use mizzen_wire::envoy::extensions::access_loggers::file::v3::{FileAccessLog, file_access_log};
use mizzen_wire::envoy::extensions::access_loggers::filters::cel::v3::ExpressionFilter;
use mizzen_wire::envoy::extensions::access_loggers::grpc::v3::{
    CommonGrpcAccessLogConfig, HttpGrpcAccessLogConfig, TcpGrpcAccessLogConfig,
};
use mizzen_wire::envoy::extensions::access_loggers::open_telemetry::v3::OpenTelemetryAccessLogConfig;
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::opentelemetry::proto::common::v1::{AnyValue, KeyValue, KeyValueList, any_value};
use mizzen_wire::pack;

use super::log_format::{self, LineFormat};
use super::{Collector, grpc_service};
use crate::envoy::values::strings;

const HTTP_LOG_NAME: &str = "http_envoy_accesslog";
const TCP_LOG_NAME: &str = "tcp_envoy_accesslog";

/// Where Istio's filters leave what they know of the peers, the current keys first.
const PEER_STATE: [&str; 6] = [
    "upstream_peer",
    "downstream_peer",
    "wasm.upstream_peer",
    "wasm.upstream_peer_id",
    "wasm.downstream_peer",
    "wasm.downstream_peer_id",
];

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Log {
    pub sink: Shared<Sink>,
    /// In CEL.
    pub filter: Option<Text>,
    /// Whether mesh config's older settings ask for it, and no provider.
    pub is_older: bool,
}

/// What does the logging, which decides what is worth a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Logger {
    Http,
    Tcp,
    /// Logs the connections that no filter chain takes.
    Listener,
    /// Logs the tunnels that cannot be opened.
    TunnelClient,
    /// Logs the tunnels that cannot be passed on, or under the older settings all of them.
    TunnelRelay,
    /// Logs the tunnels that it refuses.
    TunnelServer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Sink {
    File {
        path: Text,
        format: LineFormat,
        omits_empty: bool,
    },
    /// The log service that the agent writes into the bootstrap.
    Bootstrap,
    Remote(Box<Collector>),
}

impl Log {
    pub(super) fn build(&self, logger: Logger) -> Option<AccessLog> {
        let logger =
            if self.is_older && logger == Logger::TunnelRelay { Logger::Tcp } else { logger };
        let (name, config) = self.sink.build(logger)?;
        let own = self.filter.as_deref().map(expression_filter);
        let filter = |specifier| AccessLogFilter { filter_specifier: Some(specifier) };
        let specifier = match (logger.filter(), own) {
            (Some(first), Some(second)) => Some(FilterSpecifier::AndFilter(AndFilter {
                filters: vec![filter(first), filter(second)],
            })),
            (first, second) => first.or(second),
        };
        Some(AccessLog {
            name: name.into(),
            filter: specifier.map(filter),
            config_type: Some(ConfigType::TypedConfig(config)),
        })
    }
}

fn expression_filter(expression: &str) -> FilterSpecifier {
    let config = ExpressionFilter { expression: expression.into(), ..Default::default() };
    FilterSpecifier::ExtensionFilter(ExtensionFilter {
        name: "envoy.access_loggers.extension_filters.cel".into(),
        config_type: Some(extension_filter::ConfigType::TypedConfig(pack(&config))),
    })
}

impl Logger {
    fn filter(self) -> Option<FilterSpecifier> {
        let flagged = |flag: &str| {
            FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter { flags: vec![flag.into()] })
        };
        Some(match self {
            Self::Http | Self::Tcp => return None,
            Self::Listener => flagged("NR"),
            Self::TunnelClient | Self::TunnelRelay => flagged("UF"),
            Self::TunnelServer => FilterSpecifier::StatusCodeFilter(StatusCodeFilter {
                comparison: Some(ComparisonFilter {
                    op: comparison_filter::Op::Ge.into(),
                    value: Some(RuntimeUInt32 {
                        default_value: 400,
                        runtime_key: "istio.io/unset".into(),
                    }),
                }),
            }),
        })
    }
}

impl Sink {
    /// Gives nothing unless the provider takes logs, and any service that it names exists.
    pub(super) fn of_provider(
        context: &Context<'_>,
        mesh: &Mesh,
        config: &MeshConfig,
        provider: &ExtensionProvider,
    ) -> Option<Self> {
        let is_remote = provider.envoy_http_als.is_some()
            || provider.envoy_tcp_als.is_some()
            || provider.envoy_otel_als.is_some();
        match &provider.envoy_file_access_log {
            Some(FileLog { path, log_format: None, omit_empty_values: false })
                if provider.name == "envoy" =>
            {
                Some(Self::file_of_mesh(path, config))
            }
            Some(file) => Some(Self::file(file)),
            None if is_remote => {
                Some(Self::Remote(Collector::locate(context, mesh, provider)?.into()))
            }
            None => None,
        }
    }

    pub(super) fn of_older_settings(config: &MeshConfig) -> impl Iterator<Item = Self> {
        let path = &config.access_log_file;
        let file = (!path.is_empty()).then(|| Self::file_of_mesh(path, config));
        file.into_iter().chain(config.enable_envoy_access_log_service.then_some(Self::Bootstrap))
    }

    fn file_of_mesh(path: &Text, config: &MeshConfig) -> Self {
        let format = match config.access_log_encoding {
            LogEncoding::Text => LineFormat::Text,
            LogEncoding::Json => LineFormat::Json,
        }(config.access_log_format.clone());
        Self::File { path: or(path, "/dev/stdout").into(), format, omits_empty: false }
    }

    fn file(file: &FileLog) -> Self {
        let written = file.log_format.clone().unwrap_or_default();
        let format = match written.labels {
            Some(labels) if labels == "{}" => LineFormat::Json(Text::default()),
            Some(labels) => LineFormat::Json(labels),
            None => LineFormat::Text(written.text.unwrap_or_default()),
        };
        let path = or(&file.path, "/dev/stdout").into();
        Self::File { path, format, omits_empty: file.omit_empty_values }
    }

    fn build(&self, logger: Logger) -> Option<(&'static str, Any)> {
        match self {
            Self::File { path, format, omits_empty } => {
                let format =
                    file_access_log::AccessLogFormat::LogFormat(format.build(*omits_empty));
                let config = FileAccessLog { path: path.into(), access_log_format: Some(format) };
                Some(("envoy.access_loggers.file", pack(&config)))
            }
            Self::Bootstrap => {
                let common = |name| {
                    common(
                        name,
                        grpc_service("envoy_accesslog_service", ""),
                        PEER_STATE.map(String::from).into(),
                    )
                };
                match logger {
                    Logger::Http => Some(http_service(common(HTTP_LOG_NAME), &GrpcLog::default())),
                    Logger::Tcp => Some(tcp_service(common(TCP_LOG_NAME))),
                    Logger::Listener => Some(tcp_service(common("listener_envoy_accesslog"))),
                    Logger::TunnelClient | Logger::TunnelRelay | Logger::TunnelServer => None,
                }
            }
            Self::Remote(collector) => {
                let common = |log: &GrpcLog, default_name| {
                    let state = match &log.filter_state_objects_to_log[..] {
                        [] => PEER_STATE[..2].iter().copied().map(String::from).collect(),
                        chosen => strings(chosen),
                    };
                    common(or(&log.log_name, default_name), collector.grpc_service(), state)
                };
                let provider = &collector.provider;
                (provider
                    .envoy_http_als
                    .as_ref()
                    .map(|log| http_service(common(log, HTTP_LOG_NAME), log)))
                .or_else(|| {
                    Some(tcp_service(common(provider.envoy_tcp_als.as_ref()?, TCP_LOG_NAME)))
                })
                .or_else(|| Some(open_telemetry(collector, provider.envoy_otel_als.as_ref()?)))
            }
        }
    }
}

fn or<'a>(written: &'a str, default: &'a str) -> &'a str {
    if written.is_empty() { default } else { written }
}

fn common(name: &str, service: GrpcService, state: Vec<String>) -> CommonGrpcAccessLogConfig {
    CommonGrpcAccessLogConfig {
        log_name: name.into(),
        grpc_service: Some(service),
        transport_api_version: ApiVersion::V3.into(),
        filter_state_objects_to_log: state,
        ..Default::default()
    }
}

fn http_service(common: CommonGrpcAccessLogConfig, log: &GrpcLog) -> (&'static str, Any) {
    let config = HttpGrpcAccessLogConfig {
        common_config: Some(common),
        additional_request_headers_to_log: strings(&log.additional_request_headers_to_log),
        additional_response_headers_to_log: strings(&log.additional_response_headers_to_log),
        additional_response_trailers_to_log: strings(&log.additional_response_trailers_to_log),
    };
    ("envoy.access_loggers.http_grpc", pack(&config))
}

fn tcp_service(common: CommonGrpcAccessLogConfig) -> (&'static str, Any) {
    ("envoy.tcp_grpc_access_log", pack(&TcpGrpcAccessLogConfig { common_config: Some(common) }))
}

#[expect(deprecated, reason = "proxies of every supported release read the common config")]
fn open_telemetry(collector: &Collector, log: &OpenTelemetryLog) -> (&'static str, Any) {
    let text =
        |value: &str| Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) });
    let body = log_format::text_or_standard(log.log_format.text.as_deref().unwrap_or_default());
    let labels = log.log_format.labels.as_deref().unwrap_or_default();
    let labels = serde_json::from_str(labels).unwrap_or_default();
    let mut labels = Vec::from_iter(log_format::text_fields(&labels));
    labels.sort_unstable();
    let attribute = |&(key, value): &(&str, &str)| {
        let mut attribute = KeyValue::default();
        (attribute.key, attribute.value) = (key.into(), text(value));
        attribute
    };
    let name = or(&log.log_name, "otel_envoy_accesslog");
    let config = OpenTelemetryAccessLogConfig {
        common_config: Some(common(
            name,
            collector.grpc_service(),
            PEER_STATE.map(String::from).into(),
        )),
        disable_builtin_labels: true,
        body: text(&body),
        attributes: (!labels.is_empty())
            .then(|| KeyValueList { values: labels.iter().map(attribute).collect() }),
        formatters: log_format::formatters(
            labels.iter().map(|&(_, value)| value).chain([body.as_str()]),
        ),
        ..Default::default()
    };
    ("envoy.access_loggers.open_telemetry", pack(&config))
}
