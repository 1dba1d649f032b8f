//! A delta client that stays connected, and remembers every view that it was given.
//!
//! It reports no versions, so each new stream shows all that the control plane would serve.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::channel::mpsc::unbounded;
use mizzen_testbed::control_plane::PLAINTEXT_PORT;
use mizzen_wire::{
    envoy::service::discovery::v3::{
        DeltaDiscoveryRequest,
        aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
    },
    json,
};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet, time::sleep};
use tonic::transport::Endpoint;

const PAUSE: Duration = Duration::from_millis(30);

/// The resources of one type, by name.
pub(super) type View = BTreeMap<String, Bytes>;
/// By type URL.
pub(super) type Views = BTreeMap<String, View>;

/// Who it is, and the names that it asks for of each type. With none it asks for all.
#[derive(Clone)]
pub(super) struct Role {
    pub(super) node: Value,
    pub(super) types: Vec<(&'static str, Vec<String>)>,
    pub(super) rejects_all: bool,
}

#[derive(Default)]
struct Seen {
    /// On the stream that is open.
    now: Views,
    past: BTreeSet<(String, View)>,
    responses: usize,
}

pub(super) struct Witness {
    seen: watch::Sender<Seen>,
    _task: JoinSet<()>,
}

impl Role {
    pub(super) fn first_requests(&self) -> Result<Vec<DeltaDiscoveryRequest>> {
        let request = |(type_url, names): &(&str, Vec<String>)| {
            let fields =
                json!({"node": self.node, "typeUrl": type_url, "resourceNamesSubscribe": names});
            Ok(json::parse(&fields)?)
        };
        self.types.iter().map(request).collect()
    }

    /// Ends with its stream.
    async fn follow(&self, port_offset: u16, seen: &watch::Sender<Seen>) -> Result<()> {
        let (requests, outgoing) = unbounded();
        self.first_requests()?.into_iter().try_for_each(|it| requests.unbounded_send(it))?;
        let address = format!("http://127.0.0.1:{}", PLAINTEXT_PORT + port_offset);
        let channel = Endpoint::from_shared(address)?.connect().await?;
        let mut client = AggregatedDiscoveryServiceClient::new(channel);
        let mut responses = client.delta_aggregated_resources(outgoing).await?.into_inner();
        loop {
            let response = responses.message().await?.context("the stream ended")?;
            let type_url = &response.type_url;
            seen.send_modify(|seen| {
                let view = seen.now.entry(type_url.clone()).or_default();
                view.retain(|name, _| !response.removed_resources.contains(name));
                let bodies = response.resources.into_iter();
                view.extend(bodies.map(|it| (it.name, it.resource.unwrap_or_default().value)));
                seen.past.insert((type_url.clone(), view.clone()));
                seen.responses += 1;
            });
            let mut answer = json!({"typeUrl": type_url, "responseNonce": response.nonce});
            if self.rejects_all {
                answer["errorDetail"] = json!({"code": 3, "message": "it is never right"});
            }
            requests.unbounded_send(json::parse(&answer)?)?;
        }
    }
}

impl Witness {
    pub(super) fn start(role: &Role, port_offset: u16) -> Self {
        let (seen, mut task) = (watch::Sender::<Seen>::default(), JoinSet::new());
        let (role, record) = (role.clone(), seen.clone());
        task.spawn(async move {
            loop {
                drop(role.follow(port_offset, &record).await);
                record.send_modify(|seen| seen.now.clear());
                sleep(PAUSE).await;
            }
        });
        Self { seen, _task: task }
    }

    pub(super) fn now(&self) -> Views {
        self.seen.borrow().now.clone()
    }

    /// The views that it has had since the last call.
    pub(super) fn take_past(&self) -> BTreeSet<(String, View)> {
        let mut past = BTreeSet::new();
        self.seen.send_modify(|seen| past = std::mem::take(&mut seen.past));
        past
    }

    pub(super) fn responses(&self) -> usize {
        self.seen.borrow().responses
    }
}
