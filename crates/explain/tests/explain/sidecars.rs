use mizzen_api::Kind;
use mizzen_explain::{Request, Verdict};
use serde_json::json;

use crate::support::{Mesh, SHOP, ending, mesh_config, object, policy, request};

const CLIENT: &str = "shop/client";
const SUBSETS: &str =
    "host: web, subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]";

#[test]
fn a_split_is_told_once_for_each_side() {
    let to = |subset, weight| {
        format!("{{destination: {{host: web, subset: {subset}}}, weight: {weight}}}")
    };
    let routes = format!(
        "hosts: [web], http: [
          {{match: [{{sourceLabels: {{app: other}}}}], route: [{}]}},
          {{timeout: 2s, retries: {{attempts: 3, perTryTimeout: 500ms, retryOn: '5xx'}}, route: [{}, {}]}}]",
        to("v1", 100), to("v1", 90), to("v2", 10),
    );
    let closed = "selector: {matchLabels: {version: v2}}, action: DENY, rules: [{to: [{operation: {ports: ['1']}}]}, {}]";
    let mut mesh = Mesh::of(&[
        SHOP,
        &object(Kind::VirtualService, "web", &routes),
        &object(Kind::DestinationRule, "web", SUBSETS),
        &object(Kind::AuthorizationPolicy, "closed", closed),
    ]);
    let expected = "\
GET http://web/ from shop/client

sidecar shop/client
  route     VirtualService shop/web spec.http[1]
  timeout   2s
  retries   3 of 500ms each, on 5xx

90% of requests:
  cluster   outbound|80|v1|web.shop.svc.cluster.local, by DestinationRule shop/web spec.subsets[0]
  endpoint  10.0.0.2:8080
  tls       mutual, as cluster.local/ns/shop/sa/client
sidecar shop/web-v1
  mtls      PERMISSIVE
  policy    none refuses it
ALLOWED: it reaches the application on port 8080

10% of requests:
  cluster   outbound|80|v2|web.shop.svc.cluster.local, by DestinationRule shop/web spec.subsets[1]
  endpoint  10.0.0.3:8080
  tls       mutual, as cluster.local/ns/shop/sa/client
sidecar shop/web-v2
  mtls      PERMISSIVE
DENIED (403): a DENY rule matches
  see       AuthorizationPolicy shop/closed spec.rules[1]

DEPENDS: 90% allowed, 10% denied
";
    assert_eq!(mesh.text(CLIENT, "http://web/"), expected);
}

#[test]
fn replicas_that_agree_share_a_path() {
    let paths = Mesh::of(&[SHOP]).ask(&request(CLIENT, "web")).unwrap().paths;
    let [path] = &paths[..] else { panic!("{paths:?}") };
    assert_eq!((path.share, path.endpoints.len()), (1.0, 2));
    assert_eq!(path.hops[1].name, "shop/web-v1, shop/web-v2");
}

#[test]
fn a_denial_names_the_nearest_rule_and_what_it_lacks() {
    let rules = "rules: [
      {from: [{source: {namespaces: [bank]}}], to: [{operation: {methods: [PUT]}}]},
      {from: [{source: {namespaces: [shop]}}], to: [{operation: {methods: [POST, PUT], notPaths: ['/admin*']}}]}]";
    let mut mesh = Mesh::of(&[SHOP, &policy("writers", rules)]);
    let expected = "\
DENIED (403): no ALLOW rule matches
  nearest   AuthorizationPolicy shop/writers spec.rules[1]
  but       the method is GET; the rule wants POST or PUT";
    assert_eq!(mesh.ending(CLIENT, "http://web/cart"), expected);

    let post = Request { method: "POST".into(), ..request(CLIENT, "http://web/x/../admin") };
    assert!(
        ending(&mesh.ask(&post).unwrap())
            .ends_with("the path is /admin; the rule excludes /admin*")
    );
    let plain = Request { from: "192.0.2.1".into(), url: "web.shop/cart".into(), ..post };
    assert!(
        ending(&mesh.ask(&plain).unwrap()).ends_with("there is no namespace; the rule wants shop")
    );
    assert!(mesh.ending(CLIENT, "tcp://web:81").ends_with("the proxy reads this port as TCP"));
}

