//! `status`, `wait` and `diff` against a cluster with two replicas: one with real Envoys, and one
//! whose watches can be held and whose client can withhold its ACKs.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail, ensure};
use mizzen_meshgen::node_of;
use mizzen_testbed::{
    Bed, Cluster, Process, Program, SYSTEM_NAMESPACE, control_plane::MONITORING_PORT,
    controllers::Pod, http, locate, wait,
};
use mizzen_wire::type_url::ASSIGNMENT;
use serde_json::{Value, json};

use super::{gate::Gate, mesh::Mesh, mesh::server_service, rejections::lua_patch};
use crate::support::{
    follower::Follower,
    forwards, mizzen,
    objects::{authorization_policy, mesh_config, service_entry, sidecar_pod},
    shop_cluster,
    source::Source,
};

const SECOND: u16 = 100;
const SLOW: Ipv4Addr = Ipv4Addr::new(10, 9, 0, 1);
const POLICY: &str = "wait AuthorizationPolicy/shop/closed";

struct Operator(Program);

impl Operator {
    /// The exit code, and what it printed on both streams.
    fn run(&self, arguments: &str) -> Result<(Option<i32>, String)> {
        let output = self.0.clone().args(arguments.split(' ')).output()?;
        Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
    }

    fn expect(&self, arguments: &str, code: i32, words: &[&str]) -> Result<String> {
        let (exit, text) = self.run(arguments)?;
        let is_right = exit == Some(code) && words.iter().all(|word| text.contains(word));
        ensure!(is_right, "{arguments}: expected {code} and {words:?}, got {exit:?}:\n{text}");
        Ok(text)
    }
}

fn closing(namespace: &str, port: u16) -> Result<Value> {
    let spec = format!("{{action: DENY, rules: [{{to: [{{operation: {{ports: ['{port}']}}}}]}}]}}");
    authorization_policy(namespace, "closed", &spec)
}

async fn add_replica(cluster: &Cluster, name: &str, port_offset: u16) -> Result<()> {
    let mut pod = Pod::new(SYSTEM_NAMESPACE, name, [10, 9, 9, 1 + port_offset as u8]).object();
    let port = (MONITORING_PORT + port_offset).to_string();
    pod["metadata"]["labels"] = json!({"app": "istiod", "istio.io/rev": "default"});
    pod["metadata"]["annotations"] = json!({"prometheus.io/port": port});
    cluster.apply_object(pod).await.map(drop)
}

#[test]
fn is_followed_across_replicas_to_the_last_ack() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let operator =
            Operator(Program::new(locate::mizzen()?).env("KUBECONFIG", cluster.kubeconfig()));
        let (gate, launch) = (Gate::open(cluster.client()).await?, mizzen(&cluster)?);
        let mesh = Mesh::start(bed, Source::Cluster(Box::new(cluster)), &launch).await?;
        let Source::Cluster(cluster) = &mesh.source else { bail!("the mesh is in files") };
        operator.expect("status", 2, &["no pod in istio-system"])?;

        let mut second = gate.control_plane(bed)?.with_port_offset(SECOND).start(bed).await?;
        let forwards = forwards::serve(cluster).await?;
        add_replica(cluster, "one", 0).await?;
        add_replica(cluster, "two", SECOND).await?;
        let pod = sidecar_pod("slow", "v1", SLOW).1;
        mesh.put(&pod).await?;
        let slow = Follower::start(&node_of(&pod), SECOND).await?;
        operator.expect("wait pod/shop/slow-v1", 0, &["accepted by 5 proxies on 2 replicas"])?;
        operator.expect("status", 0, &["5 proxies on 2 replicas: 5 in sync"])?;

        late_watch_and_ack(&mesh, &operator, &gate, &slow).await?;
        paced_endpoints(&mesh, &slow).await?;
        rejection(&mesh, &operator).await?;
        drains(&mesh, &operator).await?;

        operator.expect("wait vs/shop/none", 2, &["there is no vs/shop/none"])?;
        mesh.put(&mesh_config("istio", "connectTimeout: 3s")).await?;
        operator.expect("wait cm/istio-system/istio", 0, &["accepted by 5"])?;
        mesh.put(&mesh_config("istio", "connectTimeout: [")).await?;
        operator.expect("wait cm/istio-system/istio", 1, &["cannot be read"])?;
        let stranger = cluster.kubeconfig_as(bed, "stranger")?;
        operator.expect(
            &format!("status --kubeconfig {}", stranger.display()),
            2,
            &["forbidden"],
        )?;

        leaving(&mesh, &operator, slow, &forwards).await?;
        second.process.kill();
        operator.expect(POLICY, 2, &["replica two: ", "refused"])?;
        operator.expect("status --at 127.0.0.1 -o json", 0, &["\"state\": \"inSync\""])?;
        operator.expect("status", 2, &["4 proxies on 1 replica", "could not ask two"])?;
        operator.expect(
            &format!("{POLICY} --at 127.0.0.1 --at 127.0.0.1:15114"),
            2,
            &["refused"],
        )?;
        operator
            .expect(&format!("{POLICY} --at 127.0.0.1"), 0, &["4 proxies on 1 replica"])
            .map(drop)
    })
}

