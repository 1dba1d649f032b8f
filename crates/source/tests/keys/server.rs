//! A web server that answers as it is told to.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    scheme: &'static str,
    /// A path with no answer is left waiting.
    answers: Arc<Mutex<HashMap<String, String>>>,
    connections: Arc<AtomicUsize>,
}

impl Server {
    pub(crate) async fn start(tls: Option<TlsAcceptor>) -> Self {
        Self::start_at("127.0.0.1:0", tls).await.unwrap()
    }

    pub(crate) async fn start_at(address: &str, tls: Option<TlsAcceptor>) -> Option<Self> {
        let listener = TcpListener::bind(address).await.ok()?;
        let server = Self {
            address: listener.local_addr().unwrap(),
            scheme: if tls.is_some() { "https" } else { "http" },
            answers: Arc::default(),
            connections: Arc::default(),
        };
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                serving.connections.fetch_add(1, Ordering::SeqCst);
                let (serving, tls) = (serving.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serving.serve(tls.accept(stream).await.ok()?).await,
                        None => serving.serve(stream).await,
                    }
                });
            }
        });
        Some(server)
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let mut lines = BufReader::new(stream).lines();
        let request = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let answer = self.answers.lock().get(request.split(' ').nth(1)?).cloned();
        let Some(answer) = answer else { return std::future::pending().await };
        lines.get_mut().write_all(answer.as_bytes()).await.ok()?;
        lines.get_mut().shutdown().await.ok()
    }

    /// Gives the URI of `path`. `head` is the status, and any headers after it.
    pub(crate) fn answer(&self, path: &str, head: &str, body: &str) -> String {
        let answer = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        self.answers.lock().insert(path.into(), answer);
        self.uri(path)
    }

    pub(crate) fn redirect(&self, path: &str, location: &str) -> String {
        self.answer(path, &format!("302 Found\r\nlocation: {location}"), "")
    }

    pub(crate) fn uri(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}
