//! The Helm chart, and the documented ways to install Mizzen with it and with Istio's.

mod deployments;
mod external;
mod istios;
mod lifecycle;
mod migration;
mod rendering;
mod variants;

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use mizzen_testbed::{Node, Program, SYSTEM_NAMESPACE, locate, parse_yaml, wait};
use serde_json::{Value, json};

use crate::support::{ca, dial::Dial};

const IMAGE: &str = "registry.example.com/mizzen:0.1.0";
const PROXY_IMAGE: &str = "registry.istio.io/release/proxyv2:1.30.3";

/// What `helm template` prints for `chart`, given `values`.
fn template(chart: &Path, values: &Value, flags: &[&str]) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, values.to_string())?;
    Program::new(locate::tool("helm")?)
        .args(["template", "istiod"])
        .args([chart])
        .flag("--namespace", SYSTEM_NAMESPACE)
        .flag("--values", file.path())
        .args(flags)
        .stdout()
}

/// Our chart's objects, without the CRDs.
pub(crate) fn render(values: &Value) -> Result<Vec<Value>> {
    let chart = locate::in_workspace("charts/mizzen");
    parse_yaml(&template(&chart, values, &["--set=crds.install=false"])?)
}

pub(crate) fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> Result<&'a Value> {
    let found = objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
    found.with_context(|| format!("no {kind} {name}"))
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The item of a list of containers, variables or the like that has this name, or null.
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    items(list).find(|item| item["name"] == name).unwrap_or(&Value::Null)
}

/// The commands right under a heading of a page of the manual.
fn documented(page: &str, heading: &str) -> Result<String> {
    let text = fs::read_to_string(locate::in_workspace("docs").join(page))?;
    let (_, rest) = text.split_once(&format!("# {heading}\n")).context("no such heading")?;
    let section = rest.split("\n#").next().unwrap_or_default();
    let block = section.split_once("```sh\n").and_then(|(_, rest)| rest.split_once("```"));
    Ok(block.with_context(|| format!("{page} has no commands under {heading}"))?.0.to_owned())
}

fn with_mizzen(body: impl AsyncFnOnce(&Node<'_>) -> Result<()> + Send) -> Result<()> {
    Node::run(vec![("mizzen", locate::mizzen()?)], body)
}

async fn get(node: &Node<'_>, arguments: &str) -> Result<Value> {
    Ok(serde_json::from_str(&node.shell(&format!("kubectl get -o json {arguments}")).await?)?)
}

/// Waits until the default revision has `count` pods, all ready and of `image`.
async fn settled(node: &Node<'_>, image: &str, count: usize) -> Result<()> {
    let is_own = |pod: &Pod| {
        let has = |key, value| pod.labels().get(key).is_some_and(|it| it == value);
        has("app", "istiod") && has("istio.io/rev", "default")
    };
    wait::until(&format!("{count} ready pods of {image}"), async || {
        let pods = serde_json::to_value(node.pods.state_filter(is_own))?;
        ensure!(items(&pods).count() == count, "there are {}", items(&pods).count());
        for pod in items(&pods) {
            let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
            ensure!(items(&pod["status"]["conditions"]).any(is_ready), "one is not ready");
            ensure!(pod["metadata"]["deletionTimestamp"].is_null(), "one is stopping");
            ensure!(pod["spec"]["containers"][0]["image"] == image, "one has another image");
        }
        Ok(())
    })
    .await
}

fn deployment(namespace: &str) -> Value {
    let labels = json!({"app": "cart"});
    let containers = json!([{"name": "app", "image": "cart"}]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "cart", "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        },
    })
}

/// Makes a Deployment, and gives the pod that the controllers make of it.
async fn deploy(node: &Node<'_>, namespace: &str) -> Result<Value> {
    node.cluster.apply_object(deployment(namespace)).await?;
    node.shell(&format!("kubectl -n {namespace} rollout status deployment --timeout=60s")).await?;
    Ok(get(node, &format!("-n {namespace} pods")).await?["items"][0].take())
}

/// A new pod as the API server would store it.
async fn admitted_pod(node: &Node<'_>, namespace: &str) -> Result<Value> {
    let run = format!("kubectl -n {namespace} run trial --image=cart --dry-run=server -o json");
    let pod = wait::until("a pod to be admitted", async || node.shell(&run).await).await?;
    Ok(serde_json::from_str(&pod)?)
}

/// The pod's native sidecar, or null.
fn sidecar(pod: &Value) -> &Value {
    named(&pod["spec"]["initContainers"], "istio-proxy")
}

fn routes(weight: i32) -> Value {
    let to = |host, weight| json!({"destination": {"host": host}, "weight": weight});
    json!({
        "apiVersion": "networking.istio.io/v1",
        "kind": "VirtualService",
        "metadata": {"name": "cart", "namespace": "shop"},
        "spec": {"hosts": ["cart"], "http": [{"route": [to("cart", weight), to("basket", 50)]}]},
    })
}

/// Waits until the webhook refuses a VirtualService that only it can fault. Gives its reason.
async fn bad_routes_refused(node: &Node<'_>) -> Result<String> {
    let bad = node.bed.write("bad-routes.json", routes(-1).to_string())?;
    let apply =
        format!("kubectl apply --server-side --force-conflicts --dry-run=server -f {bad:?}");
    wait::until("the webhook to refuse bad routes", async || match node.shell(&apply).await {
        Ok(_) => bail!("they were accepted"),
        Err(error) if error.to_string().contains("denied the request") => Ok(error.to_string()),
        Err(error) => Err(error),
    })
    .await
}

/// Has the default revision issue a certificate, and gives the roots that come with it.
async fn roots_served(node: &Node<'_>) -> Result<String> {
    let _tunnel = node.port_forward(SYSTEM_NAMESPACE, "istiod", 15012).await?;
    let token = node.cluster.token("shop", "default", None).await?;
    let dial = Dial::trusting(&node.cluster.root_certificate("shop").await?).with_token(token);
    let mut issued =
        wait::until("a certificate", async || ca::request(&dial, ca::HOUR, None).await).await?;
    issued.chain.pop().context("an empty chain")
}

/// Fails if the account was refused anything, or has asked for nothing.
fn had_enough_rights(node: &Node<'_>, namespace: &str, account: &str) -> Result<()> {
    let mut calls = node.api_calls(namespace, account)?;
    ensure!(!calls.is_empty(), "{account} never called the API server");
    calls.retain(|call| call.is_forbidden);
    ensure!(calls.is_empty(), "{account} was forbidden {calls:#?}");
    Ok(())
}
