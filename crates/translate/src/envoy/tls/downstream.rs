//! The TLS that listeners terminate.

use mizzen_api::mesh_config::{self, TlsConfig};
use mizzen_api::networking::{CertificateFiles, ServerTls, ServerTlsMode, TlsVersion};
use mizzen_collections::Text;
use mizzen_mesh::policies::MeshTls;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::common_tls_context::ValidationContextType;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::subject_alt_name_matcher::SanType;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::tls_parameters::TlsProtocol;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SubjectAltNameMatcher,
    TlsParameters,
};
use mizzen_wire::envoy::r#type::matcher::v3::StringMatcher;

use super::secrets::{self, SecretSockets};
use super::{PEER_EXCHANGE, exact_names, matchers, peer_checks, protocols, strings, validation};

const MESH_CIPHERS: [&str; 6] = [
    "ECDHE-ECDSA-AES256-GCM-SHA384",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "ECDHE-ECDSA-AES128-GCM-SHA256",
    "ECDHE-RSA-AES128-GCM-SHA256",
    "AES256-GCM-SHA384",
    "AES128-GCM-SHA256",
];

/// Where a proxy has its mesh certificate.
#[derive(Clone, Copy)]
pub struct OwnCertificate<'a> {
    /// The node's `TLS_SERVER_*` paths. Its agent supplies whatever they leave empty.
    pub files: &'a CertificateFiles,
    pub sockets: SecretSockets,
}

/// Mutual TLS from the mesh. `peer_exchange` is for the TCP chains of proxies that have that filter.
pub fn mesh_mutual(
    mesh: &MeshTls,
    own: OwnCertificate<'_>,
    peer_exchange: bool,
) -> DownstreamTlsContext {
    let cipher_suites = &mesh.mutual.cipher_suites;
    let cipher_suites = if cipher_suites.is_empty() {
        MESH_CIPHERS.map(String::from).into()
    } else {
        strings(cipher_suites)
    };
    let common = CommonTlsContext {
        tls_params: Some(TlsParameters {
            tls_minimum_protocol_version: protocol(TlsVersion::V1_2.max(minimum_of(&mesh.mutual))),
            tls_maximum_protocol_version: protocol(TlsVersion::V1_3),
            cipher_suites,
            ..Default::default()
        }),
        alpn_protocols: server_protocols(peer_exchange),
        ..own.context(&[], Some(peer_checks(trusted_identities(mesh).collect(), "")))
    };
    context(common, true)
}

/// What both ends of an HBONE tunnel use.
pub fn tunnel(
    mesh: &MeshTls,
    own: OwnCertificate<'_>,
    namespace: Option<&str>,
) -> CommonTlsContext {
    let neighbours = namespace.zip(mesh.trust_domains.first()).map(|(namespace, domain)| {
        matchers::prefix(&format!("spiffe://{domain}/ns/{namespace}/sa/"))
    });
    let typed = |matcher| SubjectAltNameMatcher {
        san_type: SanType::Uri.into(),
        matcher: Some(matcher),
        ..Default::default()
    };
    let checks = CertificateValidationContext {
        match_typed_subject_alt_names: trusted_identities(mesh)
            .chain(neighbours)
            .map(typed)
            .collect(),
        ..Default::default()
    };
    CommonTlsContext {
        tls_params: Some(TlsParameters {
            tls_minimum_protocol_version: protocol(TlsVersion::V1_3),
            tls_maximum_protocol_version: protocol(TlsVersion::V1_3),
            ..Default::default()
        }),
        alpn_protocols: vec!["h2".into()],
        ..own.context(&[], Some(checks))
    }
}

/// TLS as a gateway's server or a Sidecar's ingress listener asks for it.
pub fn terminated(
    tls: &ServerTls,
    mesh: &MeshTls,
    own: OwnCertificate<'_>,
) -> DownstreamTlsContext {
    use ServerTlsMode::{IstioMutual, Mutual, OptionalMutual, Simple};
    let checks = matches!(tls.mode, Mutual | OptionalMutual | IstioMutual)
        .then(|| peer_checks(exact_names(&tls.subject_alt_names), &tls.ca_crl));
    let credentials = tls.credentials();
    let certificates = if tls.mode == IstioMutual {
        own.context(&[], checks)
    } else if let Some(first) = credentials.first() {
        CommonTlsContext {
            tls_certificate_sds_secret_configs: credentials
                .iter()
                .map(|name| own.sockets.credential(name))
                .collect(),
            validation_context_type: credential_validation(tls, first, own.sockets),
            ..Default::default()
        }
    } else {
        let files = &CertificateFiles {
            server_certificate: tls.server_certificate.clone(),
            private_key: tls.private_key.clone(),
            ca_certificates: tls.ca_certificates.clone(),
        };
        OwnCertificate { files, ..own }.context(&tls.tls_certificates, checks)
    };
    let tls_params = matches!(tls.mode, Simple | Mutual | OptionalMutual)
        .then(|| chosen_parameters(tls, &mesh.defaults))
        .filter(|parameters| *parameters != TlsParameters::default());
    let common =
        CommonTlsContext { tls_params, alpn_protocols: server_protocols(false), ..certificates };
    context(common, matches!(tls.mode, Mutual | IstioMutual))
}

