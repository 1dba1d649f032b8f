//! A proxy in front of the API server that can hold back what it says about some kinds, or make
//! it seem to be in trouble.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    path::PathBuf,
};

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, future::OptionFuture, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use kube::Client;
use mizzen_testbed::{Bed, ControlPlane, control_plane::Launch, locate, wait};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

use super::web;

const ADDRESS: &str = "127.0.0.1:6444";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trouble {
    /// 429 for every request.
    Throttling,
    /// 410 for every watch.
    ExpiredWatches,
    /// Every watch ends as it begins.
    EmptyWatches,
    /// No answer that is open, or is asked for meanwhile, ever gets another byte.
    Silence,
}

#[derive(Default)]
struct State {
    trouble: Option<Trouble>,
    /// How many requests of each kind have met it.
    troubled: BTreeMap<String, usize>,
    /// How often the open watches have been ended, and silenced.
    endings: usize,
    silences: usize,
    /// Kinds by their plurals, each with whether something of it is waiting.
    held: BTreeMap<String, bool>,
    watched: BTreeSet<String>,
}

#[derive(Clone)]
pub(super) struct Gate {
    client: Client,
    state: watch::Sender<State>,
}

impl Trouble {
    async fn answer(self) -> Result<Response<UnsyncBoxBody<Bytes, kube::Error>>> {
        let failure = |code: u16, reason| {
            let status = json!({
                "kind": "Status", "apiVersion": "v1", "status": "Failure",
                "code": code, "reason": reason, "message": reason,
            });
            (code, status.to_string())
        };
        let (code, body) = match self {
            Self::Throttling => failure(429, "TooManyRequests"),
            Self::ExpiredWatches => failure(410, "Expired"),
            Self::EmptyWatches => (200, String::new()),
            Self::Silence => pending().await,
        };
        let body = Full::new(Bytes::from(body)).map_err(|never| match never {}).boxed_unsync();
        Ok(Response::builder().status(code).header("retry-after", "1").body(body)?)
    }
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
        Ok(ControlPlane::discovery_with(locate::mizzen()?, &self.kubeconfig(bed)?))
    }

    pub(super) fn kubeconfig(&self, bed: &Bed) -> Result<PathBuf> {
        let kubeconfig = json!({
            "clusters": [{"name": "gate", "cluster": {"server": format!("http://{ADDRESS}")}}],
            "users": [{"name": "anyone", "user": {}}],
            "contexts": [{"name": "gate", "context": {"cluster": "gate", "user": "anyone"}}],
            "current-context": "gate",
        });
        bed.write("kubeconfig-gate", kubeconfig.to_string())
    }

    pub(super) fn begin(&self, trouble: Trouble) {
        self.state.send_modify(|state| {
            (state.trouble, state.troubled) = (Some(trouble), BTreeMap::new());
            match trouble {
                Trouble::Silence => state.silences += 1,
                _ => state.endings += 1,
            }
        });
    }

    pub(super) fn end_trouble(&self) {
        self.state.send_modify(|state| state.trouble = None);
    }

    pub(super) fn end_watches(&self) {
        self.state.send_modify(|state| state.endings += 1);
    }

    pub(super) async fn until_troubled(&self, plural: &str, requests: usize) -> Result<()> {
        let mut state = self.state.subscribe();
        let has_met = |state: &State| state.troubled.get(plural) >= Some(&requests);
        wait::once(&format!("requests for {plural}"), state.wait_for(has_met)).await??;
        Ok(())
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
        let (trouble, endings, silences) = {
            let state = self.state.borrow();
            (state.trouble, state.endings, state.silences)
        };
        let spares =
            |it: &_| !is_watch && matches!(it, Trouble::ExpiredWatches | Trouble::EmptyWatches);
        if let Some(trouble) = trouble.filter(|it| !spares(it)) {
            self.state.send_modify(|state| *state.troubled.entry(plural).or_default() += 1);
            return trouble.answer().await;
        }
        let (mut state, gate) = (self.state.subscribe(), self.clone());
        let ending = async move {
            drop(state.wait_for(|state| is_watch && state.endings > endings).await);
        };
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
        // With the end as one more item, so that silence hides that too.
        let frames = frames.take_until(ending).map(Some).chain(stream::iter([None]));
        let frames = frames.filter_map(move |frame| {
            let is_silenced = gate.state.borrow().silences > silences;
            async move { if is_silenced { pending().await } else { frame } }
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
