//! Where plugins run, and who gets their configs and pull secrets.

use mizzen_api::{Kind, Severity};
use mizzen_translate::Requested;
use mizzen_translate::envoy::ecds::{ExtensionRequest, PULL_SECRET_VARIABLE};

use super::*;

const GUARD: &str = "extensions.istio.io/trafficextension/shop.guard";
const CREDENTIAL: &str = r#"{"auths": {"registry.example": {"auth": "hush"}}}"#;

fn extension(path: &str, spec: &str) -> String {
    let spec = format!("spec: {{{spec}}}");
    object("extensions.istio.io/v1alpha1", "TrafficExtension", path, "", &spec)
}

fn module(path: &str, more: &str) -> String {
    extension(path, &format!("wasm: {{url: registry.example/a, imagePullSecret: pull}}, {more}"))
}

fn pull_secret(namespace: &str, kind: &str) -> String {
    let fields = format!("type: {kind}, stringData: {{.dockerconfigjson: '{CREDENTIAL}'}}");
    object("v1", "Secret", &format!("{namespace}/pull"), "", &fields)
}

fn docker_secret(namespace: &str) -> String {
    pull_secret(namespace, "kubernetes.io/dockerconfigjson")
}

fn short_names(filters: &Value) -> Vec<String> {
    let names = list(filters).map(|filter| filter["name"].as_str().unwrap());
    names.map(|name| name.rsplit(['.', '/']).next().unwrap().to_owned()).collect()
}

impl World {
    /// By name, the pull secret in each config that a stream is given.
    fn pulled(&mut self, is_verified: bool, names: &[&str]) -> BTreeMap<String, Value> {
        let names = names.iter().map(|&name| name.into()).collect();
        let request = ExtensionRequest { proxy: 0, is_verified, names };
        self.0.apply_all([], [], [(0, Some(Requested::Extensions(request)))]);
        let answer = self.0.graph.view().get(self.0.envoy.ecds.answers, &0).unwrap();
        assert_eq!(answer.withheld.len(), 0);
        let secrets = answer.granted.iter().map(|it| {
            let config = json::from_encoded(type_url::EXTENSION_CONFIG, &it.body()).unwrap();
            let machine = &config["typedConfig"]["config"]["vmConfig"];
            let secret = &machine["environmentVariables"]["keyValues"][PULL_SECRET_VARIABLE];
            (it.name().into(), secret.clone())
        });
        secrets.collect()
    }

    fn secrets_to_read(&self) -> Vec<String> {
        let wanted = self.0.graph.view().all(self.0.sds.wanted);
        wanted.into_iter().map(|(object, ())| object.to_string()).collect()
    }
}

#[test]
fn phases_fall_among_the_security_filters_and_priorities_order_each() {
    let policy = |kind, spec| object("security.istio.io/v1", kind, "shop/a", "", spec);
    let world = World::new(&[
        &policy("AuthorizationPolicy", "spec: {}"),
        &policy("RequestAuthentication", "spec: {jwtRules: [{issuer: a, jwks: '{}'}]}"),
        &module("shop/last", ""),
        &module("shop/stats", "phase: STATS"),
        &module("shop/authz", "phase: AUTHZ"),
        &module("shop/own", "phase: AUTHN"),
        &module("istio-system/all", "phase: AUTHN"),
        &extension("istio-system/first", "phase: AUTHN, priority: -5, lua: {inlineCode: '--'}"),
        &module("shop/client", "match: [{mode: CLIENT}]"),
        &module("shop/ported", "match: [{ports: [{number: 80}]}]"),
        &module("shop/unselected", "selector: {matchLabels: {app: other}}"),
        &module("bank/foreign", ""),
    ]);
    let chains = &world.sent(type_url::LISTENER)["virtualInbound"]["filterChains"];
    let chain = list(chains).find(|it| it["name"] == "virtualInbound-catchall-http").unwrap();
    let manager = &list(&chain["filters"]).last().unwrap()["typedConfig"];
    assert_eq!(
        short_names(&manager["httpFilters"])[1..10].join(" "),
        "first own all jwt_authn authz rbac stats last grpc_stats"
    );
    assert_eq!(world.sent(type_url::EXTENSION_CONFIG).len(), 5, "a script is in its listener");
}

#[test]
fn a_pull_secret_is_read_and_sent_only_for_a_verified_proxy_that_runs_its_module() {
    let settings = Settings { reads_secrets_by_name: true, ..Settings::default() };
    let modules = [
        module("shop/guard", ""),
        module("istio-system/picky", "selector: {matchLabels: {app: other}}"),
        module("bank/vault", ""),
    ];
    let mut world =
        World::with(&settings, claims(json!({})), &modules.each_ref().map(String::as_str));
    let [picky, vault] =
        ["istio-system.picky", "bank.vault"].map(|name| GUARD.replace("shop.guard", name));
    let all = [GUARD, &picky, &vault];
    let without =
        |names: &[&str]| BTreeMap::from_iter(names.iter().map(|&it| (it.into(), "".into())));

    assert_eq!(world.pulled(false, &all), without(&[GUARD, &picky]));
    assert_eq!(world.secrets_to_read(), [""; 0]);
    assert_eq!(world.pulled(true, &all), without(&[&picky]), "it waits for its Secret");
    assert_eq!(world.secrets_to_read(), ["Secret shop/pull"]);

    ["shop", "istio-system", "bank"].iter().for_each(|it| drop(world.put(&docker_secret(it))));
    let mut expected = without(&[&picky]);
    expected.insert(GUARD.into(), CREDENTIAL.into());
    assert_eq!(world.pulled(true, &all), expected);
    assert!(!json!(world.sent(type_url::EXTENSION_CONFIG)).to_string().contains("hush"));
    assert_eq!(world.pulled(false, &all), without(&[GUARD, &picky]));
    assert_eq!(world.secrets_to_read(), [""; 0]);
}

