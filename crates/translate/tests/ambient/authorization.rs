//! AuthorizationPolicy, by verdict.

use crate::support::{Mesh, WEB, pod, policy};
use crate::verdict::{CLERK, FOREIGN_CLERK, PLAINTEXT, Peer, TELLER};

const EVERYONE: [Peer; 4] = [CLERK, TELLER, FOREIGN_CLERK, PLAINTEXT];

fn guarded(action: &str, rule: &str) -> Mesh {
    let spec = format!("action: {action}, rules: [{{{rule}}}]");
    Mesh::of(&[&pod("shop/web", "app: web"), &policy("shop/rule", &spec)])
}

/// On port 80, the rule must allow exactly `allowed` as an ALLOW, and deny `denied` as a DENY.
#[track_caller]
fn check(rule: &str, allowed: &[Peer], denied: &[Peer]) {
    let (allowing, denying) = (guarded("ALLOW", rule), guarded("DENY", rule));
    for peer in EVERYONE {
        let verdicts =
            [allowing.admits("shop/web", peer, 80), !denying.admits("shop/web", peer, 80)];
        assert_eq!(
            verdicts,
            [allowed, denied].map(|list| list.contains(&peer)),
            "{rule}: {peer:?}"
        );
    }
}

fn from(source: &str) -> String {
    format!("from: [{{source: {{{source}}}}}]")
}

fn to(operation: &str) -> String {
    format!("to: [{{operation: {{{operation}}}}}]")
}

fn when(key: &str, values: &str) -> String {
    format!("when: [{{key: '{key}', {values}}}]")
}

#[test]
fn what_ztunnel_can_evaluate_matches_the_same_peers_under_either_action() {
    let cases: &[(String, &[Peer])] = &[
        (String::new(), &EVERYONE),
        (from("principals: [cluster.local/ns/shop/sa/clerk]"), &[CLERK]),
        (from("principals: [cluster.local/*]"), &[CLERK, TELLER]),
        (from("principals: ['*/sa/clerk']"), &[CLERK, FOREIGN_CLERK]),
        (from("principals: [cluster.local/ns/shop/sa/cler.]"), &[]),
        (from("notPrincipals: ['*']"), &[PLAINTEXT]),
        (from("namespaces: [ba*]"), &[TELLER]),
        (from("notNamespaces: [shop]"), &[TELLER, PLAINTEXT]),
        (from("serviceAccounts: [clerk]"), &[CLERK, FOREIGN_CLERK]),
        (from("serviceAccounts: [teller]"), &[]),
        (from("serviceAccounts: [bank/teller]"), &[TELLER]),
        (from("ipBlocks: [10.9.0.0/16]"), &EVERYONE),
        (from("ipBlocks: [10.9.0.0/16], notIpBlocks: [10.9.9.9]"), &[]),
        (to("ports: ['80']"), &EVERYONE),
        (to("notPorts: ['80']"), &[]),
        (when("source.namespace", "values: [bank]"), &[TELLER]),
        (when("destination.ip", "notValues: [10.0.0.1]"), &[]),
    ];
    cases.iter().for_each(|(rule, peers)| check(rule, peers, peers));
}

#[test]
fn trust_domains_are_enforced() {
    let either = "from: [{source: {trustDomains: [cluster.local], principals: ['*/clerk']}}, \
                  {source: {namespaces: [bank]}}]";
    let cases: &[(String, &[Peer])] = &[
        (from("trustDomains: [cluster.local]"), &[CLERK, TELLER]),
        (from("trustDomains: [cluster.*]"), &[CLERK, TELLER, FOREIGN_CLERK]),
        (from("notTrustDomains: [cluster.local]"), &[FOREIGN_CLERK, PLAINTEXT]),
        (from("trustDomains: [cluster.local], namespaces: [shop]"), &[CLERK]),
        (either.into(), &[CLERK, TELLER]),
    ];
    for (rule, peers) in cases {
        check(rule, peers, peers);
        assert!(guarded("ALLOW", rule).departs(), "{rule}");
    }
    check(&when("source.trustDomain", "values: [cluster.local]"), &[], &[CLERK, TELLER]);
    check(&when("source.serviceAccount", "values: [bank/teller]"), &[], &[TELLER]);
}

#[test]
fn what_ztunnel_cannot_evaluate_allows_nothing_and_counts_as_matched_in_a_denial() {
    let operations = ["hosts", "notHosts", "methods", "notMethods", "paths", "notPaths"];
    let sources =
        ["requestPrincipals", "notRequestPrincipals", "remoteIpBlocks", "notRemoteIpBlocks"];
    let keys = ["request.headers[x]", "connection.sni", "remote.ip", "not.invented.yet"];
    let rules = (operations.map(|field| to(&format!("{field}: [x]"))).into_iter())
        .chain(sources.map(|field| from(&format!("{field}: [10.1.1.1]"))))
        .chain(keys.map(|key| when(key, "values: [10.1.1.1]")))
        .chain([from(""), to(""), when("source.ip", "values: []")]);
    for rule in rules {
        check(&rule, &[], &EVERYONE);
        assert!(guarded("DENY", &rule).departs(), "{rule}");
    }
    check(&format!("{}, {}", from("namespaces: [bank]"), to("methods: [GET]")), &[], &[TELLER]);
    check(&to("methods: [GET], ports: ['81']"), &[], &[]);
}

#[test]
fn a_value_that_cannot_be_read_never_widens_access() {
    for rule in [
        to("ports: [http]"),
        to("ports: ['81', '70000']"),
        to("notPorts: ['81', http]"),
        from("ipBlocks: [10.9.9]"),
        from("notIpBlocks: [10.9.9.9/40]"),
        from("trustDomains: ['*.local']"),
        from("notTrustDomains: ['*.local']"),
        when("destination.port", "notValues: [eighty]"),
    ] {
        check(&rule, &[], &EVERYONE);
    }
    check(&from("namespaces: [bank], ipBlocks: [nowhere]"), &[], &[TELLER]);
}

#[test]
fn a_policy_reaches_its_own_namespace_or_from_the_root_all() {
    let pods = [("shop/web", "app: web"), ("bank/web", "app: web"), ("shop/bare", "")];
    let objects = pods.map(|(path, labels)| pod(path, labels)).join("\n---\n");
    for (path, selector, reached) in [
        ("shop/closed", WEB, [true, false, false]),
        ("istio-system/closed", WEB, [true, true, false]),
        ("shop/closed", "", [true, false, true]),
        ("shop/closed", "selector: {}", [true, false, true]),
        ("istio-system/closed", "selector: {matchLabels: {}}", [true; 3]),
        ("shop/closed", "targetRefs: [{kind: Service, name: web}]", [false; 3]),
    ] {
        let mesh = Mesh::of(&[&objects, &policy(path, selector)]);
        assert_eq!(pods.map(|(pod, _)| !mesh.admits(pod, CLERK, 80)), reached, "{path} {selector}");
    }
}

#[test]
fn a_workload_with_no_labels_does_not_get_the_allowance_of_another() {
    let open = policy("shop/open", &format!("{WEB}, rules: [{{}}]"));
    let (web, bare) = (pod("shop/web", "app: web"), pod("shop/bare", ""));
    let mesh = Mesh::of(&[&web, &bare, &open, &policy("shop/closed", "")]);
    assert_eq!(["shop/web", "shop/bare"].map(|pod| mesh.admits(pod, CLERK, 80)), [true, false]);
}
