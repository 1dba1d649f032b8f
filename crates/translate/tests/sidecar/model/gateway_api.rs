//! Gateway API's routes: what one change costs, and what one bad route costs the others.

mod guards;

use mizzen_api::gateway::Topic;
use mizzen_api::{Kind, ObjectRef};

use super::*;

const VERSION: &str = "gateway.networking.k8s.io/v1";

fn gateway(listeners: &str) -> String {
    let spec = format!("spec: {{gatewayClassName: istio, listeners: [{listeners}]}}");
    object(VERSION, "Gateway", "shop/door", "", &spec)
}

fn route(path: &str, parent: &str, host: &str, rules: &str) -> String {
    let spec = format!("spec: {{parentRefs: [{parent}], hostnames: [{host}], rules: [{rules}]}}");
    object(VERSION, "HTTPRoute", path, "", &spec)
}

fn to_service(name: &str) -> String {
    format!("backendRefs: [{{name: {name}, port: 80}}]")
}

/// A mesh with the router of the Gateway `shop/door` connected.
fn router(documents: &[&str]) -> World {
    let node = json!({
        "id": "router~10.0.0.9~door.shop~shop.svc.cluster.local",
        "metadata": {"CLUSTER_ID": "Kubernetes", "NAMESPACE": "shop", "LABELS": {"app": "door-istio"}},
    });
    let claims = node::claims(&json::parse(&node).unwrap()).unwrap();
    let own =
        [service("shop/door-istio", "10.96.0.9"), pod("shop/door", "app: door-istio", "10.0.0.9")];
    let settings = Settings { derives_endpoints: true, ..Settings::default() };
    World::with(&settings, claims, &[documents, &[&own[0], &own[1]]].concat())
}

impl World {
    /// Those of the one virtual host that has `domain`.
    fn routes_of(&self, domain: &str) -> Vec<Value> {
        let tables = self.sent(type_url::ROUTE);
        let mut hosts = tables.values().flat_map(|table| list(&table["virtualHosts"]));
        let host = hosts.find(|host| list(&host["domains"]).any(|own| own == domain));
        host.into_iter().flat_map(|host| list(&host["routes"])).cloned().collect()
    }

    /// What its status has to complain of, in any of its parents and listeners.
    fn faults(&self, kind: Kind, name: &str) -> Vec<(Topic, String)> {
        let object =
            ObjectRef { kind, key: Installation::default().key("shop".into(), name.into()) };
        let view = self.0.graph.view();
        let report = &view.get(self.0.mesh.gateway_api.outdated, &object).unwrap().wanted;
        let of_parents = report.parents.iter().flat_map(|it| &it.verdicts);
        let all = of_parents.chain(report.listeners.iter().flat_map(|it| &it.verdicts));
        all.filter(|it| it.is_fault()).map(|it| (it.topic, it.reason.to_string())).collect()
    }
}

#[test]
fn adding_or_editing_a_route_costs_the_same_among_few_routes_and_many() {
    let numbered = |number: usize, path: &str| {
        let rule = format!(
            "{{matches: [{{path: {{value: {path}}}}}], {}}}",
            to_service(&format!("s{number}"))
        );
        route(&format!("shop/r{number}"), "{name: door}", &format!("h{number}.example"), &rule)
    };
    let [few, many] = [10, 200].map(|count| {
        let services =
            (0..=count).map(|it| service(&format!("shop/s{it}"), &format!("10.96.1.{it}")));
        let mut documents =
            Vec::from_iter(services.chain((1..=count).map(|it| numbered(it, "/a"))));
        documents.push(gateway("{name: web, port: 80, protocol: HTTP}"));
        let mut world = router(&Vec::from_iter(documents.iter().map(String::as_str)));
        let runs = [world.put(&numbered(0, "/a")), world.put(&numbered(5, "/b"))];
        assert_eq!(world.routes_of("h0.example").len(), 1);
        assert_eq!(world.routes_of("h5.example")[0]["match"]["pathSeparatedPrefix"], "/b");
        runs
    });
    assert_eq!(few, many);
    for runs in many {
        assert_eq!((runs["HTTPRoutes"], runs["merged routes"]), (1, 1));
        assert_eq!((runs["gateway virtual hosts"], runs["gateway table parts"]), (1, 1));
        assert_eq!(runs.get("gateway listeners"), None);
    }
}

