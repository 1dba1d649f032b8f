//! The objects that run Gateways, under the chart's rights and Kubernetes' own controllers.

mod agent;
mod conformance;
mod takeover;

use anyhow::{Result, ensure};
use mizzen_testbed::{Crds, Node, SYSTEM_NAMESPACE, wait};
use serde_json::{Value, json};

use super::{IMAGE, PROXY_IMAGE, documented, get, had_enough_rights, items, with_mizzen};
use crate::support::{objects::yaml, stored};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const HTTP: &str = "listeners: [{name: http, port: 80, protocol: HTTP}]";

/// One replica of Mizzen's chart.
async fn install(node: &Node<'_>, flags: &str) -> Result<()> {
    let install = "helm upgrade --install istiod charts/mizzen -n istio-system --wait";
    let one = "--set autoscaleEnabled=false --set replicaCount=1";
    node.shell(&format!("{install} --set image={IMAGE} {one} {flags}")).await.map(drop)
}

fn with_gateways(
    account: &str,
    flags: &str,
    body: impl AsyncFnOnce(&Node<'_>) -> Result<()> + Send,
) -> Result<()> {
    with_mizzen(async |node| {
        for definition in Crds::Chart.definitions()? {
            if definition["spec"]["group"] == "gateway.networking.k8s.io" {
                node.cluster.apply_object(definition).await?;
            }
        }
        node.shell("kubectl wait --for=condition=Established crd --all").await?;
        install(node, flags).await?;
        node.cluster.create_namespace("shop").await?;
        body(node).await?;
        had_enough_rights(node, SYSTEM_NAMESPACE, account)
    })
}

/// `metadata` and `spec` are YAML without its braces. The class is `istio` unless `spec` names one.
async fn gateway(node: &Node<'_>, name: &str, metadata: &str, spec: &str) -> Result<Value> {
    node.cluster
        .apply_object(yaml(&format!(
            "{{apiVersion: {GATEWAY_API}, kind: Gateway, metadata: {{name: {name}, namespace: shop, {metadata}}},
              spec: {{{}{spec}}}}}",
            if spec.contains("gatewayClassName") { "" } else { "gatewayClassName: istio, " }
        ))?)
        .await
}

fn in_shop(kind: &str, name: &str) -> Value {
    let version = match kind {
        "Deployment" => "apps/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "PodDisruptionBudget" => "policy/v1",
        _ => "v1",
    };
    stored::name(version, kind, "shop", name)
}

/// Waits for a field of an object in `shop`, and gives the object.
async fn until(
    node: &Node<'_>,
    kind: &str,
    name: &str,
    at: &str,
    expected: Value,
) -> Result<Value> {
    let view = |object: &Value| object.pointer(at).cloned().unwrap_or_default();
    stored::until(&node.cluster, &in_shop(kind, name), view, expected).await
}

async fn until_running(node: &Node<'_>, name: &str) -> Result<Value> {
    until(node, "Deployment", name, "/status/readyReplicas", json!(1)).await
}

async fn names(node: &Node<'_>, kinds: &str) -> Result<Vec<String>> {
    let found = get(node, &format!("-n shop {kinds}")).await?;
    let names = items(&found["items"]).filter_map(|it| it["metadata"]["name"].as_str());
    Ok(names.map(str::to_owned).collect())
}

fn writes_to(node: &Node<'_>, name: &str) -> Result<usize> {
    let calls = node.api_calls(SYSTEM_NAMESPACE, "istiod")?;
    Ok(calls.iter().filter(|call| call.verb == "patch" && call.uri.contains(name)).count())
}

