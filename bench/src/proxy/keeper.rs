//! A proxy that keeps the very bytes that it holds, and nothing of its past.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytes::{Buf, Bytes, BytesMut};
use futures::channel::mpsc;
use http_body_util::BodyExt;
use mizzen_wire::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use parking_lot::Mutex;
use prost::Message;
use tokio::task::JoinSet;

use super::Client;
use super::client::check_status;
use super::framing::{PREFIX_LENGTH, frame};

const PAUSE: Duration = Duration::from_millis(500);

/// By type and name.
pub(crate) type Holdings = BTreeMap<(&'static str, String), Held>;

#[derive(Clone, PartialEq)]
pub(crate) struct Held {
    version: String,
    pub body: Bytes,
    dependencies: Vec<(&'static str, String)>,
}

pub(crate) struct Keeper {
    client: Client,
    state: Arc<Mutex<State>>,
    task: JoinSet<()>,
}

#[derive(Default)]
struct State {
    held: Holdings,
    /// On the stream that is open: the names asked for of each type, and the types answered.
    asked: BTreeMap<&'static str, BTreeSet<String>>,
    answered: BTreeSet<&'static str>,
    heard_at: Option<Instant>,
    failures: Vec<String>,
}

impl Keeper {
    pub(crate) fn connect(client: Client) -> Self {
        let mut keeper = Self { client, state: Arc::default(), task: JoinSet::new() };
        keeper.reconnect();
        keeper
    }

    /// Drops its connection, and comes back with what it holds.
    pub(crate) fn reconnect(&mut self) {
        let (client, mut state) = (self.client.clone(), std::mem::take(&mut *self.state.lock()));
        // The old task may run a moment longer, and must not touch this.
        state.answered.clear();
        (self.state, self.task) = (Arc::new(Mutex::new(state)), JoinSet::new());
        let state = self.state.clone();
        self.task.spawn(async move {
            loop {
                let Err(error) = follow(&client, &state).await;
                state.lock().failures.push(format!("{error:#}"));
                tokio::time::sleep(PAUSE).await;
            }
        });
    }

    pub(crate) fn name(&self) -> &str {
        &self.client.node.id
    }

    /// Why it lost a stream that it had not dropped itself, for each time since the last call.
    pub(crate) fn take_failures(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().failures)
    }

    /// Whether it has all that it asked for, and has heard nothing for `quiet`.
    pub(crate) fn is_settled(&self, quiet: Duration) -> bool {
        let State { held, answered, heard_at, .. } = &*self.state.lock();
        let mut wildcards = self.client.kind.types().iter().filter(|it| it.named_by.is_none());
        wildcards.all(|it| answered.contains(it.type_url))
            && held.values().flat_map(|it| &it.dependencies).all(|it| held.contains_key(it))
            && heard_at.is_some_and(|at| at.elapsed() >= quiet)
    }

    pub(crate) fn into_parts(self) -> (Client, Holdings) {
        (self.client, std::mem::take(&mut self.state.lock().held))
    }
}

async fn follow(client: &Client, state: &Mutex<State>) -> Result<Infallible> {
    let (requests, outgoing) = mpsc::unbounded();
    let send = |batch: Vec<DeltaDiscoveryRequest>| {
        batch.iter().try_for_each(|request| requests.unbounded_send(frame(request, &[])))
    };
    let mut opening = state.lock().begin(client);
    opening[0].node = Some(client.node.clone());
    send(opening)?;
    let (mut incoming, mut unread) = (client.open(outgoing, None).await?, BytesMut::new());
    while let Some(part) = incoming.frame().await {
        let part = part?;
        part.trailers_ref().map(check_status).transpose()?;
        unread.extend_from_slice(part.data_ref().map_or(&[], |chunk| chunk));
        while let Some(length) = unread.get(1..PREFIX_LENGTH).map(|mut it| it.get_u32() as usize)
            && let Some(message) = unread.get(PREFIX_LENGTH..PREFIX_LENGTH + length)
        {
            let response = DeltaDiscoveryResponse::decode(message)?;
            unread.advance(PREFIX_LENGTH + length);
            send(state.lock().accept(client, response)?)?;
        }
    }
    bail!("the control plane ended the stream")
}

impl State {
    fn begin(&mut self, client: &Client) -> Vec<DeltaDiscoveryRequest> {
        (self.asked, self.answered) = Default::default();
        let mut requests = Vec::new();
        for subscription in client.kind.types() {
            let type_url = subscription.type_url;
            let wildcard = DeltaDiscoveryRequest { type_url: type_url.into(), ..<_>::default() };
            let request = subscription.named_by.map_or(Some(wildcard), |_| self.ask_for(type_url));
            let held = self.held.iter().filter(|((of, _), _)| *of == type_url);
            let versions = held.map(|((_, name), held)| {
                let version = if client.kind.reports_versions() { &held.version } else { "" };
                (name.clone(), version.to_owned())
            });
            let initial_resource_versions = versions.collect();
            requests.extend(
                request.map(|it| DeltaDiscoveryRequest { initial_resource_versions, ..it }),
            );
        }
        requests
    }

    fn accept(
        &mut self,
        client: &Client,
        response: DeltaDiscoveryResponse,
    ) -> Result<Vec<DeltaDiscoveryRequest>> {
        let types = client.kind.types();
        let subscription = types.iter().find(|it| it.type_url == response.type_url);
        let type_url = subscription.context("a type that was not asked for")?.type_url;
        let named = Vec::from_iter(types.iter().filter(|it| it.named_by == Some(type_url)));
        for resource in response.resources {
            // It may have crossed the request that dropped it.
            if self.asked.get(type_url).is_some_and(|names| !names.contains(&resource.name)) {
                continue;
            }
            let body = resource.resource.context("a resource with no body")?.value;
            let dependencies = match named.is_empty() {
                true => Vec::new(),
                false => client.kind.read(type_url, &resource.name, body.clone())?.dependencies,
            };
            let held = Held { version: resource.version, body, dependencies };
            self.held.insert((type_url, resource.name), held);
        }
        for name in response.removed_resources {
            self.held.remove(&(type_url, name));
        }
        self.answered.insert(type_url);
        self.heard_at = Some(Instant::now());
        let (type_url, response_nonce) = (response.type_url, response.nonce);
        let ack = DeltaDiscoveryRequest { type_url, response_nonce, ..Default::default() };
        Ok(named.iter().filter_map(|it| self.ask_for(it.type_url)).chain([ack]).collect())
    }

    /// Brings a subscription in line with what the resources that it holds name.
    fn ask_for(&mut self, type_url: &'static str) -> Option<DeltaDiscoveryRequest> {
        let named = self.held.values().flat_map(|it| &it.dependencies);
        let wanted =
            BTreeSet::from_iter(named.filter(|it| it.0 == type_url).map(|it| it.1.clone()));
        self.held.retain(|(of, name), _| *of != type_url || wanted.contains(name));
        let before = self.asked.insert(type_url, wanted.clone()).unwrap_or_default();
        (before != wanted).then(|| DeltaDiscoveryRequest {
            type_url: type_url.into(),
            resource_names_subscribe: wanted.difference(&before).cloned().collect(),
            resource_names_unsubscribe: before.difference(&wanted).cloned().collect(),
            ..Default::default()
        })
    }
}
