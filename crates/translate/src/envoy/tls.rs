//! TLS contexts, for the listeners and clusters of every kind of Envoy.

pub mod downstream;
mod secrets;
pub mod upstream;

use mizzen_collections::Text;
use mizzen_wire::envoy::config::core::v3::{
    DataSource, TransportSocket, data_source, transport_socket,
};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::common_tls_context::{
    CombinedCertificateValidationContext, ValidationContextType,
};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, SdsSecretConfig,
};
use mizzen_wire::envoy::r#type::matcher::v3::StringMatcher;
use mizzen_wire::pack;
use prost::{Message, Name};

pub use self::secrets::SecretSockets;
use super::security::matchers;
use super::values::strings;

/// Offered first by proxies that exchange metadata on raw TCP.
const PEER_EXCHANGE: &str = "istio-peer-exchange";

/// Wraps an upstream or a downstream context.
pub fn socket<Context: Message + Name>(context: &Context) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".into(),
        config_type: Some(transport_socket::ConfigType::TypedConfig(pack(context))),
    }
}

/// The protocols whose condition holds.
fn protocols<const N: usize>(candidates: [(&str, bool); N]) -> Vec<String> {
    candidates.into_iter().filter(|&(_, wanted)| wanted).map(|(name, _)| name.into()).collect()
}

/// Accepts a peer with any of these names, or any peer if there are none.
#[expect(deprecated, reason = "istiod sends the untyped matchers, and patches rely on them")]
pub(super) fn peer_checks(
    names: Vec<StringMatcher>,
    revocation_list: &str,
) -> CertificateValidationContext {
    CertificateValidationContext {
        match_subject_alt_names: names,
        crl: (!revocation_list.is_empty()).then(|| DataSource {
            specifier: Some(data_source::Specifier::Filename(revocation_list.into())),
            ..Default::default()
        }),
        ..Default::default()
    }
}

pub(super) fn exact_names(names: &[Text]) -> Vec<StringMatcher> {
    names.iter().map(|name| matchers::exact(name)).collect()
}

fn validation(
    checks: CertificateValidationContext,
    roots: SdsSecretConfig,
) -> ValidationContextType {
    ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
        default_validation_context: Some(checks),
        validation_context_sds_secret_config: Some(roots),
        ..Default::default()
    })
}
