//! A running pod at full size: probes, environment, volumes and the kubelet's status.

use serde_json::{Value, json};

use super::{CREATED, digits, gateway, injection, owned_by, uid};
use crate::mesh::{App, Controller, Mesh, Pod};

const TOKEN_VOLUME: &str = "kube-api-access";

pub(crate) fn pod(mesh: &Mesh, pod: &Pod) -> Value {
    let app = &mesh.apps[pod.app];
    let mut object = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": metadata(mesh, app, pod),
        "spec": spec(mesh, app, pod),
        "status": status(mesh, app, pod),
    });
    if mesh.sidecars > 0 {
        injection::inject(&mut object, app, pod);
    } else if mesh.has_gateway && pod.app == mesh.node_proxy {
        gateway::run_proxy(&mut object);
    }
    object
}

pub(super) fn image_id(mesh: &Mesh, app: &str) -> String {
    format!("registry.example/{app}@sha256:{}", digits(mesh, app).repeat(2))
}

fn image(app: &App, pod: &Pod) -> String {
    format!("registry.example/{}:{}", app.name, pod.version)
}

pub(super) fn metadata(mesh: &Mesh, app: &App, pod: &Pod) -> Value {
    let mut labels = json!({
        "app": app.name,
        "version": pod.version,
        "app.kubernetes.io/managed-by": "Helm",
        "app.kubernetes.io/part-of": app.namespace,
    });
    match app.controller {
        Controller::ReplicaSet => labels["pod-template-hash"] = pod.owner.rsplit('-').next().into(),
        Controller::StatefulSet => labels["statefulset.kubernetes.io/pod-name"] = json!(pod.name),
        Controller::DaemonSet => labels["pod-template-generation"] = "1".into(),
    }
    let mut annotations = json!({
        "checksum/config": digits(mesh, &pod.owner).repeat(2),
        "prometheus.io/scrape": "true",
        "backup.example/count": pod.backups.to_string(),
    });
    if mesh.is_ambient() && pod.app != mesh.node_proxy {
        annotations["ambient.istio.io/redirection"] = "enabled".into();
    }
    let kind = format!("{:?}", app.controller);
    json!({
        "name": pod.name, "generateName": format!("{}-", pod.owner), "namespace": app.namespace,
        "labels": labels, "annotations": annotations,
        "ownerReferences": owned_by("apps/v1", &kind, &pod.owner, uid(mesh, &pod.owner)),
    })
}

pub(super) fn spec(mesh: &Mesh, app: &App, pod: &Pod) -> Value {
    let tolerate = |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    json!({
        "containers": [container(app, pod)],
        "nodeName": mesh.nodes[pod.node].name,
        "serviceAccountName": app.name, "serviceAccount": app.name,
        "dnsPolicy": "ClusterFirst", "enableServiceLinks": true,
        "preemptionPolicy": "PreemptLowerPriority", "priority": 0,
        "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "securityContext": {"runAsNonRoot": true, "fsGroup": 1000},
        "terminationGracePeriodSeconds": 30,
        "tolerations": [
            tolerate("node.kubernetes.io/not-ready"),
            tolerate("node.kubernetes.io/unreachable"),
        ],
        "volumes": [
            {"name": "config", "configMap": {"name": app.name, "defaultMode": 420}},
            {"name": TOKEN_VOLUME, "projected": {"defaultMode": 420, "sources": [
                {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
                {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
                {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": field("metadata.namespace")}]}},
            ]}},
        ],
    })
}

fn container(app: &App, pod: &Pod) -> Value {
    let ports = app
        .ports
        .iter()
        .map(|port| json!({"name": port.name, "containerPort": port.container, "protocol": "TCP"}));
    let probe = |path: &str| {
        json!({
            "httpGet": {"path": path, "port": app.ports[0].container, "scheme": "HTTP"},
            "periodSeconds": 10, "timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3,
        })
    };
    json!({
        "name": "main", "image": image(app, pod), "imagePullPolicy": "IfNotPresent",
        "ports": ports.collect::<Value>(),
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "OTEL_SERVICE_NAME", "value": app.name},
            {"name": "DATABASE_HOST", "value": format!("database.{}.svc.cluster.local", app.namespace)},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": field("metadata.name")}},
        ],
        "livenessProbe": probe("/healthz"), "readinessProbe": probe("/ready"),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        "volumeMounts": mounts(),
    })
}

fn field(path: &str) -> Value {
    json!({"apiVersion": "v1", "fieldPath": path})
}

fn mounts() -> Value {
    json!([
        {"name": "config", "mountPath": "/etc/app", "readOnly": true},
        {"name": TOKEN_VOLUME, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
    ])
}

fn status(mesh: &Mesh, app: &App, pod: &Pod) -> Value {
    let condition = |kind: &str, holds: bool| {
        json!({
            "type": kind, "status": if holds { "True" } else { "False" },
            "lastProbeTime": null, "lastTransitionTime": CREATED,
        })
    };
    let host = mesh.nodes[pod.node].ip;
    json!({
        "phase": "Running", "qosClass": "Burstable", "startTime": CREATED,
        "hostIP": host, "hostIPs": [{"ip": host}],
        "podIP": pod.ip, "podIPs": [{"ip": pod.ip}],
        "conditions": [
            condition("PodReadyToStartContainers", true),
            condition("Initialized", true),
            condition("Ready", pod.ready),
            condition("ContainersReady", pod.ready),
            condition("PodScheduled", true),
        ],
        "containerStatuses": [{
            "name": "main", "image": image(app, pod), "imageID": image_id(mesh, &app.name),
            "containerID": format!("containerd://{}", digits(mesh, &pod.name).repeat(2)),
            "ready": pod.ready, "started": true, "restartCount": 0,
            "state": {"running": {"startedAt": CREATED}}, "lastState": {},
            "volumeMounts": mounts(),
        }],
    })
}
