//! Telemetry.

use mizzen_api::expression;

use super::selection::{SELECTOR, TARGET, TARGETS, one_selection};
use crate::field::Field;
use crate::formats::DURATION;
use crate::schema::{BOOL, FILLED_TEXT, NUMBER, Schema, TEXT, choice, list, map, message};

pub(super) const SPEC: Schema = message(&[
    ("selector", SELECTOR),
    ("targetRef", TARGET),
    ("targetRefs", TARGETS),
    ("tracing", list(&TRACING)),
    ("metrics", list(&METRICS)),
    ("accessLogging", list(&LOGGING)),
])
.rule(one_selection);

const SWITCH: Schema = BOOL.nullable();
const MODE: Schema = choice(&["CLIENT_AND_SERVER", "CLIENT", "SERVER"]);
const MATCH: Schema = message(&[("mode", MODE)]);
const PROVIDERS: Schema = list(&message(&[("name", FILLED_TEXT.required())]));

const TRACING: Schema = message(&[
    ("match", MATCH),
    ("providers", PROVIDERS.rule(|list| list.warn_if(list.count() > 1, "only the first is used"))),
    ("randomSamplingPercentage", NUMBER.within(0, 100).nullable()),
    ("disableSpanReporting", SWITCH),
    (
        "customTags",
        map(&TAG).rule(|tags| tags.require(!tags.get("").is_set(), "has a tag without a name")),
    ),
    ("useRequestIdForTraceSampling", SWITCH),
    ("enableIstioTags", SWITCH),
    ("disableContextPropagation", SWITCH),
]);

const FIXED_TAG: Schema = message(&[("value", FILLED_TEXT.required())]);
const READ_TAG: Schema = message(&[("name", FILLED_TEXT.required()), ("defaultValue", TEXT)]);
const TAG: Schema = message(&[
    ("literal", FIXED_TAG),
    ("environment", READ_TAG),
    ("header", READ_TAG),
    ("formatter", FIXED_TAG),
])
.rule(|tag| tag.at_most_one_of(&["literal", "environment", "header", "formatter"]));

const METRICS: Schema = message(&[
    ("providers", PROVIDERS),
    ("overrides", list(&OVERRIDE)),
    ("reportingInterval", DURATION),
]);

const OVERRIDE: Schema =
    message(&[("match", METRIC_MATCH), ("disabled", SWITCH), ("tagOverrides", map(&TAG_OVERRIDE))]);

const METRIC_MATCH: Schema =
    message(&[("metric", METRIC), ("customMetric", FILLED_TEXT), ("mode", MODE)])
        .rule(|selector| selector.at_most_one_of(&["metric", "customMetric"]));

const METRIC: Schema = choice(&[
    "ALL_METRICS",
    "REQUEST_COUNT",
    "REQUEST_DURATION",
    "REQUEST_SIZE",
    "RESPONSE_SIZE",
    "TCP_OPENED_CONNECTIONS",
    "TCP_CLOSED_CONNECTIONS",
    "TCP_SENT_BYTES",
    "TCP_RECEIVED_BYTES",
    "GRPC_REQUEST_MESSAGES",
    "GRPC_RESPONSE_MESSAGES",
]);

const TAG_OVERRIDE: Schema =
    message(&[("operation", choice(&["UPSERT", "REMOVE"])), ("value", TEXT)]).rule(|change| {
        if change.get("operation").text() == "REMOVE" {
            let value = change.get("value");
            value.require(!value.is_set(), "must not be set with REMOVE");
        } else {
            change.demand(&["value"], "unless the operation is REMOVE");
        }
    });

const LOGGING: Schema = message(&[
    ("match", MATCH),
    ("providers", PROVIDERS),
    ("disabled", SWITCH),
    ("filter", message(&[("expression", TEXT)]).rule(filter)),
]);

fn filter(filter: Field<'_>) {
    let field = filter.get("expression");
    field.require(expression::is_well_formed(field.text()), "must be an expression in CEL");
}
