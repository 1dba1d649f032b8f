//! A delta xDS client that behaves as a ztunnel does, built on the xds-api crate.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use futures::{
    StreamExt, TryStreamExt,
    channel::mpsc::{UnboundedSender, unbounded},
    stream::{self, LocalBoxStream},
};
use mizzen_inspect::Dump;
use mizzen_testbed::{controllers::NODE, wait};
use mizzen_wire::type_url::{ADDRESS, ASSIGNMENT, AUTHORIZATION, CLUSTER, LISTENER, ROUTE};
use serde_json::Value;
use tonic::{Code, Status, body::Body};
use tower::ServiceExt;
use xds_api::pb::{
    envoy::{
        config::core::v3::Node,
        service::discovery::v3::{
            DeltaDiscoveryRequest, DeltaDiscoveryResponse,
            aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
        },
    },
    google::{
        protobuf::{self, value::Kind},
        rpc,
    },
};

use super::{dial::Dial, objects::yaml, pattern};

/// The names that the server has sent or removed.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct News {
    pub(crate) sent: BTreeSet<String>,
    pub(crate) removed: BTreeSet<String>,
}

impl News {
    pub(crate) fn of(sent: &[&str], removed: &[&str]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        Self { sent: owned(sent), removed: owned(removed) }
    }
}

pub(crate) struct Ads {
    /// Sent with the first request only.
    node: Option<Node>,
    requests: UnboundedSender<DeltaDiscoveryRequest>,
    responses: LocalBoxStream<'static, Result<DeltaDiscoveryResponse, Status>>,
    /// Proto-JSON by type URL and name. A type is listed once it has been answered.
    held: BTreeMap<String, BTreeMap<String, Value>>,
    news: News,
}

impl Ads {
    /// A ztunnel on the plaintext port that holds every address and authorization.
    pub(crate) async fn ztunnel() -> Result<Self> {
        Self::open_plaintext().await?.synced().await
    }

    /// A sidecar in `default`, on the plaintext port, that has asked for all that an Envoy would.
    pub(crate) async fn sidecar(pod: &str, address: &str) -> Result<Self> {
        let id = format!("sidecar~{address}~{pod}.default~default.svc.cluster.local");
        let mut ads = Self::open(&Dial::plaintext(), "default", "default").await?;
        ads.node = ads.node.map(|node| Node { id, ..node });
        for (naming, named) in [(CLUSTER, ASSIGNMENT), (LISTENER, ROUTE)] {
            ads.watch_all(naming, &[]).await?;
            let names = Dump(ads.held.clone()).references_to(named);
            ads.subscribe(named, &Vec::from_iter(names.iter().map(String::as_str)), &[])?;
            ads.until(named, |ads| ads.held.contains_key(named)).await?;
        }
        Ok(ads)
    }

    pub(crate) async fn open_plaintext() -> Result<Self> {
        Self::open(&Dial::plaintext(), "istio-system", "ztunnel").await
    }

    /// A stream that has asked for nothing yet, from a node that claims this namespace and account.
    pub(crate) async fn open(dial: &Dial, namespace: &str, account: &str) -> Result<Self> {
        // xds-api speaks an older tonic, so bodies and statuses are converted.
        let connection = dial.connect().await?.map_request(|r: http::Request<_>| r.map(Body::new));
        let mut client =
            AggregatedDiscoveryServiceClient::new(connection).max_decoding_message_size(usize::MAX);
        let (requests, outgoing) = unbounded();
        // A server may hold its headers back until the first request, so the call starts lazily.
        let call = async move {
            client.delta_aggregated_resources(outgoing).await.map(|reply| reply.into_inner())
        };
        let responses = stream::once(call)
            .try_flatten()
            .map_err(|status| Status::new(Code::from_i32(status.code().into()), status.message()))
            .boxed_local();
        let node = Some(ztunnel_node(namespace, account));
        Ok(Self { node, requests, responses, held: BTreeMap::new(), news: News::default() })
    }

    /// Makes it a `sidecar`, `router` or `waypoint`, before it has asked for anything.
    pub(crate) fn of_kind(mut self, kind: &str) -> Self {
        self.node.iter_mut().for_each(|node| node.id = node.id.replacen("ztunnel", kind, 1));
        self
    }

    /// Sets its node's `CLUSTER_ID`, before it has asked for anything.
    pub(crate) fn claiming(mut self, cluster: &str) -> Self {
        if let Some(metadata) = self.node.as_mut().and_then(|node| node.metadata.as_mut()) {
            let id = protobuf::Value { kind: Some(Kind::StringValue(cluster.into())) };
            metadata.fields.insert("CLUSTER_ID".into(), id);
        }
        self
    }

    /// Before it has asked for anything.
    pub(crate) fn of_node(self, node: Node) -> Self {
        Self { node: Some(node), ..self }
    }

    /// As a machine's agent does. `failure` is what its probe said, unless it passed.
    pub(crate) fn report_health(&mut self, failure: Option<&str>) -> Result<()> {
        let status = |message: &str| rpc::Status { message: message.into(), ..Default::default() };
        self.send(DeltaDiscoveryRequest {
            type_url: "type.googleapis.com/istio.v1.HealthInformation".into(),
            error_detail: failure.map(status),
            ..Default::default()
        })
    }

