//! The proxy's volumes, and where it mounts them.

use serde_json::{Value, json};

use crate::annotations::{BOOTSTRAP_OVERRIDE, USER_MOUNTS, USER_VOLUMES, named_items};
use crate::derived::folder_of;
use crate::input::Input;
use crate::pod::{object, text};

const CREDENTIALS: &str = "/var/run/secrets/workload-spiffe-credentials";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Sidecar,
    Gateway,
    /// A gateway or a waypoint in a Deployment that the control plane makes.
    Deployed,
    Grpc,
}

impl Role {
    fn is_gateway(self) -> bool {
        matches!(self, Self::Gateway | Self::Deployed)
    }

    /// The volume that holds the agent's socket for xDS.
    fn sockets(self) -> &'static str {
        if self == Self::Grpc { "istio-xds" } else { "istio-envoy" }
    }
}

pub(super) fn mount(name: &str, path: &str) -> Value {
    object([("name", name.into()), ("mountPath", path.into())])
}

fn read_only(name: &str, path: &str) -> Value {
    json!({ "name": name, "mountPath": path, "readOnly": true })
}

fn volume(name: &str, kind: &str, source: Value) -> Value {
    object([("name", name.into()), (kind, source)])
}

fn has_gke_certificates(input: &Input<'_>) -> bool {
    input.config.values.global.ca_name == "GkeWorkloadCertificate"
}

fn certificates_mount(input: &Input<'_>) -> Value {
    match has_gke_certificates(input) {
        true => read_only("gke-workload-certificate", CREDENTIALS),
        false => mount("workload-certs", CREDENTIALS),
    }
}

/// The folder of the Lightstep collector's root, if it has one.
fn lightstep_folder<'a>(input: &Input<'a>, role: Role) -> Option<&'a str> {
    let is_used = role == Role::Sidecar && input.config.values.global.proxy.tracer == "lightstep";
    let tls = input.proxy.get("tracing").get("tlsSettings").filter(|_| is_used)?;
    Some(folder_of(text(&tls["caCertificates"])))
}

fn custom_bootstrap<'a>(input: &Input<'a>, role: Role) -> Option<&'a str> {
    input.pod.annotation(BOOTSTRAP_OVERRIDE).filter(|_| role != Role::Deployed)
}

fn has_mounted_certificates(input: &Input<'_>, role: Role) -> bool {
    input.config.values.global.mount_mtls_certs && role != Role::Deployed
}

fn of_user(input: &Input<'_>, role: Role, annotation: &str) -> Vec<Value> {
    let written = input.pod.annotation(annotation).filter(|_| !role.is_gateway());
    written.and_then(named_items).unwrap_or_default()
}

/// What a gRPC application shares with its agent.
pub(super) fn application_mounts(input: &Input<'_>) -> Value {
    let data = mount("istio-data", "/var/lib/istio/data");
    vec![data, mount(Role::Grpc.sockets(), "/etc/istio/proxy"), certificates_mount(input)].into()
}

pub(super) fn mounts(input: &Input<'_>, role: Role) -> Value {
    let global = &input.config.values.global;
    let mut mounts = vec![mount("workload-socket", "/var/run/secrets/workload-spiffe-uds")];
    if role != Role::Grpc {
        mounts.push(mount("credential-socket", "/var/run/secrets/credential-uds"));
    }
    mounts.push(certificates_mount(input));
    if global.pilot_cert_provider == "istiod" {
        mounts.push(mount("istiod-ca-cert", "/var/run/secrets/istio"));
        if role == Role::Sidecar {
            mounts.push(mount("istio-ca-crl", "/var/run/secrets/istio/crl"));
        }
    }
    mounts.push(mount("istio-data", "/var/lib/istio/data"));
    if role != Role::Grpc && custom_bootstrap(input, role).is_some() {
        mounts.push(mount("custom-bootstrap-volume", "/etc/istio/custom-bootstrap"));
    }
    mounts.push(mount(role.sockets(), "/etc/istio/proxy"));
    mounts.push(mount("istio-token", "/var/run/secrets/tokens"));
    mounts.extend(
        has_mounted_certificates(input, role).then(|| read_only("istio-certs", "/etc/certs/")),
    );
    mounts.push(mount("istio-podinfo", "/etc/istio/pod"));
    mounts.extend(lightstep_folder(input, role).map(|path| read_only("lightstep-certs", path)));
    mounts.extend(of_user(input, role, USER_MOUNTS));
    mounts.into()
}

