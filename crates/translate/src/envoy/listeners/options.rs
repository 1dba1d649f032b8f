//! The mesh settings and proxy traits that shape every listener, as one cheap key.

use mizzen_api::Duration;
use mizzen_api::mesh_config::{Normalization, ProxyConfig};
use mizzen_collections::{Shared, Singleton, Text};
use mizzen_mesh::proxies::{Interception, IstioExtensions, ProxyTraits};
use mizzen_mesh::registry::{Port, Service};
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::envoy::config::listener::v3::Filter;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use mizzen_wire::stats::PluginConfig;

use super::socket;
use crate::envoy::filters::{self, istio::Direction};
use crate::envoy::naming::stat_name;
use crate::envoy::plugins::Plugins;
use crate::envoy::telemetry::metrics;
use crate::envoy::telemetry::reporting::Reporting;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct MeshOptions {
    pub outbound_port: u16,
    pub inbound_port: u16,
    pub http_proxy_port: u16,
    pub detection_timeout: Duration,
    pub path_normalization: Normalization,
    pub inbound_stat_name: Text,
    pub outbound_stat_name: Text,
    pub hbone: bool,
    pub baggage: bool,
    pub dual_stack: bool,
    pub persistent_sessions: bool,
    pub ingress_tls: bool,
    pub alpn_filter: bool,
    pub metadata_exchange: bool,
    pub peer_exchange_alpn: bool,
}

impl MeshOptions {
    pub(super) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        mesh: Mesh,
    ) -> Singleton<Shared<Self>> {
        let settings = settings.clone();
        builder.singleton("listener options", move |context| {
            let config = context.one(mesh.config.whole);
            Shared::new(Self {
                outbound_port: config.proxy_listen_port,
                inbound_port: config.proxy_inbound_listen_port,
                http_proxy_port: config.proxy_http_port,
                detection_timeout: config.protocol_detection_timeout,
                path_normalization: config.path_normalization.normalization,
                inbound_stat_name: config.inbound_cluster_stat_name.clone(),
                outbound_stat_name: config.outbound_cluster_stat_name.clone(),
                hbone: settings.ambient,
                baggage: settings.ambient && settings.baggage,
                dual_stack: settings.dual_stack,
                persistent_sessions: settings.persistent_sessions,
                ingress_tls: settings.sidecar_ingress_tls,
                alpn_filter: settings.alpn_filter,
                metadata_exchange: settings.metadata_exchange,
                peer_exchange_alpn: settings.metadata_exchange && settings.peer_exchange_alpn,
            })
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Options {
    pub mesh: Shared<MeshOptions>,
    pub traits: Shared<ProxyTraits>,
    pub config: Shared<ProxyConfig>,
    /// Those that the proxy has and the mesh wants used.
    pub extensions: IstioExtensions,
    /// For the direction of the listeners that these options shape.
    pub reporting: Shared<Reporting>,
    pub plugins: Plugins,
}

impl Options {
    pub(super) fn new(
        context: &Context<'_>,
        mesh: &Shared<MeshOptions>,
        default_config: Singleton<Shared<ProxyConfig>>,
        traits: &Shared<ProxyTraits>,
        reporting: Shared<Reporting>,
        plugins: Plugins,
    ) -> Self {
        let present = traits.extensions;
        Self {
            mesh: mesh.clone(),
            traits: traits.clone(),
            reporting,
            plugins,
            config: traits.config.as_ref().unwrap_or_else(|| context.one(default_config)).clone(),
            extensions: IstioExtensions {
                alpn: present.alpn && mesh.alpn_filter,
                http_metadata_exchange: present.http_metadata_exchange && mesh.metadata_exchange,
                tcp_metadata_exchange: present.tcp_metadata_exchange && mesh.metadata_exchange,
                ..present
            },
        }
    }

    /// The same, for another direction or for one of a waypoint's services.
    pub(super) fn turned(&self, reporting: Shared<Reporting>, plugins: Plugins) -> Shared<Self> {
        Shared::new(Self { reporting, plugins, ..self.clone() })
    }

    pub(super) fn http_stats(&self, direction: Direction) -> impl Iterator<Item = HttpFilter> {
        self.stats(direction).map(|config| filters::http(metrics::FILTER_NAME, &config))
    }

    pub(super) fn tcp_stats(&self, direction: Direction) -> impl Iterator<Item = Filter> {
        self.stats(direction).map(|config| filters::network(metrics::FILTER_NAME, &config))
    }

    fn stats(&self, direction: Direction) -> impl Iterator<Item = PluginConfig> {
        let all = self.reporting.metrics.iter().filter(|_| self.extensions.stats);
        all.map(move |own| metrics::config(own, direction, self.traits.is_waypoint()))
    }

    pub(super) fn idle_timeout(&self) -> Option<Duration> {
        Duration::parse(&self.traits.idle_timeout).filter(|timeout| !timeout.is_negative())
    }

    /// What mesh config would have a TCP proxy's statistics called, or empty.
    pub(super) fn outbound_stat_name(&self, service: &Service, subset: &str, port: &Port) -> Text {
        match self.mesh.outbound_stat_name.as_str() {
            "" => Text::default(),
            pattern => stat_name(pattern, &service.hostname, Some(service), subset, port, 0).into(),
        }
    }

    /// The same for inbound ports, where Istio leaves the target port's placeholder as it is.
    pub(super) fn inbound_stat_name(
        &self,
        host: &str,
        service: Option<&Service>,
        port: &Port,
    ) -> Text {
        stat_name(&self.mesh.inbound_stat_name, host, service, "", port, "%TARGET_PORT%").into()
    }

    pub(super) fn is_intercepted(&self) -> bool {
        self.traits.interception != Interception::None
    }

    pub(super) fn accepts_hbone(&self) -> bool {
        self.mesh.hbone && self.traits.accepts_hbone
    }

    /// The addresses of a listener that takes redirected traffic, or binds an inbound port.
    pub(super) fn capture_addresses(&self) -> Vec<Text> {
        let mut addresses = socket::wildcards(self.traits.ip_mode);
        addresses.truncate(if self.mesh.dual_stack { 2 } else { 1 });
        addresses
    }

    pub(super) fn may_bind(&self, port: u16) -> bool {
        !self.traits.is_unprivileged || !(1..1024).contains(&port)
    }

    /// Whether the bootstrap has a listener on this port of the wildcard address.
    pub(super) fn is_bootstrap_port(&self, port: u16) -> bool {
        port != 0 && [self.traits.status_port, self.traits.prometheus_port].contains(&port)
    }

    /// The same, counting the ports that traffic is redirected to.
    pub(super) fn is_reserved_port(&self, port: u16) -> bool {
        self.is_bootstrap_port(port)
            || [self.mesh.outbound_port, self.mesh.inbound_port].contains(&port)
    }
}
