//! EnvoyFilters: what is counted and reported, what is shared, and that no guard is lost unnoticed.

mod protection;

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::Severity;
use mizzen_meshgen::Generator;
use mizzen_reflect::{Message, Type, check};
use mizzen_translate::envoy::patches::Count;
use mizzen_wire::ProxyResources;

use super::*;

const HTTP: &str = "type.googleapis.com/envoy.extensions.filters.http";
const MANAGER: &str = "envoy.filters.network.http_connection_manager";
const RBAC: &str = "envoy.filters.http.rbac";
const STAND_IN: &str = "mizzen.unusable_security_filter";
const WEB: &str = "outbound|80||web.shop.svc.cluster.local";

fn envoy_filter(path: &str, fields: &str, patches: &[String]) -> String {
    let spec = format!("spec: {{{fields} configPatches: [{}]}}", patches.join(", "));
    object("networking.istio.io/v1alpha3", "EnvoyFilter", path, "", &spec)
}

fn patch(apply_to: &str, condition: &str, operation: &str, value: &str) -> String {
    let action = format!("patch: {{operation: {operation}, value: {{{value}}}}}");
    format!("{{applyTo: {apply_to}, match: {{{condition}}}, {action}}}")
}

/// For an inbound HTTP filter.
fn beside(anchor: &str, operation: &str, value: &str) -> String {
    let filter = format!("{{name: {MANAGER}, subFilter: {{name: {anchor}}}}}");
    let condition =
        format!("context: SIDECAR_INBOUND, listener: {{filterChain: {{filter: {filter}}}}}");
    patch("HTTP_FILTER", &condition, operation, value)
}

fn first(value: &str) -> String {
    beside("envoy.filters.http.router", "INSERT_FIRST", value)
}

fn script(name: &str) -> String {
    format!("name: {name}, typed_config: {{'@type': {HTTP}.lua.v3.Lua}}")
}

fn slow_web() -> String {
    patch("CLUSTER", &format!("cluster: {{name: '{WEB}'}}"), "MERGE", "connect_timeout: 500ms")
}

/// With a policy that gives the proxy an RBAC filter.
fn world(patches: &[String]) -> World {
    let policy = object("security.istio.io/v1", "AuthorizationPolicy", "shop/none", "", "spec: {}");
    let services = [service("shop/web", "10.96.0.1"), service("shop/db", "10.96.0.2")];
    World::new(&[&services[0], &services[1], &policy, &envoy_filter("shop/own", "", patches)])
}

impl World {
    /// Those of an inbound chain.
    fn http_filter_names(&self) -> Vec<String> {
        let listener = &self.sent(type_url::LISTENER)["virtualInbound"];
        let filters = list(&listener["filterChains"]).flat_map(|chain| list(&chain["filters"]));
        let manager = filters.into_iter().find(|filter| filter["name"] == MANAGER).unwrap();
        let all = list(&manager["typedConfig"]["httpFilters"]);
        all.map(|filter| filter["name"].as_str().unwrap().into()).collect()
    }

    fn findings_of_patches(&self) -> Vec<(Severity, String)> {
        let all = self.0.graph.diagnostics().map(|it| (it.severity, it.to_string()));
        all.filter(|(_, words)| words.starts_with("EnvoyFilter ")).collect()
    }

    #[track_caller]
    fn says_of_patch(&self, severity: Severity, start: &str) {
        let (found, start) =
            (self.findings_of_patches(), format!("EnvoyFilter shop/own: spec.{start}"));
        assert!(found.iter().any(|it| it.0 == severity && it.1.starts_with(&start)), "{found:#?}");
    }

    fn resources_of(&self, proxy: u64) -> Arc<ProxyResources> {
        self.0.graph.view().get(self.0.envoy.resources, &proxy).unwrap().clone()
    }
}

#[test]
fn each_patch_is_counted_and_an_idle_one_is_reported_until_it_matches() {
    let on_port =
        |port| patch("CLUSTER", &format!("cluster: {{portNumber: {port}}}"), "REMOVE", "");
    let for_routers = patch("CLUSTER", "context: GATEWAY", "REMOVE", "");
    let mut world = world(&[on_port(81), on_port(99), for_routers]);
    world.0.apply_with_proxies([], [(1, Some(claims(json!({})).into()))]);
    let counts = world.0.envoy.patches.counts(&world.0.graph.view()).into_iter();
    let counts = counts.map(|(_, Count { proxies, matched_proxies, matches })| {
        [proxies, matched_proxies, matches]
    });
    assert_eq!(Vec::from_iter(counts), [[2, 2, 4], [2, 0, 0], [0, 0, 0]]);
    world.says_of_patch(Severity::Warning, "configPatches[1].match: it matches nothing");
    world.says_of_patch(Severity::Note, "configPatches[2]: it matches nothing");
    assert!(world.sent(type_url::ASSIGNMENT).keys().all(|name| !name.contains("|81|")));

    world.put(&service("shop/odd", "10.96.0.3").replace("port: 81", "port: 99"));
    assert_eq!(world.findings_of_patches().len(), 1);
}

