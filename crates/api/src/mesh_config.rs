//! Mesh-wide settings, from the `istio` ConfigMap.

mod config_map;
mod layers;
mod networks;
mod providers;
mod proxy_config;
mod service_scope;
mod tolerant;

use mizzen_collections::{Shared, Text};
use serde::Deserialize;

pub use self::config_map::MeshConfigMap;
pub use self::layers::overlay;
pub use self::networks::{MeshNetworks, Network, NetworkGateway};
pub use self::providers::*;
pub use self::proxy_config::*;
pub use self::service_scope::ServiceScopeConfig;
use crate::networking::{LocalityBalancing, Retries, TcpKeepalive};
use crate::{Duration, LabelSelector};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MeshConfig {
    /// Policies in this namespace apply to the whole mesh.
    pub root_namespace: Text,
    pub trust_domain: Text,
    /// Sorted, each once.
    pub trust_domain_aliases: Vec<Text>,
    pub ca_certificates: Vec<ExtraRoot>,
    /// With any, only namespaces that match one of them are part of the mesh.
    pub discovery_selectors: Vec<LabelSelector>,
    pub default_config: ProxyConfig,
    pub default_service_export_to: Vec<Text>,
    pub default_virtual_service_export_to: Vec<Text>,
    pub default_destination_rule_export_to: Vec<Text>,
    pub service_settings: Vec<ServiceSettings>,
    pub service_scope_configs: Vec<ServiceScopeConfig>,

    pub proxy_listen_port: u16,
    pub proxy_inbound_listen_port: u16,
    /// Where sidecars serve as an HTTP proxy, unless it is zero.
    pub proxy_http_port: u16,
    /// Zero waits for ever.
    pub protocol_detection_timeout: Duration,
    pub outbound_traffic_policy: OutboundPolicy,
    pub inbound_traffic_policy: InboundPolicy,
    pub path_normalization: PathNormalization,
    pub default_http_retry_policy: Option<Retries>,

    pub connect_timeout: Duration,
    pub hbone_idle_timeout: Option<Duration>,
    pub tcp_keepalive: Option<TcpKeepalive>,
    pub dns_refresh_rate: Duration,
    pub h2_upgrade_policy: MeshH2Upgrade,
    pub locality_lb_setting: Shared<LocalityBalancing>,
    pub inbound_cluster_stat_name: Text,
    pub outbound_cluster_stat_name: Text,

    pub enable_auto_mtls: bool,
    #[serde(rename = "meshMTLS")]
    pub mesh_mtls: Option<TlsConfig>,
    pub tls_defaults: Option<TlsConfig>,

    pub enable_tracing: bool,
    pub access_log_file: Text,
    pub access_log_format: Text,
    pub access_log_encoding: LogEncoding,
    pub enable_envoy_access_log_service: bool,
    pub disable_envoy_listener_log: bool,
    /// The built-in ones too. Names are distinct.
    pub extension_providers: Vec<ExtensionProvider>,
    pub default_providers: DefaultProviders,

    pub ingress_controller_mode: IngressMode,
    /// The value of the annotation that makes an Ingress ours.
    pub ingress_class: Text,
    /// The Service whose addresses Ingresses report.
    pub ingress_service: Text,
    /// The `istio` label of the gateways that serve Ingresses.
    pub ingress_selector: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum IngressMode {
    Off,
    /// Also those that have no class.
    Default,
    #[default]
    Strict,
    /// Only those whose IngressClass is ours.
    Unspecified,
}

/// A root beside the mesh's own. Its certificate is not read: proxies must get that elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtraRoot {
    pub pem: Text,
    pub trust_domains: Vec<Text>,
}

impl Default for MeshConfig {
    fn default() -> Self {
        let everywhere = vec![Text::from("*")];
        Self {
            root_namespace: "istio-system".into(),
            trust_domain: "cluster.local".into(),
            trust_domain_aliases: Vec::new(),
            ca_certificates: Vec::new(),
            discovery_selectors: Vec::new(),
            default_config: ProxyConfig::default(),
            default_service_export_to: everywhere.clone(),
            default_virtual_service_export_to: everywhere.clone(),
            default_destination_rule_export_to: everywhere,
            service_settings: Vec::new(),
            service_scope_configs: Vec::new(),
            proxy_listen_port: 15001,
            proxy_inbound_listen_port: 15006,
            proxy_http_port: 0,
            protocol_detection_timeout: Duration::ZERO,
            outbound_traffic_policy: OutboundPolicy { mode: OutboundMode::AllowAny },
            inbound_traffic_policy: InboundPolicy::default(),
            path_normalization: PathNormalization::default(),
            default_http_retry_policy: None,
            connect_timeout: Duration::from_seconds(10),
            hbone_idle_timeout: None,
            tcp_keepalive: None,
            dns_refresh_rate: Duration::from_seconds(60),
            h2_upgrade_policy: MeshH2Upgrade::default(),
            locality_lb_setting: Shared::new(LocalityBalancing {
                enabled: Some(true),
                ..LocalityBalancing::default()
            }),
            inbound_cluster_stat_name: Text::default(),
            outbound_cluster_stat_name: Text::default(),
            enable_auto_mtls: true,
            mesh_mtls: None,
            tls_defaults: None,
            ingress_controller_mode: IngressMode::default(),
            ingress_class: "istio".into(),
            ingress_service: "istio-ingressgateway".into(),
            ingress_selector: Text::default(),
            enable_tracing: true,
            access_log_file: Text::default(),
            access_log_format: Text::default(),
            access_log_encoding: LogEncoding::default(),
            enable_envoy_access_log_service: false,
            disable_envoy_listener_log: false,
            extension_providers: ExtensionProvider::built_in(),
            default_providers: DefaultProviders::default(),
        }
    }
}

impl MeshConfig {
    /// Those of `names` that exist.
    pub fn providers<'a>(
        &'a self,
        names: &'a [Text],
    ) -> impl Iterator<Item = &'a ExtensionProvider> {
        names.iter().filter_map(|name| self.provider(name))
    }

    /// Where a default provider is named, letter case does not count.
    pub fn provider(&self, name: &str) -> Option<&ExtensionProvider> {
        self.extension_providers.iter().find(|provider| provider.name.eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ServiceSettings {
    pub settings: HostSettings,
    pub hosts: Vec<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostSettings {
    pub cluster_local: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct OutboundPolicy {
    pub mode: OutboundMode,
}

/// What becomes of traffic to destinations that the mesh does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OutboundMode {
    /// Also what a policy with no mode means. Istio 1.30 lets nothing through under the alias.
    #[default]
    #[serde(alias = "ALLOW_ANY_DYNAMIC_DNS")]
    RegistryOnly,
    AllowAny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct InboundPolicy {
    pub mode: InboundMode,
}

/// The address on which a sidecar reaches its application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum InboundMode {
    #[default]
    Passthrough,
    Localhost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct PathNormalization {
    pub normalization: Normalization,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Normalization {
    None,
    #[default]
    #[serde(alias = "DEFAULT")]
    Base,
    MergeSlashes,
    DecodeAndMergeSlashes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum MeshH2Upgrade {
    #[default]
    DoNotUpgrade,
    Upgrade,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TlsConfig {
    pub min_protocol_version: TlsVersion,
    pub ecdh_curves: Vec<Text>,
    pub cipher_suites: Vec<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum TlsVersion {
    #[default]
    #[serde(rename = "TLS_AUTO")]
    Auto,
    #[serde(rename = "TLSV1_2")]
    V1_2,
    #[serde(rename = "TLSV1_3")]
    V1_3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum LogEncoding {
    #[default]
    Text,
    Json,
}
