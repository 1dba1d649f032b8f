//! Connections to the control plane, with the credentials that a proxy might bring.

use anyhow::{Result, bail};
use mizzen_testbed::{
    Cluster, SYSTEM_NAMESPACE,
    control_plane::{PLAINTEXT_PORT, SERVER_NAME, TLS_PORT},
    controllers::Pod,
};
use tonic::{
    Code, Status,
    body::Body,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};
use tower::{ServiceExt, util::BoxCloneService};

pub(crate) type Connection =
    BoxCloneService<http::Request<Body>, http::Response<Body>, tonic::transport::Error>;

#[derive(Clone, Default)]
pub(crate) struct Dial {
    tls: Option<ClientTlsConfig>,
    token: Option<String>,
    /// The one that is to review the token, if not `Kubernetes`.
    cluster: Option<&'static str>,
    port_offset: u16,
}

impl Dial {
    pub(crate) fn plaintext() -> Self {
        Self::default()
    }

    /// Trusts the root that the control plane published, and brings no credential.
    pub(crate) async fn tls(cluster: &Cluster) -> Result<Self> {
        Ok(Self::trusting(&cluster.root_certificate(SYSTEM_NAMESPACE).await?))
    }

    pub(crate) fn trusting(root: &str) -> Self {
        Self::trusting_as(root, SERVER_NAME)
    }

    pub(crate) fn trusting_as(root: &str, server_name: &str) -> Self {
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(root));
        Self { tls: Some(tls.domain_name(server_name)), ..Self::default() }
    }

    /// Over TLS, with a token that is bound to `pod`.
    pub(crate) async fn as_pod(cluster: &Cluster, pod: &Pod) -> Result<Self> {
        let token = cluster.token(&pod.namespace, &pod.account, Some(&pod.name)).await?;
        Ok(Self::tls(cluster).await?.with_token(token))
    }

    pub(crate) fn with_token(&self, token: String) -> Self {
        Self { token: Some(token), ..self.clone() }
    }

    pub(crate) fn in_cluster(&self, id: &'static str) -> Self {
        Self { cluster: Some(id), ..self.clone() }
    }

    /// To the TLS port of a control plane that was started with this offset.
    pub(crate) fn with_port_offset(&self, port_offset: u16) -> Self {
        Self { port_offset, ..self.clone() }
    }

    pub(crate) fn with_certificate(&self, identity: Identity) -> Self {
        Self { tls: self.tls.clone().map(|tls| tls.identity(identity)), ..self.clone() }
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        let channel: Channel = match &self.tls {
            Some(tls) => {
                Endpoint::from_shared(format!("https://127.0.0.1:{}", TLS_PORT + self.port_offset))?
                    .tls_config(tls.clone())?
            }
            None => Endpoint::from_shared(format!("http://127.0.0.1:{PLAINTEXT_PORT}"))?,
        }
        .connect()
        .await?;
        let mut headers = http::HeaderMap::new();
        if let Some(token) = &self.token {
            headers.insert("authorization", format!("Bearer {token}").parse()?);
            headers.insert("clusterid", self.cluster.unwrap_or("Kubernetes").parse()?);
        }
        Ok(BoxCloneService::new(channel.map_request(move |mut request: http::Request<Body>| {
            request.headers_mut().extend(headers.clone());
            request
        })))
    }
}

/// The gRPC code that a call was refused with. Success, or another kind of failure, is an error.
pub(crate) fn refusal<T>(outcome: Result<T>) -> Result<Code> {
    match outcome {
        Ok(_) => bail!("the call was accepted"),
        Err(error) => Ok(error.downcast::<Status>()?.code()),
    }
}
