//! Reading what istiod holds for the sidecars and gRPC clients that are connected to it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use mizzen_collections::Text;
use mizzen_inspect::Dump;
use mizzen_mesh::proxies::RequestedNames;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::{json, type_url};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Peer;
use super::over_debug::{find, get};

#[derive(Deserialize)]
struct Adsz {
    #[serde(default)]
    clients: Vec<Connection>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Connection {
    /// As `pod.namespace-number`.
    connection_id: String,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    watches: BTreeMap<String, Option<Vec<Text>>>,
}

#[derive(Deserialize)]
struct ConfigDump {
    #[serde(default)]
    configs: Vec<Map<String, Value>>,
}

/// By `pod.namespace`.
pub(super) async fn list(peer: &Peer) -> Result<HashMap<String, Connection>> {
    let Adsz { clients } = serde_json::from_slice(&get(peer, "/debug/adsz").await?)?;
    // A gRPC pod's agent has a stream of its own, which asks for no listeners.
    let proxies = clients.into_iter().filter(|it| it.watches.contains_key(type_url::LISTENER));
    Ok(proxies
        .filter_map(|it| Some((it.connection_id.rsplit_once('-')?.0.to_owned(), it)))
        .collect())
}

impl Connection {
    /// `node` with the metadata that the proxy really sent.
    pub(super) fn complete(&self, node: Node) -> Result<Node> {
        // Mizzen does not keep it.
        if self.metadata.is_null() {
            return Ok(node);
        }
        let reported: Node = json::parse(&json!({ "metadata": self.metadata }))?;
        Ok(Node { metadata: reported.metadata, ..node })
    }

    pub(super) fn requested(&self) -> RequestedNames {
        let names = |type_url| self.watches.get(type_url).cloned().flatten().unwrap_or_default();
        RequestedNames {
            listeners: names(type_url::LISTENER),
            routes: names(type_url::ROUTE),
            clusters: names(type_url::CLUSTER),
        }
    }

    /// Absent if the proxy has left since it was listed.
    pub(super) async fn fetch(&self, peer: &Peer) -> Result<Option<Dump>> {
        let id = &self.connection_id;
        let path = format!("/debug/config_dump?proxyID={id}&types=cds,eds,lds,rds,nds");
        let Some(page) = find(peer, &path).await? else { return Ok(None) };
        let ConfigDump { configs } = serde_json::from_slice(&page)?;
        let mut dump = Dump::default();
        for mut resource in configs {
            let type_url = resource.remove("@type");
            let type_url =
                type_url.as_ref().and_then(Value::as_str).context("a resource has no type")?;
            let name = resource.get("name").or(resource.get("clusterName")).and_then(Value::as_str);
            let name = name.unwrap_or_default().to_owned();
            dump.0.entry(type_url.to_owned()).or_default().insert(name, resource.into());
        }
        Ok(Some(dump))
    }
}
