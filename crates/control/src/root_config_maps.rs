//! The ConfigMaps from which proxies mount the roots and the revocation list.

use std::sync::Arc;

use kube::api::{Api, DynamicObject, PostParams};
use kube::{Client, ResourceExt};
use mizzen_api::ObjectKey;
use mizzen_collections::Text;
use mizzen_identity::Trust;
use serde_json::json;
use tokio::sync::watch;

use crate::Namespaces;
use crate::mirror::{self, Mirror};
use crate::pace::Pace;
use crate::request::{resource, timely};

const LABEL: &str = "istio.io/config";
/// No proxy is injected there. kube-system is not among them, since ztunnel may run in it.
const SKIPPED: [&str; 3] = ["kube-public", "kube-node-lease", "local-path-storage"];

/// One entry of a ConfigMap that every namespace has.
#[derive(Clone)]
pub struct Publication {
    name: Text,
    entry: &'static str,
    content: fn(&Trust) -> Text,
}

impl Publication {
    /// With no name, the one that Istio's charts mount.
    pub fn roots(name: Option<&str>) -> Self {
        let name = name.unwrap_or("istio-ca-root-cert").into();
        Self { name, entry: "root-cert.pem", content: |trust| trust.bundle().into() }
    }

    pub fn revocations(name: Option<&str>) -> Self {
        let name = name.unwrap_or("istio-ca-crl").into();
        Self { name, entry: "ca-crl.pem", content: |trust| trust.crl().into() }
    }

    pub async fn keep(
        self,
        client: Client,
        mut trust: watch::Receiver<Arc<Trust>>,
        mut namespaces: Namespaces,
    ) {
        let (api, entry) = (Api::all_with(client.clone(), &resource("", "ConfigMap")), self.entry);
        // Equal texts share their memory, so a namespace costs a few words.
        let mut stored = Mirror::start(api, mirror::named(&self.name), move |map| {
            map.data["data"][entry].as_str().map(Text::from)
        });
        let mut pace = Pace::new("ConfigMap");
        loop {
            let content = Some((self.content)(&trust.borrow_and_update()));
            let wrong = stored.read(|stored| {
                let namespaces = namespaces.borrow_and_update();
                let served = namespaces.iter().filter(|name| !SKIPPED.contains(&name.as_str()));
                let keys = served.map(|name| mirror::key(name.clone(), self.name.clone()));
                Vec::from_iter(keys.filter(|key| stored.get(key) != Some(&content)))
            });
            for key in pace.due(wrong.unwrap_or_default()) {
                let outcome = timely(self.write(client.clone(), &key, content.as_deref())).await;
                pace.note(key, outcome);
            }
            tokio::select! {
                () = stored.changed() => {}
                Ok(()) = trust.changed() => {}
                Ok(()) = namespaces.changed() => {}
                () = pace.next() => {}
            }
        }
    }

    async fn write(
        &self,
        client: Client,
        key: &ObjectKey,
        content: Option<&str>,
    ) -> kube::Result<()> {
        let kind = resource("", "ConfigMap");
        let api = Api::<DynamicObject>::namespaced_with(client, &key.namespace, &kind);
        let stored = api.get_opt(&self.name).await?;
        let exists = stored.is_some();
        let mut map = stored.unwrap_or_else(|| DynamicObject::new(&self.name, &kind));
        if map.data["data"][self.entry].as_str() == content {
            return Ok(());
        }
        map.labels_mut().insert(LABEL.into(), "true".into());
        map.data["data"][self.entry] = json!(content);
        if exists {
            api.replace(&self.name, &PostParams::default(), &map).await?;
        } else {
            api.create(&PostParams::default(), &map).await?;
        }
        tracing::debug!("wrote ConfigMap {key}");
        Ok(())
    }
}
