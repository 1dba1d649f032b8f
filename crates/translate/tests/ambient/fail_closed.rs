//! A malformed policy never opens what it was to close.

use crate::support::{Mesh, mesh_config, peer_authentication, pod, policy};
use crate::verdict::{CLERK, PLAINTEXT};

/// Each of these refuses plaintext to `shop/web` on port 80.
const DENY: &str = "\
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: guard
  namespace: shop
spec:
  selector:
    matchLabels:
      app: web
  action: DENY
  rules:
  - to:
    - operation:
        ports: ['80']
";
const STRICT: &str = "\
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: guard
  namespace: shop
spec:
  selector:
    matchLabels:
      app: web
  mtls:
    mode: STRICT
";

fn mesh_with(policy: &str) -> Mesh {
    let lax = peer_authentication("shop/a-default", "mtls: {mode: PERMISSIVE}");
    Mesh::of(&[&pod("shop/web", "app: web"), &lax, policy, &pod("bank/web", "app: web")])
}

fn is_reported_and_closed(policy: &str) -> bool {
    let mesh = mesh_with(policy);
    mesh.has_errors() && !mesh.admits("shop/web", PLAINTEXT, 80)
}

#[test]
fn a_wrong_type_or_an_unknown_field_closes_the_scope_and_no_more() {
    for (policy, right, wrong) in [
        (DENY, "['80']", "[80]"),
        (DENY, "['80']", "'80'"),
        (DENY, "ports", "prots"),
        (DENY, "DENY", "deny"),
        (DENY, "action: DENY", "action: ALLOW\n  unless: never"),
        (DENY, "app: web", "app: [web]"),
        (DENY, "  action: DENY\n  rules:\n", "  rules:\n  - []\n"),
        (DENY, "['80']\n", "['80']\n  rules: []\n"),
        (STRICT, "STRICT", "Strict"),
        (STRICT, "mode", "mood"),
        (STRICT, "selector", "selecter"),
        (STRICT, "mtls:\n    mode: STRICT", "mtls: []"),
        (STRICT, "STRICT\n", "STRICT\n  mtls: {}\n"),
        (STRICT, "STRICT\n", "PERMISSIVE\n  portLevelMtls: {http: {mode: STRICT}}\n"),
        (STRICT, "spec:", "  spec:"),
    ] {
        let broken = policy.replace(right, wrong);
        assert!(is_reported_and_closed(&broken), "{broken}");
        assert!(mesh_with(&broken).admits("bank/web", PLAINTEXT, 80), "{broken}");
    }
}

#[test]
fn an_unreadable_allowance_allows_nothing() {
    let allow = DENY.replace("DENY", "ALLOW");
    assert!(mesh_with(&allow).admits("shop/web", CLERK, 80));
    assert!(!mesh_with(&allow.replace("to:", "too:")).admits("shop/web", CLERK, 80));
}

#[test]
fn a_mistyped_envelope_does_not_hide_a_policy() {
    for policy in [DENY, STRICT] {
        for (right, wrong) in [
            ("security.istio.io/v1", "v1"),
            ("security.istio.io", "networking.istio.io"),
            ("security.istio.io", "secuirty.istio.io"),
            ("apiVersion: security.istio.io/v1\n", ""),
            ("kind: ", "kind: X"),
            ("kind:", "Kind:"),
            ("metadata:", "metdata:"),
            ("  name: guard\n", ""),
            ("namespace:", "namspace:"),
            ("  namespace:", "namespace:"),
            ("namespace: shop", "namespace: [shop]"),
        ] {
            let broken = policy.replace(right, wrong);
            assert!(is_reported_and_closed(&broken), "{broken}");
        }
    }
}

#[test]
fn a_forgotten_separator_loses_no_policy() {
    let next = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\nspec: {}\n";
    for policy in [DENY, STRICT] {
        assert!(is_reported_and_closed(&format!("{policy}{next}")));
        assert!(is_reported_and_closed(&format!("{next}{policy}")));
    }
}

/// A slip that leaves a valid policy, such as one with another label, cannot be told from an edit.
#[test]
fn a_slip_at_any_position_that_is_an_error_at_all_leaves_the_workload_closed() {
    let (mut errors, mut opened) = (0, Vec::new());
    for policy in [DENY, STRICT] {
        for position in 0..policy.len() {
            for slip in ["\"", "[", ": ", "\t", "\n}\n"] {
                let broken = [&policy[..position], slip, &policy[position..]].concat();
                let mesh = mesh_with(&broken);
                errors += usize::from(mesh.has_errors());
                if mesh.has_errors() && mesh.admits("shop/web", PLAINTEXT, 80) {
                    opened.push(broken);
                }
            }
        }
    }
    assert!(errors > 1000, "only {errors} slips were errors");
    assert!(opened.is_empty(), "{} open, as {:#?}", opened.len(), &opened[..opened.len().min(8)]);
}

#[test]
fn a_principal_is_refused_under_each_of_the_meshs_trust_domains() {
    let config = mesh_config("{trustDomain: new.example, trustDomainAliases: [old.example]}");
    for domain in ["cluster.local", "old.example", "new.example"] {
        for (action, field) in [("DENY", "principals"), ("ALLOW", "notPrincipals")] {
            let source = format!("{{source: {{{field}: [{domain}/ns/shop/sa/clerk]}}}}");
            let spec = format!("action: {action}, rules: [{{from: [{source}]}}]");
            let mesh = Mesh::of(&[&pod("shop/web", "app: web"), &config, &policy("shop/p", &spec)]);
            let admits = |peer| mesh.admits("shop/web", Some(peer), 80);
            assert!(!admits(["new.example", "shop", "clerk"]), "{spec}");
            assert!(!admits(["old.example", "shop", "clerk"]), "{spec}");
            assert!(admits(["new.example", "shop", "cook"]) && mesh.departs(), "{spec}");
        }
    }
}
