//! Handing a private key to the accelerator that a proxy's config names.

use mizzen_api::mesh_config::KeyProvider;
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::core::v3::DataSource;
use mizzen_wire::envoy::extensions::private_key_providers::cryptomb::v3alpha::CryptoMbPrivateKeyMethodConfig;
use mizzen_wire::envoy::extensions::private_key_providers::qat::v3alpha::QatPrivateKeyMethodConfig;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::{
    PrivateKeyProvider, private_key_provider::ConfigType,
};
use mizzen_wire::google::protobuf::Duration;
use mizzen_wire::pack;

const SHORTEST_DELAY_NANOS: i32 = 1_000_000;

/// A proxy that sends its own config takes nothing from the mesh's.
pub(super) fn of(context: &Context<'_>, mesh: &Mesh, proxy: &ProxyId) -> Option<KeyProvider> {
    let claims = context.get(mesh.proxies.connected.collection(), proxy)?;
    let config = claims.traits.config.as_ref();
    config.unwrap_or_else(|| context.one(mesh.config.default_config)).private_key_provider
}

/// Gives nothing where Envoy would reject the delay.
pub(super) fn holding(provider: KeyProvider, key: DataSource) -> Option<PrivateKeyProvider> {
    let (KeyProvider::Cryptomb(settings) | KeyProvider::Qat(settings)) = provider;
    // istiod drops the whole seconds, as the agent does for a workload's own key.
    let nanos = settings.poll_delay.subsecond_nanos();
    let (private_key, poll_delay) = (Some(key), Some(Duration { seconds: 0, nanos }));
    let (name, config) = match provider {
        KeyProvider::Cryptomb(_) => {
            ("cryptomb", pack(&CryptoMbPrivateKeyMethodConfig { private_key, poll_delay }))
        }
        KeyProvider::Qat(_) => {
            ("qat", pack(&QatPrivateKeyMethodConfig { private_key, poll_delay }))
        }
    };
    (nanos >= SHORTEST_DELAY_NANOS).then(|| PrivateKeyProvider {
        provider_name: name.into(),
        fallback: settings.fallback,
        config_type: Some(ConfigType::TypedConfig(config)),
    })
}
