//! Certificates for hosts, as Secrets and at both ends of a connection.

use std::sync::Arc;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client::TlsStream};

use crate::certificates::test_ca::TestCa;

/// In PEM.
pub(crate) struct Leaf {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl Leaf {
    pub(crate) fn of(ca: &TestCa, host: &str) -> Result<Self> {
        let [certificate, key] = ca.issue(host)?;
        Ok(Self { certificate, key })
    }

    pub(crate) fn secret(&self, namespace: &str, name: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace},
            "type": "kubernetes.io/tls",
            "data": {"tls.crt": base64(&self.certificate), "tls.key": base64(&self.key)},
        })
    }

    pub(crate) fn der(&self) -> Result<CertificateDer<'static>> {
        Ok(CertificateDer::from_pem_slice(self.certificate.as_bytes())?)
    }

    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor> {
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(Arc::new(config.with_single_cert(vec![self.der()?], self.private_key()?)?).into())
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>> {
        Ok(PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)
    }
}

pub(crate) fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// A full handshake with a server that `ca` must vouch for. Gives its certificate too.
pub(crate) async fn handshake(
    stream: TcpStream,
    host: &str,
    ca: &TestCa,
    own: Option<&Leaf>,
) -> Result<(TlsStream<TcpStream>, CertificateDer<'static>)> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.certificate().as_bytes())?)?;
    let config = ClientConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let config = match own {
        Some(own) => config.with_client_auth_cert(vec![own.der()?], own.private_key()?)?,
        None => config.with_no_client_auth(),
    };
    let name = ServerName::try_from(host.to_owned())?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let leaf = chain.first().context("no certificate")?.clone();
    Ok((stream, leaf))
}
