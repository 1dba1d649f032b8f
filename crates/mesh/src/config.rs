//! Mesh config, one setting at a time, so that an edit to one reruns only what reads that one.

use mizzen_api::mesh_config::{
    ExtensionProvider, InboundMode, MeshConfig, MeshH2Upgrade, Normalization, OutboundMode,
    ProxyConfig, ServiceSettings, TlsConfig,
};
use mizzen_api::networking::{LocalityBalancing, Retries, TcpKeepalive};
use mizzen_api::{Duration, ObjectKey};
use mizzen_collections::{Collection, Shared, Singleton, Text, Value};

use crate::{Builder, Context, Inputs, Settings};

#[derive(Clone, Copy)]
pub struct Config {
    /// For readers outside the graph. A transform that read this would rerun on any edit.
    pub whole: Singleton<MeshConfig>,
    pub root_namespace: Singleton<Text>,
    pub trust_domain: Singleton<Text>,
    pub trust_domain_aliases: Singleton<Vec<Text>>,
    /// Those of `caCertificates`.
    pub foreign_trust_domains: Singleton<Vec<Text>>,
    pub default_config: Singleton<Shared<ProxyConfig>>,
    pub default_service_export_to: Singleton<Vec<Text>>,
    pub default_virtual_service_export_to: Singleton<Vec<Text>>,
    pub default_destination_rule_export_to: Singleton<Vec<Text>>,
    pub service_settings: Singleton<Vec<ServiceSettings>>,
    pub proxy_listen_port: Singleton<u16>,
    pub proxy_inbound_listen_port: Singleton<u16>,
    pub proxy_http_port: Singleton<u16>,
    pub protocol_detection_timeout: Singleton<Duration>,
    pub outbound_mode: Singleton<OutboundMode>,
    pub inbound_mode: Singleton<InboundMode>,
    pub path_normalization: Singleton<Normalization>,
    pub default_http_retry_policy: Singleton<Option<Retries>>,
    pub connect_timeout: Singleton<Duration>,
    pub hbone_idle_timeout: Singleton<Option<Duration>>,
    pub tcp_keepalive: Singleton<Option<TcpKeepalive>>,
    pub dns_refresh_rate: Singleton<Duration>,
    pub h2_upgrade_policy: Singleton<MeshH2Upgrade>,
    pub locality_lb_setting: Singleton<Shared<LocalityBalancing>>,
    pub inbound_cluster_stat_name: Singleton<Text>,
    pub outbound_cluster_stat_name: Singleton<Text>,
    pub enable_auto_mtls: Singleton<bool>,
    pub mesh_mtls: Singleton<Option<TlsConfig>>,
    pub tls_defaults: Singleton<Option<TlsConfig>>,
    pub extension_providers: Singleton<Vec<ExtensionProvider>>,
    /// Those of remote clusters that are not the local one, by cluster.
    other_trust_domains: Singleton<Vec<(Text, Text)>>,
    discovers_everything: Singleton<bool>,
    selected_namespaces: Collection<ObjectKey, ()>,
}

struct Projector<'a> {
    builder: &'a mut Builder,
    whole: Singleton<MeshConfig>,
}

impl Projector<'_> {
    fn project<T: Value>(
        &mut self,
        name: &'static str,
        read: fn(&MeshConfig) -> T,
    ) -> Singleton<T> {
        let whole = self.whole;
        self.builder.singleton(name, move |context| read(context.one(whole)))
    }
}