    /// Subscribes to every address and authorization, and waits for both answers.
    pub(crate) async fn synced(mut self) -> Result<Self> {
        self.watch_all(ADDRESS, &[]).await?;
        self.watch_all(AUTHORIZATION, &[]).await?;
        self.take_news();
        Ok(self)
    }

    /// Subscribes to a whole type, saying which names it knows from before, and awaits the answer.
    pub(crate) async fn watch_all(&mut self, type_url: &str, known: &[String]) -> Result<()> {
        let initial_resource_versions = known.iter().map(|name| (name.clone(), String::new()));
        self.send(DeltaDiscoveryRequest {
            type_url: type_url.into(),
            initial_resource_versions: initial_resource_versions.collect(),
            ..Default::default()
        })?;
        self.until(&format!("an answer for {type_url}"), |ads| ads.held.contains_key(type_url))
            .await
    }

    pub(crate) fn subscribe(&mut self, type_url: &str, add: &[&str], drop: &[&str]) -> Result<()> {
        self.send(DeltaDiscoveryRequest {
            type_url: type_url.into(),
            resource_names_subscribe: add.iter().map(|&name| name.into()).collect(),
            resource_names_unsubscribe: drop.iter().map(|&name| name.into()).collect(),
            ..Default::default()
        })
    }

    /// The resource in proto-JSON, or null.
    pub(crate) fn get(&self, type_url: &str, name: &str) -> &Value {
        self.held.get(type_url).and_then(|by_name| by_name.get(name)).unwrap_or(&Value::Null)
    }

    pub(crate) fn names(&self, type_url: &str) -> Vec<String> {
        self.held.get(type_url).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Fails unless the resource matches a YAML pattern now.
    pub(crate) fn check(&self, type_url: &str, name: &str, pattern: &str) -> Result<()> {
        let held = self.get(type_url, name);
        ensure!(pattern::matches(held, &yaml(pattern)?), "{name} is {held}, not {pattern}");
        Ok(())
    }

    /// Waits until the resource matches a YAML pattern. `null` waits for it to go.
    pub(crate) async fn expect(&mut self, type_url: &str, name: &str, pattern: &str) -> Result<()> {
        let parsed = yaml(pattern)?;
        let outcome =
            self.until(name, |ads| pattern::matches(ads.get(type_url, name), &parsed)).await;
        outcome.with_context(|| format!("{name} is {}, not {pattern}", self.get(type_url, name)))
    }

    /// Waits until the server says that it has no such resource.
    pub(crate) async fn expect_removal(&mut self, name: &str) -> Result<()> {
        self.until(&format!("the removal of {name}"), |ads| ads.news.removed.contains(name)).await
    }

    /// The bodies in the next response, for a type that has no proto-JSON. It is not acknowledged.
    pub(crate) async fn next_bodies(&mut self) -> Result<Vec<Vec<u8>>> {
        let response = wait::once("a response", self.responses.next()).await?;
        let resources = response.context("the stream ended")??.resources.into_iter();
        Ok(resources.filter_map(|it| it.resource).map(|any| any.value.to_vec()).collect())
    }

    /// What has arrived since the last call.
    pub(crate) fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    async fn until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let receiving = async {
            while !is_done(self) {
                let response = self.responses.next().await.context("the stream ended")??;
                self.accept(response)?;
            }
            Ok(())
        };
        wait::once(what, receiving).await?
    }

    fn accept(&mut self, response: DeltaDiscoveryResponse) -> Result<()> {
        let DeltaDiscoveryResponse { type_url, resources, removed_resources, nonce, .. } = response;
        let held = self.held.entry(type_url.clone()).or_default();
        for resource in resources {
            let body = resource.resource.context("a resource with no body")?;
            ensure!(body.type_url == type_url, "a {} among {type_url}", body.type_url);
            held.insert(
                resource.name.clone(),
                mizzen_wire::json::from_encoded(&type_url, &body.value)?,
            );
            self.news.sent.insert(resource.name);
        }
        for name in removed_resources {
            held.remove(&name);
            self.news.removed.insert(name);
        }
        self.send(DeltaDiscoveryRequest { type_url, response_nonce: nonce, ..Default::default() })
    }

    fn send(&mut self, request: DeltaDiscoveryRequest) -> Result<()> {
        let request = DeltaDiscoveryRequest { node: self.node.take(), ..request };
        self.requests.unbounded_send(request).context("the stream is closed")
    }
}

fn ztunnel_node(namespace: &str, account: &str) -> Node {
    let metadata = [
        ("NAMESPACE", namespace),
        ("SERVICE_ACCOUNT", account),
        ("NODE_NAME", NODE),
        ("CLUSTER_ID", "Kubernetes"),
    ];
    let text = |value: &str| protobuf::Value { kind: Some(Kind::StringValue(value.into())) };
    let fields = metadata.map(|(name, value)| (name.to_owned(), text(value))).into();
    Node {
        id: format!("ztunnel~10.0.255.1~proxy.{namespace}~{namespace}.svc.cluster.local"),
        metadata: Some(protobuf::Struct { fields }),
        ..Default::default()
    }
}
