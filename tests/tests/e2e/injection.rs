//! The injection webhook, called by a real API server and directly.

mod with_istio;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use mizzen_testbed::control_plane::{TLS_PORT, WEBHOOK_PORT};
use mizzen_testbed::http::metric;
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Crds, Program, SYSTEM_NAMESPACE, json_patch, locate, wait,
};
use serde_json::{Value, json};
use tonic::body::Body;
use tower::ServiceExt;

use crate::support::dial::{Connection, Dial};
use crate::support::mizzen;

const JSON: &str = "application/json";

/// It speaks HTTP/2, where the API server speaks HTTP/1.1 to any address but its own.
struct Webhook(Connection);

impl Webhook {
    async fn connect(root: &str) -> Result<Self> {
        let dial = Dial::trusting(root).with_port_offset(WEBHOOK_PORT - TLS_PORT);
        wait::until("the webhook's port", async || dial.connect().await.map(Self)).await
    }

    async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<(u16, String)> {
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let response = self.0.clone().oneshot(request.body(Body::new(Full::from(body)))?).await?;
        let status = response.status().as_u16();
        Ok((status, String::from_utf8(response.into_body().collect().await?.to_bytes().into())?))
    }

    /// The pod as patched, or the reason for which it was denied.
    async fn admit(&self, path: &str, pod: &Value) -> Result<Result<Value, String>> {
        let review = json!({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
            "request": {"uid": "7", "operation": "CREATE", "namespace": "shop", "object": pod},
        });
        let (status, body) = self.send("POST", path, JSON, review.to_string().into()).await?;
        ensure!(status == 200, "{status}: {body}");
        let (response, mut pod) =
            (serde_json::from_str::<Value>(&body)?["response"].take(), pod.clone());
        ensure!(response["uid"] == "7", "{body}");
        if let Some(patch) = response["patch"].as_str() {
            json_patch::apply(&mut pod, &BASE64_STANDARD.decode(patch)?)?;
        }
        Ok(if response["allowed"] == true {
            Ok(pod)
        } else {
            Err(response["status"]["message"].to_string())
        })
    }
}

fn pod(name: &str, annotations: Value) -> Value {
    let container = json!({
        "name": "app", "image": "app:1", "resources": {},
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"port": "http", "path": "/ready"}},
    });
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop", "annotations": annotations},
        "spec": {"containers": [container], "serviceAccountName": "default"},
    })
}

/// Has the API server call the webhook twice, as it does when a later one changes the pod.
async fn register(cluster: &Cluster) -> Result<()> {
    let root = BASE64_STANDARD.encode(cluster.root_certificate(SYSTEM_NAMESPACE).await?);
    let entry = |name: &str, host: &str| {
        json!({
            "name": name, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{host}:{WEBHOOK_PORT}/inject"), "caBundle": root},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        })
    };
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "injector"},
        "webhooks": [entry("first.mizzen.test", "127.0.0.2"), entry("again.mizzen.test", "127.0.0.1")],
    });
    cluster.apply_object(configuration).await.map(drop)
}

/// Makes pods until the API server stores one whose text has `mark` in it.
async fn pod_with(cluster: &Cluster, mark: &str) -> Result<Value> {
    wait::until(&format!("a pod with {mark}"), async || {
        let stored = cluster.apply_object(pod("web", json!({}))).await?;
        cluster.delete(&stored).await?;
        ensure!(stored["spec"].to_string().contains(mark), "{}", stored["spec"]);
        Ok(stored)
    })
    .await
}

