//! Giving addresses to the hosts of ServiceEntries that have none.
//!
//! All revisions share one lock and one range, so this watches every entry itself. The mesh model
//! has only those of our revision.

mod ledger;

use ipnet::IpNet;
use kube::Client;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use kube::runtime::watcher;
use mizzen_api::{Kind, ObjectKey};
use serde_json::json;

use self::ledger::{Entry, Ledger};
use crate::Namespaces;
use crate::mirror::Mirror;
use crate::pace::Pace;
use crate::request::{resource_of, timely};

/// Each host gets one address from each of `ranges`.
pub async fn allocate(client: Client, ranges: [IpNet; 2], mut namespaces: Namespaces) {
    let api = Api::all_with(client.clone(), &resource_of(Kind::ServiceEntry));
    let mut entries = Mirror::start(api, watcher::Config::default(), |it| Entry::of(&it));
    let (mut ledger, mut pace) = (Ledger::new(ranges), Pace::new("the addresses of ServiceEntry"));
    loop {
        let wrong = entries.read(|entries| ledger.survey(entries, &namespaces.borrow_and_update()));
        for key in pace.due(wrong.unwrap_or_default()) {
            let outcome = timely(write(client.clone(), &key, &mut ledger)).await;
            pace.note(key, outcome);
        }
        tokio::select! {
            () = entries.changed() => {}
            Ok(()) = namespaces.changed() => {}
            () = pace.next() => {}
        }
    }
}

async fn write(client: Client, key: &ObjectKey, ledger: &mut Ledger) -> kube::Result<()> {
    let kind = resource_of(Kind::ServiceEntry);
    let api = Api::<DynamicObject>::namespaced_with(client, &key.namespace, &kind);
    let Some(stored) = api.get_opt(&key.name).await? else { return Ok(()) };
    let mark = ledger.mark();
    let Some(addresses) = ledger.revise(key, &Entry::of(&stored)) else { return Ok(()) };
    let addresses = addresses.iter().map(|(host, value)| json!({"host": host, "value": value}));
    let patch = json!({
        "metadata": {"resourceVersion": stored.metadata.resource_version},
        "status": {"addresses": Vec::from_iter(addresses)},
    });
    let outcome = api.patch_status(&key.name, &PatchParams::default(), &Patch::Merge(patch)).await;
    // After any other failure the write may have happened all the same.
    if matches!(&outcome, Err(kube::Error::Api(refusal)) if refusal.code < 500) {
        ledger.rewind(mark);
    }
    outcome.map(drop)
}
