//! Reading and writing the CA's Secrets. No write here changes a key.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, PostParams};
use mizzen_collections::Text;
use mizzen_identity::{RootPem, RootPolicy};
use serde::Deserialize;

use super::{Error, form};
use crate::mirror::{self, Mirror};
use crate::mounts::Entries;
use crate::request::{resource, timely};

pub(super) const SELF_SIGNED: &str = "istio-ca-secret";
pub(super) const PLUGGED_IN: &str = "cacerts";
const TYPE: &str = "istio.io/ca-root";

pub(super) struct Secrets {
    api: Api<Secret>,
    namespace: Text,
}

impl Secrets {
    pub(super) fn new(client: kube::Client, namespace: Text) -> Self {
        Self { api: Api::namespaced(client, &namespace), namespace }
    }

    pub(super) async fn get(&self, name: &str) -> Result<Option<Entries>, Error> {
        let secret = timely(self.api.get_opt(name)).await.map_err(self.failed("read", name))?;
        Ok(secret.map(|secret| entries(secret.data)))
    }

    pub(super) fn mirror(&self, name: &str) -> Mirror<Entries> {
        let client = self.api.clone().into_client();
        let api = Api::namespaced_with(client, &self.namespace, &resource("", "Secret"));
        Mirror::start(api, mirror::named(name), |secret| {
            entries(Deserialize::deserialize(&secret.data["data"]).ok())
        })
    }

    pub(super) async fn create(&self, name: &str, root: RootPem) -> Result<Entries, Error> {
        let parts = form::of_new_root(root, name == PLUGGED_IN);
        let secret = Secret {
            metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
            type_: Some(TYPE.into()),
            data: Some(parts.into_iter().map(|(name, pem)| (name, ByteString(pem))).collect()),
            ..Secret::default()
        };
        let created = timely(self.api.create(&PostParams::default(), &secret)).await;
        let created = created.map_err(self.failed("create", name))?;
        tracing::info!(namespace = %self.namespace, secret = name, "created a self-signed root");
        Ok(entries(created.data))
    }

    /// Renews the root if it is due. Gives what the Secret holds afterwards.
    pub(super) async fn renew(&self, name: &str, policy: RootPolicy) -> Result<Entries, Error> {
        let mut secret = timely(self.api.get(name)).await.map_err(self.failed("read", name))?;
        let data = secret.data.get_or_insert_default();
        let [old, key] =
            [form::CERTIFICATE, form::KEY].map(|part| data.get(part).cloned().unwrap_or_default());
        let Some(renewed) = policy.renew(&old.0, &key.0).map_err(Error::Generate)? else {
            return Ok(entries(secret.data));
        };
        for part in [form::CERTIFICATE, form::ROOTS] {
            if let Some(stored) = data.get_mut(part).filter(|stored| **stored == old) {
                stored.0 = renewed.clone().into_bytes();
            }
        }
        let stored = timely(self.api.replace(name, &PostParams::default(), &secret)).await;
        let stored = stored.map_err(self.failed("update", name))?;
        tracing::info!(namespace = %self.namespace, secret = name, "renewed the root");
        Ok(entries(stored.data))
    }

    fn failed(
        &self,
        action: &'static str,
        name: &str,
    ) -> impl FnOnce(kube::Error) -> Error + use<> {
        let secret = format!("{}/{name}", self.namespace);
        move |error| Error::Api { action, secret, error: Box::new(error) }
    }
}

fn entries(data: Option<BTreeMap<String, ByteString>>) -> Entries {
    data.into_iter().flatten().map(|(name, content)| (name, content.0)).collect()
}