async fn late_watch_and_ack(
    mesh: &Mesh<'_>,
    operator: &Operator,
    gate: &Gate,
    slow: &Follower,
) -> Result<()> {
    let at_once = format!("{POLICY} --timeout 0s");
    mesh.put(&closing("shop", 1)?).await?;
    operator.expect(POLICY, 0, &["generation 1: accepted"])?;

    // The third generation says what the first did.
    gate.hold("authorizationpolicies?watch");
    mesh.put(&closing("shop", 2)?).await?;
    mesh.put(&closing("shop", 1)?).await?;
    operator.expect(
        &at_once,
        1,
        &["generation 3: timed out", "replica two: its watch", "slow-v1.shop"],
    )?;
    gate.release("authorizationpolicies?watch");
    operator.expect(POLICY, 0, &["generation 3: accepted"])?;

    slow.withhold_acks();
    mesh.put(&closing("shop", 4)?).await?;
    let mut waiting = operator.0.clone().args(POLICY.split(' ')).spawn(mesh.bed)?;
    let unanswered = ["slow-v1.shop", "pending", "Listener: sent, and not acknowledged"];
    wait::until("the push", async || operator.expect(&at_once, 1, &unanswered)).await?;
    operator.expect("status shop/slow-v1", 1, &unanswered)?;
    operator.expect(&format!("{POLICY} --except slow-v1.shop"), 0, &["accepted by 4 proxies"])?;
    mesh.put(&closing("default", 1)?).await?;
    operator.expect("wait ap/default/closed", 0, &["accepted by 0 proxies"])?;
    ensure!(waiting.exit()?.is_none(), "it did not wait: {}", waiting.log()?);
    slow.send_acks()?;
    ends_with(&mut waiting, "generation 4: accepted by 5 proxies").await
}

/// Edits that come this fast are spaced out. The command would take too long to start.
async fn paced_endpoints(mesh: &Mesh<'_>, slow: &Follower) -> Result<()> {
    let port = MONITORING_PORT + SECOND;
    let page = format!("http://127.0.0.1:{port}/debug/waitz?object=se/shop/moving&millis=60000");
    for number in 1..=12 {
        let ports = "ports: [{name: http, number: 80, protocol: HTTP}]";
        let endpoints = format!("endpoints: [{{address: 10.8.0.{number}}}]");
        let spec = format!("{{hosts: [moving.test], resolution: STATIC, {ports}, {endpoints}}}");
        mesh.put(&service_entry("moving", &spec)?).await?;
        ensure!(http::get(&page).await?.contains("inSync"));
        let held = slow.state().held.0[ASSIGNMENT]["outbound|80||moving.test"].to_string();
        ensure!(held.contains(&format!("\"10.8.0.{number}\"")), "{number} has not come: {held}");
    }
    Ok(())
}

