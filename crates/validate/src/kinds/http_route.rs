//! One HTTP rule of a VirtualService.

use mizzen_api::Concern;
use mizzen_api::networking::{Abort, LARGEST_RESPONSE_BODY};

use super::headers::{self, CORS_HEADERS, HEADERS};
use super::virtual_service::{DESTINATION, MATCHED_GATEWAYS, ROUTED_DESTINATION, weights};
use crate::field::Field;
use crate::formats::{self, COUNT, LABELS, MILLISECONDS, OPTIONAL_PORT};
use crate::schema::{BOOL, INT32, NUMBER, Schema, TEXT, TEXTS, UINT32, choice, list, map, message};

const LONGEST_REGEX: usize = 1024;
const LARGE_RESPONSE_BODY: usize = 100 << 10;
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE CONNECT OPTIONS TRACE *";
const RETRY_CONDITIONS: &str = "\
    5xx cancelled connect-failure deadline-exceeded envoy-ratelimited gateway-error \
    http3-post-connect-failure internal refused-stream reset reset-before-request \
    resource-exhausted retriable-4xx retriable-headers retriable-status-codes unavailable";

pub(super) const RULE: Schema = message(&[
    ("name", TEXT),
    ("match", list(&MATCH)),
    ("route", list(&WEIGHTED_DESTINATION).rule(weights)),
    ("redirect", REDIRECT),
    ("directResponse", DIRECT_RESPONSE),
    ("delegate", message(&[("name", TEXT), ("namespace", TEXT)])),
    ("rewrite", REWRITE),
    ("timeout", MILLISECONDS),
    ("retries", RETRIES),
    ("fault", FAULT),
    ("mirror", DESTINATION),
    ("mirrors", list(&message(&[("destination", DESTINATION.required()), ("percentage", SHARE)]))),
    ("mirror_percent", OLD_SHARE),
    ("mirrorPercent", OLD_SHARE),
    ("mirrorPercentage", SHARE),
    ("corsPolicy", CORS),
    ("headers", HEADERS),
])
.rule(rule);

const WEIGHTED_DESTINATION: Schema =
    message(&[("destination", ROUTED_DESTINATION), ("weight", COUNT), ("headers", HEADERS)]);
const SHARE: Schema = message(&[("value", NUMBER.rule(formats::percent))]);
const OLD_SHARE: Schema = UINT32.nullable().rule(|share| {
    formats::percent(share);
    share.warn_of(Concern::Deprecated, "is deprecated: use mirrorPercentage");
});

fn rule(rule: Field<'_>) {
    headers::one_authority(rule);
    if rule.get("delegate").is_set() {
        if !rule.object().get("spec").get("hosts").is_filled() {
            rule.forbid(&["delegate"], "without hosts: a delegate cannot delegate");
        }
        return rule.forbid(&["route", "redirect"], "with delegate");
    }
    rule.at_least_one_of(&["route", "redirect", "directResponse"]);
    if rule.get("redirect").is_set() {
        rule.forbid(&["route", "fault", "rewrite", "directResponse"], "with redirect");
    } else if rule.get("directResponse").is_set() {
        rule.forbid(&["route", "fault", "rewrite"], "with directResponse");
    }
    if rule.get("mirror").is_set() {
        rule.forbid(&["mirrors"], "with mirror");
    }
}

const MATCH: Schema = message(&[
    ("name", TEXT),
    ("uri", ANY_TEST.rule(path_test)),
    ("ignoreUriCase", BOOL),
    ("scheme", TEST),
    ("method", TEST),
    ("authority", TEST),
    ("headers", map(&TEST).rule(headers::matched_names)),
    ("withoutHeaders", map(&ANY_TEST.rule(absence_test)).rule(headers::matched_names)),
    ("queryParams", map(&TEST)),
    ("port", OPTIONAL_PORT),
    ("sourceLabels", LABELS),
    ("sourceNamespace", TEXT.rule(formats::optional_dns_label)),
    ("gateways", MATCHED_GATEWAYS),
    ("statPrefix", TEXT),
]);

const TESTS: [&str; 3] = ["exact", "prefix", "regex"];
const ANY_TEST: Schema = message(&[("exact", TEXT), ("prefix", TEXT), ("regex", TEXT)]);
const TEST: Schema = ANY_TEST.rule(string_test);

fn path_test(test: Field<'_>) {
    test.at_most_one_of(&TESTS);
    if test.get("regex").is_set() {
        regex(test.get("regex"));
    }
}

fn string_test(test: Field<'_>) {
    path_test(test);
    let prefix = test.get("prefix");
    prefix.require(prefix.is_filled() || !prefix.is_set(), "must not be empty");
}

fn absence_test(test: Field<'_>) {
    if test.get("regex").text() == "*" { test.at_most_one_of(&TESTS) } else { string_test(test) }
}

fn regex(pattern: Field<'_>) {
    match pattern.text().len() {
        0 => pattern.refuse("must not be empty"),
        1..=LONGEST_REGEX => formats::regex(pattern),
        _ => pattern.refuse(format_args!("must have at most {LONGEST_REGEX} bytes")),
    }
}

const REDIRECT: Schema = message(&[
    ("uri", TEXT),
    ("authority", TEXT),
    ("port", OPTIONAL_PORT),
    ("derivePort", choice(&["FROM_PROTOCOL_DEFAULT", "FROM_REQUEST_PORT"])),
    ("scheme", TEXT),
    ("redirectCode", UINT32),
])
.rule(|redirect| {
    redirect.at_most_one_of(&["port", "derivePort"]);
    if !redirect.get("port").is_set() {
        redirect.at_least_one_of(&["uri", "authority", "scheme", "port", "derivePort"]);
    }
    let (scheme, code) = (redirect.get("scheme"), redirect.get("redirectCode"));
    scheme.require(matches!(scheme.text(), "" | "http" | "https"), "must be http or https");
    code.require(matches!(code.integer(), 0 | 300..=399), "must be from 300 to 399");
});

