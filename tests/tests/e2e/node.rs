//! The node agent and the CNI plugin, under the chart's arguments and rights.

mod ambient;
mod failures;
mod installation;
mod sidecars;
mod takeover;
mod traffic;

use std::{
    net::{IpAddr, SocketAddr},
    thread,
};

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{
    Cluster, Host, Program,
    cni::{Machine, Sandbox, StandIn},
    wait,
};
use rustix::thread::{Uid, set_thread_uid};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpSocket};

const MODE: &str = "istio.io/dataplane-mode";
const APP_PORT: u16 = 8080;
/// What the stand-in's ports say.
const OUTBOUND: &str = "15001";
const INBOUND: &str = "15006";
const DNS: &str = "15053";
/// What an application says to the kubelet while it is in the ambient mesh.
const PROBED: &str = "app, to 169.254.7.127";

fn pod(namespace: &str, name: &str) -> Value {
    json!({"metadata": {"namespace": namespace, "name": name, "labels": {"app": name}}})
}

fn agent_pod() -> Value {
    let metadata = json!({"namespace": "kube-system", "name": "mizzen-node-node-1"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
}

fn annotated(mut pod: Value, annotations: Value) -> Value {
    pod["metadata"]["annotations"] = annotations;
    pod
}

/// Runs `pod` with an application that greets its callers.
async fn run(machine: &Machine, cluster: &Cluster, pod: Value) -> Result<Sandbox> {
    let sandbox = machine.run(cluster, pod).await?;
    tokio::spawn(sandbox.host.greet(APP_PORT, |caller| format!("app, to {caller}"))?);
    Ok(sandbox)
}

fn app(sandbox: &Sandbox) -> SocketAddr {
    (sandbox.addresses[0], APP_PORT).into()
}

/// What the application says when nothing comes between it and `caller`.
fn direct(caller: &Sandbox) -> String {
    format!("app, to {}", caller.addresses[0])
}

async fn ambient_namespace(cluster: &Cluster, name: &str) -> Result<Value> {
    let namespace = cluster.create_namespace(name).await?;
    set_mode(cluster, &namespace, Some("ambient")).await?;
    Ok(namespace)
}

async fn set_mode(cluster: &Cluster, object: &Value, mode: Option<&str>) -> Result<()> {
    cluster.patch(object, &json!({"metadata": {"labels": {MODE: mode}}}).to_string()).await
}

async fn mark(cluster: &Cluster, sandbox: &Sandbox) -> Result<Option<String>> {
    let pod = cluster.get(&sandbox.pod).await?.context("the pod is gone")?;
    Ok(pod["metadata"]["annotations"]["ambient.istio.io/redirection"].as_str().map(Into::into))
}

async fn until_marked(cluster: &Cluster, sandbox: &Sandbox, wanted: Option<&str>) -> Result<()> {
    wait::until(&format!("{} to be {wanted:?}", sandbox.metadata("name")), async || {
        let mark = mark(cluster, sandbox).await?;
        ensure!(mark.as_deref() == wanted, "it is {mark:?}");
        Ok(())
    })
    .await
}

async fn until_serving(ztunnel: &StandIn, wanted: &[&str]) -> Result<()> {
    wait::until(&format!("ztunnel to serve {wanted:?}"), async || {
        ensure!(ztunnel.pods() == wanted, "it serves {:?}", ztunnel.pods());
        Ok(())
    })
    .await
}

fn socket_for(host: &Host, destination: IpAddr) -> Result<TcpSocket> {
    let new = if destination.is_ipv4() { TcpSocket::new_v4 } else { TcpSocket::new_v6 };
    host.within(|| Ok(new()?))
}

/// Who answers `from` at `to`.
async fn greeting(from: &Host, to: impl Into<SocketAddr>) -> Result<String> {
    let to = to.into();
    greeting_through(socket_for(from, to.ip())?, to).await
}

async fn greeting_through(socket: TcpSocket, to: SocketAddr) -> Result<String> {
    let mut text = String::new();
    let read = async { socket.connect(to).await?.read_to_string(&mut text).await };
    wait::once(&format!("a greeting from {to}"), read).await??;
    Ok(text)
}

/// Runs `action` as another user. Gives `None` in a user namespace that has only root.
fn as_user<T: Send>(user: u32, action: impl FnOnce() -> T + Send) -> Option<T> {
    let run = || set_thread_uid(Uid::from_raw(user)).ok().map(|()| action());
    thread::scope(|scope| scope.spawn(run).join().expect("it does not panic"))
}

/// Every firewall rule and policy route of a host.
fn rules(host: &Host) -> Result<String> {
    let script = "nft list ruleset; for family in -4 -6; do ip $family rule;
        ip $family route show table all | grep 'table 1' || true; done";
    host.within(|| Program::new("sh").args(["-ec", script]).stdout())
}

async fn until_rules_are(host: &Host, wanted: &str) -> Result<()> {
    wait::until("no rule to be left", async || {
        let rules = rules(host)?;
        ensure!(rules == wanted, rules);
        Ok(())
    })
    .await
}

async fn refusal(attempt: impl Future<Output = Result<()>>) -> Result<String> {
    Ok(format!("{:#}", attempt.await.err().context("it succeeded")?))
}
