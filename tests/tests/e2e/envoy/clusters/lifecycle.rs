//! Remote secrets are rotated, spoiled and deleted, and their clusters become unreachable.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use mizzen_meshgen::node_of;
use mizzen_testbed::{
    Program, SYSTEM_NAMESPACE, control_plane::MONITORING_PORT, http, locate, wait,
};
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tonic::Code;

use super::{
    Clusters, EAST,
    link::{Link, leading_to},
    standing, until_state,
};
use crate::support::{
    ads::Ads,
    ca::{self, HOUR},
    dial::{Dial, refusal},
    follower::Follower,
    objects::{service, sidecar_pod},
};

const SERVER: &str = "outbound|80||server.shop.svc.cluster.local";
const EASTERN_ONLY: &str = "outbound|80||tea.shop.svc.cluster.local";
const API_AUDIENCE: &str = "https://kubernetes.default.svc.cluster.local";

/// The rights that a remote secret cannot do without.
const READER: &str = "apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
- {apiGroups: [''], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: istio-system}]";

pub(super) async fn check(clusters: &mut Clusters<'_>) -> Result<()> {
    clusters.east.apply_object(service("tea", "10.97.0.11")?).await?;
    let token =
        clusters.east.token_for_audience(API_AUDIENCE, SYSTEM_NAMESPACE, "reader", None).await?;
    let secret = clusters.link.divert(clusters.east.remote_secret_with(EAST, &token)?)?;
    rotation_pushes_nothing(clusters, &secret).await?;
    bad_secrets_change_nothing(clusters, &secret).await?;
    commands_read_the_east(clusters)?;
    an_outage_loses_nothing(clusters).await?;
    ensure!(!clusters.mesh.plane.process.log()?.contains(&token), "a credential is logged");
    start_up_waits_until_its_timeout(clusters).await?;
    deletion_removes_only_its_objects(clusters, &secret).await
}

async fn rotation_pushes_nothing(clusters: &Clusters<'_>, secret: &Value) -> Result<()> {
    let node = node_of(&sidecar_pod("watcher", "v1", [10, 0, 9, 2].into()).1);
    let follower = Follower::start(&node, 0).await?;
    let until_pushed = async |name: &str| {
        let wanted = (ASSIGNMENT.to_owned(), name.to_owned());
        let has_come = async || Ok(ensure!(follower.state().pushed.contains(&wanted)));
        wait::until(name, has_come).await
    };
    until_pushed(EASTERN_ONLY).await?;
    let status = mizzen_status()?;
    wait::until("every proxy to be in sync", async || status.stdout()).await?;
    let pushes = async || {
        anyhow::Ok(http::metric(&clusters.mesh.plane.metrics().await?, "pilot_xds_pushes", &[]))
    };
    let before = pushes().await?;
    follower.state().pushed.clear();

    // The new token has no rights at first, and the old one stays in use.
    let plane = &clusters.mesh.plane.process;
    clusters.local().apply_object(secret.clone()).await?;
    plane.logged(&["secret-east", "forbidden", "the last good version stays in force"]).await?;
    assert_eq!(standing(EAST).await?["syncStatus"], "synced");
    clusters.east.apply(READER).await?;
    plane.logged(&["cluster east has a new kubeconfig"]).await?;
    until_state(EAST, "synced").await?;
    // This waits for all that has been committed to be sent and accepted.
    status.stdout()?;
    assert_eq!(pushes().await?, before);

    // The new token's watches work, and their first news is all that was sent.
    clusters.run_server(1, false).await?;
    until_pushed(SERVER).await?;
    assert_eq!(follower.state().pushed, BTreeSet::from([(ASSIGNMENT.into(), SERVER.into())]));
    clusters.run_server(1, true).await
}

async fn bad_secrets_change_nothing(clusters: &Clusters<'_>, good: &Value) -> Result<()> {
    let (local, east, plane) = (clusters.local(), &clusters.east, &clusters.mesh.plane.process);
    let marker = clusters.mesh.bed.path("was-run");
    let exec = json!({"exec": {"command": "/usr/bin/touch", "args": [marker]}});
    let mut twin = east.remote_secret_with(EAST, "worthless")?;
    twin["metadata"]["name"] = json!("later-twin");
    let own = east.remote_secret("Kubernetes").await?;
    let added = [own, twin, east.remote_secret_as("north", exec.clone())?];
    for secret in &added {
        local.apply_object(secret.clone()).await?;
    }
    until_state("north", "refused").await?;
    plane.logged(&["later-twin", "names this cluster too"]).await?;
    assert_eq!(standing("Kubernetes").await?["secretName"], "");
    assert_eq!(standing(EAST).await?["secretName"], "istio-system/istio-remote-secret-east");
    for secret in &added {
        local.delete(secret).await?;
    }

    local.apply_object(east.remote_secret_as(EAST, exec)?).await?;
    plane.logged(&["secret-east", "exec is refused"]).await?;
    clusters.mesh.until_answered_by("/", &[], &["v1", "v2"]).await?;
    assert_eq!(standing(EAST).await?["syncStatus"], "synced");
    ensure!(!marker.exists(), "a kubeconfig's program was run");
    local.apply_object(good.clone()).await.map(drop)
}

