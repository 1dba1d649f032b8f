//! The access logs, metrics and traces that proxies produce, and the services that they report to.

pub mod access_log;
mod exporter;
mod log_format;
pub mod metrics;
pub mod reporting;
mod span_tags;
mod tracer;
pub mod tracing;

use mizzen_api::mesh_config::ExtensionProvider;
use mizzen_collections::Text;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::core::v3::GrpcService;
use mizzen_wire::envoy::config::core::v3::grpc_service::{EnvoyGrpc, TargetSpecifier};

pub(super) use self::tracer::SERVICE_NAME;
use super::naming::outbound_cluster;

/// A provider together with the service that it reports to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Collector {
    provider: ExtensionProvider,
    hostname: Text,
    cluster: Text,
}

impl Collector {
    /// Gives nothing unless the provider names exactly one service.
    fn locate(context: &Context<'_>, mesh: &Mesh, provider: &ExtensionProvider) -> Option<Self> {
        let (service, port) = provider.service()?;
        let (hostname, cluster) = locate(context, mesh, service, port)?;
        Some(Self { provider: provider.clone(), hostname, cluster })
    }

    fn grpc_service(&self) -> GrpcService {
        grpc_service(&self.cluster, &self.hostname)
    }
}

/// The host name and the cluster of a service that a provider names.
fn locate(context: &Context<'_>, mesh: &Mesh, service: &Text, port: u32) -> Option<(Text, Text)> {
    let hostname = mesh.registry.provider_host(context, service)?;
    let cluster = outbound_cluster(port.try_into().ok()?, "", &hostname);
    Some((hostname, cluster))
}

fn grpc_service(cluster: &str, authority: &str) -> GrpcService {
    let target = EnvoyGrpc {
        cluster_name: cluster.into(),
        authority: authority.into(),
        ..Default::default()
    };
    GrpcService { target_specifier: Some(TargetSpecifier::EnvoyGrpc(target)), ..Default::default() }
}
