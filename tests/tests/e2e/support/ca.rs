//! A client of the certificate authority.

use anyhow::{Context, Result};
use mizzen_wire::istio::v1::auth::{
    IstioCertificateRequest, istio_certificate_service_client::IstioCertificateServiceClient,
};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::json;
use tonic::transport::Identity;

use super::dial::Dial;

pub(crate) const HOUR: i64 = 3600;

pub(crate) struct Issued {
    pub(crate) key: KeyPair,
    /// In PEM, the leaf first and the roots last.
    pub(crate) chain: Vec<String>,
}

impl Issued {
    pub(crate) fn leaf(&self) -> Result<&str> {
        Ok(self.chain.first().context("an empty chain")?)
    }

    pub(crate) fn identity(&self) -> Result<Identity> {
        Ok(Identity::from_pem(self.leaf()?, self.key.serialize_pem()))
    }
}

/// Asks for a certificate for the caller, or for `impersonated`. The request also asks for a name
/// and for signing powers, neither of which may be granted.
pub(crate) async fn request(
    dial: &Dial,
    seconds: i64,
    impersonated: Option<&str>,
) -> Result<Issued> {
    let key = KeyPair::generate()?;
    let mut wishes = CertificateParams::new(["wished-for.example".to_owned()])?;
    wishes.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let request: IstioCertificateRequest = mizzen_wire::json::parse(&json!({
        "csr": wishes.serialize_request(&key)?.pem()?,
        "validityDuration": seconds,
        "metadata": impersonated.map_or(json!({}), |identity| json!({"ImpersonatedIdentity": identity})),
    }))?;
    let mut client = IstioCertificateServiceClient::new(dial.connect().await?);
    let chain = client.create_certificate(request).await?.into_inner().cert_chain;
    Ok(Issued { key, chain })
}
