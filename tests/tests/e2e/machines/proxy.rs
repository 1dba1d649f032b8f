//! A plain xDS client that says what a machine's agent would.

use anyhow::Result;
use mizzen_testbed::{Cluster, wait};
use mizzen_wire::type_url::CLUSTER;
use serde_json::{Value, json};
use tonic::Code;
use xds_api::pb::{
    envoy::config::core::v3::{Locality, Node},
    google::protobuf::{self, Struct, value::Kind},
};

use crate::support::{
    ads::Ads,
    dial::{Dial, refusal},
    objects::yaml,
};

#[derive(Clone)]
pub(super) struct Machine {
    pub(super) dial: Dial,
    node: Node,
}

impl Machine {
    /// With a token for this account of `shop`.
    pub(super) async fn of_account(cluster: &Cluster, account: &str) -> Result<Self> {
        let token = cluster.token("shop", account, None).await?;
        Ok(Self { dial: Dial::tls(cluster).await?.with_token(token), node: Node::default() })
    }

    /// `metadata` is YAML.
    pub(super) fn claiming(&self, address: &str, metadata: &str) -> Result<Self> {
        let mut all = message(&json!({"NAMESPACE": "shop", "CLUSTER_ID": "Kubernetes"}));
        all.fields.extend(message(&yaml(metadata)?).fields);
        let id = format!("sidecar~{address}~machine.shop~shop.svc.cluster.local");
        Ok(Self { node: Node { id, metadata: Some(all), ..Node::default() }, ..self.clone() })
    }

    pub(super) fn in_zone(mut self, region: &str, zone: &str) -> Self {
        let locality = Locality { region: region.into(), zone: zone.into(), ..Locality::default() };
        self.node.locality = Some(locality);
        self
    }

    pub(super) fn with_port_offset(&self, offset: u16) -> Self {
        Self { dial: self.dial.with_port_offset(offset), ..self.clone() }
    }

    /// Tries until it is served, since the control plane may not have seen its group yet.
    pub(super) async fn connect(&self) -> Result<Ads> {
        wait::until("a machine to be served", async || self.try_once().await).await
    }

    pub(super) async fn refusal(&self) -> Result<Code> {
        refusal(self.try_once().await)
    }

    async fn try_once(&self) -> Result<Ads> {
        let mut ads = Ads::open(&self.dial, "shop", "").await?.of_node(self.node.clone());
        ads.watch_all(CLUSTER, &[]).await?;
        Ok(ads)
    }
}

fn message(object: &Value) -> Struct {
    let field = |(name, value): (&String, &Value)| {
        let kind = match value {
            Value::String(text) => Kind::StringValue(text.clone()),
            _ => {
                value.as_f64().map_or_else(|| Kind::StructValue(message(value)), Kind::NumberValue)
            }
        };
        (name.clone(), protobuf::Value { kind: Some(kind) })
    };
    Struct { fields: object.as_object().into_iter().flatten().map(field).collect() }
}