const DIRECT_RESPONSE: Schema = message(&[
    ("status", UINT32.required().rule(status)),
    ("body", message(&[("string", TEXT), ("bytes", TEXT)]).rule(body)),
]);

fn status(code: Field<'_>) {
    code.require((200..=600).contains(&code.integer()), "must be an HTTP status of 200 or more");
}

fn body(body: Field<'_>) {
    body.at_most_one_of(&["string", "bytes"]);
    let bytes = body.get("bytes");
    let digits = bytes.text().trim_end_matches('=');
    let is_base64 = formats::is_made_of(digits, "+/")
        && digits.len() % 4 != 1
        && digits.len().next_multiple_of(4) == bytes.text().len();
    bytes.require(is_base64 || !bytes.is_filled(), "must be in base64");
    let size = body.get("string").text().len().max(digits.len() * 3 / 4);
    body.require(size <= LARGEST_RESPONSE_BODY as usize, "must be at most 1 MiB");
    body.warn_if(
        size > LARGE_RESPONSE_BODY,
        "is large, and is sent to every proxy that has the route",
    );
}

const REWRITE: Schema = message(&[
    ("uri", TEXT),
    ("authority", TEXT),
    ("uriRegexRewrite", message(&[("match", TEXT.rule(regex)), ("rewrite", TEXT)])),
])
.rule(|rewrite| {
    rewrite.at_least_one_of(&["uri", "authority", "uriRegexRewrite"]);
    if rewrite.get("uriRegexRewrite").is_set() {
        rewrite.forbid(&["uri"], "with uriRegexRewrite");
        rewrite.get("uriRegexRewrite").demand(&["match", "rewrite"], "to rewrite by a pattern");
    }
});

const RETRIES: Schema = message(&[
    ("attempts", COUNT),
    ("perTryTimeout", MILLISECONDS),
    ("retryOn", TEXT.rule(retry_conditions)),
    ("retryRemoteLocalities", BOOL.nullable()),
    ("retryIgnorePreviousHosts", BOOL.nullable()),
    ("backoff", MILLISECONDS),
])
.rule(|retries| {
    if !retries.get("attempts").is_filled() {
        retries.forbid(&["perTryTimeout", "retryOn"], "without attempts");
        let remote = retries.get("retryRemoteLocalities");
        remote.require(!remote.is_set(), "must not be set without attempts");
    }
});

fn retry_conditions(field: Field<'_>) {
    for condition in field.text().split(',').filter(|_| field.is_filled()) {
        let is_status = matches!(
            condition.parse::<u16>(),
            Ok(100..=103 | 200..=208 | 226 | 300..=305 | 307 | 308)
                | Ok(400..=418 | 421..=426 | 428 | 429 | 431 | 451 | 500..=508 | 510 | 511)
        );
        if !is_status && !RETRY_CONDITIONS.split(' ').any(|known| known == condition) {
            let shown = String::from_iter(condition.chars().take(50));
            return field.refuse(format_args!("{shown:?} is no retry condition or HTTP status"));
        }
    }
}

const FAULT: Schema = message(&[("delay", DELAY), ("abort", ABORT)])
    .rule(|fault| fault.at_least_one_of(&["delay", "abort"]));

const DELAY: Schema = message(&[
    ("fixedDelay", MILLISECONDS),
    ("exponentialDelay", UNSUPPORTED),
    ("percent", INT32.rule(|it| it.warn_of(Concern::Deprecated, "is deprecated: use percentage"))),
    ("percentage", FAULT_SHARE),
]);

const ABORT: Schema = message(&[
    ("httpStatus", INT32.rule(status)),
    ("grpcStatus", TEXT.rule(grpc_status)),
    ("http2Error", UNSUPPORTED),
    ("percentage", FAULT_SHARE),
])
.rule(|abort| abort.at_most_one_of(&["httpStatus", "grpcStatus"]));

const UNSUPPORTED: Schema = TEXT.rule(|field| field.refuse("is not supported"));
const FAULT_SHARE: Schema = SHARE.rule(|share| {
    let value = share.get("value");
    value.require(!value.is_filled() || value.number() >= 0.0001, "must be 0 or at least 0.0001");
});

fn grpc_status(name: Field<'_>) {
    let abort = Abort { grpc_status: Some(name.text().into()), ..Abort::default() };
    name.require(abort.grpc_code().is_some(), "must be a gRPC status such as UNAVAILABLE");
}

const CORS: Schema = message(&[
    ("allowOrigin", TEXTS),
    ("allowOrigins", list(&ANY_TEST.rule(origin))),
    ("allowMethods", list(&TEXT.rule(method))),
    ("allowHeaders", CORS_HEADERS),
    ("exposeHeaders", CORS_HEADERS),
    ("maxAge", TEXT.rule(whole_seconds)),
    ("allowCredentials", BOOL.nullable()),
    ("unmatchedPreflights", choice(&["UNSPECIFIED", "FORWARD", "IGNORE"])),
]);

fn origin(test: Field<'_>) {
    test.at_least_one_of(&TESTS);
    path_test(test);
}

fn method(name: Field<'_>) {
    let is_known = METHODS.split(' ').any(|known| known == name.text());
    name.require(is_known, format_args!("must be one of {METHODS}"));
}

fn whole_seconds(field: Field<'_>) {
    let span = formats::duration(field);
    field.require(span.is_positive() && span.subsecond_nanos() == 0, "must be 1s, 2s and so on");
}
