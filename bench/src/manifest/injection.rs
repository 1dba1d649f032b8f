//! What injection adds to a pod.

use serde_json::{Value, json};

use crate::mesh::{App, Pod};

const IMAGE: &str = "registry.example/istio/proxyv2:1.30.3";
const VOLUMES: [&str; 8] = [
    "workload-socket",
    "credential-socket",
    "workload-certs",
    "istio-envoy",
    "istio-data",
    "istio-podinfo",
    "istio-token",
    "istiod-ca-cert",
];

pub(super) fn inject(object: &mut Value, app: &App, pod: &Pod) {
    let labels = &mut object["metadata"]["labels"];
    labels["security.istio.io/tlsMode"] = "istio".into();
    labels["service.istio.io/canonical-name"] = json!(app.name);
    labels["service.istio.io/canonical-revision"] = pod.version.into();

    let status = json!({
        "initContainers": ["istio-init", "istio-proxy"], "volumes": VOLUMES, "revision": "default",
    });
    let annotations = &mut object["metadata"]["annotations"];
    annotations["istio.io/rev"] = "default".into();
    annotations["prometheus.io/path"] = "/stats/prometheus".into();
    annotations["prometheus.io/port"] = "15020".into();
    annotations["sidecar.istio.io/status"] = status.to_string().into();

    let spec = &mut object["spec"];
    let environment = [
        ("PILOT_CERT_PROVIDER", "istiod"),
        ("CA_ADDR", "istiod.istio-system.svc:15012"),
        ("PROXY_CONFIG", "{}"),
        ("TRUST_DOMAIN", "cluster.local"),
        ("ISTIO_META_POD_PORTS", &spec["containers"][0]["ports"].to_string()),
        ("ISTIO_META_APP_CONTAINERS", "main"),
        ("ISTIO_META_CLUSTER_ID", "Kubernetes"),
        ("ISTIO_META_INTERCEPTION_MODE", "REDIRECT"),
        ("ISTIO_META_WORKLOAD_NAME", &app.workload_name(pod)),
        ("ISTIO_META_MESH_ID", "cluster.local"),
    ]
    .map(|(name, value)| json!({"name": name, "value": value}));
    let mounts = VOLUMES.map(|name| json!({"name": name, "mountPath": format!("/var/run/{name}")}));
    let resources = json!({
        "requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "2", "memory": "1Gi"},
    });
    let probe = json!({"httpGet": {"path": "/healthz/ready", "port": 15021, "scheme": "HTTP"}});
    spec["initContainers"] = json!([
        {
            "name": "istio-init", "image": IMAGE, "resources": resources,
            "args": ["istio-iptables", "-p", "15001", "-z", "15006", "-u", "1337", "-m", "REDIRECT"],
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"], "drop": ["ALL"]}},
        },
        {
            "name": "istio-proxy", "image": IMAGE, "resources": resources, "restartPolicy": "Always",
            "args": ["proxy", "sidecar", "--domain", "$(POD_NAMESPACE).svc.cluster.local"],
            "ports": [{"name": "http-envoy-prom", "containerPort": 15090, "protocol": "TCP"}],
            "env": environment, "volumeMounts": mounts,
            "startupProbe": probe, "readinessProbe": probe,
            "securityContext": {"runAsUser": 1337, "capabilities": {"drop": ["ALL"]}},
        },
    ]);
    if let Some(volumes) = spec["volumes"].as_array_mut() {
        volumes.extend(VOLUMES.map(|name| json!({"name": name, "emptyDir": {}})));
    }
}