#[test]
fn an_invalid_rule_route_or_listener_gets_its_status_and_harms_no_other() {
    let web = to_service("web");
    let on_path = |test: &str| format!("{{matches: [{{path: {{{test}}}}}], {web}}}");
    let bad = on_path("type: RegularExpression, value: '/(?=x)'");
    let extension = format!("{{filters: [{{type: Compression}}], {web}}}");
    let world = router(&[
        &gateway(
            "{name: web, port: 80, protocol: HTTP}, {name: odd, port: 81, protocol: UDP}, \
             {name: picky, port: 80, protocol: HTTP, hostname: picky.example, allowedRoutes: {namespaces: \
              {from: Selector, selector: {matchExpressions: [{key: a, operator: Near}]}}}}",
        ),
        &service("shop/web", "10.96.0.1"),
        &route("shop/good", "{name: door}", "a.example", &on_path("value: /good")),
        &route(
            "shop/mixed",
            "{name: door}",
            "a.example",
            &format!("{bad}, {}", on_path("value: /rest")),
        ),
        &route("shop/bad", "{name: door}", "a.example", &bad),
        &route("shop/extended", "{name: door}", "a.example", &extension),
        &route(
            "shop/outsider",
            "{name: door, sectionName: picky}",
            "picky.example",
            &format!("{{{web}}}"),
        ),
    ]);
    let routes = world.routes_of("a.example");
    assert_eq!(
        Vec::from_iter(routes.iter().map(|it| &it["name"])),
        ["shop.good.0", "shop.mixed.1"]
    );
    assert_eq!(world.faults(Kind::HttpRoute, "good"), []);
    for (kind, name, topic, reason) in [
        (Kind::HttpRoute, "mixed", Topic::PartiallyInvalid, "UnsupportedValue"),
        (Kind::HttpRoute, "bad", Topic::Accepted, "UnsupportedValue"),
        (Kind::HttpRoute, "extended", Topic::ResolvedRefs, "InvalidFilter"),
        (Kind::HttpRoute, "outsider", Topic::Accepted, "NotAllowedByListeners"),
        (Kind::Gateway, "door", Topic::Accepted, "UnsupportedProtocol"),
    ] {
        assert_eq!(world.faults(kind, name), [(topic, reason.into())], "{name}");
    }
}

#[test]
fn a_status_has_no_more_addresses_than_the_api_server_takes() {
    let mut world = router(&[&gateway("{name: web, port: 80, protocol: HTTP}")]);
    let balancers = Vec::from_iter((1..=17).map(|it| json!({"ip": format!("203.0.113.{it}")})));
    let rest = format!(
        "spec: {{type: LoadBalancer, selector: {{app: door-istio}}, ports: [{{port: 80}}]}}, status: {}",
        json!({"loadBalancer": {"ingress": balancers}})
    );
    world.put(&object("v1", "Service", "shop/door-istio", "", &rest));
    let door = Installation::default().key("shop".into(), "door".into()).of_kind(Kind::Gateway);
    let view = world.0.graph.view();
    assert_eq!(
        view.get(world.0.mesh.gateway_api.outdated, &door).unwrap().wanted.addresses.len(),
        16
    );
}

