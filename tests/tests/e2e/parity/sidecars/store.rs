//! Writing objects straight into etcd, which is quick and takes their statuses and creation times.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Client, Config};
use mizzen_testbed::etcd_key;
use serde_json::{Value, json};

/// etcd's limit.
const OPERATIONS_PER_TRANSACTION: usize = 128;

pub(crate) struct Store {
    etcd: Client,
    keys: BTreeSet<String>,
}

impl Store {
    pub(crate) fn connect(url: &str) -> Result<Self> {
        Ok(Self { etcd: Config::new(url.parse()?).try_into()?, keys: BTreeSet::new() })
    }

    pub(crate) async fn put(&mut self, objects: impl Iterator<Item = &Value>) -> Result<()> {
        let mut operations = Vec::new();
        for object in objects {
            let key = BASE64_STANDARD.encode(etcd_key(object)?);
            let value = BASE64_STANDARD.encode(object.to_string());
            operations.push(json!({"requestPut": {"key": key, "value": value}}));
            if !matches!(object["kind"].as_str(), Some("Namespace" | "Node" | "ConfigMap")) {
                self.keys.insert(key);
            }
        }
        self.commit(&operations).await
    }

    /// Deletes what was put, apart from namespaces, nodes and the mesh config.
    pub(crate) async fn clear(&mut self) -> Result<()> {
        let keys = std::mem::take(&mut self.keys).into_iter();
        let operations = keys.map(|key| json!({"requestDeleteRange": {"key": key}}));
        self.commit(&Vec::from_iter(operations)).await
    }

    async fn commit(&self, operations: &[Value]) -> Result<()> {
        for batch in operations.chunks(OPERATIONS_PER_TRANSACTION) {
            let body = json!({"success": batch}).to_string().into_bytes();
            self.etcd.request_text(http::Request::post("/v3/kv/txn").body(body)?).await?;
        }
        Ok(())
    }
}
