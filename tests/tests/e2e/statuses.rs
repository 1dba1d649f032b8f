//! Status conditions, and the addresses of ServiceEntries.

use anyhow::Result;
use mizzen_testbed::{Bed, Cluster, Crds, parse_yaml};
use serde_json::{Value, json};

use crate::support::{
    mizzen,
    objects::{authorization_policy, service_entry},
    shop_cluster,
    stored::{self, mizzen_with_least_rights},
};

fn listed(object: &Value, list: &str, describe: impl Fn(&Value) -> String) -> Vec<String> {
    object["status"][list].as_array().into_iter().flatten().map(describe).collect()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.as_i64().unwrap_or(0).to_string(), str::to_owned)
}

/// Each as its type, status, reason and generation, ordered by type.
pub(crate) async fn until_conditions(
    cluster: &Cluster,
    object: &Value,
    expected: &[&str],
) -> Result<Value> {
    let view = |stored: &Value| {
        let fields = ["type", "status", "reason", "observedGeneration"];
        let mut all =
            listed(stored, "conditions", |it| fields.map(|name| plain(&it[name])).join(" "));
        all.sort();
        json!(all)
    };
    stored::until(cluster, object, view, json!(expected)).await
}

/// Each as `HOST=ADDRESS`.
pub(crate) async fn until_addresses(
    cluster: &Cluster,
    entry: &Value,
    expected: &[&str],
) -> Result<Value> {
    let describe = |it: &Value| format!("{}={}", plain(&it["host"]), plain(&it["value"]));
    stored::until(cluster, entry, |it| json!(listed(it, "addresses", describe)), json!(expected))
        .await
}

#[test]
fn conditions_are_istiods_and_are_written_only_when_they_change() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::best()).await?;
        cluster.create_namespace("shop").await?;
        let mut cases = Vec::new();
        for mut object in parse_yaml(include_str!("statuses/cases.yaml"))? {
            let expected = object.as_object_mut().and_then(|fields| fields.remove("expect"));
            let object = cluster.apply_object(object).await?;
            cases.extend(expected.map(|expected| (object, expected)));
        }
        let launch = mizzen(&cluster)?.env("PILOT_ENABLE_IP_AUTOALLOCATE", "false");
        let plane = launch.start(bed).await?;
        let mut settled = Vec::new();
        for (object, expected) in &cases {
            let expected: Vec<&str> = serde::Deserialize::deserialize(expected)?;
            settled.push(until_conditions(&cluster, object, &expected).await?);
        }

        // A new leader writes in order, and this policy comes last.
        plane.terminate().await?;
        let last = cluster.apply_object(authorization_policy("shop", "zz", "rules: [{}]")?).await?;
        let _plane = launch.start(bed).await?;
        let first = until_conditions(&cluster, &last, &["ZtunnelAccepted True Accepted 1"]).await?;
        for object in &settled {
            assert_eq!(cluster.get(object).await?.as_ref(), Some(object));
        }

        cluster.patch(&last, "spec: {action: DENY}").await?;
        let second =
            until_conditions(&cluster, &last, &["ZtunnelAccepted True Accepted 2"]).await?;
        let service = stored::name("v1", "Service", "shop", "bound");
        cluster.patch(&service, "metadata: {labels: {istio.io/use-waypoint: null}}").await?;
        until_conditions(&cluster, &service, &[]).await?;
        let since =
            |policy: &Value| policy["status"]["conditions"][0]["lastTransitionTime"].clone();
        assert_eq!(since(&first), since(&second));
        Ok(())
    })
}

#[test]
fn what_others_stored_in_a_status_is_kept() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let mut old = service_entry("old", "{hosts: [old.example], resolution: DNS}")?;
        old["status"] = json!({"addresses": [{"host": "old.example", "value": "240.240.0.7"}]});
        let old = cluster.apply_object(old).await?;
        let mut machine =
            stored::name("networking.istio.io/v1", "WorkloadEntry", "shop", "machine");
        machine["metadata"]["labels"] = json!({"istio.io/use-waypoint": "absent"});
        machine["spec"] = json!({"address": "10.1.0.1"});
        machine["status"] =
            json!({"conditions": [{"type": "Healthy", "status": "True", "reason": "Up"}]});
        let machine = cluster.apply_object(machine).await?;
        // As after a restore from a backup, this condition is not on record as the control plane's.
        let mut restored = stored::name("v1", "Service", "shop", "restored");
        restored["spec"] = json!({"ports": [{"port": 80}]});
        let conditions = ["istio.io/WaypointBound", "example.com/Other"].map(|name| {
            let time = "2025-01-01T00:00:00Z";
            json!({"type": name, "status": "True", "reason": "Old", "message": "", "lastTransitionTime": time})
        });
        restored["status"] = json!({"conditions": conditions});
        let restored = cluster.apply_object(restored).await?;
        let plane = mizzen_with_least_rights(bed, &cluster).await?.start(bed).await?;

        let unbound = "istio.io/WaypointBound False WaypointIsNotReady 0";
        until_conditions(&cluster, &machine, &["Healthy True Up 0", unbound]).await?;
        until_conditions(&cluster, &restored, &["example.com/Other True Old 0"]).await?;

        // One leader serves every revision.
        let mut canary = service_entry("canary", "{hosts: [canary.example], resolution: DNS}")?;
        canary["metadata"]["labels"] = json!({"istio.io/rev": "canary"});
        let canary = cluster.apply_object(canary).await?;
        let allocated = ["canary.example=240.240.0.8", "canary.example=2001:2::1"];
        until_addresses(&cluster, &canary, &allocated).await?;
        assert_eq!(cluster.get(&old).await?.as_ref(), Some(&old));

        let edit = "{metadata: {labels: {istio.io/use-waypoint: absent}}, spec: {hosts: [old.example, b.example]}}";
        cluster.patch(&old, edit).await?;
        until_conditions(&cluster, &old, &[unbound]).await?;
        let both = ["old.example=240.240.0.7", "b.example=240.240.0.9", "b.example=2001:2::2"];
        until_addresses(&cluster, &old, &both).await?;
        assert!(!plane.process.log()?.contains("forbidden"));
        Ok(())
    })
}
