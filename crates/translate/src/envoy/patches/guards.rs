//! The patches that protect traffic, whose loss must never go unnoticed.

use mizzen_api::networking::envoy_filter::{ApplyTo, ConfigPatch, PatchOperation};
use mizzen_reflect::Message;
use mizzen_wire::envoy::config::route::v3::DirectResponseAction;
use serde_json::Value;

use crate::envoy::filters;

/// As they stand in the names of filters and of their configs' types.
const GUARDS: [&str; 7] =
    ["rbac", "ext_authz", "jwt_authn", "oauth2", "basic_auth", "api_key_auth", "client_ssl_auth"];
const TLS: &str = "transport_sockets.tls.";
const STAND_IN: &str = "mizzen.unusable_security_filter";

/// The kind of a guard that `filter` is, or holds among its HTTP filters.
pub(super) fn within(filter: &Message) -> Option<&'static str> {
    let text = String::from_utf8_lossy(&filter.encode()).into_owned();
    GUARDS.into_iter().find(|kind| text.contains(&format!(".{kind}.v")))
}

fn names_guard(name: &str) -> bool {
    GUARDS.iter().any(|kind| name.contains(kind))
}

/// Whether a value, as it was written, has a config at any depth whose type is one of `kinds`.
/// One that only turns its filter off does not count.
fn has_config(value: &Value, kinds: &[&str]) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_config(item, kinds)),
        Value::Object(fields) => {
            let mut types =
                ["@type", "type_url", "typeUrl"].iter().flat_map(|it| value[it].as_str());
            value["disabled"] != true
                && (types.any(|name| kinds.iter().any(|kind| name.contains(kind)))
                    || fields.values().any(|field| has_config(field, kinds)))
        }
        _ => false,
    }
}

/// Whether a filter, as it was written, is a guard or wraps one.
fn holds_guard(filter: &Value) -> bool {
    let configs = [&filter["typed_config"], &filter["typedConfig"]];
    let inner = configs.iter().flat_map(|it| [&it["http_filters"], &it["httpFilters"]]);
    filter["name"].as_str().is_some_and(names_guard)
        || configs.iter().any(|config| has_config(config, &GUARDS))
        || inner.filter_map(Value::as_array).flatten().any(holds_guard)
}

/// What has to be shut without `written`, if that gives routes a guard's settings, or a cluster or
/// a chain its TLS.
pub(super) fn protected_by(written: &ConfigPatch) -> Option<ApplyTo> {
    use PatchOperation::{Merge, Remove, Replace};
    let (protected, kinds): (_, &[&str]) = match (written.apply_to, written.patch.operation) {
        (own @ (ApplyTo::Cluster | ApplyTo::FilterChain), Merge) => (own, &[TLS]),
        (own @ (ApplyTo::RouteConfiguration | ApplyTo::HttpRoute), Merge) => (own, &GUARDS),
        (ApplyTo::HttpRoute, Remove | Replace) => return None,
        // Without the route that it adds, its requests would take any other.
        (ApplyTo::HttpRoute, _) | (ApplyTo::VirtualHost, Merge | Replace) => {
            (ApplyTo::VirtualHost, &GUARDS)
        }
        _ => return None,
    };
    has_config(&written.patch.value, kinds).then_some(protected)
}

pub(super) fn denying_connections() -> Message {
    decoded(&filters::denying_connections(STAND_IN))
}

pub(super) fn refusal() -> Message {
    decoded(&DirectResponseAction { status: 403, ..Default::default() })
}

fn decoded(typed: &impl prost::Message) -> Message {
    Message::decode(typed.encode_to_vec().into()).expect("prost encodes messages")
}

pub(super) fn is_stand_in(filter: &Message) -> bool {
    filter.text(super::run::NAME) == STAND_IN
}

/// A filter that denies everything, if `written` was meant to add a guard. None is needed where it
/// was to replace one, since that one then stays.
pub(super) fn stand_in(written: &ConfigPatch) -> Option<Message> {
    let is_needed = match written.patch.operation {
        PatchOperation::Merge | PatchOperation::Remove => false,
        PatchOperation::Replace => {
            !super::chain::anchor(written.apply_to, &written.condition).is_some_and(names_guard)
        }
        _ => true,
    };
    match written.apply_to {
        _ if !(is_needed && holds_guard(&written.patch.value)) => None,
        ApplyTo::HttpFilter => Some(decoded(&filters::denying_requests(STAND_IN))),
        ApplyTo::NetworkFilter => Some(denying_connections()),
        _ => None,
    }
}