#[test]
fn priority_then_the_root_namespace_then_the_name_decide_the_order() {
    let mut world = world(&[first(&script("own"))]);
    for (path, fields) in [
        ("istio-system/late", "priority: 1,"),
        ("istio-system/root", ""),
        ("shop/early", "priority: -1,"),
        ("shop/own-b", ""),
        ("bank/elsewhere", ""),
        ("shop/unselected", "workloadSelector: {labels: {app: other}},"),
    ] {
        world.put(&envoy_filter(path, fields, &[first(&script(path))]));
    }
    let expected = ["istio-system/late", "own", "shop/own-b", "istio-system/root", "shop/early"];
    assert_eq!(world.http_filter_names()[..5], expected);
    assert!(!world.http_filter_names()[5].contains('/'));
}

#[test]
fn a_proxy_is_matched_by_its_version_and_any_text_in_its_metadata() {
    for (condition, expected) in [
        (r"proxyVersion: '^1\.30\.\d'", true),
        (r"proxyVersion: '^1\.29'", false),
        ("metadata: {TEAM: red, NAME: client, INSTANCE_IPS: 10.0.0.9}", true),
        ("metadata: {TEAM: red, OTHER: ''}", false),
    ] {
        let patches = [patch("CLUSTER", &format!("proxy: {{{condition}}}"), "ADD", "name: own")];
        let own = claims(json!({ "ISTIO_VERSION": "1.30.3", "TEAM": "red" }));
        let world =
            World::with(&Settings::default(), own, &[&envoy_filter("shop/own", "", &patches)]);
        assert_eq!(world.sent(type_url::CLUSTER).contains_key("own"), expected, "{condition}");
    }
}

#[test]
fn a_patch_that_cannot_be_read_or_applied_is_named_and_costs_nothing_else() {
    let rbac = |fields: &str| {
        format!("name: {RBAC}, typed_config: {{'@type': {HTTP}.rbac.v3.RBAC, {fields}}}")
    };
    let sound = world(&[slow_web()]);
    assert!(sound.http_filter_names().contains(&RBAC.into()));
    for (bad, field) in [
        (
            beside(RBAC, "REPLACE", &rbac("rules: []")),
            "patch.value.typed_config.rules: must be a map",
        ),
        (
            beside(RBAC, "REPLACE", &rbac("rules: {action: 9}")),
            "patch.value.typed_config.rules.action",
        ),
        (
            beside(RBAC, "REPLACE", "name: a, typed_config: {'@type': a.B}"),
            "patch.value.typed_config.@type",
        ),
        (beside(RBAC, "MERGE", &script("renamed")), "patch.value.typed_config: a envoy."),
        (
            beside(RBAC, "MERGE", &rbac("rules: {policies: {a: {}}}")),
            "patch.value.typed_config.rules.policies.a",
        ),
        (beside(RBAC, "DELETE", ""), "patch.operation: unknown variant"),
        (
            patch("HTTP_FILTER", "listener: {portNumber: x}", "REMOVE", ""),
            "match.listener.portNumber",
        ),
        (patch("CLUSTER", "", "MERGE", "connect_timeout: 0s"), "patch.value.connect_timeout"),
        (patch("CLUSTER", "", "ADD", "type: STATIC"), "patch.value.name: is required"),
        (patch("LISTENER", "", "ADD", "name: virtualInbound"), "patch.value.name: it is not added"),
        ("{applyTo: HTTP_FILTER, patch: {operation: ADD}}".into(), "patch.value: is required"),
    ] {
        let world = world(&[bad, slow_web()]);
        world.says_of_patch(Severity::Error, &format!("configPatches[0].{field}"));
        for of in [type_url::CLUSTER, type_url::LISTENER] {
            assert!(world.sent(of) == sound.sent(of), "{field}");
        }
    }
}

#[test]
fn a_security_filter_that_cannot_be_added_gives_way_to_one_that_denies() {
    let guard = |fields| {
        format!("name: own, typed_config: {{'@type': {HTTP}.ext_authz.v3.ExtAuthz, {fields}}}")
    };
    let in_bad_object = envoy_filter("shop/own", "priority: high,", &[first(&guard(""))]);
    for (world, field) in [
        (
            world(&[first(&guard("grpc_service: 1"))]),
            "configPatches[0].patch.value.typed_config.grpc_service",
        ),
        (
            world(&[first(&guard("grpc_service: {}"))]),
            "configPatches[0].patch.value.typed_config.grpc_service",
        ),
        (
            world(&[patch("HTTP_FILTER", "listener: 1", "ADD", &guard(""))]),
            "configPatches[0].match.listener",
        ),
        (World::new(&[&in_bad_object]), "priority"),
    ] {
        world.says_of_patch(Severity::Error, field);
        world.says_of_patch(Severity::Error, "configPatches[0]: it adds a security filter");
        assert_eq!(world.http_filter_names()[0], STAND_IN);
        assert!(world.departs());
    }
}

