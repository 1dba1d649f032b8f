//! The chart's CRDs and the validation webhook, through the API server.

use std::fs;

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::BodyExt;
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, SYSTEM_NAMESPACE,
    control_plane::{Launch, WEBHOOK_PORT},
    http::metric,
    locate, parse_yaml, wait,
};
use mizzen_validate::IstioKind;
use serde_json::{Value, json};

use crate::support::{mizzen, shop_cluster};

/// Starts a control plane, and makes the API server ask it about every Istio object.
pub(crate) async fn validating(
    bed: &Bed,
    cluster: &Cluster,
    launch: Launch,
) -> Result<ControlPlane> {
    let plane = launch.env("ISTIOD_CUSTOM_HOST", "localhost").start(bed).await?;
    let root = STANDARD.encode(cluster.root_certificate(SYSTEM_NAMESPACE).await?);
    let groups = ["networking", "security", "telemetry", "extensions"]
        .map(|name| format!("{name}.istio.io"));
    let webhook = json!({
        "name": "validation.istio.io",
        "clientConfig": {"url": format!("https://localhost:{WEBHOOK_PORT}/validate"), "caBundle": root},
        "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": groups, "apiVersions": ["*"], "resources": ["*"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "validator"},
        "webhooks": [webhook],
    });
    cluster.apply_object(configuration).await?;
    let is_asked = async || {
        let answer = try_creating(cluster, &object("Gateway", json!({}))?).await?;
        ensure!(
            answer.as_ref().is_err_and(|refusal| refusal.contains("denied the request")),
            "{answer:?}"
        );
        Ok(())
    };
    wait::until("the webhook to be asked", is_asked).await?;
    Ok(plane)
}

pub(crate) fn kind(name: &str) -> Option<&'static IstioKind> {
    IstioKind::ALL.iter().find(|kind| kind.name == name)
}

fn object(name: &str, spec: Value) -> Result<Value> {
    let kind = kind(name).context("no such kind")?;
    Ok(json!({
        "apiVersion": format!("{}/{}", kind.group, kind.versions[0]),
        "kind": name,
        "metadata": {"name": "case", "namespace": "shop"},
        "spec": spec,
    }))
}

/// The validation crate's cases, each with whether it is valid.
pub(crate) fn cases() -> Result<Vec<(Value, bool)>> {
    let path = locate::in_workspace("crates/validate/tests/validate/cases.yaml");
    let written = parse_yaml(&fs::read_to_string(path)?)?.remove(0);
    let mut cases = Vec::new();
    for kind in IstioKind::ALL {
        for outcome in ["accepted", "doubted", "refused"] {
            for case in written[kind.name][outcome].as_array().into_iter().flatten() {
                let under_field = case.as_object().and_then(|case| case.values().next());
                let spec = under_field.filter(|_| outcome != "accepted").unwrap_or(case);
                cases.push((object(kind.name, spec.clone())?, outcome != "refused"));
            }
        }
    }
    Ok(cases)
}

/// A dry run in `shop`. Gives the warnings, or why the object is refused.
pub(crate) async fn try_creating(
    cluster: &Cluster,
    object: &Value,
) -> Result<Result<Vec<String>, String>> {
    let [version, name] =
        ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
    let plural = kind(name).context("no such kind")?.plural;
    let request =
        http::Request::post(format!("/apis/{version}/namespaces/shop/{plural}?dryRun=All"))
            .header("content-type", "application/json")
            .body(serde_json::to_vec(object)?.into())?;
    let (head, body) = cluster.client().send(request).await?.into_parts();
    let answer: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    if !head.status.is_success() {
        ensure!(matches!(head.status.as_u16(), 400 | 403 | 422), "{answer}");
        return Ok(Err(answer["message"].as_str().unwrap_or_default().to_owned()));
    }
    let warnings = head.headers.get_all("warning").iter();
    Ok(Ok(warnings.map(|warning| String::from_utf8_lossy(warning.as_bytes()).into()).collect()))
}

#[test]
fn objects_are_admitted_warned_of_or_refused() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let older = object("DestinationRule", json!({"host": "a_b"}))?;
        cluster.apply_object(older.clone()).await?;
        let plane = validating(bed, &cluster, mizzen(&cluster)?).await?;

        // What was stored before can still be edited, but not made worse.
        cluster.patch(&older, "metadata: {labels: {team: a}}").await?;
        let refusal =
            cluster.patch(&older, "spec: {exportTo: [_]}").await.err().context("stored")?;
        let expected =
            "DestinationRule shop/case is invalid: spec.exportTo[0]: must be a namespace";
        assert!(format!("{refusal:#}").contains(expected), "{refusal:#}");
        cluster.delete(&older).await?;

        for (object, is_valid) in cases()? {
            let answer = try_creating(&cluster, &object).await?;
            assert_eq!(answer.is_ok(), is_valid, "{object}: {answer:?}");
        }
        let doubtful = object("PeerAuthentication", json!({"selector": {}}))?;
        let warnings = try_creating(&cluster, &doubtful).await?;
        assert!(
            matches!(warnings.as_deref(), Ok([only]) if only.contains("spec.selector: has no labels"))
        );

        let metrics = plane.metrics().await?;
        let rules = r#"resource="destinationrules""#;
        assert!(metric(&metrics, "galley_validation_passed", &[rules, r#"version="v1""#]) >= 2.0);
        // The dry runs do not count.
        assert_eq!(metric(&metrics, "galley_validation_failed", &[]), 1.0);
        assert_eq!(metric(&metrics, "galley_validation_failed", &[rules, "invalid_resource"]), 1.0);
        Ok(())
    })
}
