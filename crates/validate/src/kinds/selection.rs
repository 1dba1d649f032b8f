//! What an object applies to, and where it is visible.

use crate::field::{Field, distinct};
use crate::formats::{is_dns_label, is_word};
use crate::schema::{Schema, TEXT, TEXTS, list, map, message};

const GATEWAY_API: &str = "gateway.networking.k8s.io";

pub(super) const SELECTOR: Schema =
    message(&[("matchLabels", SELECTED_LABELS.at_most(4096))]).rule(selector);
/// The form that the networking kinds have.
pub(super) const WORKLOAD_SELECTOR: Schema =
    message(&[("labels", SELECTED_LABELS.at_most(256))]).rule(selector);

const SELECTED_LABELS: Schema = map(&TEXT.at_most(63)).rule(|labels| {
    for (key, value) in labels.entries() {
        labels.require(!key.is_empty(), "has a label without a name");
        value.require(!key.contains('*') && !value.text().contains('*'), "must not have a `*`");
    }
});

fn selector(selector: Field<'_>) {
    let is_empty = selector.entries().all(|(_, labels)| labels.count() == 0);
    selector.warn_if(is_empty, "has no labels, so it narrows nothing");
}

pub(super) const ANY_TARGET: Schema = message(&[
    ("group", TEXT.at_most(253).rule(group)),
    ("kind", TEXT.within(1, 63).required().rule(kind)),
    ("name", TEXT.within(1, 253).required()),
    ("namespace", TEXT.rule(namespace)),
]);
pub(super) const TARGET: Schema = ANY_TARGET.rule(supported_target);
pub(super) const TARGETS: Schema = list(&TARGET).at_most(16);

fn group(group: Field<'_>) {
    let is_part = |part: &str| is_word(part, "-") && !part.contains(char::is_uppercase);
    let is_valid = !group.is_filled() || group.text().split('.').all(is_part);
    group.require(is_valid, "must be the name of an API group");
}

fn kind(kind: Field<'_>) {
    let is_valid = is_word(kind.text(), "-") && kind.text().starts_with(char::is_alphabetic);
    kind.require(is_valid, "must be the name of a kind");
}

fn namespace(namespace: Field<'_>) {
    namespace.require(!namespace.is_filled(), "must not be set: targets are in the same namespace");
}

fn supported_target(target: Field<'_>) {
    let (group, kind) = (target.get("group"), target.get("kind"));
    let expected = match kind.text() {
        "Service" => "core",
        "ServiceEntry" => super::NETWORKING,
        "Gateway" | "GatewayClass" => GATEWAY_API,
        _ => return kind.refuse("must be Service, ServiceEntry, Gateway or GatewayClass"),
    };
    group.require(group.text_or("core") == expected, format_args!("must be {expected}"));
}

pub(super) fn one_selection(spec: Field<'_>) {
    spec.at_most_one_of(&["selector", "targetRef", "targetRefs"]);
}

pub(super) const EXPORTS: Schema = TEXTS.rule(|list| exports(list, &["*"]));

/// `sole` are the signs that stand for a whole list.
pub(super) fn exports(list: Field<'_>, sole: &[&str]) {
    for entry in list.items() {
        if sole.contains(&entry.text()) {
            entry.require(list.count() == 1, "must be the only entry");
        } else {
            entry.require(is_dns_label(exported_to(entry)), "must be a namespace, `.` or `*`");
        }
    }
    distinct(list.items(), exported_to);
}

pub(super) fn exported_to(entry: Field<'_>) -> &str {
    if entry.text() == "." { entry.namespace() } else { entry.text() }
}
