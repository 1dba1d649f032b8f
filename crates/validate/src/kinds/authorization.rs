//! AuthorizationPolicy.

use mizzen_api::names::annotation::DRY_RUN;
use mizzen_api::names::parse_bool;

use super::selection::{SELECTOR, TARGET, TARGETS, one_selection};
use crate::field::Field;
use crate::formats::{self, is_made_of};
use crate::schema::{Schema, TEXT, choice, list, message};

pub(super) const SPEC: Schema = message(&[
    ("selector", SELECTOR),
    ("targetRef", TARGET),
    ("targetRefs", TARGETS),
    ("action", choice(&["ALLOW", "DENY", "AUDIT", "CUSTOM"])),
    ("provider", message(&[("name", TEXT)])),
    ("rules", list(&RULE).at_most(512)),
])
.rule(spec);

const RULE: Schema = message(&[
    (
        "from",
        list(&message(&[("source", SOURCE)]).rule(|from| filled(from.get("source")))).at_most(512),
    ),
    ("to", list(&message(&[("operation", OPERATION)]).rule(|to| filled(to.get("operation"))))),
    ("when", list(&CONDITION)),
]);

const VALUES: Schema = list(&TEXT.rule(value));
const RANGES: Schema = list(&TEXT.rule(formats::address_range));
const PORTS: Schema = list(&TEXT.rule(port));
const PATHS: Schema = list(&TEXT.rule(path));
const ACCOUNTS: Schema = list(&TEXT.at_most(320).rule(account)).at_most(16);
const TRUST_DOMAINS: Schema = list(&TEXT.rule(|domain| {
    affix_pattern(domain);
    domain.require(!domain.text().contains('/'), "must not have a slash");
}));

const SOURCE: Schema = message(&[
    ("principals", VALUES),
    ("notPrincipals", VALUES),
    ("requestPrincipals", VALUES),
    ("notRequestPrincipals", VALUES),
    ("namespaces", VALUES),
    ("notNamespaces", VALUES),
    ("serviceAccounts", ACCOUNTS),
    ("notServiceAccounts", ACCOUNTS),
    ("ipBlocks", RANGES),
    ("notIpBlocks", RANGES),
    ("remoteIpBlocks", RANGES),
    ("notRemoteIpBlocks", RANGES),
    ("trustDomains", TRUST_DOMAINS),
    ("notTrustDomains", TRUST_DOMAINS),
])
.rule(|source| {
    for accounts in ["serviceAccounts", "notServiceAccounts"] {
        for rival in ["principals", "notPrincipals", "namespaces", "notNamespaces"] {
            source.at_most_one_of(&[rival, accounts]);
        }
    }
});

const OPERATION: Schema = message(&[
    ("hosts", VALUES),
    ("notHosts", VALUES),
    ("ports", PORTS),
    ("notPorts", PORTS),
    ("methods", VALUES),
    ("notMethods", VALUES),
    ("paths", PATHS),
    ("notPaths", PATHS),
]);

const CONDITION: Schema =
    message(&[("key", TEXT.required()), ("values", VALUES), ("notValues", VALUES)]).rule(condition);

fn spec(spec: Field<'_>) {
    one_selection(spec);
    let (action, dry_run) = (spec.get("action").text_or("ALLOW"), spec.annotation(DRY_RUN));
    if dry_run.is_set() {
        dry_run.require(matches!(action, "ALLOW" | "DENY"), "is only for ALLOW and DENY");
        dry_run.require(parse_bool(dry_run.text()).is_some(), "must be true or false");
    }
    if matches!(action, "DENY" | "CUSTOM") {
        spec.demand(&["rules"], "for this action to do anything; the rule {} matches all");
    }
    if action == "CUSTOM" {
        spec.get("provider").demand(&["name"], "with CUSTOM");
        spec.get("rules").items().for_each(without_identities);
    } else {
        spec.forbid(&["provider"], "unless the action is CUSTOM");
    }
    if action == "DENY" {
        spec.get("rules").items().for_each(denied_tcp);
    }
}

