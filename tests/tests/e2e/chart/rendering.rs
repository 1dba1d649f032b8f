//! What `helm template` prints.

use std::fs;

use anyhow::{Context, Result};
use mizzen_testbed::{locate, parse_yaml};
use serde_json::{Value, json};

use super::{find, items, named, render, template};
use crate::support::objects::yaml;

fn pod(objects: &[Value], name: &str) -> Result<Value> {
    Ok(find(objects, "Deployment", name)?["spec"]["template"].clone())
}

fn data(objects: &[Value], config_map: &str, key: &str) -> Result<Value> {
    yaml(find(objects, "ConfigMap", config_map)?["data"][key].as_str().context("no such key")?)
}

#[test]
fn an_install_and_an_upgrade_print_the_same_and_keep_the_crds() -> Result<()> {
    let chart = locate::in_workspace("charts/mizzen");
    let printed = template(&chart, &json!({}), &[])?;
    assert!(printed == template(&chart, &json!({}), &["--is-upgrade"])?);

    let (definitions, rest): (Vec<_>, Vec<_>) =
        parse_yaml(&printed)?.into_iter().partition(|it| it["kind"] == "CustomResourceDefinition");
    // Beside Istio's CRDs, the Role may also probe their validator.
    let but_the_role =
        |all: Vec<Value>| Vec::from_iter(all.into_iter().filter(|it| it["kind"] != "Role"));
    assert_eq!(but_the_role(rest), but_the_role(render(&json!({}))?));
    find(&definitions, "CustomResourceDefinition", "virtualservices.networking.istio.io")?;
    for definition in definitions {
        assert_eq!(definition["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    Ok(())
}

#[test]
fn the_image_is_independent_of_the_proxys_tag() -> Result<()> {
    let (version, digest) = (env!("CARGO_PKG_VERSION"), format!("sha256:{}", "0f".repeat(32)));
    let global =
        json!({"hub": "mirror.example/mesh", "tag": "1.29.4", "imagePullSecrets": ["key"]});
    for (mut values, image) in [
        (json!({}), format!("mirror.example/mesh/mizzen:{version}")),
        (json!({"hub": "own.example/", "tag": "7"}), "own.example/mizzen:7".into()),
        (
            json!({"image": "own.example/m:1", "digest": digest}),
            format!("own.example/m:1@{digest}"),
        ),
    ] {
        values["global"] = global.clone();
        let objects = render(&values)?;
        let spec = &pod(&objects, "istiod")?["spec"];
        assert_eq!(named(&spec["containers"], "discovery")["image"], image);
        assert_eq!(spec["imagePullSecrets"], json!([{"name": "key"}]));
        let proxies = &data(&objects, "istio-sidecar-injector", "values")?["global"];
        assert_eq!((&proxies["hub"], &proxies["tag"]), (&global["hub"], &global["tag"]));
    }
    Ok(())
}

#[test]
fn values_stay_text() -> Result<()> {
    let kinds = |objects: &[Value]| Vec::from_iter(objects.iter().map(|it| it["kind"].clone()));
    let plain = kinds(&render(&json!({"jwksResolverExtraRootCA": "x"}))?);
    for text in ["a: \"b\" # {{ .Release.Name }} \\ é\n---\nkind: Secret\n", "1e3", "no"] {
        let objects = render(&json!({
            // A name that YAML would read as a number.
            "revision": "130",
            "env": {"NOTE": text, "LIMIT": 1_000_000, "CLUSTER_ID": text},
            "extraContainerArgs": [text],
            "podAnnotations": {"note": text},
            "jwksResolverExtraRootCA": text,
            "meshConfig": {"trustDomain": text},
            "sidecarInjectorWebhook": {"templates": {"own": text}},
            "global": {"priorityClassName": text, "caAddress": text},
        }))?;
        assert_eq!(kinds(&objects), plain);
        let pod = pod(&objects, "istiod-130")?;
        let container = &pod["spec"]["containers"][0];
        assert_eq!(pod["metadata"]["labels"]["istio.io/rev"], "130");
        assert_eq!(named(&container["env"], "LIMIT")["value"], "1000000");
        for found in [
            &named(&container["env"], "NOTE")["value"],
            &named(&container["env"], "CLUSTER_ID")["value"],
            items(&container["args"]).last().context("no arguments")?,
            &pod["metadata"]["annotations"]["note"],
            &pod["spec"]["priorityClassName"],
            &find(&objects, "ConfigMap", "istiod-130-jwks-roots")?["data"]["extra.pem"],
            &data(&objects, "istio-130", "mesh")?["trustDomain"],
            &data(&objects, "istio-sidecar-injector-130", "config")?["templates"]["own"],
            &data(&objects, "istio-sidecar-injector-130", "values")?["global"]["caAddress"],
        ] {
            assert_eq!(found, text);
        }
    }
    Ok(())
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (values, name) in [
        (json!({"replicas": 3}), "replicas"),
        (json!({"tag": 1.3}), "/tag"),
        (json!({"revision": "Blue Green"}), "/revision"),
        (json!({"revisionTags": ["default"]}), "revisionTags"),
        (json!({"digest": "latest"}), "/digest"),
        (json!({"global": {"operatorManageWebhooks": true}}), "/global/operatorManageWebhooks"),
    ] {
        let error = render(&values).unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn a_lone_replica_has_no_budget_and_an_observer_cannot_write() -> Result<()> {
    let objects = render(&json!({}))?;
    assert_eq!(find(&objects, "PodDisruptionBudget", "istiod")?["spec"]["minAvailable"], 1);
    let security = &pod(&objects, "istiod")?["spec"]["containers"][0]["securityContext"];
    assert!(security["runAsNonRoot"] == true && security["readOnlyRootFilesystem"] == true);
    assert!(find(&render(&json!({"autoscaleMin": 1}))?, "PodDisruptionBudget", "istiod").is_err());

    let observer = render(&json!({"readOnly": true}))?;
    for object in &observer {
        assert!(object["metadata"]["name"].to_string().contains("mizzen-read-only"), "{object}");
        for rule in items(&object["rules"]).filter(|it| it["resources"] != json!(["tokenreviews"]))
        {
            let reads = |verb: &Value| ["get", "list", "watch"].iter().any(|read| verb == read);
            assert!(items(&rule["verbs"]).all(reads), "{rule}");
        }
        assert!(!object.to_string().contains("\"secret"), "{object}");
    }
    Ok(())
}

#[test]
fn the_manual_names_every_value() -> Result<()> {
    let read = |path| fs::read_to_string(locate::in_workspace(path));
    let (values, manual) =
        (yaml(&read("charts/mizzen/values.yaml")?)?, read("docs/configuration.md")?);
    for name in values.as_object().context("no values")?.keys() {
        assert!(
            [format!("`{name}`"), format!("`{name}.")].iter().any(|it| manual.contains(it)),
            "{name}"
        );
    }
    Ok(())
}
