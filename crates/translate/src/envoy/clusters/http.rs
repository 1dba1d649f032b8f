//! The HTTP that a cluster speaks.

use std::collections::BTreeMap;

use mizzen_api::networking::{ConnectionPool, H2Upgrade};
use mizzen_api::{Duration, Protocol};
use mizzen_mesh::proxies::ProxyKind;
use mizzen_wire::envoy::config::core::v3 as core;
use mizzen_wire::envoy::config::core::v3::http1_protocol_options::header_key_format::HeaderFormat;
use mizzen_wire::envoy::extensions::http::header_formatters::preserve_case::v3::PreserveCaseFormatterConfig;
use mizzen_wire::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use mizzen_wire::envoy::extensions::upstreams::http::v3::http_protocol_options::explicit_http_config::ProtocolConfig;
use mizzen_wire::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, UseDownstreamHttpConfig,
};
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::pack;
use prost::Name;

use super::settings::ClusterTraits;
use crate::envoy::values::duration;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Http {
    pub(super) version: Version,
    pub(super) preserves_header_case: bool,
    pub(super) http2: core::Http2ProtocolOptions,
    pub(super) common: Option<core::HttpProtocolOptions>,
    /// Whether TLS takes its names from each request.
    pub(super) upstream: Option<core::UpstreamHttpProtocolOptions>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Version {
    #[default]
    One,
    Two,
    /// Whichever the client spoke.
    Downstream,
}

impl Http {
    pub(super) fn for_port(protocol: Protocol, proxy: &ClusterTraits) -> Self {
        if protocol.is_http2() {
            return Self { version: Version::Two, ..Self::default() };
        }
        let is_sniffed = protocol == Protocol::Unknown;
        let follows = is_sniffed && matches!(proxy.kind, ProxyKind::Sidecar | ProxyKind::Waypoint);
        Self {
            version: if follows { Version::Downstream } else { Version::One },
            preserves_header_case: proxy.preserves_header_case
                && (is_sniffed || protocol.is_http()),
            ..Self::default()
        }
    }

    /// For clusters that pass on whatever they are given.
    pub(super) fn passthrough(preserves_header_case: bool) -> Self {
        let this = Self { version: Version::Downstream, preserves_header_case, ..Self::default() };
        this.idle_for(Duration::from_seconds(300))
    }

    pub(super) fn idle_for(mut self, timeout: Duration) -> Self {
        self.common.get_or_insert_default().idle_timeout = Some(duration(timeout));
        self
    }

    /// Turns to HTTP/2 if that is asked for and nothing else has been settled.
    pub(super) fn upgrade(&mut self, pool: Option<&ConnectionPool>, by_default: bool) {
        let is_asked = match pool.and_then(|pool| pool.http.as_ref()) {
            Some(http) if http.use_client_protocol => false,
            Some(http) if http.h2_upgrade_policy != H2Upgrade::Default => {
                http.h2_upgrade_policy == H2Upgrade::Upgrade
            }
            _ => by_default,
        };
        if is_asked && self.version == Version::One && !self.preserves_header_case {
            self.version = Version::Two;
        }
    }

    pub(super) fn limit(&mut self, pool: &ConnectionPool) {
        let (tcp, http) =
            (pool.tcp.clone().unwrap_or_default(), pool.http.clone().unwrap_or_default());
        let count = |count: i32| (count != 0).then(|| count.cast_unsigned().into());
        let common = core::HttpProtocolOptions {
            idle_timeout: http.idle_timeout.or(tcp.idle_timeout).map(duration),
            max_connection_duration: tcp.max_connection_duration.map(duration),
            max_requests_per_connection: count(http.max_requests_per_connection),
            ..Default::default()
        };
        if common != Default::default() || http.max_concurrent_streams != 0 {
            self.common = Some(common);
        }
        if http.use_client_protocol {
            // istiod forgets the header case of a sniffed port here.
            self.preserves_header_case &= self.version == Version::One;
            self.version = Version::Downstream;
        } else if self.version == Version::Two {
            self.http2.max_concurrent_streams = count(http.max_concurrent_streams);
        }
    }

    /// A cluster's `typed_extension_protocol_options`.
    pub(super) fn into_options(self) -> BTreeMap<String, Any> {
        if self == Self::default() {
            return BTreeMap::new();
        }
        let http1 = core::Http1ProtocolOptions {
            header_key_format: self.preserves_header_case.then(preserved_case),
            ..Default::default()
        };
        let explicit = |config| {
            UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig {
                protocol_config: Some(config),
            })
        };
        let protocol = match self.version {
            Version::One => explicit(ProtocolConfig::HttpProtocolOptions(http1)),
            Version::Two => explicit(ProtocolConfig::Http2ProtocolOptions(self.http2)),
            Version::Downstream => {
                UpstreamProtocolOptions::UseDownstreamProtocolConfig(UseDownstreamHttpConfig {
                    http_protocol_options: Some(http1),
                    http2_protocol_options: Some(self.http2),
                    ..Default::default()
                })
            }
        };
        let options = HttpProtocolOptions {
            common_http_protocol_options: self.common,
            upstream_http_protocol_options: self.upstream,
            upstream_protocol_options: Some(protocol),
            ..Default::default()
        };
        BTreeMap::from([(HttpProtocolOptions::full_name(), pack(&options))])
    }
}

fn preserved_case() -> core::http1_protocol_options::HeaderKeyFormat {
    core::http1_protocol_options::HeaderKeyFormat {
        header_format: Some(HeaderFormat::StatefulFormatter(core::TypedExtensionConfig {
            name: "preserve_case".into(),
            typed_config: Some(pack(&PreserveCaseFormatterConfig::default())),
        })),
    }
}
