//! AuthorizationPolicies.

use serde_json::{Value, json};

use super::authentication::attachment;
use super::providers::AUTHORIZERS;
use super::universe::SECURITY;
use crate::{Generator, merged};

/// The values of a field: those that the webhook takes, and those that it refuses.
type Values = (&'static [&'static str], &'static [&'static str]);

const PRINCIPALS: Values = (
    &[
        "cluster.local/ns/shop/sa/clerk",
        "example.org/ns/bank/sa/default",
        "old.example/ns/shop/sa/*",
        "*/ns/shop/sa/clerk",
        "*/sa/default",
        "example.org/*",
        "*",
    ],
    &["", "a*b"],
);
const NAMESPACES: Values = (&["shop", "ba*", "*op", "*"], &["", "a.b"]);
const ACCOUNTS: Values = (&["clerk", "bank/default"], &["*", "a/b/c"]);
const TRUST_DOMAINS: Values = (&["cluster.local", "example.org", "*.org", "old.*", "*"], &["a/b"]);
const RANGES: Values = (&["10.0.0.1", "10.0.0.0/30", "10.1.2.3/8", "fd00::/8"], &["10.0.0.256"]);
const USERS: Values = (
    &[
        "https://login.example.com/ann",
        "robots@example.com/*",
        "*/ann",
        "*",
        "ann",
        "https://log*",
        "*nn",
    ],
    &[""],
);
const WORDS: Values = (&["red", "re*", "*ed", "*"], &[""]);
const HOSTS: Values = (&["One.example.com", "*.example.com", "a.shop:*", "*"], &[""]);
const PORTS: Values = (&["80", "8080", "9090"], &["http", "70000"]);
const METHODS: Values = (&["GET", "P*", "*"], &[""]);
const PATHS: Values =
    (&["/api", "/api/*", "*.png", "*", "/a/{*}/b", "/a/{**}"], &["/{**}/{*}", ""]);

const SOURCES: &[(&str, Values)] = &[
    ("principals", PRINCIPALS),
    ("namespaces", NAMESPACES),
    ("trustDomains", TRUST_DOMAINS),
    ("ipBlocks", RANGES),
    ("remoteIpBlocks", RANGES),
    ("requestPrincipals", USERS),
];
/// Accounts may not stand beside principals or namespaces.
const ACCOUNT_SOURCES: &[(&str, Values)] = &[("serviceAccounts", ACCOUNTS), ("ipBlocks", RANGES)];
const OPERATIONS: &[(&str, Values)] =
    &[("hosts", HOSTS), ("ports", PORTS), ("methods", METHODS), ("paths", PATHS)];
const CONDITIONS: &[(&str, Values)] = &[
    ("request.headers[x-team]", WORDS),
    ("source.ip", RANGES),
    ("remote.ip", RANGES),
    ("source.namespace", NAMESPACES),
    ("source.principal", PRINCIPALS),
    ("source.serviceAccount", ACCOUNTS),
    ("source.trustDomain", TRUST_DOMAINS),
    ("request.auth.principal", USERS),
    ("request.auth.audiences", WORDS),
    ("request.auth.presenter", WORDS),
    ("request.auth.claims[team]", WORDS),
    ("request.auth.claims[org][unit]", WORDS),
    ("destination.ip", RANGES),
    ("destination.port", PORTS),
    ("connection.sni", HOSTS),
    ("experimental.envoy.filters.network.mysql_proxy[db.table]", (&["[update]", "read"], &["["])),
];
const REFUSED_CONDITIONS: &[(&str, Values)] =
    &[("source.team", WORDS), ("request.headers", WORDS), ("request.auth.claims[", WORDS)];

pub(super) fn authorization_policy(dice: &mut Generator) -> Value {
    let action = dice.pick(&["", "ALLOW", "ALLOW", "DENY", "DENY", "AUDIT", "CUSTOM"]);
    let provider = ((action == "CUSTOM") != dice.breaks_a_rule())
        .then(|| json!({"name": dice.or_refused(&AUTHORIZERS, &[""])}));
    let own = json!({
        "action": (!action.is_empty()).then_some(action),
        "provider": provider,
        "rules": (!dice.one_in(10)).then(|| dice.list(rule)),
    });
    let fields = json!({
        "metadata": {"annotations": {"istio.io/dry-run": dice.maybe(6, &["true", "true", "false"])}},
        "spec": merged(attachment(dice), own),
    });
    dice.namespaced(SECURITY, "AuthorizationPolicy", fields)
}

fn rule(dice: &mut Generator) -> Value {
    let source = |dice: &mut Generator| {
        let known = if dice.one_in(5) { ACCOUNT_SOURCES } else { SOURCES };
        json!({"source": fields(dice, known)})
    };
    let condition = |dice: &mut Generator| {
        let (key, known) = dice.or_refused(CONDITIONS, REFUSED_CONDITIONS);
        let sides = dice.few(&["values", "notValues"]).into_iter();
        merged(json!({"key": key}), sides.map(|side| (side, values(dice, known))).collect())
    };
    json!({
        "from": dice.maybe_list(2, source),
        "to": dice.maybe_list(2, |dice| json!({"operation": fields(dice, OPERATIONS)})),
        "when": dice.maybe_list(3, condition),
    })
}

fn fields(dice: &mut Generator, known: &[(&str, Values)]) -> Value {
    if dice.breaks_a_rule() {
        return dice.pick(&[Value::Null, json!({})]);
    }
    Value::from_iter(dice.few(known).into_iter().map(|(name, known)| {
        let negated = format!("not{}{}", name[..1].to_uppercase(), &name[1..]);
        (if dice.one_in(3) { negated } else { name.to_owned() }, values(dice, known))
    }))
}

fn values(dice: &mut Generator, (valid, refused): Values) -> Value {
    dice.list(|dice| dice.or_refused(valid, refused).into())
}