#[test]
fn istios_envoy_tells_the_server_that_http_is_inside_mutual_tls() {
    let mut mesh =
        Mesh::of(&[SHOP, &policy("readers", "rules: [{to: [{operation: {methods: [GET]}}]}]")]);
    assert!(mesh.ending(CLIENT, "http://web:82").starts_with("ALLOWED"));
    assert!(mesh.ending(CLIENT, "tcp://web:82").starts_with("DENIED"));
}

#[test]
fn a_token_is_judged_by_its_claims() {
    let tokens = "jwtRules: [{issuer: login, jwksUri: 'https://login.invalid/keys'}]";
    let mut mesh = Mesh::of(&[
        SHOP,
        &object(Kind::RequestAuthentication, "login", tokens),
        &policy(
            "staff",
            "rules: [{when: [{key: 'request.auth.claims[groups]', values: [staff]}]}]",
        ),
    ]);
    assert!(
        mesh.ending(CLIENT, "web")
            .ends_with("no verified token gives groups; the rule wants staff")
    );
    for (issuer, group, expected) in [
        ("login", "staff", "it reaches the application on port 8080"),
        ("login", "guests", "the claim groups is [\"guests\"]; the rule wants staff"),
        ("other", "staff", "RequestAuthentication shop/login spec.jwtRules[0]"),
    ] {
        let claims = json!({"iss": issuer, "groups": [group]}).as_object().cloned();
        let text = ending(&mesh.ask(&Request { claims, ..request(CLIENT, "web") }).unwrap());
        assert!(text.ends_with(expected), "{text}");
    }
    let headers = vec![("Authorization".into(), "Bearer a.b.c".into())];
    assert_eq!(
        mesh.ask(&Request { headers, ..request(CLIENT, "web") }).unwrap().verdict,
        Verdict::Unknown
    );
}