#[test]
fn a_filter_keeps_its_place_when_the_one_that_it_is_placed_beside_is_left_out() {
    let flawed = format!("name: flawed, typed_config: {{'@type': {HTTP}.buffer.v3.Buffer}}");
    let patches =
        [beside(RBAC, "INSERT_AFTER", &flawed), beside("flawed", "INSERT_AFTER", &script("own"))];
    let names = world(&patches).http_filter_names();
    assert!(names.windows(2).any(|pair| pair == [RBAC, "own"]), "{names:?}");
    assert!(!names.contains(&"flawed".into()));
}

#[test]
fn a_manager_whose_security_filter_is_unusable_is_not_replaced_and_lets_nothing_in() {
    let of = "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3";
    let condition = format!(
        "context: SIDECAR_INBOUND, listener: {{filterChain: {{filter: {{name: {MANAGER}}}}}}}"
    );
    for service in ["1", "{}"] {
        let config = format!("'@type': {HTTP}.ext_authz.v3.ExtAuthz, grpc_service: {service}");
        let filters = format!("http_filters: [{{name: own, typed_config: {{{config}}}}}]");
        let value =
            format!("name: own, typed_config: {{'@type': {of}.HttpConnectionManager, {filters}}}");
        let sent = world(&[patch("NETWORK_FILTER", &condition, "REPLACE", &value)])
            .sent(type_url::LISTENER);
        let filters =
            list(&sent["virtualInbound"]["filterChains"]).flat_map(|it| list(&it["filters"]));
        let names = Vec::from_iter(filters.map(|filter| filter["name"].as_str().unwrap()));
        let before = Vec::from_iter(names.windows(2).filter(|pair| pair[1] == MANAGER));
        assert!(!before.is_empty() && before.iter().all(|pair| pair[0] == STAND_IN), "{names:?}");
    }
}

#[test]
fn taking_a_security_filter_away_is_obeyed_and_reported() {
    for operation in ["REMOVE", "REPLACE"] {
        let world = world(&[beside(RBAC, operation, &script("own"))]);
        assert!(!world.http_filter_names().contains(&RBAC.into()));
        world.says_of_patch(Severity::Warning, "configPatches[0].match: it takes away a security");
    }
    let filter = format!("listener: {{filterChain: {{filter: {{name: {MANAGER}}}}}}}");
    let world = world(&[patch("NETWORK_FILTER", &filter, "REPLACE", "name: own")]);
    world.says_of_patch(Severity::Warning, "configPatches[0].match: it takes away a security");
}

#[test]
fn a_later_patch_may_complete_an_earlier_one() {
    let buffer =
        |fields| format!("name: own, typed_config: {{'@type': {HTTP}.buffer.v3.Buffer, {fields}}}");
    let patches = [first(&buffer("")), beside("own", "MERGE", &buffer("max_request_bytes: 1"))];
    assert_eq!(world(&patches).http_filter_names()[0], "own");
    assert_ne!(world(&patches[..1]).http_filter_names()[0], "own");

    let mut world = world(&patches);
    world.put(&envoy_filter("shop/other", "", &[first(&buffer("").replace("own", "other"))]));
    assert_eq!(world.http_filter_names()[0], "own");
}

#[test]
fn a_second_extension_config_of_one_name_is_reported() {
    let added = patch("EXTENSION_CONFIG", "", "ADD", &script("own"));
    world(&[added.clone(), added])
        .says_of_patch(Severity::Error, "configPatches[1].patch.value.name: it is not added");
}

