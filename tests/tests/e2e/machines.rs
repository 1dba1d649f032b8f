//! Virtual machines: their WorkloadEntries follow their proxies' streams.

mod agent;
mod beside_istiod;
mod guards;
mod proxy;

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, Cluster, control_plane::Launch, http::metric, wait};
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER};
use serde_json::{Value, json};

use self::proxy::Machine;
use crate::support::{
    ads::Ads,
    objects::{service, yaml},
    shop_cluster,
    stored::{self, mizzen_with_least_rights},
};

const API_VERSION: &str = "networking.istio.io/v1";
const CONTROLLER: &str = "istio.io/workloadController";
const CONNECTED: &str = "istio.io/connectedAt";
const DISCONNECTED: &str = "istio.io/disconnectedAt";
const SECOND_REPLICA: u16 = 100;
const GRACE: &str = "PILOT_WORKLOAD_ENTRY_GRACE_PERIOD";

/// The Service `db` selects its machines.
const DB: &str = "{metadata: {labels: {app: db}, annotations: {team: data}},
    template: {serviceAccount: db, ports: {tcp: 9090}, labels: {app: other, tier: back}}}";

fn entry(name: &str) -> Value {
    stored::name(API_VERSION, "WorkloadEntry", "shop", name)
}

async fn put_group(cluster: &Cluster, name: &str, spec: &str) -> Result<Value> {
    let mut group = stored::name(API_VERSION, "WorkloadGroup", "shop", name);
    group["spec"] = yaml(spec)?;
    cluster.apply_object(group).await
}

/// An entry that is written by hand, and asks for health checks.
async fn put_checked_entry(cluster: &Cluster) -> Result<()> {
    let mut object = entry("checked");
    object["metadata"]["annotations"] = json!({"proxy.istio.io/health-checks-enabled": "true"});
    object["spec"] =
        yaml("{address: 10.1.0.9, serviceAccount: db, labels: {app: db}, ports: {tcp: 9090}}")?;
    object["status"] = json!({"conditions": [{"type": "Other", "status": "True"}]});
    cluster.apply_object(object).await.map(drop)
}

/// Waits until the entry names `replica`, and says that its proxy is there or has left.
async fn until_with(cluster: &Cluster, name: &str, replica: &str, stamp: &str) -> Result<Value> {
    let view = |entry: &Value| {
        let notes = &entry["metadata"]["annotations"];
        let stamps = [CONNECTED, DISCONNECTED].into_iter().filter(|it| notes[it].is_string());
        json!([notes[CONTROLLER], Vec::from_iter(stamps)])
    };
    stored::until(cluster, &entry(name), view, json!([replica, [stamp]])).await
}

fn health(entry: &Value) -> Value {
    let mut conditions = entry["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == "Healthy").cloned().unwrap_or_default()
}

async fn until_healthy_is(cluster: &Cluster, name: &str, status: Option<&str>) -> Result<Value> {
    stored::until(cluster, &entry(name), |it| health(it)["status"].clone(), json!(status)).await
}

async fn until_gone(cluster: &Cluster, name: &str) -> Result<()> {
    wait::until(&format!("{name} to go"), async || {
        ensure!(cluster.get(&entry(name)).await?.is_none(), "it is there");
        Ok(())
    })
    .await
}

/// Waits until the Service `db` has this one endpoint, or none.
async fn until_endpoint_is(client: &mut Ads, address: Option<&str>) -> Result<()> {
    let endpoints = address.map(|address| {
        let socket = json!({"socketAddress": {"address": address, "portValue": 9090}});
        json!([{"lbEndpoints": [{"endpoint": {"address": socket}}]}])
    });
    let pattern = json!({"endpoints": endpoints}).to_string();
    client.expect(ASSIGNMENT, "outbound|80||db.shop.svc.cluster.local", &pattern).await
}

/// What is the same whichever control plane registers a machine, and whenever.
fn lasting_part(entry: &Value) -> Value {
    let metadata = &entry["metadata"];
    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|name, _| ![CONTROLLER, CONNECTED].contains(&name.as_str()));
    json!({
        "labels": metadata["labels"],
        "annotations": annotations,
        "owners": metadata["ownerReferences"],
        "spec": entry["spec"],
    })
}

fn replica(launch: &Launch, name: &str, grace: &str) -> Launch {
    launch.clone().env("POD_NAME", name).env(GRACE, grace)
}

#[test]
fn an_entry_follows_its_proxy_and_only_its_own() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        cluster.apply_object(service("db", "10.96.0.20")?).await?;
        put_checked_entry(&cluster).await?;
        let launch = mizzen_with_least_rights(bed, &cluster).await?;
        let launch = launch.env("MIZZEN_MAX_REGISTERED_WORKLOADS", guards::LIMIT.to_string());
        let first = replica(&launch, "a", "1h").start(bed).await?;
        let second =
            replica(&launch, "b", "1h").with_port_offset(SECOND_REPLICA).start(bed).await?;
        let db = Machine::of_account(&cluster, "db").await?;

        let with_second = registers_reports_and_moves(&cluster, &db).await?;
        let with_first = guards::hold(&cluster, &first, &db).await?;
        let metrics = second.metrics().await?;
        assert_eq!(metric(&metrics, "auto_registration_errors_total", &[]), 0.0);

        drop((first, second));
        drop((with_first, with_second));
        is_cleaned_up(bed, &cluster, &launch, &db).await?;

        let off = launch.env("PILOT_ENABLE_WORKLOAD_ENTRY_AUTOREGISTRATION", "false");
        let _off = off.env("PILOT_ENABLE_WORKLOAD_ENTRY_HEALTHCHECKS", "false").start(bed).await?;
        let _served = db.claiming("127.0.0.1", "{AUTO_REGISTER_GROUP: absent}")?.connect().await?;
        until_endpoint_is(&mut Ads::sidecar("web", "10.0.0.9").await?, Some("10.1.0.9")).await
    })
}

