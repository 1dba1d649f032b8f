//! One HTTP GET, to addresses that the filter admits and of bounded size.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use mizzen_api::security::key_server;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;

use super::AddressFilter;

const LARGEST_BODY: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;

/// How long an address is tried while there are others to try.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);

/// None of these repeats what a server sent, since the server may be one that the reader cannot reach.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("not an http or https URI")]
    Uri,
    #[error("the address {0} is refused")]
    Refused(IpAddr),
    #[error("{0}")]
    Connection(#[from] io::Error),
    #[error("{0}")]
    Tls(#[from] rustls::Error),
    #[error("the answer was not valid HTTP")]
    Protocol,
    #[error("the answer was {0}")]
    Status(StatusCode),
    #[error("more than {MOST_REDIRECTS} redirects")]
    Redirects,
    #[error("a redirect from https to http is refused")]
    Downgrade,
    #[error("the answer is over {LARGEST_BODY} bytes")]
    TooLarge,
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    #[error("the OpenID configuration has no jwks_uri")]
    NoKeysUri,
    #[error("the answer holds no public key")]
    NoKeys,
}

pub(super) struct Downloader {
    addresses: AddressFilter,
    extra_roots: PathBuf,
    /// Most meshes never need the system's roots in memory.
    tls: OnceLock<Result<TlsConnector, rustls::Error>>,
}

impl Downloader {
    pub(super) fn new(addresses: AddressFilter, extra_roots: PathBuf) -> Self {
        Self { addresses, extra_roots, tls: OnceLock::new() }
    }

    pub(super) async fn get(&self, uri: &str) -> Result<Bytes, Error> {
        let mut uri: Uri = uri.parse().map_err(|_| Error::Uri)?;
        for _ in 0..=MOST_REDIRECTS {
            let response = self.request(&uri).await?;
            let status = response.status();
            match response.headers().get(header::LOCATION) {
                _ if status.is_success() => return Ok(response.into_body()),
                Some(location) if status.is_redirection() => {
                    let next = location.to_str().ok().and_then(|location| resolve(&uri, location));
                    let next = next.ok_or(Error::Uri)?;
                    if is_secure(&uri) && !is_secure(&next) {
                        return Err(Error::Downgrade);
                    }
                    uri = next;
                }
                _ => return Err(Error::Status(status)),
            }
        }
        Err(Error::Redirects)
    }

    async fn request(&self, uri: &Uri) -> Result<Response<Bytes>, Error> {
        let (host, port) = key_server(uri).ok_or(Error::Uri)?;
        let stream = self.connect(host, port).await?;
        if is_secure(uri) {
            let name = ServerName::try_from(host.to_owned()).map_err(|_| Error::Uri)?;
            let connector = self.tls.get_or_init(|| self.connector()).clone()?;
            exchange(connector.connect(name, stream).await?, uri).await
        } else {
            exchange(stream, uri).await
        }
    }

    /// The name is resolved once, so the address that is checked is the one that is used.
    async fn connect(&self, host: &str, port: u16) -> Result<TcpStream, Error> {
        let mut failure = Error::Connection(io::ErrorKind::AddrNotAvailable.into());
        let mut candidates = Vec::from_iter(lookup_host((host, port)).await?).into_iter();
        while let Some(address) = candidates.next() {
            if !self.addresses.admits(address.ip()) {
                failure = Error::Refused(address.ip());
                continue;
            }
            let patience = if candidates.len() > 0 { CONNECT_PATIENCE } else { Duration::MAX };
            failure = match tokio::time::timeout(patience, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => error.into(),
                Err(_) => Error::Timeout(patience),
            };
        }
        Err(failure)
    }

    fn connector(&self) -> Result<TlsConnector, rustls::Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let extra = CertificateDer::pem_file_iter(&self.extra_roots).into_iter().flatten();
        roots.add_parsable_certificates(extra.map_while(Result::ok));
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Arc::new(config).into())
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    uri: &Uri,
) -> Result<Response<Bytes>, Error> {
    let authority = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let request = Request::get(format!("{}{query}", uri.path()))
        .header(header::HOST, authority.ok_or(Error::Uri)?)
        .header(header::USER_AGENT, "mizzen")
        .header(header::CONNECTION, "close")
        .body(Empty::<Bytes>::new())
        .map_err(|_| Error::Uri)?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
        .await
        .map_err(|_| Error::Protocol)?;
    let reading = async {
        let response = sender.send_request(request).await.map_err(|_| Error::Protocol)?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, LARGEST_BODY).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() { Error::TooLarge } else { Error::Protocol }
        })?;
        Ok(Response::from_parts(head, body.to_bytes()))
    };
    // The connection is driven here and not spawned, so that it ends with the attempt.
    let driving = async {
        connection.await.ok();
        std::future::pending().await
    };
    tokio::select! {
        response = reading => response,
        never = driving => never,
    }
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// Where a `Location` leads from `base`.
fn resolve(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (base.scheme_str()?, base.authority()?);
    let has_scheme = location.split(['/', '?']).next().is_some_and(|start| start.ends_with(':'));
    let absolute = if has_scheme {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else {
        format!("{scheme}://{authority}{}/{location}", base.path().rsplit_once('/')?.0)
    };
    absolute.parse().ok()
}