#[test]
fn a_backend_in_another_namespace_is_reached_only_while_a_grant_allows_it() {
    let grant = |name: &str| {
        let from = "{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}";
        let spec =
            format!("spec: {{from: [{from}], to: [{{group: '', kind: Service, name: {name}}}]}}");
        object(VERSION, "ReferenceGrant", "bank/open", "", &spec)
    };
    let rule = "{backendRefs: [{name: vault, namespace: bank, port: 80}]}";
    let mut world = router(&[
        &gateway("{name: web, port: 80, protocol: HTTP}"),
        &service("bank/vault", "10.96.0.1"),
        &route("shop/heist", "{name: door}", "a.example", rule),
        &grant("lobby"),
    ]);
    let cluster = |world: &World| world.routes_of("a.example")[0]["route"]["cluster"].clone();
    assert_eq!(cluster(&world), "UnknownService");
    world.put(&grant("vault"));
    assert_eq!(cluster(&world), "outbound|80||vault.bank.svc.cluster.local");
    world.delete(&grant("vault"));
    assert_eq!(cluster(&world), "UnknownService");
}

#[test]
fn a_sidecar_follows_its_own_namespace_then_the_services_and_never_a_third() {
    let parent = "{group: '', kind: Service, name: vault, namespace: bank}";
    let from = |namespace: &str| {
        route(&format!("{namespace}/r"), parent, "", &format!("{{{}}}", to_service("web")))
    };
    let mut world = World::new(&[&service("bank/vault", "10.96.0.1")]);
    for (added, followed) in [("alien", "default"), ("bank", "bank.r.0"), ("shop", "shop.r.0")] {
        world.put(&from(added));
        assert_eq!(world.routes_of("vault.bank")[0]["name"], followed);
    }
}

#[test]
fn signs_in_a_filter_stay_text() {
    let filters = r"{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: '/a\1'}}},
        {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: share, value: '100%'}]}}";
    let rule = format!("{{filters: [{filters}], {}}}", to_service("web"));
    let world = router(&[
        &gateway("{name: web, port: 80, protocol: HTTP}"),
        &route("shop/signs", "{name: door}", "a.example", &rule),
    ]);
    let route = &world.routes_of("a.example")[0];
    assert_eq!(route["requestHeadersToAdd"][0]["header"]["value"], "100%%");
    assert_eq!(route["route"]["regexRewrite"]["substitution"], r"/a\\1");
}

#[test]
fn a_listener_set_has_its_clients_checked_by_its_gateways_roots() {
    let spec = "spec: {gatewayClassName: istio, listeners: [{name: web, port: 80, protocol: HTTP}], \
        allowedListeners: {namespaces: {from: All}}, \
        tls: {frontend: {default: {validation: {caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}}}}}";
    let door = object(VERSION, "Gateway", "shop/door", "", spec);
    let spec = "spec: {parentRef: {name: door, namespace: shop}, \
        listeners: [{name: own, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: pair}]}}]}";
    let more = object(VERSION, "ListenerSet", "tenant/more", "", spec);
    let world = router(&[&door, &more, &secrets::secret("tenant/pair")]);
    let view = world.0.graph.view();
    let wanted =
        view.all(world.0.mesh.wanted_secrets).into_iter().map(|(it, ())| it.key.to_string());
    assert_eq!(Vec::from_iter(wanted.filter(|key| key.ends_with("/ca"))), ["shop/ca"]);
}

#[test]
fn a_tls_route_without_a_weighted_backend_opens_no_listener_that_ends_tls() {
    let tls =
        "tls: {mode: Terminate, options: {gateway.istio.io/tls-terminate-mode: ISTIO_MUTUAL}}";
    let gateway = gateway(&format!("{{name: db, port: 81, protocol: TLS, {tls}}}"));
    let listeners = |weight: u8| {
        let spec = format!(
            "spec: {{parentRefs: [{{name: door}}], hostnames: [db.example.com],
            rules: [{{backendRefs: [{{name: db, port: 81, weight: {weight}}}]}}]}}"
        );
        let route = object(VERSION, "TLSRoute", "shop/db", "", &spec);
        router(&[&gateway, &service("shop/db", "10.96.0.1"), &route]).sent(type_url::LISTENER).len()
    };
    assert_eq!([listeners(1), listeners(0)], [1, 0]);
}
