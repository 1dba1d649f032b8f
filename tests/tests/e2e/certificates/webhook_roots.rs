//! The roots and the failure policy in webhook configurations.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use mizzen_testbed::{Bed, Cluster, Crds, control_plane::WEBHOOK_PORT};
use serde_json::{Value, json};

use crate::support::stored::{self, mizzen_with_least_rights};

fn configuration(kind: &str, name: &str, revision: &str, hooks: &[&str]) -> Value {
    let hook = |name| {
        json!({
            "name": name, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "failurePolicy": "Ignore", "clientConfig": {"url": "https://127.0.0.1:1/validate"},
        })
    };
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": name, "labels": {"istio.io/rev": revision}},
        "webhooks": Vec::from_iter(hooks.iter().map(hook)),
    })
}

/// It has one entry of Istio's and one of somebody else's, and neither matches any request.
pub(crate) fn injector(name: &str, revision: &str) -> Value {
    configuration("Mutating", name, revision, &["rev.sidecar-injector.istio.io", "a.other.example"])
}

fn each(configuration: &Value, pointer: &str) -> Value {
    let hooks = configuration["webhooks"].as_array().into_iter().flatten();
    hooks.map(|hook| hook.pointer(pointer).cloned()).collect()
}

pub(super) async fn until_bundles(
    cluster: &Cluster,
    configuration: &Value,
    roots: &[Option<&str>],
) -> Result<Value> {
    let expected = roots.iter().map(|roots| roots.map(|roots| BASE64_STANDARD.encode(roots)));
    let bundles = |stored: &Value| each(stored, "/clientConfig/caBundle");
    stored::until(cluster, configuration, bundles, expected.collect()).await
}

#[test]
fn a_revisions_webhooks_get_the_roots_and_validation_fails_closed_once_it_works() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::best()).await?;
        let mut validator = configuration("Validating", "v", "default", &["validation.istio.io"]);
        validator["webhooks"][0]["rules"] = json!([{
            "operations": ["CREATE"], "apiGroups": ["networking.istio.io"],
            "apiVersions": ["*"], "resources": ["*"],
        }]);
        cluster.apply_object(validator.clone()).await?;
        let foreign = cluster.apply_object(injector("a-canary", "canary")).await?;
        let own = cluster.apply_object(injector("istio-sidecar-injector", "default")).await?;
        let launch = mizzen_with_least_rights(bed, &cluster).await?;
        let _plane = launch.env("ISTIOD_CUSTOM_HOST", "127.0.0.1").start(bed).await?;
        let root = cluster.root_certificate("default").await?;

        let tag = cluster.apply_object(injector("istio-revision-tag-prod", "default")).await?;
        for configuration in [&own, &tag] {
            let patched = until_bundles(&cluster, configuration, &[Some(&root), None]).await?;
            assert_eq!(each(&patched, "/failurePolicy"), json!(["Ignore", "Ignore"]));
        }
        assert_eq!(cluster.get(&foreign).await?.as_ref(), Some(&foreign));

        // So far it names a port on which nothing listens.
        until_bundles(&cluster, &validator, &[Some(&root)]).await?;
        let unreachable = cluster.get(&validator).await?.context("no validator")?;
        assert_eq!(each(&unreachable, "/failurePolicy"), json!(["Ignore"]));
        validator["webhooks"][0]["clientConfig"]["url"] =
            json!(format!("https://127.0.0.1:{WEBHOOK_PORT}/validate"));
        cluster.apply_object(validator.clone()).await?;
        let policies = |stored: &Value| each(stored, "/failurePolicy");
        stored::until(&cluster, &validator, policies, json!(["Fail"])).await.map(drop)
    })
}