async fn rejection(mesh: &Mesh<'_>, operator: &Operator) -> Result<()> {
    let (patch, name) = (lua_patch("shop", "open", "function f("), "wait envoyfilter/shop/open");
    let words = ["rejecting", "Listener: Error adding/updating listener(s)", "script load error"];
    mesh.put(&patch).await?;
    operator.expect(name, 1, &words)?;

    // A delta Envoy is sent only the new listener, and acknowledges that.
    let spec = "{hosts: [db.test], addresses: [10.7.0.1], ports: [{name: tcp, number: 5432, protocol: TCP}]}";
    mesh.put(&service_entry("db", spec)?).await?;
    mesh.clients[0].envoy.until_listed("listeners", "10.7.0.1_5432", true).await?;
    operator.expect("status shop/alice-v1", 1, &words)?;

    mesh.remove(&patch).await?;
    operator.expect(&format!("{name} --deleted"), 0, &["accepted by 5"]).map(drop)
}

/// What `diff` says of the cluster is what Envoy's own counters then say.
async fn drains(mesh: &Mesh<'_>, operator: &Operator) -> Result<()> {
    let diff = |object: &Value| {
        let file = mesh.bed.write("proposed.json", object.to_string())?;
        anyhow::Ok(format!("diff --proxy shop/server-v1 --no-paths -f {}", file.display()))
    };
    let mut service = server_service()?;
    service["spec"].as_object_mut().and_then(|spec| spec.remove("clusterIP"));
    operator.expect(&diff(&service)?, 0, &["0 of 1 proxy"])?;

    let mut whole = lua_patch("shop", "whole", "");
    whole["spec"]["configPatches"] = json!([{
        "applyTo": "LISTENER",
        "match": {"context": "SIDECAR_INBOUND"},
        "patch": {"operation": "MERGE", "value": {"per_connection_buffer_limit_bytes": 70000}},
    }]);
    let envoy = &mesh.servers[0].envoy;
    let counters = async || {
        anyhow::Ok([
            envoy.count("listener_modified").await?,
            envoy.count("listener_in_place_updated").await?,
        ])
    };
    for (object, name, words, in_place) in [
        (closing("shop", 5)?, POLICY, "filter chains", 1),
        (whole, "wait envoyfilter/shop/whole", "drains all its connections", 0),
    ] {
        let text = operator.expect(&diff(&object)?, 1, &["~ Listener virtualInbound", words])?;
        let before = counters().await?;
        mesh.put(&object).await?;
        operator.expect(name, 0, &[])?;
        let after = counters().await?;
        ensure!(after == [before[0] + 1, before[1] + in_place], "{before:?} to {after:?}: {text}");
    }
    Ok(())
}

/// A proxy that goes without answering, as one that crashes does, has not accepted.
async fn leaving(
    mesh: &Mesh<'_>,
    operator: &Operator,
    slow: Follower,
    forwards: &AtomicUsize,
) -> Result<()> {
    slow.withhold_acks();
    mesh.put(&closing("shop", 6)?).await?;
    // Each round makes one port-forward for each replica.
    let until_round = async |round: usize| {
        wait::until("another round", async || {
            ensure!(forwards.load(Ordering::Relaxed) >= 2 * round);
            Ok(())
        })
        .await
    };
    forwards.store(0, Ordering::Relaxed);
    let mut waiting = operator.0.clone().args(POLICY.split(' ')).spawn(mesh.bed)?;
    until_round(2).await?;
    drop(slow);
    until_round(4).await?;
    mesh.remove(&sidecar_pod("slow", "v1", SLOW).1).await?;
    ends_with(&mut waiting, "slow-v1.shop left without accepting it, and has no running pod").await
}

async fn ends_with(waiting: &mut Process, words: &str) -> Result<()> {
    let exit = wait::until("its end", async || waiting.exit()?.context("it waits")).await?;
    ensure!(exit.success() && waiting.log()?.contains(words), "{exit}: {}", waiting.log()?);
    Ok(())
}
