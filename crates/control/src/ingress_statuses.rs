//! Writing into each Ingress the addresses of the gateway that serves it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use kube::Client;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use mizzen_api::kubernetes::IngressStatus;
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

use crate::pace::Pace;
use crate::request::resource_of;

/// Ingresses whose stored addresses are wrong, each with those that it should have.
pub type Outdated = BTreeMap<ObjectKey, Arc<[Text]>>;

pub async fn keep(client: Client, outdated: watch::Receiver<Outdated>) {
    let mend = |key, wanted: Arc<[_]>| {
        let client = client.clone();
        async move { write(client, &key, &wanted).await }
    };
    Pace::new("the status of Ingress").keep_mending(outdated, mend).await
}

async fn write(client: Client, key: &ObjectKey, wanted: &[Text]) -> kube::Result<()> {
    let resource = resource_of(Kind::Ingress);
    let api = Api::<DynamicObject>::namespaced_with(client, &key.namespace, &resource);
    let Some(stored) = api.get_opt(&key.name).await? else { return Ok(()) };
    if IngressStatus::deserialize(&stored.data["status"]).is_ok_and(|it| it.addresses().eq(wanted))
    {
        return Ok(());
    }
    let entry = |address: &Text| match address.parse::<IpAddr>() {
        Ok(_) => json!({"ip": address}),
        Err(_) => json!({"hostname": address}),
    };
    let patch = json!({
        "metadata": {"resourceVersion": stored.metadata.resource_version},
        "status": {"loadBalancer": {"ingress": Vec::from_iter(wanted.iter().map(entry))}},
    });
    api.patch_status(&key.name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}
