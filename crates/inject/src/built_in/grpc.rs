//! The templates for applications whose gRPC library speaks xDS itself.

use serde_json::{Value, json};

use super::environment::Environment;
use super::parts;
use super::storage::{self, Role, mount};
use crate::annotations::REWRITE_PROBES;
use crate::input::Input;
use crate::pod::{CONTAINERS, INIT_CONTAINERS, object, text, variable};

const AGENT_PORT: u16 = 15020;
const BOOTSTRAP_VARIABLE: &str = "GRPC_XDS_BOOTSTRAP";
const BOOTSTRAP_FOLDER: &str = "/var/lib/grpc/data/";
const BOOTSTRAP_VOLUME: &str = "grpc-io-proxyless-bootstrap";

/// `grpc-agent`: the agent without Envoy, for certificates and a way to the control plane.
pub(super) fn with_agent(input: &Input<'_>) -> Value {
    let mut agent = parts::agent(input, "sidecar", ("mesh-metrics", AGENT_PORT));
    let ready = format!("--url=http://localhost:{AGENT_PORT}/healthz/ready");
    agent["lifecycle"] = parts::hook("postStart", &["wait", &ready]);
    agent["env"] = Environment::new(input)
        .set("ISTIO_META_GENERATOR", "grpc")
        .set("OUTPUT_CERTS", "/var/lib/istio/data")
        .probe_destination()
        .identity()
        .settings_and_ports()
        .applications()
        .cluster_and_node()
        .network_and_workload(input.owner.name)
        .mesh()
        .proxy_metadata()
        .set("ISTIO_META_DNS_CAPTURE", "false")
        .set("DISABLE_ENVOY", "true")
        .finish();
    if parts::status_port(input) != "0" {
        agent["readinessProbe"] = parts::readiness_probe(input, AGENT_PORT);
    }
    agent["resources"] = parts::resources(input);
    agent["volumeMounts"] = storage::mounts(input, Role::Grpc);

    let variables = [
        ("GRPC_XDS_EXPERIMENTAL_SECURITY_SUPPORT", "true"),
        (BOOTSTRAP_VARIABLE, "/etc/istio/proxy/grpc-bootstrap.json"),
    ];
    let applications = input
        .applications()
        .map(|name| application(name, &variables, storage::application_mounts(input)));
    let spec = object([
        (CONTAINERS, [agent].into_iter().chain(applications).collect()),
        ("volumes", storage::volumes(input, Role::Grpc)),
    ]);
    let mut metadata = parts::metadata(input);
    metadata["annotations"][REWRITE_PROBES] = "false".into();
    parts::partial(input, metadata, spec)
}

/// `grpc-simple`: only a bootstrap file, which points at the plaintext port.
pub(super) fn without_agent(input: &Input<'_>) -> Value {
    let global = &input.config.values.global;
    let mounts = || Value::from(vec![mount(BOOTSTRAP_VOLUME, BOOTSTRAP_FOLDER)]);
    let path = format!("{BOOTSTRAP_FOLDER}bootstrap.json");
    let environment = Environment::new(input)
        .field("INSTANCE_IP", "status.podIP")
        .field("POD_NAME", "metadata.name")
        .field("POD_NAMESPACE", "metadata.namespace")
        .set("XDS_HOST", input.config.values.control_plane());
    let writer = object([
        ("name", "grpc-bootstrap-init".into()),
        ("image", (*global.grpc_bootstrap_image).into()),
        ("command", json!(["sh", "-c", bootstrap_script(&path)])),
        ("env", environment.finish()),
        ("volumeMounts", mounts()),
    ]);
    let variables = [
        (BOOTSTRAP_VARIABLE, path.as_str()),
        ("GRPC_GO_LOG_VERBOSITY_LEVEL", "99"),
        ("GRPC_GO_LOG_SEVERITY_LEVEL", "info"),
    ];
    let containers = input.pod.containers(CONTAINERS).iter();
    let spec = object([
        (INIT_CONTAINERS, vec![writer].into()),
        (
            CONTAINERS,
            containers.map(|it| application(text(&it["name"]), &variables, mounts())).collect(),
        ),
        ("volumes", json!([{ "name": BOOTSTRAP_VOLUME, "emptyDir": {} }])),
    ]);
    parts::partial(input, json!({ "annotations": { REWRITE_PROBES: "false" } }), spec)
}

fn application(name: &str, variables: &[(&str, &str)], mounts: Value) -> Value {
    let environment = variables.iter().map(|&(name, value)| variable(name, value)).collect();
    object([("name", name.into()), ("env", environment), ("volumeMounts", mounts)])
}

fn bootstrap_script(path: &str) -> String {
    let bootstrap = json!({
        "node": { "id": "sidecar~%s~%s.%s~cluster.local", "metadata": { "GENERATOR": "grpc" } },
        "xds_servers": [{
            "server_uri": "dns:///%s:15010",
            "channel_creds": [{ "type": "insecure" }],
            "server_features": ["xds_v3"],
        }],
    });
    format!(
        r#"printf '{bootstrap}' "$INSTANCE_IP" "$POD_NAME" "$POD_NAMESPACE" "$XDS_HOST" > {path}"#
    )
}
