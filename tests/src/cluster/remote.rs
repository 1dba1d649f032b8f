//! More clusters in one bed, and the remote secrets that lead to them.

use std::fs;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{ADMIN_TOKEN, Cluster, SYSTEM_NAMESPACE, Site};
use crate::Bed;

impl Cluster {
    /// Starts the bed's further cluster with this number, from 1. It has its own ports, key for
    /// tokens and range of Service addresses.
    pub async fn start_remote(bed: &Bed, number: u8) -> Result<Self> {
        Self::start_at(bed, Site(number), &[]).await
    }

    /// A Secret such as `istioctl create-remote-secret` writes, with every right in this cluster.
    pub async fn remote_secret(&self, id: &str) -> Result<Value> {
        self.remote_secret_with(id, ADMIN_TOKEN)
    }

    pub fn remote_secret_with(&self, id: &str, token: &str) -> Result<Value> {
        self.remote_secret_as(id, json!({"token": token}))
    }

    /// `user` is that of the kubeconfig.
    pub fn remote_secret_as(&self, id: &str, user: Value) -> Result<Value> {
        let mut config: Value = serde_json::from_slice(&fs::read(self.kubeconfig())?)?;
        let cluster = &mut config["clusters"][0]["cluster"];
        let roots = fs::read(cluster["certificate-authority"].as_str().unwrap_or_default())?;
        let roots = BASE64_STANDARD.encode(roots);
        *cluster = json!({"server": cluster["server"], "certificate-authority-data": roots});
        config["users"][0]["user"] = user;
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": format!("istio-remote-secret-{}", id.to_lowercase()),
                "namespace": SYSTEM_NAMESPACE,
                "labels": {"istio/multiCluster": "true"},
            },
            "data": {id: BASE64_STANDARD.encode(config.to_string())},
        }))
    }
}
