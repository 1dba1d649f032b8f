//! Which TLS a client uses towards a service: what a rule asks for, or mutual TLS by itself.

use mizzen_api::networking::{ClientTls, ClientTlsMode};
use mizzen_collections::Text;
use mizzen_mesh::proxies::ProxyKind;
use mizzen_wire::envoy::config::core::v3::{TransportSocket, UpstreamHttpProtocolOptions};

use super::destination::Destination;
use super::settings::{ClusterSettings, ClusterTraits};
use crate::envoy::tls::{self, upstream};

pub(super) struct Choice {
    pub(super) tls: ClientTls,
    /// Whether no rule asked for it, so that endpoints without a proxy may still get plaintext.
    pub(super) is_automatic: bool,
}

impl Choice {
    /// `automatic` is whether the service is thought to accept mutual TLS.
    pub(super) fn make(
        proxy: &ClusterTraits,
        destination: &Destination<'_>,
        identities: &[Text],
        automatic: bool,
    ) -> Option<Self> {
        if proxy.sight.relays {
            return None;
        }
        let is_external = destination.service.is_mesh_external;
        let in_mesh = |asked: &ClientTls| ClientTls {
            mode: ClientTlsMode::IstioMutual,
            sni: if asked.sni.is_empty() { destination.server_name() } else { asked.sni.clone() },
            subject_alt_names: or_identities(asked, identities).into(),
            insecure_skip_verify: asked.insecure_skip_verify,
            ..ClientTls::default()
        };
        let files = &proxy.client_certificate;
        let from_files = |names: &ClientTls| ClientTls {
            mode: ClientTlsMode::Mutual,
            client_certificate: files.server_certificate.clone(),
            private_key: files.private_key.clone(),
            ca_certificates: files.ca_certificates.clone(),
            credential_name: Text::default(),
            ca_crl: Text::default(),
            ..names.clone()
        };
        let has_files = !files.server_certificate.is_empty();
        let Some(asked) = destination.policy.tls.as_deref() else {
            let tls = automatic.then(|| in_mesh(&ClientTls::default()))?;
            let tls = if has_files { from_files(&tls) } else { tls };
            return Some(Self { tls, is_automatic: true });
        };
        let tls = match asked.mode {
            ClientTlsMode::Mutual | ClientTlsMode::IstioMutual if has_files && !is_external => {
                from_files(asked)
            }
            ClientTlsMode::IstioMutual if !has_files => in_mesh(asked),
            _ => asked.clone(),
        };
        Some(Self { tls, is_automatic: false })
    }

    /// Whether the proxy cannot do as it is asked. It must then not connect at all.
    pub(super) fn is_impossible(
        &self,
        proxy: &ClusterTraits,
        destination: &Destination<'_>,
    ) -> bool {
        let is_selected = destination.rule.is_some_and(|rule| rule.selects_clients);
        self.tls.lacks_client_certificate()
            || (self.tls.reads_secret() && proxy.kind == ProxyKind::Sidecar && !is_selected)
    }

    pub(super) fn socket(
        &self,
        settings: &ClusterSettings,
        destination: &Destination<'_>,
        identities: &[Text],
        http2: bool,
    ) -> Option<TransportSocket> {
        let tls = &self.tls;
        let context = match tls.mode {
            ClientTlsMode::Disable => return None,
            ClientTlsMode::IstioMutual => {
                let is_named = !tls.sni.is_empty() || destination.is_dynamic();
                let sni = if is_named { tls.sni.clone() } else { destination.name() };
                let peer_exchange = settings.proxy.offers_exchange;
                upstream::mesh_mutual(&sni, &tls.subject_alt_names, http2, peer_exchange)
            }
            ClientTlsMode::Simple | ClientTlsMode::Mutual => {
                let declared = if destination.service.is_kubernetes() { &[] } else { identities };
                let names = or_identities(tls, declared);
                upstream::originated(
                    tls,
                    names,
                    http2,
                    &settings.tls_defaults,
                    settings.proxy.sockets,
                )
            }
        };
        Some(tls::socket(&context))
    }

    /// Whether the peer need not prove the name that a request asks for.
    pub(super) fn departs_from_requests(&self) -> bool {
        let tls = &self.tls;
        tls.mode != ClientTlsMode::Disable && (tls.insecure_skip_verify || !tls.sni.is_empty())
    }

    /// Takes from each request's host the names that the rule does not give.
    pub(super) fn names_from_requests(
        &self,
        is_dynamic: bool,
    ) -> Option<UpstreamHttpProtocolOptions> {
        let tls = &self.tls;
        let applies = tls.originates() || (is_dynamic && tls.mode != ClientTlsMode::Disable);
        let auto_sni = tls.sni.is_empty();
        let auto_san_validation = !tls.insecure_skip_verify
            && (is_dynamic || (auto_sni && tls.subject_alt_names.is_empty()));
        (applies && (auto_sni || auto_san_validation)).then(|| UpstreamHttpProtocolOptions {
            auto_sni,
            auto_san_validation,
            ..Default::default()
        })
    }
}

fn or_identities<'a>(tls: &'a ClientTls, identities: &'a [Text]) -> &'a [Text] {
    if tls.subject_alt_names.is_empty() { identities } else { &tls.subject_alt_names }
}