impl Config {
    pub(crate) fn declare(builder: &mut Builder, settings: &Settings, inputs: Inputs) -> Self {
        let key = settings.installation.mesh_config_key();
        let whole = builder.singleton("mesh config", move |context| {
            context
                .get(inputs.mesh_configs.collection(), &key)
                .map_or_else(MeshConfig::default, |map| map.mesh.clone())
        });
        let selectors = builder.singleton("discovery selectors", move |context| {
            context.one(whole).discovery_selectors.clone()
        });
        let other_trust_domains = builder.singleton("other trust domains", move |context| {
            let all = context.all(inputs.remote_mesh_configs.collection()).into_iter();
            all.map(|(cluster, map)| (cluster.clone(), map.mesh.trust_domain.clone()))
                .filter(|(_, domain)| *domain != context.one(whole).trust_domain)
                .collect()
        });
        let mut settings = Projector { builder, whole };
        Self {
            whole,
            root_namespace: settings.project("root namespace", |mesh| mesh.root_namespace.clone()),
            trust_domain: settings.project("trust domain", |mesh| mesh.trust_domain.clone()),
            trust_domain_aliases: settings
                .project("trust domain aliases", |mesh| mesh.trust_domain_aliases.clone()),
            foreign_trust_domains: settings.project("foreign trust domains", |mesh| {
                mesh.ca_certificates.iter().flat_map(|root| root.trust_domains.clone()).collect()
            }),
            default_config: settings
                .project("default config", |mesh| Shared::new(mesh.default_config.clone())),
            default_service_export_to: settings.project("default service export to", |mesh| {
                mesh.default_service_export_to.clone()
            }),
            default_virtual_service_export_to: settings
                .project("default virtual service export to", |mesh| {
                    mesh.default_virtual_service_export_to.clone()
                }),
            default_destination_rule_export_to: settings
                .project("default destination rule export to", |mesh| {
                    mesh.default_destination_rule_export_to.clone()
                }),
            service_settings: settings
                .project("service settings", |mesh| mesh.service_settings.clone()),
            proxy_listen_port: settings.project("proxy listen port", |mesh| mesh.proxy_listen_port),
            proxy_inbound_listen_port: settings
                .project("proxy inbound listen port", |mesh| mesh.proxy_inbound_listen_port),
            proxy_http_port: settings.project("proxy http port", |mesh| mesh.proxy_http_port),
            protocol_detection_timeout: settings
                .project("protocol detection timeout", |mesh| mesh.protocol_detection_timeout),
            outbound_mode: settings
                .project("outbound mode", |mesh| mesh.outbound_traffic_policy.mode),
            inbound_mode: settings.project("inbound mode", |mesh| mesh.inbound_traffic_policy.mode),
            path_normalization: settings
                .project("path normalization", |mesh| mesh.path_normalization.normalization),
            default_http_retry_policy: settings.project("default http retry policy", |mesh| {
                mesh.default_http_retry_policy.clone()
            }),
            connect_timeout: settings.project("connect timeout", |mesh| mesh.connect_timeout),
            hbone_idle_timeout: settings
                .project("hbone idle timeout", |mesh| mesh.hbone_idle_timeout),
            tcp_keepalive: settings.project("tcp keepalive", |mesh| mesh.tcp_keepalive.clone()),
            dns_refresh_rate: settings.project("dns refresh rate", |mesh| mesh.dns_refresh_rate),
            h2_upgrade_policy: settings.project("h2 upgrade policy", |mesh| mesh.h2_upgrade_policy),
            locality_lb_setting: settings
                .project("locality lb setting", |mesh| mesh.locality_lb_setting.clone()),
            inbound_cluster_stat_name: settings.project("inbound cluster stat name", |mesh| {
                mesh.inbound_cluster_stat_name.clone()
            }),
            outbound_cluster_stat_name: settings.project("outbound cluster stat name", |mesh| {
                mesh.outbound_cluster_stat_name.clone()
            }),
            enable_auto_mtls: settings.project("enable auto mtls", |mesh| mesh.enable_auto_mtls),
            mesh_mtls: settings.project("mesh mtls", |mesh| mesh.mesh_mtls.clone()),
            tls_defaults: settings.project("tls defaults", |mesh| mesh.tls_defaults.clone()),
            extension_providers: settings
                .project("extension providers", |mesh| mesh.extension_providers.clone()),
            other_trust_domains,
            discovers_everything: builder.singleton("discovers everything", move |context| {
                context.one(selectors).is_empty()
            }),
            selected_namespaces: builder.map(
                "selected namespaces",
                inputs.namespaces.collection(),
                move |context, _, namespace| {
                    context
                        .one(selectors)
                        .iter()
                        .any(|selector| selector.0.matches(&namespace.metadata.labels))
                        .then_some(())
                },
            ),
        }
    }

    /// Whether policy in `namespace` applies to the whole mesh. That of a policy is empty when it
    /// could not be read.
    pub fn is_root(&self, context: &Context<'_>, namespace: &Text) -> bool {
        namespace.is_empty() || namespace == context.one(self.root_namespace)
    }

    /// That of a cluster's workloads. A remote cluster with no mesh config has the local one.
    pub fn trust_domain_of<'a>(&self, context: &Context<'a>, cluster: &Text) -> &'a Text {
        let other = context.one(self.other_trust_domains).iter().find(|(id, _)| id == cluster);
        other.map_or_else(|| context.one(self.trust_domain), |(_, domain)| domain)
    }

    pub(crate) fn discovers(
        &self,
        context: &Context<'_>,
        object: &ObjectKey,
        namespace: &Text,
    ) -> bool {
        namespace.is_empty()
            || *context.one(self.discovers_everything)
            || context.get(self.selected_namespaces, &object.cluster_wide(namespace)).is_some()
    }
}
