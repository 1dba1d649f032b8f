//! The names and values of headers in an HTTP rule.

use mizzen_api::networking::{claim_path, is_reserved_header};

use crate::field::Field;
use crate::formats::is_made_of;
use crate::schema::{Schema, TEXT, TEXTS, list, map, message};

const PSEUDO_HEADERS: [&str; 5] = [":method", ":scheme", ":authority", ":path", ":status"];
const NOT_A_NAME: &str = "is not a valid header name";

pub(super) const HEADERS: Schema = message(&[
    ("request", OPERATIONS.rule(|operations| changed_names(operations, is_authority))),
    ("response", OPERATIONS.rule(|operations| changed_names(operations, |_| false))),
]);
pub(super) const CORS_HEADERS: Schema =
    list(&TEXT.rule(|name| name.require(is_token(name.text()), NOT_A_NAME)));

const OPERATIONS: Schema = message(&[("set", VALUES), ("add", VALUES), ("remove", TEXTS)]);
const VALUES: Schema = map(&TEXT.rule(value));

fn is_token(name: &str) -> bool {
    is_made_of(name, "!#$%&'*+,-.^_`|~")
}

fn is_authority(name: &str) -> bool {
    name.eq_ignore_ascii_case("host") || name.eq_ignore_ascii_case(":authority")
}

pub(super) fn matched_names(tests: Field<'_>) {
    for (name, test) in tests.entries() {
        let is_valid =
            is_token(name) || PSEUDO_HEADERS.contains(&name) || claim_path(name).is_some();
        test.require(is_valid, NOT_A_NAME);
    }
}

fn written(operations: Field<'_>) -> impl Iterator<Item = (&str, Field<'_>)> {
    operations.get("set").entries().chain(operations.get("add").entries())
}

fn changed_names(operations: Field<'_>, is_exempt: fn(&str) -> bool) {
    let removed = operations.get("remove").items().map(|name| (name.text(), name));
    for (name, field) in written(operations).filter(|(name, _)| !is_exempt(name)).chain(removed) {
        field.require(!name.is_empty(), NOT_A_NAME);
        field.require(!is_reserved_header(name), "is a header that cannot be changed here");
    }
}

pub(super) fn one_authority(rule: Field<'_>) {
    let mut is_taken = rule.get("rewrite").get("authority").is_filled();
    for (_, value) in
        written(rule.get("headers").get("request")).filter(|(name, _)| is_authority(name))
    {
        value.require(!is_taken, "sets the authority a second time");
        is_taken |= value.is_filled();
    }
}

fn value(value: Field<'_>) {
    let has_control = value.text().contains(|own: char| own.is_ascii_control() && own != '\t');
    value.require(!has_control, "must not have control characters");
    let mut rest = value.text();
    while let Some((_, command)) = rest.split_once('%') {
        let Some(after) = pass_command(command) else {
            return value
                .refuse("has a `%` that starts no whole command; `%%` stands for the sign");
        };
        rest = after;
    }
}

/// What follows `NAME%`, `NAME(argument)%` or `NAME(["a", "b"])%`. Any name will do.
fn pass_command(text: &str) -> Option<&str> {
    let (mark, after) = text[text.find(['%', '('])?..].split_at(1);
    if mark == "%" {
        return Some(after);
    }
    let mut rest = match pass(after, "[") {
        Some(list) => pass(list, "\"")?,
        None => pass_any(after.trim_start_matches(' '))?,
    };
    loop {
        rest = match rest[rest.find(['\\', ')', '"'])?..].split_at(1) {
            ("\\", after) => pass_any(after)?,
            (")", after) => return pass(after, "%"),
            (_, after) => match pass(after, ",\"") {
                Some(next) => next,
                None => return pass(after, "])%"),
            },
        };
    }
}

/// What follows `marks`, each of which may have spaces before it.
fn pass<'a>(text: &'a str, marks: &str) -> Option<&'a str> {
    marks.chars().try_fold(text, |rest, mark| rest.trim_start_matches(' ').strip_prefix(mark))
}

fn pass_any(text: &str) -> Option<&str> {
    text.strip_prefix(|_: char| true)
}
