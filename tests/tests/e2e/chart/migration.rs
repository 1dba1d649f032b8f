//! docs/migrate.md from top to bottom, starting from a real istiod.

use anyhow::{Context, Result};
use mizzen_testbed::{Node, SYSTEM_NAMESPACE, locate, wait};
use serde_json::Value;

use super::{
    IMAGE, PROXY_IMAGE, admitted_pod, bad_routes_refused, deploy, documented, get, istios, items,
    roots_served, routes, settled, sidecar,
};
use crate::support::ads::Ads;

const ISTIOD_IMAGE: &str = "registry.istio.io/release/pilot:1.30.3";
const VALUES: &str = "--set global.hub=registry.istio.io/release --set global.tag=1.30.3 \
    --set meshConfig.accessLogFile=/dev/stdout";

#[test]
fn the_documented_steps_lead_there_and_back_and_delete_nothing() -> Result<()> {
    let programs = vec![("mizzen", locate::mizzen()?), ("pilot", locate::istiod()?)];
    Node::run(programs, async |node| {
        let pod = install_istio(node).await?;
        let (roots, kept) = (roots_served(node).await?, identities(node).await?);
        let serves = async |image: &str, replicas| {
            settled(node, image, replicas).await?;
            assert_eq!(identities(node).await?, kept);
            assert_eq!(roots_served(node).await?, roots);
            assert_eq!(sidecar(&admitted_pod(node, "shop").await?)["image"], PROXY_IMAGE);
            bad_routes_refused(node).await.map(drop)
        };

        let debug = node.port_forward(SYSTEM_NAMESPACE, "istiod", 15014).await?;
        follow(node, "1. Preflight").await?;
        follow(node, "2. Run read-only").await?;
        let plaintext = node.port_forward(SYSTEM_NAMESPACE, "istiod", 15010).await?;
        let text = |at| pod.pointer(at).and_then(Value::as_str).context(at);
        let proxy = Ads::sidecar(text("/metadata/name")?, text("/status/podIP")?).await?;
        follow(node, "3. Compare").await?;
        drop((proxy, plaintext, debug));

        follow(node, "4. Try a canary revision").await?;
        shop_is_on(node, "mizzen").await?;
        serves(ISTIOD_IMAGE, 1).await?;
        follow(node, "End the canary").await?;
        shop_is_on(node, "default").await?;

        follow(node, "5. Switch").await?;
        serves(IMAGE, 1).await?;
        follow(node, "6. Move to Mizzen's chart").await?;
        serves(IMAGE, 2).await?;
        follow(node, "Roll back").await?;
        // The autoscaler has no metrics to scale down by.
        serves(ISTIOD_IMAGE, 2).await
    })
}

/// Gives a pod of `default` that istiod has injected.
async fn install_istio(node: &Node<'_>) -> Result<Value> {
    let [base, istiod] = istios::charts()?;
    node.shell(&format!(
        "helm install istio-base {base:?} -n istio-system
        helm install istiod {istiod:?} -n istio-system {VALUES} --wait
        kubectl create namespace shop
        kubectl label namespace shop default istio-injection=enabled"
    ))
    .await?;
    bad_routes_refused(node).await?;
    node.cluster.apply_object(routes(50)).await?;
    deploy(node, "shop").await?;
    deploy(node, "default").await
}

async fn follow(node: &Node<'_>, heading: &str) -> Result<()> {
    let [_, chart] = istios::charts()?;
    let mut script = format!("MIZZEN_IMAGE={IMAGE} ISTIO_CHART={chart:?}\n");
    // A port-forward needs a kubelet, so the test bed makes those.
    let commands = documented("migrate.md", heading)?;
    script.extend(commands.split_inclusive('\n').filter(|line| !line.contains(" port-forward ")));
    node.shell(&script).await.map(drop).with_context(|| heading.to_owned())
}

/// The UIDs of what no step may replace, and the content of the CA's Secret.
async fn identities(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut identities = Vec::new();
    for objects in [
        "customresourcedefinitions",
        "-n istio-system service/istiod secret/istio-ca-secret",
        "-n default pods",
        "-A virtualservices",
    ] {
        let found = get(node, objects).await?;
        assert!(items(&found["items"]).next().is_some(), "no {objects}");
        for object in items(&found["items"]) {
            identities.extend([object["metadata"]["uid"].clone(), object["data"].clone()]);
        }
    }
    Ok(identities)
}

async fn shop_is_on(node: &Node<'_>, revision: &str) -> Result<()> {
    wait::until(&format!("the pods of shop to be injected by {revision}"), async || {
        let pods = get(node, "-n shop pods").await?;
        let by = |pod: &Value| pod["metadata"]["annotations"]["istio.io/rev"].clone();
        let revisions = Vec::from_iter(items(&pods["items"]).map(by));
        anyhow::ensure!(revisions == [revision], "{revisions:?}");
        Ok(())
    })
    .await
}
