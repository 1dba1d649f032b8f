//! The settings of one proxy. Mesh config holds the defaults, and a proxy sends its own.

use std::collections::BTreeMap;

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::Value;

use super::tolerant;
use crate::{Duration, Faults, Percent, substitution};

/// Settings that only the agent or the injector acts on.
pub(super) const READ_ELSEWHERE: [&str; 34] = [
    "availabilityZone",
    "binaryPath",
    "caCertificatesPem",
    "concurrency",
    "configPath",
    "controlPlaneAuthPolicy",
    "customConfigFile",
    "discoveryRefreshDelay",
    "drainDuration",
    "envoyAccessLogService",
    "envoyMetricsService",
    "envoyMetricsServiceAddress",
    "extraStatTags",
    "fileFlushInterval",
    "fileFlushMinSizeKb",
    "holdApplicationUntilProxyStarts",
    "image",
    "interceptionMode",
    "meshId",
    "proxyAdminPort",
    "proxyBootstrapTemplatePath",
    "proxyMetadata",
    "proxyStatsMatcher",
    "readinessProbe",
    "runtimeValues",
    "sds",
    "serviceCluster",
    "statNameLength",
    "statsCompression",
    "statsdUdpAddress",
    "statusPort",
    "terminationDrainDuration",
    "tracingServiceName",
    "zipkinAddress",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProxyConfig {
    /// Where proxies look for the control plane, as `host:port`.
    pub discovery_address: Text,
    pub tracing: Option<Tracing>,
    pub proxy_headers: ProxyHeaders,
    pub gateway_topology: GatewayTopology,
    pub private_key_provider: Option<KeyProvider>,
}

/// The hardware that a proxy leaves its private keys to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeyProvider {
    Cryptomb(Accelerator),
    Qat(Accelerator),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Accelerator {
    pub poll_delay: Duration,
    /// Whether Envoy uses the key itself where the hardware is missing.
    pub fallback: bool,
}

/// What stands between a router and its clients.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewayTopology {
    pub num_trusted_proxies: u32,
    pub forward_client_cert_details: ForwardClientCert,
    /// With it, every connection must begin with a PROXY header.
    pub proxy_protocol: Option<ProxyHeaderRequired>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct ProxyHeaderRequired {}

impl ProxyConfig {
    /// Reads what a proxy sent, without the settings that are malformed.
    pub fn from_node(value: &Value) -> Self {
        tolerant::read(value.clone(), |_| Some(1)).map(|read| read.value).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tracing {
    /// The share of requests to trace. Zero leaves it to the control plane.
    pub sampling: Percent,
    pub max_path_tag_length: u32,
    pub custom_tags: BTreeMap<Text, CustomTag>,
    pub enable_istio_tags: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CustomTag {
    Literal {
        #[serde(default)]
        value: Text,
    },
    Environment(TagSource),
    Header(TagSource),
    /// In the syntax of access logs. Only a Telemetry object can have one.
    Formatter {
        #[serde(default)]
        value: Text,
    },
}

impl CustomTag {
    /// `parent` is the path of what has these as its `customTags`.
    pub(crate) fn check_all(tags: &BTreeMap<Text, Self>, parent: &str, faults: &mut Faults) {
        for (name, tag) in tags {
            if let Err(flaw) = tag.check(name) {
                faults.error(
                    format!("{parent}.customTags.{name}"),
                    format!("it {flaw}; the tag is left out"),
                );
            }
        }
    }

    /// Says why Envoy would reject it under this name, as the end of a sentence.
    pub fn check(&self, name: &str) -> Result<(), String> {
        let content = match self {
            Self::Literal { value } | Self::Formatter { value } => value,
            Self::Environment(source) | Self::Header(source) => &source.name,
        };
        match self {
            _ if name.is_empty() || content.is_empty() => Err("is blank".into()),
            Self::Header(_) if content.contains(char::is_control) => Err("names no header".into()),
            Self::Formatter { value } => substitution::check(value),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TagSource {
    pub name: Text,
    pub default_value: Text,
}

/// The headers that a proxy adds, or leaves as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProxyHeaders {
    pub forwarded_client_cert: ForwardClientCert,
    pub set_current_client_cert_details: Option<ClientCertDetails>,
    pub request_id: OptOut,
    pub server: Option<ServerHeader>,
    pub attempt_count: OptOut,
    pub envoy_debug_headers: OptOut,
    pub metadata_exchange_headers: MetadataExchangeHeaders,
    pub preserve_http1_header_case: Option<bool>,
    pub x_forwarded_host: OptIn,
    pub x_forwarded_port: OptIn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ForwardClientCert {
    #[default]
    Undefined,
    Sanitize,
    ForwardOnly,
    AppendForward,
    SanitizeSet,
    AlwaysForwardOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ClientCertDetails {
    pub subject: Option<bool>,
    pub cert: Option<bool>,
    pub chain: Option<bool>,
    pub dns: Option<bool>,
    pub uri: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct OptOut {
    pub disabled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct OptIn {
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ServerHeader {
    pub disabled: bool,
    pub value: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct MetadataExchangeHeaders {
    pub mode: MetadataExchangeMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum MetadataExchangeMode {
    #[default]
    Undefined,
    /// Requests that leave the mesh do not carry the headers.
    InMesh,
}