#[test]
fn a_gateway_gets_its_objects_which_follow_edits_are_mended_and_go_with_it() -> Result<()> {
    let defaults = "--set gatewayClasses.istio.deployment.spec.minReadySeconds=1";
    with_gateways("istiod", &format!("--set profile=ambient {defaults}"), async |node| {
        node.shell(&documented("gateway-deployments.md", "Gateway deployments")?).await?;
        let deployment = until_running(node, "edge-istio").await?;
        let pod = &deployment["spec"]["template"];
        assert_eq!(pod["spec"]["containers"][0]["image"], format!("{PROXY_IMAGE}-distroless"));
        assert_eq!(pod["spec"]["serviceAccountName"], "edge-istio");
        assert_eq!(pod["metadata"]["labels"]["team"], "shop");
        assert_eq!(deployment["spec"]["minReadySeconds"], 1);
        until(node, "Service", "edge-istio", "/spec/type", json!("LoadBalancer")).await?;
        assert!(names(node, "hpa,pdb").await?.is_empty());

        let mesh = "listeners: [{name: mesh, port: 15008, protocol: HBONE}]";
        gateway(node, "waypoint", "", &format!("gatewayClassName: istio-waypoint, {mesh}")).await?;
        until_running(node, "waypoint").await?;
        until(node, "Service", "waypoint", "/spec/type", json!("ClusterIP")).await?;

        // Neither a status nor another Gateway is a reason to write.
        let (edge, writes) =
            (stored::name(GATEWAY_API, "Gateway", "shop", "edge"), writes_to(node, "edge-istio")?);
        node.cluster
            .patch(&in_shop("Deployment", "edge-istio"), "status: {collisionCount: 0}")
            .await?;
        gateway(node, "sentinel", "", HTTP).await?;
        until_running(node, "sentinel-istio").await?;
        assert_eq!(writes_to(node, "edge-istio")?, writes);

        node.shell(&documented("gateway-deployments.md", "Parameters")?).await?;
        until(node, "HorizontalPodAutoscaler", "edge-istio", "/spec/maxReplicas", json!(5)).await?;
        until(node, "PodDisruptionBudget", "edge-istio", "/spec/minAvailable", json!(1)).await?;
        until(node, "Service", "edge-istio", "/spec/ports/1/nodePort", json!(30080)).await?;
        let parameters = in_shop("ConfigMap", "edge");
        node.cluster.patch(&parameters, "data: {deployment: 'metadata: {name: other}'}").await?;
        wait::until("the refusal of a new name", async || {
            ensure!(node.logs("istiod")?.contains("ConfigMap shop/edge: data.deployment"));
            Ok(())
        })
        .await?;
        node.cluster.patch(&parameters, "data: {deployment: 'spec: {minReadySeconds: 2}'}").await?;
        until(node, "Deployment", "edge-istio", "/spec/minReadySeconds", json!(2)).await?;

        node.cluster.patch(&edge, "spec: {allowedListeners: {namespaces: {from: Same}}}").await?;
        for (namespace, port) in [("default", 81), ("shop", 82)] {
            let set = format!(
                "{{apiVersion: {GATEWAY_API}, kind: ListenerSet, metadata: {{name: more, namespace: {namespace}}},
                  spec: {{parentRef: {{name: edge, namespace: shop}}, listeners: [{{name: http, port: {port}, protocol: HTTP}}]}}}}"
            );
            node.cluster.apply(&set).await?;
        }
        let ports = |it: &Value| items(&it["spec"]["ports"]).map(|it| it["port"].clone()).collect();
        let service = in_shop("Service", "edge-istio");
        stored::until(&node.cluster, &service, ports, json!([15021, 80, 82])).await?;

        node.cluster.patch(&service, "{metadata: {labels: {theirs: kept}}, spec: {selector: {gateway.networking.k8s.io/gateway-name: x}}}").await?;
        let selector = json!({"gateway.networking.k8s.io/gateway-name": "edge"});
        let mended = until(node, "Service", "edge-istio", "/spec/selector", selector).await?;
        assert_eq!(mended["metadata"]["labels"]["theirs"], "kept");
        node.cluster.delete(&in_shop("Deployment", "waypoint")).await?;
        until_running(node, "waypoint").await?;

        node.shell("kubectl -n shop delete gateways.gateway.networking.k8s.io --all").await?;
        wait::until("their objects to go", async || {
            let left = names(node, "deployments,services,serviceaccounts,hpa,pdb").await?;
            ensure!(left == ["default"], "{left:?}");
            Ok(())
        })
        .await?;
        for class in ["istio", "istio-remote", "istio-waypoint"] {
            let class = stored::name(GATEWAY_API, "GatewayClass", "", class);
            let is_istios =
                |it: &Value| it["spec"]["controllerName"].to_string().contains("istio.io/").into();
            stored::until(&node.cluster, &class, is_istios, json!(true)).await?;
        }
        Ok(())
    })
}

#[test]
fn what_is_not_its_own_is_left_alone() -> Result<()> {
    with_gateways("istiod-blue", "--set revision=blue --set revisionTags={stable}", async |node| {
        let mut users = in_shop("Service", "taken-istio");
        users["spec"] = json!({"ports": [{"port": 1}]});
        let users = node.cluster.apply_object(users).await?;
        let blue = "labels: {istio.io/rev: blue}";
        for (name, metadata, spec) in [
            ("unlabelled", "", ""),
            ("green", "labels: {istio.io/rev: green}", ""),
            ("manual", blue, "addresses: [{type: Hostname, value: own}],"),
            ("foreign", blue, "gatewayClassName: other,"),
            ("remote", blue, "gatewayClassName: istio-remote,"),
            (
                "later",
                &format!("{blue}, annotations: {{gateway.istio.io/controller-version: '6'}}"),
                "",
            ),
            (
                "unready",
                blue,
                "infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: none}},",
            ),
            ("taken", "labels: {istio.io/rev: stable}", ""),
        ] {
            gateway(node, name, metadata, &format!("{spec} {HTTP}")).await?;
        }
        until_running(node, "taken-istio").await?;
        let rival = format!("{blue}, annotations: {{gateway.istio.io/name-override: taken-istio}}");
        gateway(node, "rival", &rival, HTTP).await?;
        wait::until("the rival to be turned away", async || {
            ensure!(
                node.logs("istiod")?.contains("shop/rival: the Deployment shop/taken-istio is not")
            );
            Ok(())
        })
        .await?;
        assert_eq!(names(node, "deployments").await?, ["taken-istio"]);
        until(
            node,
            "Deployment",
            "taken-istio",
            "/metadata/ownerReferences/0/name",
            json!("taken"),
        )
        .await?;
        assert_eq!(node.cluster.get(&users).await?, Some(users));

        node.shell("kubectl label namespace shop istio.io/rev=stable").await?;
        until_running(node, "unlabelled-istio").await?;
        assert_eq!(names(node, "deployments").await?, ["taken-istio", "unlabelled-istio"]);
        Ok(())
    })
}
