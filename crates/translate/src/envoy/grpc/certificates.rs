//! Mutual TLS with the certificates of the provider that gRPC's bootstrap file names `default`.

use mizzen_collections::Text;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::common_tls_context::{
    CertificateProviderInstance, CombinedCertificateValidationContext, ValidationContextType,
};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::{
    CertificateProviderPluginInstance, CertificateValidationContext, CommonTlsContext,
};

use crate::envoy::tls::{exact_names, peer_checks};

const PROVIDER: &str = "default";
const OWN: &str = "default";
const ROOTS: &str = "ROOTCA";

/// Accepts a peer with any of these identities, or with none any peer that the roots vouch for.
#[expect(deprecated, reason = "some gRPC releases read only the older fields")]
pub(super) fn context(identities: &[Text]) -> CommonTlsContext {
    let current = |name: &str| CertificateProviderPluginInstance {
        instance_name: PROVIDER.into(),
        certificate_name: name.into(),
    };
    let older = |name: &str| CertificateProviderInstance {
        instance_name: PROVIDER.into(),
        certificate_name: name.into(),
    };
    let validation = CombinedCertificateValidationContext {
        default_validation_context: Some(CertificateValidationContext {
            ca_certificate_provider_instance: Some(current(ROOTS)),
            ..peer_checks(exact_names(identities), "")
        }),
        validation_context_certificate_provider_instance: Some(older(ROOTS)),
        ..Default::default()
    };
    CommonTlsContext {
        tls_certificate_provider_instance: Some(current(OWN)),
        tls_certificate_certificate_provider_instance: Some(older(OWN)),
        validation_context_type: Some(ValidationContextType::CombinedValidationContext(validation)),
        ..Default::default()
    }
}