#[test]
fn an_external_authorizer_that_adds_no_header_leaves_a_denial_certain() {
    let provider = "extensionProviders: [{name: opa, envoyExtAuthzHttp: {service: web.shop.svc.cluster.local, port: 81}}]";
    let mut mesh = Mesh::of(&[
        SHOP,
        &mesh_config(provider),
        &policy(
            "asked",
            "action: CUSTOM, provider: {name: opa}, rules: [{to: [{operation: {paths: ['/a*']}}]}]",
        ),
        &policy("closed", "action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
    ]);
    let expected = "\
UNKNOWN: allowed, unless the external authorizer changes that
  see       AuthorizationPolicy shop/asked spec.rules[0]";
    assert_eq!(mesh.ending(CLIENT, "web/api"), expected);
    assert!(mesh.ending(CLIENT, "web/admin").starts_with("DENIED (403)"));
    assert!(mesh.ending(CLIENT, "web/cart").starts_with("ALLOWED"));
}

#[test]
fn scripts_and_modules_leave_the_verdict_unknown() {
    let lua = "{name: tweak, typed_config: {'@type': type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua, inlineCode: '-- nothing'}}";
    let patch = format!(
        "configPatches: [{{applyTo: HTTP_FILTER, match: {{context: SIDECAR_INBOUND}}, patch: {{operation: INSERT_FIRST, value: {lua}}}}}]"
    );
    let mut mesh = Mesh::of(&[
        SHOP,
        &object(Kind::EnvoyFilter, "lua", &patch),
        &policy("closed", "action: ALLOW"),
    ]);
    let expected = "\
UNKNOWN (403): denied, since no ALLOW rule matches, unless the Lua script tweak changes that
  see       EnvoyFilter shop/lua spec.configPatches[0]
  nearest   AuthorizationPolicy shop/closed
  but       it has no rules, so it allows nothing";
    assert_eq!(mesh.ending(CLIENT, "web"), expected);

    let plugin = object(Kind::WasmPlugin, "gate", "url: 'oci://registry.invalid/gate'");
    let text = Mesh::of(&[SHOP, &plugin]).ending(CLIENT, "web");
    assert!(
        text.starts_with("UNKNOWN: allowed, unless the Wasm module")
            && text.contains("WasmPlugin shop/gate"),
        "{text}"
    );
}

#[test]
fn a_backends_own_settings_for_a_filter_leave_the_verdict_unknown() {
    let off = "{envoy.filters.http.rbac: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute}}";
    let backend = format!("{{name: 'inbound|8080||', weight: 1, typed_per_filter_config: {off}}}");
    let value = format!("{{route: {{weighted_clusters: {{clusters: [{backend}]}}}}}}");
    let patch = format!(
        "configPatches: [{{applyTo: HTTP_ROUTE, match: {{context: SIDECAR_INBOUND}}, patch: {{operation: MERGE, value: {value}}}}}]"
    );
    let patch = object(Kind::EnvoyFilter, "open", &patch);
    let text = Mesh::of(&[SHOP, &patch, &policy("closed", "action: ALLOW")]).ending(CLIENT, "web");
    assert!(text.starts_with("UNKNOWN") && text.contains("a backend's own settings"), "{text}");
}

#[test]
fn what_cannot_arrive_fails_with_its_cause() {
    let routes = "hosts: [web], http: [{match: [{uri: {prefix: /new}}], route: [{destination: {host: web, subset: v3}}]}]";
    let mut mesh = Mesh::of(&[SHOP, &object(Kind::VirtualService, "web", routes)]);
    for (url, expected) in [
        (
            "web/new",
            "FAILS (503): the proxy knows no subset v3 of web.shop.svc.cluster.local:80\n  see       VirtualService shop/web spec.http[0]",
        ),
        (
            "web/old",
            "FAILS (404): no route matches\n  nearest   VirtualService shop/web spec.http[0]\n  but       the path is /old; the rule wants /new*",
        ),
        ("wbe", "FAILS: its host has no address in the cluster"),
        ("wbe.shop", "FAILS: its host has no address in the cluster"),
        (
            "web:83",
            "FAILS: Service shop/web has no port 83\n  see       Service shop/web spec.ports",
        ),
    ] {
        assert_eq!(mesh.ending(CLIENT, url), expected);
    }
}

#[test]
fn a_port_that_is_not_captured_escapes_policy() {
    let excluding = SHOP.replace("metadata: {name: web-", "metadata: {annotations: {traffic.sidecar.istio.io/excludeInboundPorts: '8081'}, name: web-");
    let mut mesh = Mesh::of(&[&excluding, &policy("closed", "action: ALLOW")]);
    assert!(mesh.ending("192.0.2.1", "10.0.0.2:8080").starts_with("DENIED"));
    let text = mesh.text("192.0.2.1", "tcp://10.0.0.2:8081");
    assert!(text.contains("excludeInboundPorts") && text.contains("ALLOWED"), "{text}");
}

#[test]
fn outside_hosts_follow_the_registry() {
    let entry =
        "hosts: [pay.example], resolution: DNS, ports: [{name: tls, number: 443, protocol: TLS}]";
    let policy = mesh_config("outboundTrafficPolicy: {mode: REGISTRY_ONLY}");
    let mut mesh = Mesh::of(&[SHOP, &policy, &object(Kind::ServiceEntry, "pay", entry)]);
    assert!(
        mesh.text(CLIENT, "https://pay.example").contains("outside pay.example:443\n\nALLOWED")
    );
    assert!(mesh.ending(CLIENT, "https://other.example").ends_with("is REGISTRY_ONLY"));
}

#[test]
fn no_proxy_stays_connected() {
    let mut mesh = Mesh::of(&[SHOP]);
    mesh.text(CLIENT, "web");
    assert!(mesh.pipeline.graph.view().all(mesh.pipeline.mesh.proxies.all).is_empty());
}

#[test]
fn an_authorizer_that_adds_headers_may_supply_a_token() {
    let provider = "extensionProviders: [{name: sso, envoyExtAuthzGrpc: {service: web.shop.svc.cluster.local, port: 81}}]";
    let asked = policy("asked", "action: CUSTOM, provider: {name: sso}, rules: [{}]");
    let users = policy("users", "rules: [{from: [{source: {requestPrincipals: ['*']}}]}]");
    let mut mesh = Mesh::of(&[SHOP, &mesh_config(provider), &asked, &users]);
    assert!(mesh.ending(CLIENT, "web").starts_with("UNKNOWN (403): denied"));
}

#[test]
fn an_unreadable_token_rule_rejects_every_token() {
    let unreadable =
        object(Kind::RequestAuthentication, "login", "jwtRules: [{issuer: login, isuer: x}]");
    let claims = json!({"iss": "login"}).as_object().cloned();
    let answer = Mesh::of(&[SHOP, &unreadable]).ask(&Request { claims, ..request(CLIENT, "web") });
    assert!(ending(&answer.unwrap()).starts_with("DENIED (401)"));
}

#[test]
fn strict_mode_spares_the_sidecars_own_ports() {
    let mut mesh =
        Mesh::of(&[SHOP, &object(Kind::PeerAuthentication, "default", "mtls: {mode: STRICT}")]);
    assert!(mesh.ending("192.0.2.1", "10.0.0.2:8080").starts_with("DENIED"));
    assert!(mesh.ending("192.0.2.1", "10.0.0.2:15020").starts_with("ALLOWED"));
}

#[test]
fn an_outside_name_is_not_taken_to_have_an_address_that_only_an_entry_gives() {
    let closed = mesh_config("outboundTrafficPolicy: {mode: REGISTRY_ONLY}");
    let verdict = |address: &str, url| {
        let spec = format!(
            "hosts: [db.example], addresses: [{address}], ports: [{{name: tcp, number: 5432, protocol: TCP}}]"
        );
        let mut mesh = Mesh::of(&[SHOP, &closed, &object(Kind::ServiceEntry, "db", &spec)]);
        mesh.ask(&request(CLIENT, url)).unwrap().verdict
    };
    assert_eq!(verdict("172.16.0.0/12", "tcp://other.example:5432"), Verdict::Unknown);
    assert_eq!(verdict("172.16.0.0/12", "tcp://other.example:5433"), Verdict::Deny);
    assert_eq!(verdict("172.16.0.1", "tcp://db.example:5432"), Verdict::Allow);
    assert_eq!(verdict("240.0.0.5", "tcp://db.example:5432"), Verdict::Deny);
}

#[test]
fn what_envoy_strips_or_refuses_does_not_pass() {
    let tokens = "jwtRules: [{issuer: login, jwksUri: 'https://login.invalid/keys', outputPayloadToHeader: x-payload}]";
    let tokens = object(Kind::RequestAuthentication, "login", tokens);
    let sending = |from, url, headers: &[(&str, &str)]| Request {
        headers: headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        ..request(from, url)
    };
    for (name, expected) in [
        ("x-own", Verdict::Allow),
        ("x-payload", Verdict::Deny),
        ("x-forwarded-client-cert", Verdict::Deny),
    ] {
        let rules =
            format!("rules: [{{when: [{{key: 'request.headers[{name}]', values: ['*']}}]}}]");
        let mut mesh = Mesh::of(&[SHOP, &tokens, &policy("marked", &rules)]);
        let request = sending("192.0.2.1", "10.0.0.2:8080", &[(name, "a")]);
        assert_eq!(mesh.ask(&request).unwrap().verdict, expected, "{name}");
    }

    let mut mesh = Mesh::of(&[SHOP, &tokens]);
    for (protocol, expected) in [("WebSocket", Verdict::Allow), ("SPDY/3.1", Verdict::Fail)] {
        let request = sending(CLIENT, "web", &[("Connection", "Upgrade"), ("Upgrade", protocol)]);
        assert_eq!(mesh.ask(&request).unwrap().verdict, expected, "{protocol}");
    }
    let claims = json!({"iss": "login"}).as_object().cloned();
    let twice = Request { claims, ..request(CLIENT, "web/?access_token=opaque") };
    assert!(ending(&mesh.ask(&twice).unwrap()).starts_with("DENIED (401)"));
}

#[test]
fn a_workload_whose_pods_differ_in_identity_is_not_answered_for() {
    let pod = |number, account| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: job-{number}, generateName: job-, namespace: shop,
              ownerReferences: [{{apiVersion: apps/v1, kind: StatefulSet, name: job, controller: true}}]}},
              spec: {{serviceAccountName: {account}}},
              status: {{podIP: 10.0.1.{number}, conditions: [{{type: Ready, status: 'True'}}]}}}}"
        )
    };
    let ask = |account, from| {
        Mesh::of(&[SHOP, &pod(1, "old"), &pod(2, account)]).ask(&request(from, "web"))
    };
    assert!(ask("old", "shop/job").is_ok() && ask("new", "shop/job-2").is_ok());
    assert!(ask("new", "shop/job").unwrap_err().to_string().contains("name one pod"));
}
