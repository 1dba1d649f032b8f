//! What a line of an access log holds.

use mizzen_collections::Text;
use mizzen_wire::envoy::config::core::v3::substitution_format_string::Format;
use mizzen_wire::envoy::config::core::v3::{
    JsonFormatOptions, SubstitutionFormatString, TypedExtensionConfig,
};
use mizzen_wire::envoy::extensions::formatter::req_without_query::v3::ReqWithoutQuery;
use serde_json::Value;

use crate::envoy::values::{extension, structure, substitution};

/// The fields of Istio's line in order: the name in JSON, the operator, and how text sets it off.
const STANDARD: [(&str, &str, &str, &str); 24] = [
    ("start_time", "START_TIME", "[", "]"),
    ("method", "REQ(:METHOD)", "\"", ""),
    ("path", "REQ(X-ENVOY-ORIGINAL-PATH?:PATH)", "", ""),
    ("protocol", "PROTOCOL", "", "\""),
    ("response_code", "RESPONSE_CODE", "", ""),
    ("response_flags", "RESPONSE_FLAGS", "", ""),
    ("response_code_details", "RESPONSE_CODE_DETAILS", "", ""),
    ("connection_termination_details", "CONNECTION_TERMINATION_DETAILS", "", ""),
    ("upstream_transport_failure_reason", "UPSTREAM_TRANSPORT_FAILURE_REASON", "\"", "\""),
    ("bytes_received", "BYTES_RECEIVED", "", ""),
    ("bytes_sent", "BYTES_SENT", "", ""),
    ("duration", "DURATION", "", ""),
    ("upstream_service_time", "RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)", "", ""),
    ("x_forwarded_for", "REQ(X-FORWARDED-FOR)", "\"", "\""),
    ("user_agent", "REQ(USER-AGENT)", "\"", "\""),
    ("request_id", "REQ(X-REQUEST-ID)", "\"", "\""),
    ("authority", "REQ(:AUTHORITY)", "\"", "\""),
    ("upstream_host", "UPSTREAM_HOST", "\"", "\""),
    ("upstream_cluster", "UPSTREAM_CLUSTER_RAW", "", ""),
    ("upstream_local_address", "UPSTREAM_LOCAL_ADDRESS", "", ""),
    ("downstream_local_address", "DOWNSTREAM_LOCAL_ADDRESS", "", ""),
    ("downstream_remote_address", "DOWNSTREAM_REMOTE_ADDRESS", "", ""),
    ("requested_server_name", "REQUESTED_SERVER_NAME", "", ""),
    ("route_name", "ROUTE_NAME", "", ""),
];

/// An empty format stands for Istio's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum LineFormat {
    Text(Text),
    Json(Text),
}

impl LineFormat {
    pub(super) fn build(&self, omit_empty_values: bool) -> SubstitutionFormatString {
        let (format, formatters) = match self {
            Self::Text(written) => {
                let mut line = text_or_standard(written);
                if !line.ends_with('\n') {
                    line.push('\n');
                }
                (substitution(&line), formatters([written.as_str()]))
            }
            Self::Json(written) => {
                let fields = serde_json::from_str(written).unwrap_or_else(|_| standard_fields());
                let format = SubstitutionFormatString {
                    format: Some(Format::JsonFormat(structure(&fields))),
                    json_format_options: Some(JsonFormatOptions::default()),
                    ..Default::default()
                };
                (format, formatters(text_fields(&fields).map(|(_, value)| value)))
            }
        };
        SubstitutionFormatString { omit_empty_values, formatters, ..format }
    }
}

pub(super) fn text_or_standard(written: &str) -> String {
    if !written.is_empty() {
        return written.into();
    }
    STANDARD.map(|(_, operator, open, close)| format!("{open}%{operator}%{close}")).join(" ") + "\n"
}

fn standard_fields() -> Value {
    STANDARD.into_iter().map(|(name, operator, ..)| (name, format!("%{operator}%"))).collect()
}

/// The fields of an object, with those that are not text as empty.
pub(super) fn text_fields(object: &Value) -> impl Iterator<Item = (&str, &str)> {
    let fields = object.as_object().into_iter().flatten();
    fields.map(|(name, value)| (name.as_str(), value.as_str().unwrap_or_default()))
}

/// The extensions that these formats' operators need.
pub(super) fn formatters<'a>(
    formats: impl IntoIterator<Item = &'a str>,
) -> Vec<TypedExtensionConfig> {
    let strips_query = formats.into_iter().any(|format| format.contains("%REQ_WITHOUT_QUERY"));
    let formatter = || extension("envoy.formatter.req_without_query", &ReqWithoutQuery::default());
    Vec::from_iter(strips_query.then(formatter))
}
