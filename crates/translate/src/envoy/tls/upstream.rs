//! The TLS that clusters speak.

use mizzen_api::mesh_config::TlsConfig;
use mizzen_api::networking::{ClientTls, ClientTlsMode};
use mizzen_collections::Text;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::common_tls_context::ValidationContextType;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::tls_parameters::TlsProtocol;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::{
    CommonTlsContext, TlsParameters, UpstreamTlsContext,
};

use super::secrets::{self, SecretSockets};
use super::{PEER_EXCHANGE, exact_names, peer_checks, protocols, strings, validation};

/// Mutual TLS with the workload's certificate, to a peer that has one of `names`.
pub fn mesh_mutual(
    sni: &str,
    names: &[Text],
    http2: bool,
    peer_exchange: bool,
) -> UpstreamTlsContext {
    let checks = peer_checks(exact_names(names), "");
    context(
        // Envoy would reject the cluster, and only a network's gateway needs the name.
        if sni.len() > ClientTls::LONGEST_SNI { "" } else { sni },
        CommonTlsContext {
            tls_params: Some(parameters(&TlsConfig::default())),
            tls_certificate_sds_secret_configs: vec![secrets::workload_certificate()],
            validation_context_type: Some(validation(checks, secrets::mesh_roots())),
            alpn_protocols: protocols([
                (PEER_EXCHANGE, peer_exchange),
                ("istio", true),
                ("h2", http2),
            ]),
            ..Default::default()
        },
    )
}

/// SIMPLE or MUTUAL TLS with the user's certificates, to a peer that has one of `names`, which take
/// the place of those in `tls`. `defaults` is the mesh's `tlsDefaults`.
pub fn originated(
    tls: &ClientTls,
    names: &[Text],
    http2: bool,
    defaults: &TlsConfig,
    sockets: SecretSockets,
) -> UpstreamTlsContext {
    let (certificate, validation_context_type) = if tls.credential_name.is_empty() {
        let roots = if tls.ca_certificates.is_empty() { "system" } else { &tls.ca_certificates };
        let checks = if tls.insecure_skip_verify {
            ValidationContextType::ValidationContext(Default::default())
        } else {
            validation(peer_checks(exact_names(names), &tls.ca_crl), sockets.roots_file(roots))
        };
        (sockets.certificate_file(&tls.client_certificate, &tls.private_key), Some(checks))
    } else {
        let roots = sockets.credential_roots(&tls.credential_name);
        let checks = validation(peer_checks(exact_names(names), ""), roots);
        (
            Some(sockets.credential(&tls.credential_name)),
            (!tls.insecure_skip_verify).then_some(checks),
        )
    };
    let certificate = certificate.filter(|_| tls.mode == ClientTlsMode::Mutual);
    context(
        &tls.sni,
        CommonTlsContext {
            tls_params: Some(parameters(defaults)),
            tls_certificate_sds_secret_configs: certificate.into_iter().collect(),
            validation_context_type,
            alpn_protocols: protocols([("h2", http2)]),
            ..Default::default()
        },
    )
}

pub fn context(sni: &str, common: CommonTlsContext) -> UpstreamTlsContext {
    UpstreamTlsContext { common_tls_context: Some(common), sni: sni.into(), ..Default::default() }
}

fn parameters(config: &TlsConfig) -> TlsParameters {
    TlsParameters {
        tls_minimum_protocol_version: TlsProtocol::TlSv12.into(),
        tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
        cipher_suites: strings(&config.cipher_suites),
        ecdh_curves: strings(&config.ecdh_curves),
        ..Default::default()
    }
}
