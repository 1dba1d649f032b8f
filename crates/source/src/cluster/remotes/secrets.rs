//! The remote secrets: which clusters they name, and with what kubeconfigs.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::ByteString;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ListMeta, Request};
use kube::{Client, Error, Result};
use mizzen_api::{Age, Diagnostic, Metadata};
use mizzen_collections::{Text, text};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::kubeconfig::Vetted;
use crate::cluster::kind_watch::{FORBIDDEN, GONE};
use crate::cluster::patience::{Backoff, LONGEST_OPENING, LONGEST_SILENCE, watch_seconds, within};
use crate::cluster::status_of;

/// A Secret in the control plane's namespace is a remote secret if this is `true`.
pub const LABEL: &str = "istio/multiCluster";
/// An installation may lack the right on purpose, and should not fill the audit log.
const PAUSE_WHEN_FORBIDDEN: Duration = Duration::from_secs(60);

/// One key of one secret.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) cluster: Text,
    /// As `namespace/name`.
    pub(super) secret: Text,
    pub(super) age: Age,
    pub(super) kubeconfig: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Secret {
    metadata: Metadata,
    data: Option<BTreeMap<String, ByteString>>,
    /// Only a manifest has it.
    string_data: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct List {
    metadata: ListMeta,
    items: Option<Vec<Secret>>,
}

impl Secret {
    fn offers(self) -> impl Iterator<Item = Offer> {
        let Self { metadata, data, string_data } = self;
        let encoded = data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        let plain = string_data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        BTreeMap::from_iter(encoded.chain(plain)).into_iter().map(move |(key, kubeconfig)| Offer {
            cluster: key.as_str().into(),
            secret: text!("{}/{}", metadata.namespace, metadata.name),
            age: metadata.age(),
            kubeconfig,
        })
    }
}

impl Offer {
    pub(super) fn subject(&self) -> Text {
        text!("Secret {}", self.secret)
    }

    pub(super) fn field(&self) -> String {
        format!("data.{}", self.cluster)
    }

    pub(super) fn refusal(&self, reason: &str) -> Diagnostic {
        Diagnostic::error(self.subject(), self.field(), reason)
    }
}

/// What is wrong with the kubeconfigs of a remote secret, other than that of the `local` cluster.
pub fn refusals(secret: &Value, local: &str) -> Vec<Diagnostic> {
    let offers = Secret::deserialize(secret).into_iter().flat_map(Secret::offers);
    let remote = offers.filter(|offer| offer.cluster != local);
    remote.filter_map(|it| Some(it.refusal(Vetted::of(&it.kubeconfig).err()?))).collect()
}

/// Sends all the offers whenever any changes, or why they cannot be listed.
pub(super) async fn watch(
    client: Client,
    namespace: Text,
    lists: mpsc::UnboundedSender<Result<Vec<Offer>>>,
) {
    let request = Request::new(format!("/api/v1/namespaces/{namespace}/secrets"));
    let (secrets, mut backoff) = (Secrets { client, request }, Backoff::new());
    loop {
        let outcome = match secrets.list().await {
            Ok((offers, version)) => {
                drop(lists.send(Ok(offers)));
                secrets.until_changed(version, &mut backoff).await
            }
            Err(error) => Err(error),
        };
        let Err(error) = outcome else { continue };
        let status = status_of(&error);
        if status != GONE {
            drop(lists.send(Err(error)));
        }
        if status == FORBIDDEN {
            sleep(PAUSE_WHEN_FORBIDDEN).await;
        }
        backoff.wait().await;
    }
}

struct Secrets {
    client: Client,
    request: Request,
}

impl Secrets {
    async fn list(&self) -> Result<(Vec<Offer>, String)> {
        let request = self.request.list(&ListParams::default().labels(&format!("{LABEL}=true")));
        // The client's typed calls log a body that they cannot parse, and serde quotes parts of one.
        let listing = self.client.request_text(request.map_err(Error::BuildRequest)?);
        let List { metadata, items } =
            serde_json::from_str(&within(LONGEST_SILENCE, listing).await?)
                .map_err(|_| Error::Service("the answer is not a list of Secrets".into()))?;
        let offers = items.into_iter().flatten().flat_map(Secret::offers).collect();
        Ok((offers, metadata.resource_version.unwrap_or_default()))
    }

    /// They are few, so any change is followed by a list.
    async fn until_changed(&self, mut version: String, backoff: &mut Backoff) -> Result<()> {
        loop {
            let (params, began) = (WatchParams::default().timeout(watch_seconds()), Instant::now());
            let request = self.request.watch(&params.labels(&format!("{LABEL}=true")), &version);
            let opening = self.client.request_events(request.map_err(Error::BuildRequest)?);
            let mut events = within(LONGEST_OPENING, opening).await?.boxed();
            while let Some(event) =
                within(LONGEST_SILENCE, async { events.next().await.transpose() }).await?
            {
                match event {
                    WatchEvent::<Box<RawValue>>::Bookmark(it) => {
                        version = it.metadata.resource_version
                    }
                    WatchEvent::Error(status) => return Err(Error::Api(status)),
                    _ => return Ok(()),
                }
            }
            backoff.after_watch(began).await?;
        }
    }
}