pub fn context(common: CommonTlsContext, require_client_certificate: bool) -> DownstreamTlsContext {
    DownstreamTlsContext {
        common_tls_context: Some(common),
        require_client_certificate: Some(require_client_certificate.into()),
        ..Default::default()
    }
}

impl OwnCertificate<'_> {
    /// Presents `others` if there are any, and otherwise this certificate.
    fn context(
        self,
        others: &[CertificateFiles],
        checks: Option<CertificateValidationContext>,
    ) -> CommonTlsContext {
        let presented = if others.is_empty() { std::slice::from_ref(self.files) } else { others };
        let certificate = |files: &CertificateFiles| {
            self.sockets
                .certificate_file(&files.server_certificate, &files.private_key)
                .unwrap_or_else(secrets::workload_certificate)
        };
        let roots = match self.files.ca_certificates.as_str() {
            "" => secrets::mesh_roots(),
            path => self.sockets.roots_file(path),
        };
        CommonTlsContext {
            tls_certificate_sds_secret_configs: presented.iter().map(certificate).collect(),
            validation_context_type: checks.map(|checks| validation(checks, roots)),
            ..Default::default()
        }
    }
}

fn credential_validation(
    tls: &ServerTls,
    credential: &Text,
    sockets: SecretSockets,
) -> Option<ValidationContextType> {
    let checks = peer_checks(exact_names(&tls.subject_alt_names), "");
    if !matches!(tls.mode, ServerTlsMode::Mutual | ServerTlsMode::OptionalMutual) {
        return (!tls.subject_alt_names.is_empty())
            .then_some(ValidationContextType::ValidationContext(checks));
    }
    let pinned = CertificateValidationContext {
        verify_certificate_spki: strings(&tls.verify_certificate_spki),
        verify_certificate_hash: strings(&tls.verify_certificate_hash),
        ..checks
    };
    let roots = match tls.ca_cert_credential_name.as_str() {
        "" => sockets.credential_roots(credential),
        name => sockets.credential(name),
    };
    Some(validation(pinned, roots))
}

fn chosen_parameters(tls: &ServerTls, defaults: &TlsConfig) -> TlsParameters {
    let minimum = match tls.min_protocol_version {
        TlsVersion::Automatic => minimum_of(defaults),
        chosen => chosen,
    };
    let ciphers =
        if tls.cipher_suites.is_empty() { &defaults.cipher_suites } else { &tls.cipher_suites };
    TlsParameters {
        tls_minimum_protocol_version: protocol(minimum),
        tls_maximum_protocol_version: protocol(tls.max_protocol_version),
        cipher_suites: strings(ciphers),
        ecdh_curves: strings(&defaults.ecdh_curves),
        ..Default::default()
    }
}

fn trusted_identities(mesh: &MeshTls) -> impl Iterator<Item = StringMatcher> {
    mesh.trust_domains.iter().map(|domain| matchers::prefix(&format!("spiffe://{domain}/")))
}

fn server_protocols(peer_exchange: bool) -> Vec<String> {
    protocols([(PEER_EXCHANGE, peer_exchange), ("h2", true), ("http/1.1", true)])
}

fn minimum_of(config: &TlsConfig) -> TlsVersion {
    match config.min_protocol_version {
        mesh_config::TlsVersion::Auto => TlsVersion::Automatic,
        mesh_config::TlsVersion::V1_2 => TlsVersion::V1_2,
        mesh_config::TlsVersion::V1_3 => TlsVersion::V1_3,
    }
}

fn protocol(version: TlsVersion) -> i32 {
    match version {
        TlsVersion::Automatic => TlsProtocol::TlsAuto,
        TlsVersion::V1_0 => TlsProtocol::TlSv10,
        TlsVersion::V1_1 => TlsProtocol::TlSv11,
        TlsVersion::V1_2 => TlsProtocol::TlSv12,
        TlsVersion::V1_3 => TlsProtocol::TlSv13,
    }
    .into()
}
