//! Where Envoy asks for keys and roots.

use std::time::Duration;

use mizzen_mesh::secrets::ROOTS_SUFFIX;
use mizzen_wire::envoy::config::core::v3::config_source::ConfigSourceSpecifier;
use mizzen_wire::envoy::config::core::v3::{
    AggregatedConfigSource, ApiConfigSource, ApiVersion, ConfigSource, GrpcService,
    api_config_source, grpc_service,
};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::SdsSecretConfig;

const AGENT_CLUSTER: &str = "sds-grpc";
const BUILT_IN: &str = "builtin://";

/// The secret servers that a proxy has beside its agent's usual one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SecretSockets {
    /// For `sds://` credentials. The node's metadata calls it `credential`.
    pub credentials: bool,
    /// For files. The node's metadata calls it `file-credential`.
    pub files: bool,
}

/// The workload's own certificate.
pub(super) fn workload_certificate() -> SdsSecretConfig {
    awaited("default")
}

/// The mesh's roots.
pub(super) fn mesh_roots() -> SdsSecretConfig {
    awaited("ROOTCA")
}

impl SecretSockets {
    pub fn of(traits: &mizzen_mesh::proxies::ProxyTraits) -> Self {
        Self { credentials: traits.has_credential_socket, files: traits.has_file_credential_socket }
    }

    pub(super) fn certificate_file(self, chain: &str, key: &str) -> Option<SdsSecretConfig> {
        (!chain.is_empty() && !key.is_empty())
            .then(|| self.file(&format!("file-cert:{chain}~{key}")))
    }

    pub(super) fn roots_file(self, path: &str) -> SdsSecretConfig {
        self.file(&format!("file-root:{path}"))
    }

    fn file(self, name: &str) -> SdsSecretConfig {
        secret(name, server(if self.files { "sds-files-grpc" } else { AGENT_CLUSTER }))
    }

    /// The roots that are kept with a credential.
    pub(super) fn credential_roots(self, name: &str) -> SdsSecretConfig {
        self.credential(&format!("{name}{ROOTS_SUFFIX}"))
    }

    pub(super) fn credential(self, name: &str) -> SdsSecretConfig {
        match name.strip_prefix(BUILT_IN) {
            Some("") => return workload_certificate(),
            Some(ROOTS_SUFFIX) => return mesh_roots(),
            _ => {}
        }
        let stored = match name.strip_prefix("sds://") {
            Some(_) if self.credentials => return secret(name, server("sds-external")),
            external => external.unwrap_or(name),
        };
        let resource = match stored.split_once("://") {
            Some(("builtin", _)) => "default".to_owned(),
            Some(("invalid", _)) => "invalid://".to_owned(),
            Some(("kubernetes" | "kubernetes-gateway" | "configmap", _)) => stored.to_owned(),
            _ => format!("kubernetes://{stored}"),
        };
        secret(&resource, source(ConfigSourceSpecifier::Ads(AggregatedConfigSource {})))
    }
}

/// A secret that always comes, so that Envoy may wait for it without limit.
fn awaited(name: &str) -> SdsSecretConfig {
    let initial_fetch_timeout = Some(Duration::ZERO.into());
    secret(name, ConfigSource { initial_fetch_timeout, ..server(AGENT_CLUSTER) })
}

fn secret(name: &str, source: ConfigSource) -> SdsSecretConfig {
    SdsSecretConfig { name: name.into(), sds_config: Some(source) }
}

fn server(cluster: &str) -> ConfigSource {
    let target = grpc_service::EnvoyGrpc { cluster_name: cluster.into(), ..Default::default() };
    source(ConfigSourceSpecifier::ApiConfigSource(ApiConfigSource {
        api_type: api_config_source::ApiType::Grpc.into(),
        transport_api_version: ApiVersion::V3.into(),
        set_node_on_first_message_only: true,
        grpc_services: vec![GrpcService {
            target_specifier: Some(grpc_service::TargetSpecifier::EnvoyGrpc(target)),
            ..Default::default()
        }],
        ..Default::default()
    }))
}

fn source(specifier: ConfigSourceSpecifier) -> ConfigSource {
    ConfigSource {
        config_source_specifier: Some(specifier),
        resource_api_version: ApiVersion::V3.into(),
        ..Default::default()
    }
}