/// Gives the stream that it ends with, to the second replica.
async fn registers_reports_and_moves(cluster: &Cluster, db: &Machine) -> Result<Ads> {
    const NAME: &str = "db-10.1.0.1";
    let group = put_group(cluster, "db", DB).await?;
    let mut client = Ads::sidecar("web", "10.0.0.9").await?;
    let claims = "{AUTO_REGISTER_GROUP: db, LABELS: {version: v1, istio-locality: eu/a},
        PROXY_CONFIG: {readinessProbe: {tcpSocket: {port: 9090}}}}";
    let machine = db.claiming("10.1.0.1", claims)?.in_zone("eu", "a");
    let mut stream = machine.connect().await?;

    let made = until_with(cluster, NAME, "a", CONNECTED).await?;
    let labels = json!({"app": "db", "tier": "back", "version": "v1"});
    let expected = json!({
        "labels": labels,
        "annotations": {
            "istio.io/autoRegistrationGroup": "db",
            "proxy.istio.io/health-checks-enabled": "true",
            "team": "data",
        },
        "owners": [{
            "apiVersion": API_VERSION,
            "kind": "WorkloadGroup",
            "name": "db",
            "uid": group["metadata"]["uid"],
            "controller": true,
        }],
        "spec": {
            "address": "10.1.0.1",
            "labels": labels,
            "locality": "eu/a",
            "ports": {"tcp": 9090},
            "serviceAccount": "db",
        },
    });
    assert_eq!(lasting_part(&made), expected);

    stream.report_health(None)?;
    until_endpoint_is(&mut client, Some("10.1.0.1")).await?;
    // Only the entry gives it the label that the Service selects, and this port.
    stream.expect(CLUSTER, "inbound|9090||", "{name: 'inbound|9090||'}").await?;
    stream.report_health(Some("connection refused"))?;
    until_endpoint_is(&mut client, None).await?;
    let failing = until_healthy_is(cluster, NAME, Some("False")).await?;
    assert_eq!(health(&failing)["message"], "connection refused");

    // The new replica hears of it first, and what the old one hears after that does not count.
    let mut moved = machine.with_port_offset(SECOND_REPLICA).connect().await?;
    until_with(cluster, NAME, "b", CONNECTED).await?;
    stream.report_health(Some("stale"))?;
    moved.report_health(None)?;
    until_endpoint_is(&mut client, Some("10.1.0.1")).await?;
    drop(stream);

    // Now the old one hears first.
    drop(moved);
    until_with(cluster, NAME, "b", DISCONNECTED).await?;
    let back = machine.connect().await?;
    until_with(cluster, NAME, "a", CONNECTED).await?;
    let last = machine.with_port_offset(SECOND_REPLICA).connect().await?;
    drop(back);
    let kept = until_with(cluster, NAME, "b", CONNECTED).await?;
    assert_eq!(kept["metadata"]["uid"], made["metadata"]["uid"]);
    assert_eq!(health(&kept)["status"], "True");
    Ok(last)
}

/// Replica `a` was killed with the proxy of `db-10.1.0.2`, and `b` with that of `db-10.1.0.1`.
async fn is_cleaned_up(bed: &Bed, cluster: &Cluster, launch: &Launch, db: &Machine) -> Result<()> {
    until_with(cluster, "db-10.1.0.2", "a", CONNECTED).await?;
    let restarted = replica(launch, "a", "100ms").start(bed).await?;
    until_gone(cluster, "db-10.1.0.2").await?;
    until_with(cluster, "db-10.1.0.1", "b", CONNECTED).await?;

    let registered = db.claiming("10.1.0.3", "{AUTO_REGISTER_GROUP: db}")?.connect().await?;
    let mut checked = db.claiming("10.1.0.9", "{WORKLOAD_ENTRY: checked}")?.connect().await?;
    checked.report_health(None)?;
    until_with(cluster, "db-10.1.0.3", "a", CONNECTED).await?;
    until_healthy_is(cluster, "checked", Some("True")).await?;
    drop((registered, checked));
    until_gone(cluster, "db-10.1.0.3").await?;
    let left = until_healthy_is(cluster, "checked", None).await?;
    assert_eq!(left["status"]["conditions"], json!([{"type": "Other", "status": "True"}]));

    // A replica that stops sends its proxies away, which is not their leaving.
    let _sent_away = db.claiming("10.1.0.4", "{AUTO_REGISTER_GROUP: db}")?.connect().await?;
    until_with(cluster, "db-10.1.0.4", "a", CONNECTED).await?;
    restarted.terminate().await?;
    until_with(cluster, "db-10.1.0.4", "a", CONNECTED).await?;

    let other = replica(launch, "c", "100ms").args(["--keepaliveMaxServerConnectionAge=1s"]);
    let _other = other.start(bed).await?;
    until_gone(cluster, "db-10.1.0.1").await?;
    until_gone(cluster, "db-10.1.0.4").await
}
