//! The names that clients ask for, and the small languages within config.

use mizzen_api::{Duration, address, expression, re2, substitution};
use mizzen_collections::Text;
use mizzen_identity::Identity;
use mizzen_mesh::proxies::{ProxyClaims, RequestedNames};
use mizzen_translate::Requested;
use mizzen_translate::envoy::ecds::ExtensionRequest;
use mizzen_translate::envoy::node;
use mizzen_translate::envoy::sds::SecretRequest;
use mizzen_wire::json;

use crate::choices::Choices;
use crate::scene::{GUEST, Scene};

const SAMPLES: [&str; 15] = [
    "xds.istio.io/grpc/lds/inbound/0.0.0.0:8080",
    "xds.istio.io/grpc/lds/inbound/[::]:8080",
    "kubernetes://shop/cert-cacert",
    "kubernetes-gateway://shop/cert",
    "configmap://shop/roots-cacert",
    "invalid://",
    "builtin://",
    "extensions.istio.io/wasmplugin/shop.plugin",
    "spiffe://cluster.local/ns/shop/sa/web",
    r"(?i)^/a\Q.\E[[:alpha:]\d-]{1,3}(?P<n>\x{41}|\pL|\012)*?$",
    "[%START_TIME(%s)%] %REQ(A?B):10% %DYNAMIC_METADATA(a:b)% 100%%",
    r#"response.code >= 400 && has(a.b) ? ['\'', r"x"] : {1: -2.5e3}"#,
    "1h2.5m3µs",
    "10.0.0.0/8",
    "::ffff:10.0.0.1/104",
];

pub fn names(input: &[u8]) {
    let choices = &mut Choices::new(input);
    let mut scene = Scene::new(choices);
    let mut known = Vec::from(SAMPLES.map(String::from));
    let sent = scene.pipeline.envoy.sent(&scene.pipeline.graph.view(), 0);
    let resources = sent.iter().flat_map(|(_, resources)| resources.iter().take(8));
    for name in resources.map(|resource| resource.name().as_str()) {
        // A gRPC client's listener is the host and the port of a cluster.
        if let [_, port, _, host] = Vec::from_iter(name.split('|'))[..] {
            known.push(format!("{host}:{port}"));
        }
        known.push(name.into());
    }
    let Some(mut client) = scene.mesh.proxies.first().cloned() else { return };
    client["metadata"]["GENERATOR"] = "grpc".into();
    let client = json::parse(&client).ok().and_then(|client| node::claims(&client).ok());
    let client = client.expect("the generator's nodes are valid");

    while choices.are_left() {
        let mut names = Vec::from_iter((0..8).map(|_| {
            let name = choices.pick(&known);
            Text::from(if choices.one_in(4) { name.clone() } else { choices.damaged_text(name) })
        }));
        names.sort();
        names.dedup();
        names.iter().for_each(|name| read_in_every_language(name));

        let (listeners, routes, clusters) = (names.clone(), names.clone(), names.clone());
        let requested = RequestedNames { listeners, routes, clusters };
        scene.connect_as(GUEST, ProxyClaims { requested, ..client.clone() });
        let proxy = choices.below(scene.mesh.proxies.len()) as u64;
        let secrets = Requested::Secrets(SecretRequest {
            proxy,
            namespace: client.namespace.clone(),
            service_account: client.service_account.clone(),
            remote_cluster: None,
            may_list_secrets: Some(!choices.one_in(4)),
            names: names.clone(),
        });
        let extensions =
            Requested::Extensions(ExtensionRequest { proxy, is_verified: true, names });
        scene.pipeline.apply_all([], [], [(0, Some(secrets)), (1, Some(extensions))]);
        scene.check();
    }
    scene.finish();
}

fn read_in_every_language(text: &str) {
    if let Ok(identity) = text.parse::<Identity>() {
        assert_eq!(identity.to_string(), text);
    }
    drop((re2::check(text), substitution::check(text), expression::is_well_formed(text)));
    let _ = (Duration::parse(text), address::parse_range(text));
    assert_eq!(re2::check_syntax(&re2::quote(text)), Ok(()), "{text:?}");
}
