//! What the fault tests do to a cluster.

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::Cluster;
use crate::Process;

impl Cluster {
    pub fn api_server(&self) -> &Process {
        &self.api_server
    }

    /// Makes etcd forget every version but the present one.
    pub async fn compact_etcd(&self) -> Result<()> {
        let call = async |method: &str, request: Value| {
            let url = format!("{}/v3/kv/{method}", self.etcd_url());
            let (status, body) =
                crate::http::send(Method::POST, None, &url, request.to_string()).await?;
            ensure!(status.is_success(), "etcd answered {status}: {body}");
            Ok(serde_json::from_str::<Value>(&body)?)
        };
        let any_read = call("range", json!({"key": "AA=="})).await?;
        let revision = &any_read["header"]["revision"];
        call("compaction", json!({"revision": revision, "physical": true})).await.map(drop)
    }
}
