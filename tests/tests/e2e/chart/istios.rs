//! Istio's own charts, with Mizzen's image in them, and beside our chart.

use std::path::PathBuf;

use anyhow::Result;
use mizzen_testbed::{SYSTEM_NAMESPACE, locate, parse_yaml};
use serde_json::{Value, json};

use super::{
    IMAGE, admitted_pod, bad_routes_refused, find, had_enough_rights, items, named, render,
    roots_served, settled, sidecar, template, with_mizzen,
};
use crate::support::{ads::Ads, dial::Dial, objects::yaml};

/// The folders of `base` and `istiod`.
pub(super) fn charts() -> Result<[PathBuf; 2]> {
    let folder = locate::istio_source()?.join("manifests/charts");
    Ok(["base", "istio-control/istio-discovery"].map(|chart| folder.join(chart)))
}

#[test]
fn mizzen_runs_under_each_profile_with_only_the_image_changed() -> Result<()> {
    let [base, istiod] = charts()?;
    with_mizzen(async |node| {
        node.shell(&format!(
            "helm install istio-base {base:?} -n istio-system
            kubectl create namespace shop
            kubectl label namespace shop istio-injection=enabled"
        ))
        .await?;
        // The oldest compatibility profile sets all that the later ones do.
        for (number, profile) in
            ["profile=", "profile=ambient", "compatibilityVersion=1.25"].iter().enumerate()
        {
            let image = format!("{IMAGE}-{number}");
            let install = "helm upgrade --install istiod -n istio-system --reset-values --wait";
            node.shell(&format!("{install} {istiod:?} --set pilot.image={image} --set {profile}"))
                .await?;
            settled(node, &image, 1).await?;

            let pod = admitted_pod(node, "shop").await?;
            let proxy = match number {
                2 => named(&pod["spec"]["containers"], "istio-proxy"),
                _ => sidecar(&pod),
            };
            let variant = if number == 1 { "-distroless" } else { "" };
            let expected = format!("registry.istio.io/testing/proxyv2:latest{variant}");
            assert_eq!(proxy["image"], expected, "{profile}: {pod}");
            bad_routes_refused(node).await?;
            roots_served(node).await?;
            if number == 1 {
                let _tunnel = node.port_forward(SYSTEM_NAMESPACE, "istiod", 15012).await?;
                let token = node.cluster.token(SYSTEM_NAMESPACE, "ztunnel", None).await?;
                let dial = Dial::tls(&node.cluster).await?.with_token(token);
                Ads::open(&dial, SYSTEM_NAMESPACE, "ztunnel").await?.synced().await?;
            }
        }
        had_enough_rights(node, SYSTEM_NAMESPACE, "istiod")
    })
}

#[test]
fn our_chart_selects_the_same_pods_and_writes_the_same_mesh_config() -> Result<()> {
    let everywhere = json!({"enableNamespacesByDefault": true});
    let mesh = json!({"trustDomain": "example.org", "defaultConfig": {"concurrency": 1}});
    for values in [
        json!({"sidecarInjectorWebhook": everywhere, "meshConfig": mesh, "global": {"meshID": "m"}}),
        json!({"revision": "blue", "revisionTags": ["default", "stable"], "profile": "ambient"}),
    ] {
        let theirs = parse_yaml(&template(&charts()?[1], &values, &[])?)?;
        let ours = render(&values)?;
        let mut compared = 0;
        for object in &theirs {
            let Some(essence) = essence(object)? else { continue };
            let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
                .map(|it| it.as_str().unwrap_or_default());
            assert_eq!(self::essence(find(&ours, kind, name)?)?, Some(essence), "{kind} {name}");
            compared += 1;
        }
        assert!(compared >= 4);
    }
    Ok(())
}

/// The part of an object in which the charts must agree, in an order of its own.
fn essence(object: &Value) -> Result<Option<Value>> {
    let sorted = |mut list: Vec<Value>| {
        list.sort_by_key(Value::to_string);
        Value::from(list)
    };
    Ok(match (object["kind"].as_str(), object["data"]["mesh"].as_str()) {
        (Some("Deployment" | "Service"), _) => Some(object["spec"]["selector"].clone()),
        (Some("MutatingWebhookConfiguration"), _) => {
            let choice = |webhook: &Value| {
                let [namespace, pod] = ["namespaceSelector", "objectSelector"]
                    .map(|it| sorted(items(&webhook[it]["matchExpressions"]).cloned().collect()));
                json!([webhook["name"], webhook["clientConfig"], namespace, pod])
            };
            Some(sorted(items(&object["webhooks"]).map(choice).collect()))
        }
        (_, Some(mesh)) => Some(yaml(mesh)?),
        _ => None,
    })
}
