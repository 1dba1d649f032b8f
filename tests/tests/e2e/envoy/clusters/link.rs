//! The control plane's way to the east's API server, which a test can cut.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

const ADDRESS: &str = "127.0.0.1:7444";
const API_SERVER: &str = "127.0.0.1:6444";

pub(super) struct Link(JoinSet<Result<()>>);

impl Link {
    pub(super) async fn open() -> Result<Self> {
        let (listener, mut task) = (TcpListener::bind(ADDRESS).await?, JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (mut near, _) = listener.accept().await?;
                connections.spawn(async move {
                    copy_bidirectional(&mut near, &mut TcpStream::connect(API_SERVER).await?).await
                });
            }
        });
        Ok(Self(task))
    }

    /// Ends its connections, and refuses new ones.
    pub(super) async fn cut(&mut self) {
        self.0.shutdown().await;
    }

    /// Makes a remote secret of the east lead over the link.
    pub(super) fn divert(&self, secret: Value) -> Result<Value> {
        leading_to(secret, ADDRESS)
    }
}

pub(super) fn leading_to(mut secret: Value, address: &str) -> Result<Value> {
    for encoded in secret["data"].as_object_mut().context("no data")?.values_mut() {
        let kubeconfig = BASE64_STANDARD.decode(encoded.as_str().context("no kubeconfig")?)?;
        let kubeconfig = String::from_utf8(kubeconfig)?.replace(API_SERVER, address);
        *encoded = BASE64_STANDARD.encode(kubeconfig).into();
    }
    Ok(secret)
}
