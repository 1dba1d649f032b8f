//! Access logs: to files, to Envoy's log service and to OpenTelemetry.

use mizzen_api::mesh_config::{
    ExtensionProvider, FileLog, GrpcLog, LogEncoding, MeshConfig, OpenTelemetryLog,
};
use mizzen_api::{Diagnostic, ObjectRef};
use mizzen_collections::Text;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::accesslog::v3::access_log::ConfigType;
use mizzen_wire::envoy::config::accesslog::v3::access_log_filter::FilterSpecifier;
use mizzen_wire::envoy::config::accesslog::v3::{
    AccessLog, AccessLogFilter, ComparisonFilter, ResponseFlagFilter, StatusCodeFilter,
    comparison_filter,
};
use mizzen_wire::envoy::config::core::v3::{ApiVersion, GrpcService, RuntimeUInt32};
use mizzen_wire::envoy::extensions::access_loggers::file::v3::{FileAccessLog, file_access_log};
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AccessLogs {
    sinks: Vec<Sink>,
    on_listeners: bool,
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
    /// Logs the tunnels that it refuses.
    TunnelServer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Sink {
    File {
        path: Text,
        format: LineFormat,
        omits_empty: bool,
    },
    /// The log service that the agent writes into the bootstrap.
    Bootstrap,
    Remote(Box<Collector>),
}

impl AccessLogs {
    /// Default providers, if any of them works, take the place of the older settings.
    pub fn of_mesh(context: &Context<'_>, mesh: &Mesh, source: &ObjectRef) -> Self {
        let config = context.one(mesh.config.whole);
        let locate = |provider: &ExtensionProvider| {
            let collector = Collector::locate(context, mesh, provider);
            if collector.is_none() && mesh.registry.is_wanted(context) {
                let message = format!(
                    "the service of {:?} is missing, or is in several namespaces",
                    provider.name
                );
                context.report(Diagnostic::warning(
                    source.clone(),
                    "data.mesh.defaultProviders.accessLogging",
                    message,
                ));
            }
            collector
        };
        let mut providers =
            Vec::from_iter(config.providers(&config.default_providers.access_logging));
        providers.sort_by_key(|provider| &provider.name);
        providers.dedup();
        let sink = |provider: &ExtensionProvider| match &provider.envoy_file_access_log {
            Some(FileLog { path, log_format: None, omit_empty_values: false })
                if provider.name == "envoy" =>
            {
                Some(Sink::file_of_mesh(path, config))
            }
            Some(file) => Some(Sink::file(file)),
            None => locate(provider).map(|collector| Sink::Remote(collector.into())),
        };
        let logs = |provider: &&ExtensionProvider| {
            provider.envoy_file_access_log.is_some()
                || provider.envoy_http_als.is_some()
                || provider.envoy_tcp_als.is_some()
                || provider.envoy_otel_als.is_some()
        };
        let mut sinks = Vec::from_iter(providers.into_iter().filter(logs).filter_map(sink));
        if sinks.is_empty() {
            let path = &config.access_log_file;
            sinks.extend((!path.is_empty()).then(|| Sink::file_of_mesh(path, config)));
            sinks.extend(config.enable_envoy_access_log_service.then_some(Sink::Bootstrap));
        }
        Self { sinks, on_listeners: !config.disable_envoy_listener_log }
    }

    pub fn build(&self, logger: Logger) -> Vec<AccessLog> {
        let sinks = self.sinks.iter().filter(|_| self.on_listeners || logger != Logger::Listener);
        let log = |(name, config): (&str, Any)| AccessLog {
            name: name.into(),
            filter: logger.filter(),
            config_type: Some(ConfigType::TypedConfig(config)),
        };
        sinks.filter_map(|sink| sink.build(logger)).map(log).collect()
    }
}

impl Logger {
    fn filter(self) -> Option<AccessLogFilter> {
        let flagged = |flag: &str| {
            FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter { flags: vec![flag.into()] })
        };
        let specifier = match self {
            Self::Http | Self::Tcp => return None,
            Self::Listener => flagged("NR"),
            Self::TunnelClient => flagged("UF"),
            Self::TunnelServer => FilterSpecifier::StatusCodeFilter(StatusCodeFilter {
                comparison: Some(ComparisonFilter {
                    op: comparison_filter::Op::Ge.into(),
                    value: Some(RuntimeUInt32 {
                        default_value: 400,
                        runtime_key: "istio.io/unset".into(),
                    }),
                }),
            }),
        };
        Some(AccessLogFilter { filter_specifier: Some(specifier) })
    }
}

impl Sink {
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
                    Logger::TunnelClient | Logger::TunnelServer => None,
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
