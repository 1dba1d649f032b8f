//! The gRPC service that proxies get their certificates from.

use std::sync::Arc;
use std::time::Duration;

use mizzen_wire::google::protobuf::value::Kind;
use mizzen_wire::istio::v1::auth::istio_certificate_service_server::{
    IstioCertificateService, IstioCertificateServiceServer,
};
use mizzen_wire::istio::v1::auth::{IstioCertificateRequest, IstioCertificateResponse};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use crate::authenticate::{self, Authenticator, PeerCertificate};
use crate::authority::{self, Authority};
use crate::identity::Identity;
use crate::impersonation::NodeProxies;

const IMPERSONATED_IDENTITY: &str = "ImpersonatedIdentity";
/// A request is decoded before its sender is known, so it has to be small.
const MAX_REQUEST_LENGTH: usize = 64 * 1024;

/// Answers `CreateCertificate`. A client certificate reaches it as a [`PeerCertificate`] extension.
pub struct CertificateService {
    authority: Arc<Authority>,
    authenticator: Arc<Authenticator>,
    node_proxies: NodeProxies,
    /// Signing gets half the cores at most, so that a storm of requests leaves room for config.
    signing_slots: Arc<Semaphore>,
    issued: Counter,
    refused: Family<[(&'static str, &'static str); 1], Counter>,
}

impl CertificateService {
    pub fn new(
        authority: Arc<Authority>,
        authenticator: Arc<Authenticator>,
        node_proxies: NodeProxies,
    ) -> Self {
        let slots = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self {
            authority,
            authenticator,
            node_proxies,
            signing_slots: Arc::new(Semaphore::new(slots)),
            issued: Counter::default(),
            refused: Family::default(),
        }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register("ca_certificates_issued", "Certificates issued", self.issued.clone());
        registry.register("ca_requests_refused", "Requests refused", self.refused.clone());
        let expiry = ConstGauge::new(self.authority.root().expiry().unix_timestamp());
        registry.register("ca_root_expiry_timestamp_seconds", "When the root expires", expiry);
    }

    /// The service in the form that an HTTP/2 server routes to.
    pub fn into_server(self) -> IstioCertificateServiceServer<Self> {
        IstioCertificateServiceServer::new(self).max_decoding_message_size(MAX_REQUEST_LENGTH)
    }

    /// The identities that the certificate may name.
    async fn entitlement(
        &self,
        request: &Request<IstioCertificateRequest>,
    ) -> Result<Vec<Identity>, Status> {
        let peer = request.extensions().get::<PeerCertificate>().map(|peer| &*peer.0);
        let caller = self.authenticator.authenticate(request.metadata().as_ref(), peer).await;
        let caller = caller.map_err(|error| match error {
            authenticate::Error::ReviewUnavailable(_) => self.refuse("unavailable", error.into()),
            _ => self.refuse("authentication", error.into()),
        })?;

        let metadata = request.get_ref().metadata.as_ref();
        let value = metadata.and_then(|metadata| metadata.fields.get(IMPERSONATED_IDENTITY));
        let requested = match value.and_then(|value| value.kind.as_ref()) {
            Some(Kind::StringValue(uri)) if !uri.is_empty() => uri,
            _ => return Ok(caller.identities),
        };
        let trust_domain = self.authenticator.trust_domain();
        match self.node_proxies.authorize(&caller, requested, &trust_domain).await {
            Ok(identity) => Ok(vec![identity]),
            Err(error) => {
                let caller = caller.identities.first().map(tracing::field::display);
                tracing::warn!(caller, %error, "refused an impersonation");
                // The reason would tell the caller what runs where.
                Err(self.refuse("impersonation", Status::unauthenticated("impersonation refused")))
            }
        }
    }

    async fn sign(
        &self,
        request: IstioCertificateRequest,
        identities: Vec<Identity>,
    ) -> Result<Vec<String>, Status> {
        let seconds = u64::try_from(request.validity_duration).ok().filter(|&seconds| seconds > 0);
        let authority = self.authority.clone();
        let holder = identities.first().cloned().map(tracing::field::display);
        let slot = self.signing_slots.clone().acquire_owned().await;
        let signed = tokio::task::spawn_blocking(move || {
            // Held here, since the work goes on even if the caller hangs up.
            let _slot = slot;
            authority.issue(&request.csr, &identities, seconds.map(Duration::from_secs))
        });
        match signed.await.map_err(|panic| self.fail(&panic))? {
            Ok(chain) => {
                tracing::debug!(holder, "issued a certificate");
                self.issued.inc();
                Ok(chain)
            }
            Err(error @ (authority::Error::Csr(_) | authority::Error::LifetimeTooLong { .. })) => {
                tracing::warn!(holder, %error, "refused a certificate request");
                Err(self.refuse("request", Status::invalid_argument(error.to_string())))
            }
            Err(error) => Err(self.fail(&error)),
        }
    }

    fn fail(&self, error: &dyn std::error::Error) -> Status {
        tracing::error!(%error, "cannot sign certificates");
        self.refuse("signing", Status::internal("the certificate could not be signed"))
    }

    fn refuse(&self, reason: &'static str, status: Status) -> Status {
        self.refused.get_or_create(&[("reason", reason)]).inc();
        status
    }
}

#[tonic::async_trait]
impl IstioCertificateService for CertificateService {
    async fn create_certificate(
        &self,
        request: Request<IstioCertificateRequest>,
    ) -> Result<Response<IstioCertificateResponse>, Status> {
        let identities = self.entitlement(&request).await?;
        let cert_chain = self.sign(request.into_inner(), identities).await?;
        Ok(Response::new(IstioCertificateResponse { cert_chain }))
    }
}
