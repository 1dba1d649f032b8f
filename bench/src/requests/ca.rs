//! Certificate requests as ztunnel sends them for itself: a P-256 key, and a token to be reviewed.

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use mizzen_testbed::control_plane::{SERVER_NAME, TLS_PORT};
use mizzen_testbed::{Cluster, SYSTEM_NAMESPACE};
use mizzen_wire::istio::v1::auth::{IstioCertificateRequest, IstioCertificateResponse};
use prost::Message;
use rcgen::{CertificateParams, DistinguishedName, KeyPair};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::parse_x509_pem;

use super::{Load, Options};

const METHOD: &str = "istio.v1.auth.IstioCertificateService/CreateCertificate";
/// A flag and a length go before a gRPC message.
const FRAME_HEADER: usize = 5;

pub(super) struct Certificates(Vec<Caller>);

struct Caller {
    identity: String,
    token: String,
    key: KeyPair,
    message: Bytes,
}

impl Load for Certificates {
    const UNIT: &str = "certificates";
    const TARGET: f64 = 2.0;
    const PORT: u16 = TLS_PORT;

    async fn prepare(cluster: &Cluster, options: &Options) -> Result<Self> {
        let mut callers = Vec::new();
        for account in (0..options.callers).map(|number| format!("app-{number}")) {
            let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
            let mut params = CertificateParams::default();
            params.distinguished_name = DistinguishedName::new();
            let csr = params.serialize_request(&key)?.pem()?;
            let request =
                IstioCertificateRequest { csr, validity_duration: 86_400, metadata: None };
            let mut message = vec![0];
            message.put_u32(request.encoded_len().try_into()?);
            request.encode(&mut message)?;
            callers.push(Caller {
                identity: format!("spiffe://cluster.local/ns/{SYSTEM_NAMESPACE}/sa/{account}"),
                token: cluster.token(SYSTEM_NAMESPACE, &account, None).await?,
                key,
                message: message.into(),
            });
        }
        Ok(Self(callers))
    }

    fn request(&self, number: usize) -> Result<http::Request<Bytes>> {
        let caller = &self.0[number % self.0.len()];
        Ok(http::Request::post(format!("https://{SERVER_NAME}:{TLS_PORT}/{METHOD}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("authorization", format!("Bearer {}", caller.token))
            .header("clusterid", "Kubernetes")
            .body(caller.message.clone())?)
    }

    fn check(&self, number: usize, body: &[u8]) -> Result<()> {
        let caller = &self.0[number % self.0.len()];
        let message = body.get(FRAME_HEADER..).context("no certificate was issued")?;
        let chain = IstioCertificateResponse::decode(message)?.cert_chain;
        ensure!(chain.len() == 2, "{} elements in the chain", chain.len());
        let (leaf, root) =
            (parse_x509_pem(chain[0].as_bytes())?.1, parse_x509_pem(chain[1].as_bytes())?.1);
        let (leaf, root) = (leaf.parse_x509()?, root.parse_x509()?);
        leaf.verify_signature(Some(root.public_key()))?;
        ensure!(
            leaf.public_key().subject_public_key.data == caller.key.public_key_raw(),
            "another key"
        );
        let names = leaf.subject_alternative_name()?.context("no names")?;
        ensure!(names.value.general_names == [GeneralName::URI(&caller.identity)], "another name");
        Ok(())
    }
}
