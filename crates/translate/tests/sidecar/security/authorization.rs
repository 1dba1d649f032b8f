//! AuthorizationPolicy, by verdict.

use mizzen_api::{Proxies, Severity};

use super::verdict::{CLERK, Request, Transport};
use super::{Web, object};

const EVERYWHERE: [bool; 4] = [true; 4];
const NOWHERE: [bool; 4] = [false; 4];

fn policy(action: &str, rule: &str) -> String {
    object("AuthorizationPolicy", "shop/rule", &format!("action: {action}, rules: [{{{rule}}}]"))
}

fn from(action: &str, source: &str) -> Web {
    Web::under(&[&policy(action, &format!("from: [{{source: {{{source}}}}}]"))])
}

fn mesh_config(mesh: &str) -> String {
    let metadata = "{name: istio, namespace: istio-system}";
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{mesh: '{mesh}'}}}}")
}

fn departs(web: &Web) -> bool {
    web.0.graph.diagnostics().any(|found| found.departs && found.concerns(Proxies::Envoy))
}

#[test]
fn an_identity_matches_as_it_is_written_and_never_as_a_regex() {
    let cases = [
        ("principals: [a.b/ns/shop/sa/clerk]", "a.b/ns/shop/sa/clerk", "aXb/ns/shop/sa/clerk"),
        ("principals: [a.b/ns/shop/sa/clerk]", "a.b/ns/shop/sa/clerk", "a.b/ns/shop/sa/clerk2"),
        ("principals: ['a.b/ns/shop/*']", "a.b/ns/shop/sa/clerk", "aXb/ns/shop/sa/clerk"),
        ("principals: ['*/sa/c.erk']", "a.b/ns/shop/sa/c.erk", "a.b/ns/shop/sa/clerk"),
        ("principals: ['*/sa/x|.+']", "a.b/ns/shop/sa/x|.+", "a.b/ns/shop/sa/clerk"),
        ("namespaces: ['s.op*']", "a.b/ns/s.ops/sa/clerk", "a.b/ns/shops/sa/clerk"),
        ("serviceAccounts: [c.erk]", "a.b/ns/shop/sa/c.erk", "a.b/ns/shop/sa/clerk"),
        ("serviceAccounts: [clerk]", "a.b/ns/shop/sa/clerk", "a.b/ns/bank/sa/clerk"),
        ("trustDomains: ['*.b']", "a.b/ns/shop/sa/clerk", "aXb/ns/x.b/sa/clerk"),
    ];
    for (source, named, other) in cases {
        let (allowing, denying) = (from("ALLOW", source), from("DENY", source));
        for (identity, is_named) in [(named, true), (other, false)] {
            let request = Request { identity: &format!("spiffe://{identity}"), ..CLERK };
            assert_eq!(allowing.verdicts(request), [is_named; 4], "ALLOW {source} for {identity}");
            assert_eq!(denying.verdicts(request), [!is_named; 4], "DENY {source} for {identity}");
        }
        assert!(!allowing.admits(Request { transport: Transport::Plaintext, ..CLERK }));
    }
}

#[test]
fn on_tcp_an_http_rule_denies_more_and_allows_nothing() {
    let admin = "to: [{operation: {paths: [/admin]}}]";
    assert_eq!(Web::under(&[&policy("DENY", admin)]).verdicts(CLERK), [true, false, true, false]);
    let allowing = Web::under(&[&policy("ALLOW", admin)]);
    assert_eq!(allowing.verdicts(Request { path: "/admin", ..CLERK }), [true, false, true, false]);
    let narrowed = policy("DENY", "to: [{operation: {paths: [/admin], ports: ['8080']}}]");
    assert_eq!(Web::under(&[&narrowed]).verdicts(CLERK), EVERYWHERE);
}

#[test]
fn what_cannot_be_read_never_widens_access() {
    let overlong = format!("from: [{{source: {{namespaces: ['{}']}}}}]", "a*".repeat(5000));
    let rules = [
        &overlong,
        "when: [{key: source.planet, values: [mars]}]",
        "when: [{key: 'request.headers[]', notValues: [x]}]",
        "when: [{key: request.auth.claims, notValues: [x]}]",
        "to: [{operation: {paths: ['/{**}/{*}']}}]",
        "from: [{source: {ipBlocks: [10.0.0.7/33, 192.0.2.1]}}]",
        "form: [{source: {namespaces: [bank]}}]",
    ];
    for (rule, action) in rules.iter().flat_map(|rule| [(rule, "ALLOW"), (rule, "DENY")]) {
        let web = Web::under(&[&policy(action, rule)]);
        assert_eq!(web.verdicts(CLERK), NOWHERE, "{action} {rule}");
        assert!(action == "ALLOW" || departs(&web), "{rule}");
    }
}

#[test]
fn a_policy_applies_in_its_namespace_and_from_the_root_or_no_namespace_everywhere() {
    for (path, app, verdicts) in [
        ("shop/a", "web", NOWHERE),
        ("shop/a", "cart", EVERYWHERE),
        ("bank/a", "web", EVERYWHERE),
        ("istio-system/a", "web", NOWHERE),
    ] {
        let closing = object(
            "AuthorizationPolicy",
            path,
            &format!("selector: {{matchLabels: {{app: {app}}}}}"),
        );
        assert_eq!(Web::under(&[&closing]).verdicts(CLERK), verdicts, "{path} for {app}");
    }
    let cut_short =
        "apiVersion: security.istio.io/v1\nkind: AuthorizationPolicy\nmetadata: {name: [";
    assert_eq!(Web::under(&[cut_short]).verdicts(CLERK), NOWHERE);
}