pub(super) fn volumes(input: &Input<'_>, role: Role) -> Value {
    let values = &input.config.values;
    let global = &values.global;
    // A volume with no source is empty, and leaves room for one of the user's, such as SPIRE's.
    let open = |name| volume(name, "emptyDir", Value::Null);
    let scratch = |name| volume(name, "emptyDir", json!({}));
    let open_in_sidecar = |name| if role.is_gateway() { scratch(name) } else { open(name) };
    let secret = |name, secret: &str| {
        volume(name, "secret", json!({ "secretName": secret, "optional": true }))
    };

    let mut volumes = vec![match role {
        Role::Deployed => scratch("workload-socket"),
        _ => open("workload-socket"),
    }];
    volumes.extend((role != Role::Grpc).then(|| open_in_sidecar("credential-socket")));
    volumes.push(match has_gke_certificates(input) {
        true => {
            let driver = json!({ "driver": "workloadcertificates.security.cloud.google.com" });
            volume("gke-workload-certificate", "csi", driver)
        }
        false => open_in_sidecar("workload-certs"),
    });
    if let Some(name) = custom_bootstrap(input, role) {
        volumes.push(volume("custom-bootstrap-volume", "configMap", json!({ "name": name })));
    }
    let own_metadata = json!({ "items": [
        { "path": "labels", "fieldRef": { "fieldPath": "metadata.labels" } },
        { "path": "annotations", "fieldRef": { "fieldPath": "metadata.annotations" } },
    ] });
    let token = json!({ "sources": [{ "serviceAccountToken": {
        "path": "istio-token", "audience": &*global.sds.token.aud, "expirationSeconds": 43_200,
    } }] });
    volumes.extend([
        volume(role.sockets(), "emptyDir", json!({ "medium": "Memory" })),
        scratch("istio-data"),
        volume("istio-podinfo", "downwardAPI", own_metadata),
        volume("istio-token", "projected", token),
    ]);
    volumes.extend((global.pilot_cert_provider == "istiod").then(|| root(input)));
    if role == Role::Sidecar {
        let name = values.pilot.crl_config_map_name.or("istio-ca-crl");
        volumes.push(volume(
            "istio-ca-crl",
            "configMap",
            json!({ "name": name, "optional": true }),
        ));
    }
    if has_mounted_certificates(input, role) {
        let account = input.pod.spec()["serviceAccountName"].as_str().filter(|it| !it.is_empty());
        volumes.push(secret("istio-certs", &format!("istio.{}", account.unwrap_or("default"))));
    }
    volumes.extend(of_user(input, role, USER_VOLUMES));
    volumes.extend(
        lightstep_folder(input, role).map(|_| secret("lightstep-certs", "lightstep.cacert")),
    );
    volumes.into()
}

fn root(input: &Input<'_>) -> Value {
    let values = &input.config.values;
    let name = &values.global.trust_bundle_name;
    if values.pilot.env["ENABLE_CLUSTER_TRUST_BUNDLE_API"] == true {
        let name = format!("istio.io:istiod-ca:{}", name.or("root-cert"));
        let bundle = json!({ "sources": [{ "clusterTrustBundle": { "name": name, "path": "root-cert.pem" } }] });
        volume("istiod-ca-cert", "projected", bundle)
    } else {
        volume("istiod-ca-cert", "configMap", json!({ "name": name.or("istio-ca-root-cert") }))
    }
}