#[test]
fn only_what_is_touched_is_copied_and_proxies_share_the_copies() {
    let host = "routeConfiguration: {vhost: {name: 'web.shop.svc.cluster.local:80'}}";
    let patches =
        [slow_web(), patch("HTTP_ROUTE", host, "MERGE", "name: own"), first(&script("own"))];
    let mut world = world(&[]);
    let before = world.resources_of(0);
    world.put(&envoy_filter("istio-system/all", "", &patches));
    // The second proxy has one more patch, for other resources.
    let extra =
        patch("CLUSTER", "proxy: {metadata: {ODD: odd}}, cluster: {portNumber: 81}", "REMOVE", "");
    world.put(&envoy_filter("shop/own", "", &[extra]));
    world.0.apply_with_proxies(
        [],
        [(1, Some(claims(json!({ "ODD": "odd", "DNS_CAPTURE": "true" })).into()))],
    );

    // Each resource and part has its name within its own allocation.
    let held = |all: &ProxyResources| {
        let sets = all.clusters.iter().chain(&all.routes).chain(&all.listeners);
        let all = sets.flat_map(|set| set.iter()).flat_map(|it| it.parts().iter().chain([it]));
        BTreeMap::from_iter(all.map(|it| (std::ptr::from_ref(it.name()), it.name().to_string())))
    };
    let [plain, first, second] =
        [&before, &world.resources_of(0), &world.resources_of(1)].map(|it| held(it));
    assert!(second.keys().all(|address| first.contains_key(address)));
    let copied = first.iter().filter(|it| !plain.contains_key(it.0)).map(|it| it.1.as_str());
    let expected = ["80", WEB, "virtualInbound", "web.shop.svc.cluster.local:80"];
    assert_eq!(BTreeSet::from_iter(copied), expected.into());

    world.delete(&envoy_filter("istio-system/all", "", &[]));
    assert_eq!(world.resources_of(0), before);
}

#[test]
fn what_a_patch_names_is_served_and_waited_for() {
    let config = "'@type': type.googleapis.com/envoy.extensions.filters.network.\
                  http_connection_manager.v3.HttpConnectionManager";
    let filter =
        format!("listener: {{portNumber: 80, filterChain: {{filter: {{name: {MANAGER}}}}}}}");
    let world = world(&[
        patch(
            "NETWORK_FILTER",
            &format!("context: SIDECAR_OUTBOUND, {filter}"),
            "MERGE",
            &format!("typed_config: {{{config}, rds: {{route_config_name: '8000'}}}}"),
        ),
        patch("HTTP_ROUTE", "", "MERGE", "route: {cluster: own}"),
    ]);
    assert_eq!(Vec::from_iter(world.sent(type_url::ROUTE).into_keys()), ["8000"]);
    let resources = world.resources_of(0);
    assert!(resources.routes[0].get("8000").unwrap().dependencies().any(|it| *it == "own"));
}

/// The comparison with istiod is worth only as much as these meshes reach.
#[test]
fn random_meshes_have_every_operation_match_and_break_no_constraint() {
    let mut matched = BTreeSet::new();
    for seed in 0..60 {
        let mut dice = Generator::new(seed);
        let plain = if seed % 2 == 0 { dice.sidecar_mesh() } else { dice.router_mesh() };
        let mesh = dice.with_extensions(plain, |kind| kind == "EnvoyFilter");
        let is_needed =
            |it: &&Value| seed < 6 || it["kind"] == "EnvoyFilter" || it["kind"] == "Gateway";
        let documents = Vec::from_iter(mesh.objects.iter().filter(is_needed).map(Value::to_string));
        let own = node::claims(&json::parse(&mesh.proxies[0]).unwrap()).unwrap();
        let World(pipeline) = World::with(&Settings::default(), own, &[&documents.join("\n---\n")]);
        let view = pipeline.graph.view();
        for (id, _) in pipeline.envoy.patches.counts(&view).iter().filter(|it| it.1.matches > 0) {
            let object = view.get(pipeline.mesh.objects.envoy_filters, &id.object).unwrap();
            let patch = &object.spec.patches[id.position];
            matched.insert((patch.apply_to, patch.patch.operation));
        }
        for (of, all) in pipeline.envoy.sent(&view, 0).into_iter().filter(|_| seed < 6) {
            for resource in all {
                let message = Message::decode(resource.body()).unwrap();
                assert_eq!(
                    check(Type::find(of).unwrap(), &message),
                    Ok(()),
                    "{seed}: {resource:?}"
                );
            }
        }
    }
    assert_eq!(BTreeSet::from_iter(matched.iter().map(|it| it.0)).len(), 10, "{matched:?}");
    assert_eq!(BTreeSet::from_iter(matched.iter().map(|it| it.1)).len(), 7, "{matched:?}");
}

#[test]
fn a_module_that_the_agent_fetches_needs_only_its_address() {
    let code = "{vm_config: {code: {remote: {http_uri: {uri: 'https://example.com/own.wasm'}}}}}";
    let value =
        format!("name: own, typed_config: {{'@type': {HTTP}.wasm.v3.Wasm, config: {code}}}");
    let asking = first("name: own, config_discovery: {config_source: {ads: {}}, type_urls: [a]}");
    let world = world(&[patch("EXTENSION_CONFIG", "", "ADD", &value), asking]);
    assert_eq!(world.findings_of_patches(), []);
    assert!(world.sent(type_url::EXTENSION_CONFIG).contains_key("own"));
}