#[test]
fn the_api_server_stores_injected_pods_and_settings_apply_at_once() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::Schemaless).await?;
        cluster.create_namespace("shop").await?;
        let plane =
            mizzen(&cluster)?.env("ISTIOD_CUSTOM_HOST", "127.0.0.1,127.0.0.2").start(bed).await?;
        register(&cluster).await?;

        let stored = pod_with(&cluster, "registry.istio.io/release/proxyv2:1.30.3").await?;
        let (init, app) = (&stored["spec"]["initContainers"], &stored["spec"]["containers"][0]);
        assert_eq!(
            [&init[0]["name"], &init[1]["name"], &init[2]],
            [&json!("istio-init"), &json!("istio-proxy"), &Value::Null]
        );
        assert_eq!(app["readinessProbe"]["httpGet"]["path"], "/app-health/app/readyz");
        let variables = init[1]["env"].as_array().context("no variables")?;
        let probes =
            Vec::from_iter(variables.iter().filter(|it| it["name"] == "ISTIO_KUBE_APP_PROBERS"));
        let original = r#"{"/app-health/app/readyz":{"httpGet":{"path":"/ready","port":8080,"scheme":"HTTP"},"timeoutSeconds":1}}"#;
        assert_eq!(probes, [&json!({"name": "ISTIO_KUBE_APP_PROBERS", "value": original})]);

        let bad =
            cluster.apply_object(pod("bad", json!({"sidecar.istio.io/proxyCPU": "lots"}))).await;
        let refusal = format!("{:#}", bad.err().context("the pod was admitted")?);
        assert!(refusal.contains("metadata.annotations[sidecar.istio.io/proxyCPU]"), "{refusal}");

        let config_map = |name: &str, data: &str| {
            format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: istio-system}}, data: {data}}}"
            )
        };
        let with_template = r#"{config: "{defaultTemplates: [sidecar, own], templates: {own: 'spec: {hostname: {{ .ObjectMeta.Name }}-host }'}}"}"#;
        for (object, mark) in [
            (config_map("istio-sidecar-injector", with_template), "web-host"),
            (config_map("istio-sidecar-injector", "{values: 'global: {hub: mirror.example}'}"), "mirror.example/proxyv2"),
            (config_map("istio", "{mesh: 'trustDomain: shop.example'}"), "shop.example"),
            (
                "{apiVersion: networking.istio.io/v1beta1, kind: ProxyConfig, metadata: {name: all, namespace: shop},
                  spec: {environmentVariables: {FROM_OBJECT: set}}}".to_owned(),
                "FROM_OBJECT",
            ),
        ]
        {
            cluster.apply(&object).await?;
            pod_with(&cluster, mark).await?;
        }

        let manifest = bed.write("pod.json", pod("web", json!({})).to_string())?;
        let offline = Program::new(locate::mizzen()?).args(["inject"]).flag("--file", manifest);
        let printed = offline.flag("--kubeconfig", cluster.kubeconfig()).stdout()?;
        assert!(
            ["mirror.example", "shop.example", "FROM_OBJECT"].iter().all(|it| printed.contains(it)),
            "{printed}"
        );
        plane.terminate().await
    })
}

#[test]
fn what_is_not_a_review_is_refused_with_the_reason() -> Result<()> {
    Bed::run(async |bed| {
        let (config, state) = (bed.write("mesh/empty.yaml", "")?, bed.path("state"));
        let plane = ControlPlane::on_files(locate::mizzen()?, &config, &state).start(bed).await?;
        let webhook =
            Webhook::connect(&std::fs::read_to_string(state.join("root-cert.pem"))?).await?;

        let other_kind = br#"{"apiVersion": "v1", "kind": "Pod", "request": {}}"#;
        for (method, content_type, body, expected, reason) in [
            ("POST", JSON, vec![b' '; 7 << 20], 413, "larger than 6 MiB"),
            ("POST", JSON, vec![b'['; 1 << 20], 400, "not an AdmissionReview"),
            ("POST", JSON, Vec::new(), 400, "not an AdmissionReview"),
            ("POST", JSON, vec![0xff; 10], 400, "not an AdmissionReview"),
            ("POST", JSON, other_kind.into(), 400, "admission.k8s.io/v1"),
            ("POST", "text/yaml", b"{}".into(), 415, JSON),
            ("GET", JSON, Vec::new(), 405, "POST"),
        ] {
            let (status, text) = webhook.send(method, "/inject", content_type, body).await?;
            assert!(status == expected && text.contains(reason), "{status}: {text}");
        }
        for (path, expected) in [("/ready", 200), ("/injector", 404)] {
            assert_eq!(webhook.send("GET", path, JSON, Vec::new()).await?.0, expected);
        }
        let denied = webhook.admit("/inject", &json!({"spec": {"containers": 1}})).await?;
        assert!(denied.is_err_and(|reason| reason.contains("spec.containers: expected a list")));
        let opted_out = pod("web", json!({"sidecar.istio.io/inject": "false"}));
        assert_eq!(webhook.admit("/inject", &opted_out).await?, Ok(opted_out));
        let large = pod("web", json!({"notes": "n".repeat(200_000)}));
        let admitted = webhook.admit("/inject/cluster/east", &large).await?;
        assert!(admitted.is_ok_and(|pod| pod["spec"].to_string().contains("east")));

        let metrics = plane.metrics().await?;
        let count = |name| metric(&metrics, &format!("sidecar_injection_{name}_total"), &[]);
        assert_eq!(["requests", "success", "skip", "failure"].map(count), [10.0, 2.0, 1.0, 8.0]);
        plane.terminate().await
    })
}
