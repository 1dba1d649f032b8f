//! The ConfigMap from which proxies mount the root.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use backon::Retryable;
use futures::{StreamExt, future};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Api, ObjectMeta, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use mizzen_collections::Text;
use mizzen_identity::Root;

use crate::request::{BACKOFF, describe, timely};

/// The name that Istio's charts mount by default.
pub const ROOT_CONFIG_MAP: &str = "istio-ca-root-cert";
const KEY: &str = "root-cert.pem";
const LABEL: &str = "istio.io/config";
/// Keeps a disagreement with another writer from flooding the API server.
const PAUSE: Duration = Duration::from_secs(1);

/// Keeps `root` in the ConfigMap `name` of each namespace, until the future is dropped.
pub async fn publish_root(
    client: kube::Client,
    root: &Root,
    name: &str,
    namespaces: impl IntoIterator<Item = Text>,
) {
    let namespaces: BTreeSet<Text> = namespaces.into_iter().collect();
    let keepers = namespaces.into_iter().map(|namespace| {
        let api = Api::namespaced(client.clone(), &namespace);
        Keeper { api, namespace, name, root }.run()
    });
    future::join_all(keepers).await;
}

struct Keeper<'a> {
    api: Api<ConfigMap>,
    namespace: Text,
    name: &'a str,
    root: &'a Root,
}

impl Keeper<'_> {
    async fn run(self) {
        let only_ours = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let events = watcher(self.api.clone(), only_ours).default_backoff();
        // Events only say when to look, so any number of them need one look. So does a failed
        // watch, which makes this fall back to polling.
        let mut wake_ups = pin!(events.ready_chunks(64));
        while let Some(events) = wake_ups.next().await {
            if let Some(error) = events.into_iter().find_map(Result::err) {
                tracing::warn!(namespace = %self.namespace, %error, "cannot watch {}", self.name);
            }
            self.mend_until_done().await;
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Every failure is retried: the namespace or our rights in it may be yet to come.
    async fn mend_until_done(&self) {
        let mut reported = String::new();
        let report = |error: &kube::Error, _| {
            let error = describe(error);
            if reported != error {
                tracing::warn!(namespace = %self.namespace, %error, "cannot write {} yet", self.name);
                reported = error;
            }
        };
        // The backoff has no end, so the result is never an error.
        let _ = (|| timely(self.mend())).retry(BACKOFF).notify(report).await;
    }

    async fn mend(&self) -> kube::Result<()> {
        let current = self.api.get_opt(self.name).await?;
        let wanted = with_root(current.clone(), self.name, self.root);
        match current {
            Some(current) if current == wanted => return Ok(()),
            // It carries the version that we read, so a concurrent edit is not lost.
            Some(_) => self.api.replace(self.name, &PostParams::default(), &wanted).await?,
            None => self.api.create(&PostParams::default(), &wanted).await?,
        };
        tracing::info!(namespace = %self.namespace, "wrote the root to ConfigMap {}", self.name);
        Ok(())
    }
}

/// A bundle that trusts our root is left alone, since the rest of it may be a migration under way.
fn with_root(current: Option<ConfigMap>, name: &str, root: &Root) -> ConfigMap {
    let mut map = current.unwrap_or_else(|| ConfigMap {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        ..ConfigMap::default()
    });
    map.labels_mut().insert(LABEL.into(), "true".into());
    let bundle = map.data.get_or_insert_default().entry(KEY.into()).or_default();
    if !root.is_in(bundle.as_bytes()) {
        root.bundle().clone_into(bundle);
    }
    map
}

#[cfg(test)]
mod tests {
    use mizzen_identity::RootPem;

    use super::*;

    #[test]
    fn only_what_is_wrong_is_changed() {
        let [ours, theirs] = ["ours", "theirs"].map(|name| RootPem::generate(name).unwrap());
        let root = Root::from_pem(ours.certificate.as_bytes(), ours.key.as_bytes()).unwrap();
        let mended = |map: &ConfigMap| with_root(Some(map.clone()), ROOT_CONFIG_MAP, &root);

        let fresh = with_root(None, ROOT_CONFIG_MAP, &root);
        assert_eq!(fresh.name_any(), "istio-ca-root-cert");
        assert_eq!(fresh.labels()["istio.io/config"], "true");
        assert_eq!(fresh.data.as_ref().unwrap()["root-cert.pem"], ours.certificate);

        let holding = |bundle: &str| {
            let data = [(KEY.into(), bundle.into()), ("note".into(), "kept".into())];
            ConfigMap { data: Some(data.into()), ..fresh.clone() }
        };
        let both = holding(&(theirs.certificate.clone() + &ours.certificate));
        assert_eq!(mended(&both), both);
        let unlabelled = ObjectMeta { labels: None, ..both.metadata.clone() };
        assert_eq!(mended(&ConfigMap { metadata: unlabelled, ..both.clone() }), both);
        for wrong in [&theirs.certificate, "", "not PEM"] {
            assert_eq!(mended(&holding(wrong)), holding(&ours.certificate));
        }
    }
}