#[test]
fn a_secret_of_another_type_or_namespace_is_never_a_pull_secret() {
    let guard = module("shop/guard", "").replace("Secret: pull", "Secret: bank/pull");
    let mut world = World::new(&[&guard, &pull_secret("shop", "Opaque"), &docker_secret("bank")]);
    assert_eq!(world.pulled(true, &[GUARD])[GUARD], "");
    let mut found = world.0.graph.diagnostics().map(ToString::to_string);
    assert!(found.any(|it| it.contains("spec.wasm.imagePullSecret: the module is pulled without")));
}

#[test]
fn an_edit_to_a_module_builds_no_listener_and_its_removal_withdraws_no_config() {
    let guard = module("shop/guard", "");
    let mut world = World::new(&[&service("shop/web", "10.96.0.1"), &guard]);
    let before = world.sent(type_url::EXTENSION_CONFIG);
    let runs = world.put(&guard.replace("example/a", "example/b"));
    assert!(runs.iter().all(|(name, &count)| count == 0 || !name.contains("listener")), "{runs:?}");
    assert_ne!(world.sent(type_url::EXTENSION_CONFIG), before);

    world.delete(&guard);
    assert_eq!(world.pulled(true, &[GUARD]), BTreeMap::new());
    assert!(!json!(world.sent(type_url::LISTENER)).to_string().contains(GUARD));
}

#[test]
fn a_script_or_a_module_that_fails_open_and_cannot_be_loaded_is_named_and_adds_nothing() {
    let guard = module("shop/guard", "");
    let expected = World::new(&[&guard]).sent(type_url::LISTENER);
    for (spec, field) in [
        ("wasm: {url: '192.0.2.1:5000/a', failStrategy: FAIL_OPEN}", "spec.wasm.url"),
        ("wasm: {url: 'https://a:port/b', failStrategy: FAIL_OPEN}", "spec.wasm.url"),
        ("wasm: {failStrategy: FAIL_OPEN}", "spec.wasm.url"),
        ("wasm: {url: a, type: UDP, failStrategy: FAIL_OPEN}", "spec.wasm.type"),
        ("lua: {}", "spec.lua.inlineCode"),
        ("", "spec"),
    ] {
        let world = World::new(&[&guard, &extension("shop/bad", spec)]);
        assert!(world.sent(type_url::LISTENER) == expected, "{spec}");
        let mut found = world.0.graph.diagnostics();
        assert!(found.any(|it| it.field == field && it.severity == Severity::Error), "{spec}");
    }
}

#[test]
fn a_module_that_fails_closed_and_cannot_be_read_denies_the_traffic_that_it_is_for() {
    let plugin = |spec| extension("shop/guard", spec).replace("TrafficExtension", "WasmPlugin");
    // Whether it denies inbound requests, inbound connections and outbound requests.
    for (written, expected) in [
        (plugin("url: 'https://a:port/b'"), [true, false, true]),
        (plugin("type: NETWORK, failStrategy: FAIL_RELOAD"), [false, true, false]),
        (plugin("url: a, failStrategy: open, match: [{mode: SERVER}]"), [true, false, false]),
        (plugin("url: a, type: UDP, match: [{mode: SERVER}]"), [true, true, false]),
        (plugin("url: a, match: [{mode: INBOUND}]"), [true, false, true]),
        (plugin("url: a, targetRefs: gate"), [true, false, true]),
        (plugin("url: [a], selector: {matchLabels: {app: other}}"), [false; 3]),
        (extension("shop/guard", "wasm: {}"), [true, false, true]),
        (extension("shop/guard", "wasm: a"), [true, false, true]),
        (extension("shop/guard", "wasm: {url: a}, lua: {inlineCode: '--'}"), [true, false, true]),
    ] {
        let world = World::new(&[&service("shop/web", "10.96.0.1"), &written]);
        let listeners = world.sent(type_url::LISTENER);
        let filters = |name: &str| {
            list(&listeners[name]["filterChains"]).flat_map(|chain| list(&chain["filters"]))
        };
        let inner = |name| filters(name).flat_map(|it| list(&it["typedConfig"]["httpFilters"]));
        let denies = |filter: &Value| {
            filter["name"].as_str().is_some_and(|name| name.starts_with(GUARD))
                && filter["typedConfig"]["rules"] == json!({})
        };
        let found = [
            inner("virtualInbound").any(denies),
            filters("virtualInbound").any(denies),
            inner("0.0.0.0_80").any(denies),
        ];
        assert_eq!(found, expected, "{written}");
        assert!(world.departs() && world.sent(type_url::EXTENSION_CONFIG).is_empty(), "{written}");
    }
}

#[test]
fn a_dynamic_host_brings_no_plugin_that_the_client_could_not_load() {
    let entry = "hosts: ['*.example.com'], resolution: DYNAMIC_DNS, location: MESH_EXTERNAL, \
                 ports: [{name: tls, number: 443, protocol: TLS}]";
    let world = World::new(&[
        &istio("ServiceEntry", "bank/any", entry),
        &extension("bank/vault", "wasm: {url: a, type: NETWORK}"),
    ]);
    let listeners = json!(world.sent(type_url::LISTENER)).to_string();
    assert!(listeners.contains("sni_dynamic_forward_proxy") && !listeners.contains("bank.vault"));
    let vault = Installation::default().key("bank".into(), "vault".into());
    let subject = vault.of_kind(Kind::TrafficExtension).into();
    assert!(world.0.graph.diagnostics().any(|it| it.departs && it.subject == subject));
}
