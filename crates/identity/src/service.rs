//! The gRPC service that proxies get their certificates from.

mod metrics;

use std::sync::Arc;
use std::time::Duration;

use mizzen_wire::google::protobuf::value::Kind;
use mizzen_wire::istio::v1::auth::istio_certificate_service_server::{
    IstioCertificateService, IstioCertificateServiceServer,
};
use mizzen_wire::istio::v1::auth::{IstioCertificateRequest, IstioCertificateResponse};
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use self::metrics::Metrics;
use crate::authenticate::{Authenticator, PeerCertificate};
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
    signing_slots: Semaphore,
    metrics: Metrics,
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
            signing_slots: Semaphore::new(slots),
            metrics: Metrics::default(),
        }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(self.authority.clone(), registry);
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
        let caller = self.authenticator.authenticate(request.metadata().as_ref(), peer).await?;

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
                Err(Status::unauthenticated("impersonation refused"))
            }
        }
    }

    async fn sign(
        &self,
        request: IstioCertificateRequest,
        identities: Vec<Identity>,
    ) -> Result<Vec<String>, Status> {
        let seconds = u64::try_from(request.validity_duration).ok().filter(|&seconds| seconds > 0);
        let holder = identities.first().cloned().map(tracing::field::display);
        let _slot = self.signing_slots.acquire().await;
        // Whatever else this thread has to do goes first, so it waits for one signature at most.
        tokio::task::yield_now().await;
        match self.authority.issue(&request.csr, &identities, seconds.map(Duration::from_secs)) {
            Ok(chain) => {
                tracing::debug!(holder, "issued a certificate");
                self.metrics.issued.inc();
                Ok(chain)
            }
            Err(error @ (authority::Error::Csr(_) | authority::Error::LifetimeTooLong { .. })) => {
                tracing::warn!(holder, %error, "refused a certificate request");
                let mut reason = "TTL_ERROR";
                if matches!(error, authority::Error::Csr(_)) {
                    self.metrics.bad_requests.inc();
                    reason = "CSR_ERROR";
                }
                Err(self.refuse(reason, Status::invalid_argument(error.to_string())))
            }
            Err(error) => Err(self.fail(&error)),
        }
    }

    fn fail(&self, error: &dyn std::error::Error) -> Status {
        tracing::error!(%error, "cannot sign certificates");
        self.refuse("CERT_GEN_ERROR", Status::internal("the certificate could not be signed"))
    }

    fn refuse(&self, reason: &'static str, status: Status) -> Status {
        self.metrics.unsigned.get_or_create(&[("error", reason)]).inc();
        status
    }
}

#[tonic::async_trait]
impl IstioCertificateService for CertificateService {
    async fn create_certificate(
        &self,
        request: Request<IstioCertificateRequest>,
    ) -> Result<Response<IstioCertificateResponse>, Status> {
        self.metrics.requests.inc();
        let identities = self.entitlement(&request).await.inspect_err(|_| {
            self.metrics.unauthenticated.inc();
        })?;
        let cert_chain = self.sign(request.into_inner(), identities).await?;
        Ok(Response::new(IstioCertificateResponse { cert_chain }))
    }
}
