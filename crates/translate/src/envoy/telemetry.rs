//! Which metrics, access logs and traces proxies produce, as mesh config selects them.

pub mod access_log;
mod log_format;
mod span_tags;
pub mod tracing;

use mizzen_api::mesh_config::{ExtensionProvider, MeshConfig};
use mizzen_api::{Diagnostic, Percent, Subject};
use mizzen_collections::Text;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::core::v3::GrpcService;
use mizzen_wire::envoy::config::core::v3::grpc_service::{EnvoyGrpc, TargetSpecifier};

use self::access_log::AccessLogs;
use self::tracing::Tracer;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Telemetry {
    /// Whether proxies produce the `istio_*` metrics.
    pub metrics: bool,
    pub logs: AccessLogs,
    /// With none, nothing is traced.
    pub tracer: Option<Tracer>,
    /// For proxies whose own config sets no rate.
    pub sampling: Percent,
}

/// A provider together with the service that it reports to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Collector {
    provider: ExtensionProvider,
    hostname: Text,
    cluster: Text,
}

impl Telemetry {
    /// `subject` is the mesh config, for diagnostics.
    pub(super) fn of_mesh(
        context: &Context<'_>,
        mesh: &Mesh,
        sampling: Percent,
        subject: &Subject,
    ) -> Self {
        let config = context.one(mesh.config.whole);
        let locate = |provider: &ExtensionProvider| {
            let (service, port) = provider.service()?;
            let Some(hostname) = mesh.registry.provider_host(context, service) else {
                let message = format!(
                    "provider {} has no effect, since {service:?} does not name one service",
                    provider.name
                );
                context.report(Diagnostic::warning(
                    subject.clone(),
                    "data.mesh.extensionProviders",
                    message,
                ));
                return None;
            };
            let cluster = super::naming::outbound_cluster(port.try_into().ok()?, "", &hostname);
            Some(Collector { provider: provider.clone(), hostname, cluster })
        };
        Self {
            metrics: chosen(config, &config.default_providers.metrics)
                .any(|provider| provider.prometheus.is_some()),
            logs: AccessLogs::of_mesh(config, locate),
            tracer: Tracer::of_mesh(config, locate),
            sampling,
        }
    }
}

fn chosen<'a>(
    config: &'a MeshConfig,
    names: &'a [Text],
) -> impl Iterator<Item = &'a ExtensionProvider> {
    names.iter().filter_map(|name| config.provider(name))
}

impl Collector {
    fn grpc_service(&self) -> GrpcService {
        grpc_service(&self.cluster, &self.hostname)
    }
}

fn grpc_service(cluster: &str, authority: &str) -> GrpcService {
    let target = EnvoyGrpc {
        cluster_name: cluster.into(),
        authority: authority.into(),
        ..Default::default()
    };
    GrpcService { target_specifier: Some(TargetSpecifier::EnvoyGrpc(target)), ..Default::default() }
}
