//! Turns a client certificate or a bearer token into a [`Caller`].

mod clusters;
mod local_tokens;
mod recent;
mod token_reviews;

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use mizzen_collections::Text;
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use x509_parser::extensions::GeneralName;

pub use self::clusters::{Aliases, Clusters, RemoteReviews};
pub use self::local_tokens::LocalTokens;
pub use self::token_reviews::TokenReviews;
use crate::identity::{self, Caller, Identity, Pod, ServiceAccount};

const CLUSTER_HEADER: &str = "clusterid";
const MAX_TOKEN_LENGTH: usize = 16 * 1024;

/// Why a caller was not recognised. No variant holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no bearer token, and no current client certificate with a SPIFFE identity of this mesh"
    )]
    NoCredential,
    #[error("the {CLUSTER_HEADER} header names an unknown cluster")]
    UnknownCluster,
    #[error("the token was refused: {0}")]
    BadToken(String),
    #[error("the token does not give a usable identity: {0}")]
    BadIdentity(#[from] identity::Error),
    /// Says nothing about the token, so the caller should try again.
    #[error("the API server did not review the token: {0}")]
    ReviewUnavailable(String),
}

/// Callers learn only whether trying again may help. The reason is in our log.
impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        match error {
            Error::ReviewUnavailable(_) => Self::unavailable("tokens cannot be reviewed right now"),
            _ => Self::unauthenticated("authentication failed"),
        }
    }
}

/// A request extension holding the leaf that the client presented. It is believed, so it must come
/// from a handshake under [`crate::tls::for_proxies`].
#[derive(Clone, Debug)]
pub struct PeerCertificate(pub Arc<CertificateDer<'static>>);

impl PeerCertificate {
    /// The certificate of a finished handshake, if the client sent one.
    pub fn of(connection: &rustls::CommonState) -> Option<Self> {
        let leaf = connection.peer_certificates()?.first()?;
        Some(Self(Arc::new(leaf.clone().into_owned())))
    }
}

/// Who vouches for the local cluster's bearer tokens.
#[derive(Debug)]
pub enum Tokens {
    Cluster(TokenReviews),
    Local(LocalTokens),
}

/// What a valid token says.
#[derive(Clone)]
struct Bearer {
    account: ServiceAccount,
    pod: Option<Pod>,
}

/// Recognises callers by their credentials, never by where they connect from.
#[derive(Debug)]
pub struct Authenticator {
    tokens: Tokens,
    clusters: Clusters,
    trust_domain: watch::Receiver<Text>,
}

impl Authenticator {
    pub fn new(tokens: Tokens, clusters: Clusters, trust_domain: watch::Receiver<Text>) -> Self {
        Self { tokens, clusters, trust_domain }
    }

    /// Tries the certificate, which the handshake must have verified, and then the token.
    /// Failures are logged here, in the span of the caller.
    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        peer: Option<&CertificateDer<'_>>,
    ) -> Result<Caller, Error> {
        if let Some(caller) = peer.and_then(|leaf| certificate_holder(leaf, &self.trust_domain())) {
            return Ok(caller);
        }
        self.token_holder(headers).await.inspect_err(|error| match error {
            Error::ReviewUnavailable(_) => tracing::error!(%error, "cannot authenticate callers"),
            _ => tracing::warn!(%error, "refused a caller"),
        })
    }

    pub(crate) fn trust_domain(&self) -> Text {
        self.trust_domain.borrow().clone()
    }

    async fn token_holder(&self, headers: &HeaderMap) -> Result<Caller, Error> {
        let token = bearer_token(headers).ok_or(Error::NoCredential)?;
        if token.len() > MAX_TOKEN_LENGTH {
            return Err(Error::BadToken(format!("it is over {MAX_TOKEN_LENGTH} bytes long")));
        }
        let names = headers.get_all(CLUSTER_HEADER).into_iter().map(HeaderValue::as_bytes);
        let id = self.clusters.named(names).ok_or(Error::UnknownCluster)?;
        let remote = (self.clusters.local != id).then(|| {
            self.clusters.remote.as_ref().and_then(|all| all.of(id)).ok_or(Error::UnknownCluster)
        });
        let remote = remote.transpose()?;
        let (Bearer { account, pod }, cluster) = match (remote.as_deref(), &self.tokens) {
            (Some(reviews), _) | (None, Tokens::Cluster(reviews)) => {
                (reviews.review(token).await?, Some(id.into()))
            }
            (None, Tokens::Local(tokens)) => (tokens.verify(token)?, None),
        };
        Ok(Caller { identities: vec![Identity::new(&self.trust_domain(), account)?], pod, cluster })
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    headers.get_all(AUTHORIZATION).iter().find_map(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
        let token = token.trim();
        (scheme.eq_ignore_ascii_case("bearer") && !token.is_empty()).then_some(token)
    })
}

fn certificate_holder(leaf: &CertificateDer<'_>, trust_domain: &Text) -> Option<Caller> {
    let (_, certificate) = x509_parser::parse_x509_certificate(leaf).ok()?;
    // A connection can outlive the certificate that opened it.
    if !certificate.validity().is_valid() {
        return None;
    }
    let names = &certificate.subject_alternative_name().ok()??.value.general_names;
    let identities: Vec<Identity> = names
        .iter()
        .filter_map(|name| match name {
            GeneralName::URI(uri) => uri.parse().ok(),
            _ => None,
        })
        // Other meshes may hang from the same root, and their namespaces are not ours.
        .filter(|identity: &Identity| identity.trust_domain() == trust_domain)
        .collect();
    (!identities.is_empty()).then_some(Caller { identities, pod: None, cluster: None })
}
