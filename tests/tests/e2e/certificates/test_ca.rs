//! Authorities such as an operator would bring.

use std::time::SystemTime;

use anyhow::Result;
use mizzen_testbed::control_plane::SERVER_NAME;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, date_time_ymd,
};

pub(crate) struct TestCa(CertifiedIssuer<'static, KeyPair>);

impl TestCa {
    pub(crate) fn root(name: &str) -> Result<Self> {
        Ok(Self(CertifiedIssuer::self_signed(params(name), KeyPair::generate()?)?))
    }

    pub(super) fn expired_root() -> Result<Self> {
        let mut params = params("expired");
        params.not_after = date_time_ymd(2020, 1, 1);
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    pub(crate) fn intermediate(&self, name: &str) -> Result<Self> {
        Ok(Self(CertifiedIssuer::signed_by(params(name), KeyPair::generate()?, &self.0)?))
    }

    pub(super) fn intermediate_from(&self, start: SystemTime) -> Result<Self> {
        let mut params = params("early");
        params.not_before = start.into();
        Ok(Self(CertifiedIssuer::signed_by(params, KeyPair::generate()?, &self.0)?))
    }

    pub(crate) fn certificate(&self) -> String {
        self.0.pem()
    }

    pub(crate) fn key(&self) -> String {
        self.0.key().serialize_pem()
    }

    /// A certificate for the control plane's name, and its key.
    pub(super) fn serving(&self) -> Result<[String; 2]> {
        self.issue(SERVER_NAME)
    }

    pub(crate) fn issue(&self, host: &str) -> Result<[String; 2]> {
        let key = KeyPair::generate()?;
        let leaf = CertificateParams::new([host.into()])?.signed_by(&key, &self.0)?;
        Ok([leaf.pem(), key.serialize_pem()])
    }

    pub(super) fn empty_crl(&self) -> Result<String> {
        let params = CertificateRevocationListParams {
            this_update: date_time_ymd(2025, 1, 1),
            next_update: date_time_ymd(2125, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: Vec::new(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        Ok(params.signed_by(&self.0)?.pem()?)
    }
}

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.not_before, params.not_after) = (date_time_ymd(2015, 1, 1), date_time_ymd(2200, 1, 1));
    params
}