fn parts<'a>(rule: Field<'a>, list: &'a str, key: &'a str) -> impl Iterator<Item = Field<'a>> {
    rule.get(list).items().map(move |item| item.get(key))
}

fn without_identities(rule: Field<'_>) {
    const PROBLEM: &str = "cannot be used with CUSTOM";
    for (name, values) in parts(rule, "from", "source").flat_map(Field::entries) {
        values.require(name.ends_with("Blocks") || !values.is_filled(), PROBLEM);
    }
    for key in parts(rule, "when", "key") {
        let name = key.text();
        let is_identity = name.starts_with("request.auth.")
            || (name.starts_with("source.") && name != "source.ip");
        key.require(!is_identity, PROBLEM);
    }
}

/// On a TCP port, what a DENY rule asks of HTTP counts as matching.
fn denied_tcp(rule: Field<'_>) {
    let asks_of_http = if rule.get("to").is_filled() {
        !parts(rule, "to", "operation").any(|own| own.any_filled(&["ports", "notPorts"]))
    } else {
        let mut fields = parts(rule, "from", "source").flat_map(Field::entries);
        rule.get("from").is_filled()
            && fields.all(|(name, _)| matches!(name, "requestPrincipals" | "notRequestPrincipals"))
    };
    rule.warn_if(asks_of_http, "asks about HTTP and names no port, so it denies TCP ports too");
}

fn filled(part: Field<'_>) {
    part.require(part.entries().any(|(_, values)| values.is_filled()), "must not be empty");
}

fn value(value: Field<'_>) {
    value.require(value.is_filled(), "must not be empty");
}

fn port(port: Field<'_>) {
    let is_valid = port.text().parse::<u16>().is_ok() && !port.text().starts_with('+');
    port.require(is_valid, "must be a port number");
}

fn account(account: Field<'_>) {
    let text = account.text();
    let is_valid = text.len() <= 320
        && !text.contains('*')
        && text.split('/').count() <= 2
        && !text.split('/').any(str::is_empty);
    account.require(is_valid, "must be name or namespace/name, without `*`");
}

fn affix_pattern(pattern: Field<'_>) {
    value(pattern);
    let text = pattern.text();
    let fixed = text.strip_prefix('*').or(text.strip_suffix('*')).unwrap_or(text);
    pattern.require(!fixed.contains('*'), "may have one `*`, at its start or its end");
}

fn path(path: Field<'_>) {
    value(path);
    if !path.text().contains(['{', '}']) {
        return;
    }
    let mut is_open_ended = false;
    for segment in path.text().trim_matches('/').split('/') {
        if matches!(segment, "{*}" | "{**}") {
            path.require(!is_open_ended, "must have no operator after {**}");
            is_open_ended |= segment == "{**}";
        } else {
            let problem = "is a template, so each segment must be {*}, {**} or plain text";
            path.require(is_made_of(segment, "-._~%!$&'()+,;:@="), problem);
        }
    }
}

fn condition(condition: Field<'_>) {
    condition.at_least_one_of(&["values", "notValues"]);
    let (key, lists) =
        (condition.get("key"), [condition.get("values"), condition.get("notValues")]);
    let rule: fn(Field<'_>) = match key.text() {
        "source.ip" | "remote.ip" | "destination.ip" => formats::address_range,
        "destination.port" => port,
        "source.serviceAccount" => {
            return lists
                .iter()
                .filter(|list| list.is_set())
                .for_each(|list| ACCOUNTS.check(*list));
        }
        "source.trustDomain" => affix_pattern,
        "source.namespace" | "source.principal" | "connection.sni" => return,
        "request.auth.principal" | "request.auth.audiences" | "request.auth.presenter" => return,
        name => {
            let maps = ["request.headers", "request.auth.claims", "experimental.envoy.filters."];
            key.require(maps.iter().any(|map| name.starts_with(map)), "is not a known attribute");
            let index = name.strip_suffix(']').and_then(|name| name.split_once('['));
            return key.require(
                index.is_some_and(|(_, index)| !index.is_empty()),
                "must end with [name]",
            );
        }
    };
    lists.into_iter().flat_map(Field::items).for_each(rule);
}
