//! A delta client that runs by itself, and asks for what its resources name, as Envoy does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use mizzen_inspect::Dump;
use mizzen_testbed::{control_plane::PLAINTEXT_PORT, wait};
use mizzen_wire::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse,
    aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
};
use mizzen_wire::json;
use mizzen_wire::type_url::{
    ADDRESS, ASSIGNMENT, AUTHORIZATION, CLUSTER, EXTENSION_CONFIG, LISTENER, NAME_TABLE, ROUTE,
};
use serde_json::Value;
use tokio::task::JoinSet;
use tonic::transport::Endpoint;

pub(crate) struct Follower {
    state: Arc<Mutex<State>>,
    _task: JoinSet<Result<()>>,
}

pub(crate) struct State {
    pub(crate) held: Dump,
    /// The type and name of each resource that has come.
    pub(crate) pushed: BTreeSet<(String, String)>,
    /// While there is a list, ACKs are kept in it.
    withheld: Option<Vec<DeltaDiscoveryRequest>>,
    asked: BTreeMap<&'static str, BTreeSet<String>>,
    requests: UnboundedSender<DeltaDiscoveryRequest>,
}

impl Follower {
    /// Returns once its clusters and listeners have come, or for a ztunnel its addresses and policies.
    pub(crate) async fn start(node: &Value, port_offset: u16) -> Result<Self> {
        let types = match node["id"].as_str().is_some_and(|id| id.starts_with("ztunnel~")) {
            true => &[ADDRESS, AUTHORIZATION][..],
            false => &[CLUSTER, LISTENER, NAME_TABLE],
        };
        let (requests, outgoing) = unbounded();
        for &type_url in types {
            let (type_url, node) = (type_url.into(), Some(json::parse(node)?));
            requests.unbounded_send(DeltaDiscoveryRequest { type_url, node, ..<_>::default() })?;
        }
        let address = format!("http://127.0.0.1:{}", PLAINTEXT_PORT + port_offset);
        let channel = Endpoint::from_shared(address)?.connect().await?;
        let mut client = AggregatedDiscoveryServiceClient::new(channel);
        let mut responses = client.delta_aggregated_resources(outgoing).await?.into_inner();

        let (held, pushed, withheld, asked) = Default::default();
        let state = Arc::new(Mutex::new(State { held, pushed, withheld, asked, requests }));
        let (shared, mut task) = (state.clone(), JoinSet::new());
        task.spawn(async move {
            while let Some(response) = responses.message().await? {
                shared.lock().unwrap_or_else(PoisonError::into_inner).accept(response)?;
            }
            Ok(())
        });
        let follower = Self { state, _task: task };
        wait::until("its first resources", async || {
            ensure!(types.iter().all(|&url| follower.state().held.0.contains_key(url)));
            Ok(())
        })
        .await?;
        Ok(follower)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn withhold_acks(&self) {
        self.state().withheld = Some(Vec::new());
    }

    pub(crate) fn send_acks(&self) -> Result<()> {
        let mut state = self.state();
        for ack in state.withheld.take().context("none was withheld")? {
            state.requests.unbounded_send(ack)?;
        }
        Ok(())
    }
}

impl State {
    fn accept(&mut self, response: DeltaDiscoveryResponse) -> Result<()> {
        let DeltaDiscoveryResponse { type_url, resources, removed_resources, nonce, .. } = response;
        let (held, asked) = (self.held.0.entry(type_url.clone()).or_default(), &self.asked);
        for resource in resources {
            let body = resource.resource.context("a resource with no body")?.value;
            self.pushed.insert((type_url.clone(), resource.name.clone()));
            if asked.get(&*type_url).is_none_or(|names| names.contains(&resource.name)) {
                held.insert(resource.name, json::from_encoded(&type_url, &body)?);
            }
        }
        held.retain(|name, _| !removed_resources.contains(name));
        match &*type_url {
            CLUSTER => self.ask_for(ASSIGNMENT)?,
            LISTENER => {
                [ROUTE, EXTENSION_CONFIG].into_iter().try_for_each(|it| self.ask_for(it))?
            }
            _ => {}
        }
        let ack = DeltaDiscoveryRequest { type_url, response_nonce: nonce, ..Default::default() };
        match &mut self.withheld {
            Some(acks) => acks.push(ack),
            None => self.requests.unbounded_send(ack)?,
        }
        Ok(())
    }

    fn ask_for(&mut self, type_url: &'static str) -> Result<()> {
        let names = self.held.references_to(type_url);
        let before = self.asked.insert(type_url, names.clone()).unwrap_or_default();
        if before != names {
            self.held.0.entry(type_url.into()).or_default().retain(|name, _| names.contains(name));
            self.requests.unbounded_send(DeltaDiscoveryRequest {
                type_url: type_url.into(),
                resource_names_subscribe: names.difference(&before).cloned().collect(),
                resource_names_unsubscribe: before.difference(&names).cloned().collect(),
                ..Default::default()
            })?;
        }
        Ok(())
    }
}
