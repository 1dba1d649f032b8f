//! Which objects each cluster gets.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use crate::chart::{find, items, named, render};

fn kinds(objects: &[Value]) -> Vec<&str> {
    let kinds = objects.iter().filter_map(|object| object["kind"].as_str());
    Vec::from_iter(BTreeSet::from_iter(kinds).into_iter().filter(|kind| !kind.ends_with("Binding")))
}

#[test]
fn a_remote_cluster_gets_no_pods_and_no_config_and_a_host_nothing_cluster_wide() -> Result<()> {
    let global =
        json!({"remotePilotAddress": "mizzen.example", "multiCluster": {"clusterName": "east"}});
    let remote = render(&json!({"profile": "remote", "global": global}))?;
    assert_eq!(kinds(&remote), ["ClusterRole", "MutatingWebhookConfiguration", "Role", "Service"]);
    assert_eq!(find(&remote, "Service", "istiod")?["spec"]["externalName"], "mizzen.example");
    let injector = find(&remote, "MutatingWebhookConfiguration", "istio-sidecar-injector")?;
    for webhook in items(&injector["webhooks"]) {
        assert_eq!(webhook["clientConfig"]["service"]["path"], "/inject/cluster/east");
    }

    let global =
        json!({"remotePilotAddress": "2001:db8::7", "configCluster": true, "externalIstiod": true});
    let config = render(&json!({"istiodRemote": {"enabled": true}, "global": global}))?;
    assert_eq!(find(&config, "EndpointSlice", "istiod")?["addressType"], "IPv6");
    assert!(find(&config, "ConfigMap", "istio").is_ok() && !kinds(&config).contains(&"Deployment"));

    let bundle = json!({"injectionCABundle": "cm9vdHM="});
    let host =
        render(&json!({"kubeconfigSecret": "mesh", "istiodRemote": bundle, "global": global}))?;
    assert_eq!(
        kinds(&host),
        [
            "Deployment",
            "HorizontalPodAutoscaler",
            "PodDisruptionBudget",
            "Service",
            "ServiceAccount"
        ]
    );
    let pod = &find(&host, "Deployment", "istiod")?["spec"]["template"]["spec"];
    assert_eq!(named(&pod["volumes"], "istio-kubeconfig")["secret"], json!({"secretName": "mesh"}));
    let variable = |name| &named(&pod["containers"][0]["env"], name)["value"];
    assert_eq!(variable("EXTERNAL_ISTIOD"), "true");
    assert_eq!(variable("INJECTION_WEBHOOK_CONFIG_NAME"), "");
    Ok(())
}

#[test]
fn values_that_would_strand_pods_are_refused_by_name() {
    let reachable = json!({"remotePilotAddress": "192.0.2.1"});
    let by_url = |path| {
        let remote =
            json!({"enabled": true, "injectionURL": format!("https://mizzen.example{path}")});
        json!({"istiodRemote": remote, "global": {"multiCluster": {"clusterName": "east"}}})
    };
    for (values, name) in [
        (json!({"profile": "remote"}), "global.remotePilotAddress or istiodRemote.injectionURL"),
        (json!({"profile": "remote", "global": reachable}), "global.multiCluster.clusterName"),
        (by_url("/inject"), "must name this cluster"),
        (by_url("/inject/cluster/eastern"), "/inject/cluster/east\n"),
        (
            json!({"profile": "ambient", "istiodRemote": {"enabled": true}, "global": reachable}),
            "profile=ambient needs",
        ),
        (json!({"global": reachable}), "needs profile=remote"),
        (
            json!({"global": {"remotePilotAddress": "192.0.2.1:15012"}}),
            "/global/remotePilotAddress",
        ),
    ] {
        let error = render(&values).unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
    }
}
