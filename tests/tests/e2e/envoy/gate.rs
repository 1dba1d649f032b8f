//! A proxy in front of the API server that can hold back what it says about some kinds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, future::OptionFuture};
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use kube::Client;
use mizzen_testbed::{Bed, ControlPlane, control_plane::Launch, locate, wait};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

use super::web;

const ADDRESS: &str = "127.0.0.1:6444";

#[derive(Default)]
struct State {
    /// Kinds by their plurals, each with whether something of it is waiting.
    held: BTreeMap<String, bool>,
    watched: BTreeSet<String>,
}

#[derive(Clone)]
pub(super) struct Gate {
    client: Client,
    state: watch::Sender<State>,
}

impl Gate {
    pub(super) async fn open(client: Client) -> Result<Self> {
        let gate = Self { client, state: watch::Sender::default() };
        let serving = gate.clone();
        web::serve(TcpListener::bind(ADDRESS).await?, move |request| {
            serving.clone().forward(request)
        });
        Ok(gate)
    }

    /// A control plane that sees the cluster through the gate.
    pub(super) fn control_plane(&self, bed: &Bed) -> Result<Launch> {
        let kubeconfig = json!({
            "clusters": [{"name": "gate", "cluster": {"server": format!("http://{ADDRESS}")}}],
            "users": [{"name": "anyone", "user": {}}],
            "contexts": [{"name": "gate", "context": {"cluster": "gate", "user": "anyone"}}],
            "current-context": "gate",
        });
        let kubeconfig = bed.write("kubeconfig-gate", kubeconfig.to_string())?;
        Ok(ControlPlane::discovery_with(locate::mizzen()?, &kubeconfig))
    }

    pub(super) fn watched_kinds(&self) -> BTreeSet<String> {
        self.state.borrow().watched.clone()
    }

    /// `PLURAL?watch` holds only its watches.
    pub(super) fn hold(&self, plural: &str) {
        self.state.send_modify(|state| state.held.extend([(plural.to_owned(), false)]));
    }

    pub(super) async fn until_keeping_each_waiting(&self) -> Result<()> {
        let mut state = self.state.subscribe();
        let each_waits = |state: &State| state.held.values().all(|&is_waiting| is_waiting);
        wait::once("the held kinds", state.wait_for(each_waits)).await??;
        Ok(())
    }

    pub(super) fn release(&self, plural: &str) {
        self.state.send_modify(|state| state.held.retain(|held, _| held != plural));
    }

    async fn forward(
        self,
        request: Request<Incoming>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, kube::Error>>> {
        let (mut head, body) = request.into_parts();
        head.headers.remove("host");
        let plural = head.uri.path().rsplit('/').next().unwrap_or_default().to_owned();
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        if is_watch {
            self.state.send_modify(|state| state.watched.extend([plural.clone()]));
        }
        let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
        let (head, body) = self.client.send(request).await?.into_parts();
        let frames = BodyStream::new(body).then(move |frame| {
            let passage = self.clone().pass(plural.clone());
            let of_watch = is_watch.then(|| self.clone().pass(format!("{plural}?watch")));
            async move {
                passage.await;
                OptionFuture::from(of_watch).await;
                frame
            }
        });
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }

    async fn pass(self, plural: String) {
        self.state.send_modify(|state| {
            state.held.entry(plural.clone()).and_modify(|is_waiting| *is_waiting = true);
        });
        // It fails only without a sender, and this holds one.
        let _ = self.state.subscribe().wait_for(|state| !state.held.contains_key(&plural)).await;
    }
}
