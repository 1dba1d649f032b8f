//! What a proxy says of itself, through to its config.

use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::json;
use prost::Message;
use serde_json::{Value, json};

use crate::choices::Choices;
use crate::scene::{GUEST, Scene};

const TEXTS: [(&str, &str); 17] = [
    ("INSTANCE_IPS", "10.0.0.1,fd00::1"),
    ("NAMESPACE", ""),
    ("ISTIO_VERSION", "1.29.1-distroless"),
    ("GENERATOR", "grpc"),
    ("INTERCEPTION_MODE", "NONE"),
    ("INTERCEPTION_MODE", "TPROXY"),
    ("POD_PORTS", r#"[{"name":"http","containerPort":80,"protocol":"TCP"}]"#),
    ("HTTP_PROXY_PORT", "15002"),
    ("IDLE_TIMEOUT", "1h30m"),
    ("DNS_CAPTURE", "true"),
    ("ENABLE_HBONE", "true"),
    ("UNPRIVILEGED_POD", "true"),
    ("NETWORK", "east"),
    ("CLUSTER_ID", "east"),
    ("REQUESTED_NETWORK_VIEW", "east,west"),
    ("TLS_SERVER_CERT_CHAIN", "/certs/chain.pem"),
    ("TLS_CLIENT_ROOT_CERT", "/certs/root.pem"),
];

pub fn nodes(input: &[u8]) {
    let choices = &mut Choices::new(input);
    let mut scene = Scene::new(choices);
    while choices.are_left() && !scene.mesh.proxies.is_empty() {
        let mut written = choices.pick(&scene.mesh.proxies).clone();
        (0..=choices.below(3)).for_each(|_| damage(choices, &mut written));
        let mut bytes = json::parse::<Node>(&written).unwrap_or_default().encode_to_vec();
        if choices.one_in(10) {
            choices.damage_bytes(&mut bytes, &["\0", "\n"]);
        }
        Node::decode(&bytes[..]).iter().for_each(|node| scene.connect(GUEST, node));
    }
    scene.finish();
}

fn damage(choices: &mut Choices<'_>, node: &mut Value) {
    let mut parts = Vec::from_iter(node["id"].as_str().unwrap_or("~").split('~').map(String::from));
    match choices.below(6) {
        0 => parts[0] = (*choices.pick(&["sidecar", "router", "waypoint", "ztunnel"])).into(),
        1 | 2 => {
            let position = choices.below(parts.len());
            parts[position] = choices.damaged_text(&parts[position]);
        }
        3 | 4 if node["metadata"].is_object() => {
            let &(key, text) = choices.pick(&TEXTS);
            let text = if choices.one_in(2) { choices.damaged_text(text) } else { text.into() };
            node["metadata"][key] = json!(text);
        }
        _ => choices.damage_json(&mut node["metadata"]),
    }
    node["id"] = parts.join("~").into();
}