#[test]
fn ports_that_no_service_names_are_guarded_too() {
    let web = Web::under(&[&policy("DENY", "")]);
    for transport in [Transport::Plaintext, Transport::Mutual, Transport::Tunnel] {
        let request = Request { transport, port: 7000, ..CLERK };
        assert!(Web::under(&[]).admits(request) && !web.admits(request), "{transport:?}");
    }
}

#[test]
fn hosts_match_in_any_letter_case_and_paths_are_normalised_unless_that_is_turned_off() {
    let web = Web::under(&[&policy("DENY", "to: [{operation: {hosts: ['*.Shop']}}]")]);
    assert!(!web.admits(Request { host: "WEB.sHOP", ..CLERK }));
    assert!(web.admits(Request { host: "web.bank", ..CLERK }));

    let normalises = |web: &Web| {
        web.filters(CLERK)
            .unwrap()
            .iter()
            .any(|filter| filter["typedConfig"]["normalizePath"] == true)
    };
    assert!(normalises(&web));
    assert!(!normalises(&Web::under(&[&mesh_config("pathNormalization: {normalization: NONE}")])));
}

#[test]
fn address_rules_hold_on_every_way_in() {
    let web = from("ALLOW", "ipBlocks: [10.0.0.0/29], notIpBlocks: [10.0.0.6]");
    assert_eq!(web.verdicts(CLERK), EVERYWHERE);
    assert_eq!(web.verdicts(Request { address: "10.0.0.6", ..CLERK }), NOWHERE);
    assert_eq!(web.verdicts(Request { address: "10.0.0.8", ..CLERK }), NOWHERE);
}

#[test]
fn a_principal_stands_for_the_same_under_every_alias() {
    let denying =
        policy("DENY", "from: [{source: {principals: [cluster.local/ns/shop/sa/clerk]}}]");
    let web =
        Web::under(&[&denying, &mesh_config("{trustDomain: new, trustDomainAliases: [old]}")]);
    for (domain, verdicts) in [("new", NOWHERE), ("old", NOWHERE), ("other", EVERYWHERE)] {
        let identity = &format!("spiffe://{domain}/ns/shop/sa/clerk");
        assert_eq!(web.verdicts(Request { identity, ..CLERK }), verdicts, "{domain}");
    }
}

#[test]
fn a_custom_policy_denies_if_envoy_would_refuse_a_header_of_its_provider() {
    let custom = "action: CUSTOM, provider: {name: judge}, rules: [{}]";
    let custom = object("AuthorizationPolicy", "shop/a", custom);
    let headers =
        [("x-k: abc", true), ("host: a", false), ("x-k: a%2Fb", false), (r#"x-k: "a\n""#, false)];
    for (header, is_sound) in headers {
        let provider = format!(
            "service: web.shop.svc.cluster.local, port: 9090, includeAdditionalHeadersInCheck: {{{header}}}"
        );
        let providers =
            format!("extensionProviders: [{{name: judge, envoyExtAuthzHttp: {{{provider}}}}}]");
        assert_eq!(
            Web::under(&[&custom, &mesh_config(&providers)]).admits(CLERK),
            is_sound,
            "{header}"
        );
    }
}

#[test]
fn a_custom_policy_denies_unless_its_provider_can_be_asked() {
    let custom = object(
        "AuthorizationPolicy",
        "shop/a",
        "action: CUSTOM, provider: {name: judge}, rules: [{}]",
    );
    let under = |providers: &[&str]| {
        let each = providers
            .iter()
            .map(|fields| format!("{{name: judge, envoyExtAuthzGrpc: {{{fields}}}}},"));
        Web::under(&[
            &custom,
            &mesh_config(&format!("extensionProviders: [{}]", String::from_iter(each))),
        ])
    };
    let sound = "service: web.shop.svc.cluster.local, port: 9090";
    let asking = under(&[sound]);
    assert_eq!(asking.verdicts(CLERK), EVERYWHERE);
    assert!(
        asking
            .filters(CLERK)
            .unwrap()
            .iter()
            .any(|filter| filter["name"] == "envoy.filters.http.ext_authz")
    );

    let broken: [&[&str]; 5] = [
        &[],
        &["service: gone.shop.svc.cluster.local, port: 9090"],
        &["service: web.shop.svc.cluster.local"],
        &[&format!("{sound}, statusOnError: \"299\"")],
        &[&format!("{sound}, includeRequestBodyInCheck: {{}}")],
    ];
    for providers in broken {
        let web = under(providers);
        assert_eq!(web.verdicts(CLERK), NOWHERE, "{providers:?}");
        assert!(web.0.graph.diagnostics().any(|found| found.field == "spec.provider.name"));
    }
}

#[test]
fn what_ztunnel_cannot_enforce_is_a_finding_only_where_it_serves_a_workload() {
    let ambient_pod = |namespace: &str| {
        let metadata = format!(
            "{{name: cart, namespace: {namespace}, annotations: {{ambient.istio.io/redirection: enabled}}}}"
        );
        format!("{{apiVersion: v1, kind: Pod, metadata: {metadata}, status: {{podIP: 10.0.0.2}}}}")
    };
    let findings = |documents: &[&str], proxies| {
        let web = Web::under(documents);
        let diagnostics = web.0.graph.diagnostics();
        diagnostics
            .filter(|found| found.severity != Severity::Note && found.concerns(proxies))
            .count()
    };
    let by_path = policy("DENY", "to: [{operation: {paths: [/admin]}}]");
    assert_eq!(findings(&[&by_path, &ambient_pod("bank")], Proxies::All), 0);
    assert_eq!(findings(&[&by_path, &ambient_pod("shop")], Proxies::Ztunnel), 2);
    assert_eq!(findings(&[&by_path, &ambient_pod("shop")], Proxies::Envoy), 0);
    assert!(Web::under(&[&by_path]).0.graph.diagnostics().any(|found| found.departs));
}
