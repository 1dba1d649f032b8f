//! The plugin's place on the node, and the agent's rights.

use std::fs;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, Config,
    api::{Patch, PatchParams},
    config::Kubeconfig,
};
use mizzen_testbed::{
    Bed,
    cni::{Machine, Site},
    http, locate, wait,
};
use serde_json::{Value, json};

use super::{agent_pod, pod, refusal, rules};

fn plugin_types(machine: &Machine) -> Result<Vec<Value>> {
    Ok(machine.plugins()?.iter().map(|plugin| plugin["type"].clone()).collect())
}

async fn until_installed(machine: &Machine) -> Result<()> {
    wait::until("the plugin to be installed", async || {
        ensure!(plugin_types(machine)? == ["bridge", "mizzen-cni"], "it is not");
        machine.agent_page("readyz").await.map(drop)
    })
    .await
}

#[test]
fn it_stays_through_an_upgrade_and_goes_with_the_chart() -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &["--set=removeTaint=true"]).await?;
        let machine = &site.add_machine(1, false).await?;
        let (cluster, binary) = (&site.cluster, &locate::mizzen()?);
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": machine.name}});
        let taint = |key| json!({"key": key, "effect": "NoSchedule"});
        let both = json!([taint("cni.istio.io/not-ready"), taint("other")]);
        cluster.patch(&node, &json!({"spec": {"taints": both}}).to_string()).await?;
        let taints = async || {
            anyhow::Ok(cluster.get(&node).await?.context("gone")?["spec"]["taints"].take())
        };

        let original = fs::read_to_string(machine.config_path())?;
        let damaged = &original[..original.len() / 2];
        fs::write(machine.config_path(), damaged)?;
        let program = site.agent(machine, binary).await?;
        let first = machine.host.spawn(&program, bed)?;
        let report = "10-pods.conflist cannot be used, and was left as it is";
        first.logged(&["ERROR", report]).await?;
        wait::until("readiness to say why not", async || {
            let why = refusal(async { machine.agent_page("readyz").await.map(drop) }).await?;
            ensure!(why.contains(report), why);
            Ok(())
        })
        .await?;
        let metrics = machine.agent_page("metrics").await?;
        assert!(metrics.contains("mizzen_node_plugin_installed 0"));
        assert_eq!(fs::read_to_string(machine.config_path())?, damaged);
        assert_eq!(taints().await?, both);

        // The network's own agent writes its config, and again when it restarts.
        for _ in 0..2 {
            fs::rename(bed.write("draft", &original)?, machine.config_path())?;
            until_installed(machine).await?;
        }
        wait::until("the taint to go", async || {
            ensure!(taints().await? == json!([taint("other")]), "it is there");
            Ok(())
        })
        .await?;
        an_agent_changes_only_its_own(&site, machine).await?;

        // An upgrade. The second agent waits for the first to go.
        cluster.delete(&agent_pod()).await?;
        let program = site.agent(machine, binary).await?.args(["--http-port=15025"]);
        let mut second = machine.host.spawn(&program, bed)?;
        second.logged(&["waiting for the agent that holds ztunnel's socket"]).await?;
        let installed = fs::read_to_string(machine.config_path())?;
        assert!(first.terminate().await?.success());
        assert_eq!(fs::read_to_string(machine.config_path())?, installed);
        let readiness = format!("http://{}:15025/readyz", machine.host.address);
        second.until_ready(async || http::get(&readiness).await.map(drop)).await?;

        cluster.patch(&node, "metadata: {labels: {kubernetes.io/os: unselected}}").await?;
        assert!(second.terminate().await?.success());
        assert_uninstalled(machine, &original)?;

        let third = site.start_agent(machine, binary).await?;
        cluster.patch(&node, "metadata: {labels: {kubernetes.io/os: linux}}").await?;
        cluster.delete(&site.daemon_set).await?;
        assert!(third.terminate().await?.success());
        assert_uninstalled(machine, &original)
    })
}

fn assert_uninstalled(machine: &Machine, original: &str) -> Result<()> {
    let config: Value = serde_json::from_slice(&fs::read(machine.config_path())?)?;
    assert_eq!(config, serde_json::from_str::<Value>(original)?);
    assert!(machine.path("bin/mizzen-cni").exists());
    assert!(!machine.path("state/kubeconfig").exists());
    assert!(!rules(&machine.host)?.contains("mizzen"));
    Ok(())
}

async fn an_agent_changes_only_its_own(site: &Site<'_>, machine: &Machine) -> Result<()> {
    let client = async |file| {
        let file = Kubeconfig::read_from(machine.path(file))?;
        anyhow::Ok(Client::try_from(
            Config::from_custom_kubeconfig(file, &Default::default()).await?,
        )?)
    };
    let (agent, plugin) = (client("kubeconfig").await?, client("state/kubeconfig").await?);
    let own = machine.create(&site.cluster, pod("default", "own")).await?;
    let mut foreign = pod("default", "foreign");
    (foreign["apiVersion"], foreign["kind"]) = ("v1".into(), "Pod".into());
    foreign["spec"] = json!({"nodeName": "node-2", "containers": own.pod["spec"]["containers"]});
    site.cluster.apply_object(foreign).await?;
    let other_node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-2"}});
    site.cluster.apply_object(other_node).await?;

    let how = PatchParams::default();
    let edit = |field: &str| Patch::Merge(json!({"metadata": {field: {"note": "x"}}}));
    let patch = async |client: &Client, name, field| {
        let pods = Api::<Pod>::namespaced(client.clone(), "default");
        Ok(pods.patch_status(name, &how, &edit(field)).await.map(drop)?)
    };
    let foreign = async || refusal(patch(&agent, "foreign", "annotations")).await;
    assert!(wait::until("the policy to apply", foreign).await?.contains("only its own node"));
    assert!(refusal(patch(&agent, "own", "labels")).await?.contains("may not change labels"));
    assert!(refusal(patch(&plugin, "own", "annotations")).await?.contains("forbidden"));
    patch(&agent, "own", "annotations").await?;
    let outcome = Api::<Node>::all(agent.clone()).patch("node-2", &how, &edit("annotations")).await;
    assert!(outcome.is_err_and(|error| error.to_string().contains("only its own node")));
    Ok(())
}
