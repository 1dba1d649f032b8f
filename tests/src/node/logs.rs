//! The part of a kubelet's API behind `kubectl logs`.

use std::{
    collections::HashMap,
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

pub(super) const ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 10250);

/// By the name of the pod.
#[derive(Default)]
pub(super) struct Logs(Mutex<HashMap<String, Log>>);

#[derive(Default)]
struct Log {
    path: PathBuf,
    /// Each length that it was seen to have, and when first.
    growth: Vec<(Timestamp, u64)>,
}

impl Logs {
    pub(super) fn observe(&self, pod: &str, path: &Path) -> Result<()> {
        let mut logs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (log, length) = (logs.entry(pod.to_owned()).or_default(), path.metadata()?.len());
        if log.growth.last().is_none_or(|&(_, last)| last < length) {
            log.path = path.to_owned();
            log.growth.push((Timestamp::now(), length));
        }
        Ok(())
    }

    /// Ends only with a failure. The API server does not check a kubelet's certificate.
    pub(super) async fn serve(&self) -> Result<()> {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let config = config.with_single_cert(vec![own.cert.der().clone()], key.into())?;
        let (tls, listener) =
            (TlsAcceptor::from(Arc::new(config)), TcpListener::bind(ADDRESS).await?);
        loop {
            // The caller sees its connection end.
            drop(self.answer(&tls, listener.accept().await?.0).await);
        }
    }

    async fn answer(&self, tls: &TlsAcceptor, caller: TcpStream) -> Result<()> {
        let (mut stream, mut head) = (BufReader::new(tls.accept(caller).await?), String::new());
        while stream.read_line(&mut head).await? > "\r\n".len() {}
        let body = self.read(head.split(' ').nth(1).context("no target")?)?;
        let head = format!(
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).await?;
        Ok(stream.shutdown().await?)
    }

    /// `target` is `/containerLogs/NAMESPACE/POD/CONTAINER?sinceTime=TIME`.
    fn read(&self, target: &str) -> Result<Vec<u8>> {
        let since = target.split(['?', '&']).find_map(|part| part.strip_prefix("sinceTime="));
        let since = since.map_or(Ok(Timestamp::MIN), |time| time.replace("%3A", ":").parse())?;
        let logs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let log = target.split('/').nth(3).and_then(|pod| logs.get(pod)).context("no such pod")?;
        let earlier = log.growth.iter().rfind(|(seen, _)| *seen < since);
        Ok(fs::read(&log.path)?.split_off(earlier.map_or(0, |&(_, length)| length).try_into()?))
    }
}
