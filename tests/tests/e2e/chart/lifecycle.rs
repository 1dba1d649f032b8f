//! docs/install.md from top to bottom.

use anyhow::Result;
use mizzen_testbed::{Node, SYSTEM_NAMESPACE};
use serde_json::Value;

use super::{
    IMAGE, PROXY_IMAGE, admitted_pod, bad_routes_refused, deploy, documented, get,
    had_enough_rights, items, named, roots_served, routes, settled, sidecar, with_mizzen,
};

const NEXT_IMAGE: &str = "registry.example.com/mizzen:0.2.0";

async fn follow(node: &Node<'_>, heading: &str, image: &str) -> Result<()> {
    let commands = documented("install.md", heading)?;
    node.shell(&format!("MIZZEN_IMAGE={image}\n{commands}")).await.map(drop)
}

#[test]
fn installs_upgrades_and_uninstalls_as_documented() -> Result<()> {
    with_mizzen(async |node| {
        follow(node, "Install", IMAGE).await?;
        settled(node, IMAGE, 2).await?;
        let pod = deploy(node, "shop").await?;
        assert_eq!(sidecar(&pod)["image"], PROXY_IMAGE, "{pod}");
        assert_eq!(named(&pod["spec"]["initContainers"], "istio-init")["image"], PROXY_IMAGE);
        assert!(sidecar(&admitted_pod(node, "default").await?).is_null());
        let reason = bad_routes_refused(node).await?;
        assert!(reason.contains("spec.http[0].route[0].weight"), "{reason}");
        node.cluster.apply_object(routes(50)).await?;
        let (roots, kept) = (roots_served(node).await?, what_must_stay(node).await?);
        has_no_more_rights_than_documented(node).await?;
        support_bundle_has_each_pod(node).await?;

        let before = installed_objects(node).await?;
        follow(node, "Upgrade", IMAGE).await?;
        assert_eq!(installed_objects(node).await?, before, "the same values changed something");

        follow(node, "Upgrade", NEXT_IMAGE).await?;
        settled(node, NEXT_IMAGE, 2).await?;
        assert_eq!(sidecar(&admitted_pod(node, "shop").await?)["image"], PROXY_IMAGE);
        assert_eq!(roots_served(node).await?, roots);
        had_enough_rights(node, SYSTEM_NAMESPACE, "istiod")?;
        let log = node.logs("istiod")?;
        assert!(!log.contains("has no effect") && !log.contains("ERROR"), "{log}");

        follow(node, "Uninstall", NEXT_IMAGE).await?;
        assert_eq!(what_must_stay(node).await?, kept);
        assert!(sidecar(&admitted_pod(node, "shop").await?).is_null());
        settled(node, NEXT_IMAGE, 0).await?;

        node.shell("helm install istiod charts/mizzen -n istio-system --wait").await?;
        assert_eq!(roots_served(node).await?, roots);
        assert_eq!(what_must_stay(node).await?, kept);
        Ok(())
    })
}

/// No port can be forwarded here, so it has only what the API server gives, and says so.
async fn support_bundle_has_each_pod(node: &Node<'_>) -> Result<()> {
    let script = format!(
        "mizzen support-bundle || echo \"exit $?\"
        cd mizzen-support
        grep -l 'serve: ready' */log.txt
        grep -lF '{IMAGE}' */pod.json
        cat missing.txt"
    );
    let printed = node.shell(&script).await?;
    let counts = ["exit 1", "/log.txt", "/pod.json", "/version.txt"].map(|it| printed.matches(it));
    assert_eq!(counts.map(Iterator::count), [1, 2, 2, 2], "{printed}");
    Ok(())
}

/// The CA's Secret and a user's resource.
async fn what_must_stay(node: &Node<'_>) -> Result<[Value; 2]> {
    Ok([
        get(node, "-n istio-system secret istio-ca-secret").await?,
        get(node, "-n shop virtualservice cart").await?,
    ])
}

/// The release's objects as stored, apart from what controllers report in them.
async fn installed_objects(node: &Node<'_>) -> Result<Vec<Value>> {
    let stored = get(node, "-f <(helm get manifest istiod -n istio-system)").await?;
    let settings = |object: &Value| {
        let mut object = object.clone();
        if !object["status"].take().is_null() {
            object["metadata"]["resourceVersion"].take();
        }
        object
    };
    Ok(items(&stored["items"]).map(settings).collect())
}

async fn has_no_more_rights_than_documented(node: &Node<'_>) -> Result<()> {
    let can = "kubectl auth can-i --as=system:serviceaccount:istio-system:istiod";
    for (action, answer) in [
        ("get secret/istio-ca-secret -n istio-system", "yes"),
        ("update secret/istiod-tls -n istio-system", "no"),
        ("update secret/istio-ca-secret -n shop", "no"),
        ("delete secret/istio-ca-secret -n istio-system", "no"),
        ("delete deployments -n shop", "no"),
        ("patch gateways.gateway.networking.k8s.io -n shop", "no"),
        ("update configmap/istio -n istio-system", "no"),
    ] {
        assert_eq!(
            node.shell(&format!("{can} {action} || true")).await?.trim(),
            answer,
            "{action}"
        );
    }
    Ok(())
}
