//! Which secrets a stream is granted, and what is read for it.

mod allowance;
mod key_providers;

use std::sync::Arc;

use mizzen_api::Installation;
use mizzen_translate::envoy::sds::SecretRequest;
use mizzen_wire::ProxySecrets;

use super::*;

/// Those of a gateway pod in `shop`.
fn router() -> ProxyClaims {
    let id = "router~10.0.0.9~edge.shop~shop.svc.cluster.local";
    let metadata = json!({"CLUSTER_ID": "Kubernetes", "LABELS": {"app": "edge"}});
    node::claims(&json::parse(&json!({ "id": id, "metadata": metadata })).unwrap()).unwrap()
}

/// With a new key pair, whose certificate is its root too.
pub(super) fn secret(path: &str) -> String {
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
    let entries =
        json!({"tls.crt": certificate, "tls.key": key.serialize_pem(), "ca.crt": certificate});
    object("v1", "Secret", path, "", &format!("stringData: {entries}"))
}

fn gateway(credential: &str) -> String {
    let tls = format!("{{mode: SIMPLE, credentialName: '{credential}'}}");
    let server = format!(
        "{{port: {{name: https, number: 443, protocol: HTTPS}}, hosts: ['*'], tls: {tls}}}"
    );
    istio("Gateway", "shop/edge", &format!("selector: {{app: edge}}, servers: [{server}]"))
}

impl World {
    fn ask(&mut self, namespace: &str, may_list_secrets: Option<bool>, names: &[&str]) {
        let request = SecretRequest {
            remote_cluster: None,
            proxy: 0,
            namespace: namespace.into(),
            service_account: "edge".into(),
            may_list_secrets,
            names: names.iter().map(|&name| name.into()).collect(),
        };
        self.0.apply_all([], [], [(0, Some(mizzen_translate::Requested::Secrets(request)))]);
    }

    fn answer(&self) -> Arc<ProxySecrets> {
        self.0.graph.view().get(self.0.sds.answers, &0).unwrap().clone()
    }

    fn granted(&self) -> Vec<String> {
        self.answer().granted.iter().map(|secret| secret.name().into()).collect()
    }

    fn wanted(&self) -> Vec<String> {
        let wanted = self.0.graph.view().all(self.0.sds.wanted);
        wanted.into_iter().map(|(object, ())| object.to_string()).collect()
    }
}

#[test]
fn a_key_needs_the_right_and_the_namespace_but_roots_only_the_namespace() {
    let mut world =
        World::with(&Settings::default(), router(), &[&secret("shop/a"), &secret("bank/a")]);
    let own = ["kubernetes://a", "kubernetes://a-cacert", "kubernetes://shop/a"];
    let others = [
        "kubernetes://bank/a",
        "kubernetes://bank/a-cacert",
        "kubernetes://shop/../bank/a",
        "kubernetes://shop/a/b",
        "kubernetes:///a",
        "kubernetes-gateway://shop/a",
        "kubernetes-gateway://a",
        "configmap://shop/a",
        "invalid://",
        "a",
    ];
    for (may_list, granted, undecided) in
        [(Some(true), &own[..], 0), (Some(false), &own[1..2], 0), (None, &own[1..2], 2)]
    {
        world.ask("shop", may_list, &[&own[..], &others].concat());
        assert_eq!(world.granted(), granted);
        assert_eq!(
            world.answer().withheld.len(),
            own.len() + others.len() - granted.len() - undecided
        );
    }
    let roots = json::from_encoded(type_url::SECRET, &world.answer().granted[0].body()).unwrap();
    assert_eq!(Vec::from_iter(roots.as_object().unwrap().keys()), ["name", "validationContext"]);
}

#[test]
fn one_name_is_another_secret_in_each_namespace() {
    let mut world =
        World::with(&Settings::default(), router(), &[&secret("shop/a"), &secret("bank/a")]);
    let [shop, bank] = ["shop", "bank"].map(|namespace| {
        world.ask(namespace, Some(true), &["kubernetes://a"]);
        world.answer().granted[0].body()
    });
    assert_ne!(shop, bank);
}

#[test]
fn another_namespaces_secret_is_read_and_served_only_while_a_grant_stands() {
    let (name, settings) = (
        "kubernetes-gateway://bank/a",
        Settings { reads_secrets_by_name: true, ..Settings::default() },
    );
    let grant = "spec: {from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: shop}], to: [{group: '', kind: Secret}]}";
    let grant =
        object("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "bank/edge", "", grant);
    let mut world = World::with(&settings, router(), &[&gateway(name)]);
    world.ask("shop", Some(true), &[name]);
    assert_eq!((world.wanted().len(), world.answer().withheld.len()), (0, 1));

    world.put(&grant);
    assert_eq!(world.wanted(), ["Secret bank/a"]);
    assert_eq!(*world.answer(), ProxySecrets::default(), "it has not been read yet");
    world.put(&secret("bank/a"));
    assert_eq!(world.granted(), [name]);

    // Its node says `shop`, and its credential does not.
    world.ask("elsewhere", Some(true), &[name]);
    assert_eq!(world.answer().withheld, [name]);
    world.ask("shop", None, &[name]);
    assert_eq!(world.granted(), [name]);
    world.delete(&grant);
    assert_eq!(
        (world.wanted().len(), world.granted().len(), world.answer().withheld.len()),
        (0, 0, 1)
    );
}

#[test]
fn roots_come_from_the_secret_with_the_suffix_if_there_is_one() {
    let settings = Settings { reads_secrets_by_name: true, ..Settings::default() };
    let mut world = World::with(&settings, router(), &[&secret("shop/a")]);
    world.ask("shop", None, &["kubernetes://a-cacert"]);
    assert_eq!(world.wanted(), ["Secret shop/a", "Secret shop/a-cacert"]);
    assert_eq!(world.granted(), [""; 0]);

    let preferred = Installation::default().key("shop".into(), "a-cacert".into());
    world
        .0
        .apply([Update::Changed(Record::not_found(preferred.of_kind(mizzen_api::Kind::Secret)))]);
    let fallback = world.answer().granted[0].version();
    world.put(&secret("shop/a-cacert"));
    assert_ne!(world.answer().granted[0].version(), fallback);
}

#[test]
fn a_rotation_encodes_one_secret_and_builds_no_listener() {
    let mut documents = Vec::from_iter((0..50).map(|number| secret(&format!("shop/s{number}"))));
    documents.push(gateway("s0"));
    let documents = Vec::from_iter(documents.iter().map(String::as_str));
    let mut world = World::with(&Settings::default(), router(), &documents);
    let names = Vec::from_iter((0..50).map(|number| format!("kubernetes://s{number}")));
    world.ask("shop", Some(true), &Vec::from_iter(names.iter().map(String::as_str)));
    let expected = ["discovered secrets", "secret verdicts", "encoded secrets", "secret answers"];
    assert_eq!(world.put(&secret("shop/s0")), expected.map(|name| (name, 1)).into());
}