fn commands_read_the_east(clusters: &Clusters<'_>) -> Result<()> {
    let render = Program::new(locate::mizzen()?)
        .args(["render", "--proxy", "shop/alice-v1", "-o", "json"])
        .flag("--kubeconfig", clusters.local().kubeconfig());
    let dump: Value = serde_json::from_slice(&render.output()?.stdout)?;
    ensure!(dump[ASSIGNMENT].to_string().contains(&eastern_address(clusters)), "{dump}");
    Ok(())
}

async fn an_outage_loses_nothing(clusters: &mut Clusters<'_>) -> Result<()> {
    clusters.link.cut().await;
    until_state(EAST, "stale").await?;
    let metrics = clusters.mesh.plane.metrics().await?;
    ensure!(metrics.contains("mizzen_remote_cluster_up{cluster_id=\"east\"} 0"), "{metrics}");
    let status = mizzen_status()?.output()?;
    ensure!(status.status.code() == Some(1) && String::from_utf8(status.stdout)?.contains("stale"));

    // The east's pod goes unseen, while the local cluster is still followed.
    clusters.run_server(1, false).await?;
    clusters.run_server(0, false).await?;
    clusters.mesh.until_answered_by("/", &[], &["v2"]).await?;
    clusters.run_server(0, true).await?;
    clusters.link = Link::open().await?;
    clusters.mesh.until_answered_by("/", &[], &["v1"]).await?;
    clusters.run_server(1, true).await?;
    until_state(EAST, "synced").await
}

async fn start_up_waits_until_its_timeout(clusters: &mut Clusters<'_>) -> Result<()> {
    // It takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let dark = clusters.east.remote_secret("dark").await?;
    let dark = leading_to(dark, &silent.local_addr()?.to_string())?;
    clusters.local().apply_object(dark.clone()).await?;
    clusters.mesh.plane.process.kill();
    let impatient = clusters.launch.clone().env("PILOT_REMOTE_CLUSTER_TIMEOUT", "1s");
    clusters.mesh.plane = impatient.start(clusters.mesh.bed).await?;
    assert_eq!(standing("dark").await?["syncStatus"], "timeout");

    // With no limit it is not ready until that cluster has gone, and its first answer has the east.
    clusters.mesh.plane.process.kill();
    let patient = clusters.launch.clone().env("PILOT_REMOTE_CLUSTER_TIMEOUT", "0");
    clusters.mesh.plane = patient.spawn(clusters.mesh.bed)?;
    wait::until("the east alone to be listed", async || {
        let metrics = clusters.mesh.plane.metrics().await?;
        Ok(ensure!(http::metric(&metrics, "mizzen_remote_cluster_up", &[]) == 1.0))
    })
    .await?;
    ensure!(standing(EAST).await.is_err(), "it serves without a cluster that it waits for");
    clusters.local().delete(&dark).await?;
    clusters.mesh.plane.until_ready().await?;
    let first = Ads::sidecar("newcomer", "10.0.9.3").await?;
    ensure!(first.get(ASSIGNMENT, SERVER).to_string().contains(&eastern_address(clusters)));
    Ok(())
}

async fn deletion_removes_only_its_objects(clusters: &Clusters<'_>, secret: &Value) -> Result<()> {
    let mut ads = Ads::sidecar("newcomer", "10.0.9.3").await?;
    let mut expected = ads.names(CLUSTER);
    expected.retain(|name| name != EASTERN_ONLY);
    let token = clusters.east.token("shop", "edge", None).await?;
    let dial = Dial::tls(clusters.local()).await?.with_token(token).in_cluster(EAST);
    ca::request(&dial, HOUR, None).await?;

    clusters.local().delete(secret).await?;
    ads.expect_removal(EASTERN_ONLY).await?;
    assert_eq!(ads.names(CLUSTER), expected);
    clusters.mesh.until_answered_by("/", &[], &["v1"]).await?;
    ensure!(standing(EAST).await.is_err());
    assert_eq!(refusal(ca::request(&dial, HOUR, None).await)?, Code::Unauthenticated);
    Ok(())
}

/// In quotes.
fn eastern_address(clusters: &Clusters<'_>) -> String {
    clusters.servers[1].1["status"]["podIP"].to_string()
}

fn mizzen_status() -> Result<Program> {
    let at = format!("127.0.0.1:{MONITORING_PORT}");
    Ok(Program::new(locate::mizzen()?).args(["status", "--at", &at]))
}
