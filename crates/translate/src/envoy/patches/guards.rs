//! The patches that protect traffic, whose loss must never go unnoticed.

use mizzen_api::networking::envoy_filter::{ApplyTo, ConfigPatch, PatchOperation};
use mizzen_reflect::Message;
use mizzen_wire::envoy::config::route::v3::DirectResponseAction;
use serde_json::{Map, Value};

use crate::envoy::filters;

/// As they stand in the names of filters and of their configs' types.
const GUARDS: [&str; 7] =
    ["rbac", "ext_authz", "jwt_authn", "oauth2", "basic_auth", "api_key_auth", "client_ssl_auth"];
/// As it stands in the types of both directions.
const TLS: &str = "streamTlsContext";
const STAND_IN: &str = "mizzen.unusable_security_filter";

/// The kind of a guard that `filter` is, or holds among its HTTP filters.
pub(super) fn within(filter: &Message) -> Option<&'static str> {
    let text = String::from_utf8_lossy(&filter.encode()).into_owned();
    GUARDS.into_iter().find(|kind| text.contains(&format!(".{kind}.v")))
}

fn names_guard(name: &str) -> bool {
    GUARDS.iter().any(|kind| name.contains(kind))
}

/// Whether a value, as it was written, has a config at any depth whose type is one of `kinds`, or
/// that is for a filter of such a name.
fn has_config(value: &Value, kinds: &[&str]) -> bool {
    let is_wanted = |name: &str| kinds.iter().any(|kind| name.contains(kind));
    let by_filter = [&value["typed_per_filter_config"], &value["typedPerFilterConfig"]];
    let mut by_filter = by_filter.into_iter().filter_map(Value::as_object).flatten();
    match value {
        Value::Array(items) => items.iter().any(|item| has_config(item, kinds)),
        Value::Object(fields) if !is_exemption(value) => {
            types(value).any(is_wanted)
                || by_filter.any(|(filter, config)| is_wanted(filter) && !is_exemption(config))
                || fields.values().any(|field| has_config(field, kinds))
        }
        _ => false,
    }
}

fn types(config: &Value) -> impl Iterator<Item = &str> {
    ["@type", "type_url", "typeUrl"].into_iter().filter_map(|key| config[key].as_str())
}

/// Whether it only turns its filter off. A `TypedStruct` has its fields under `value`.
fn is_exemption(config: &Value) -> bool {
    let fields = config.get("value").unwrap_or(config);
    let is_of_rbac = types(config).any(|name| name.ends_with(".RBACPerRoute"));
    let has_no_rules = |it: &Map<String, Value>| it.keys().all(|key| key == "@type");
    fields["disabled"] == true || (is_of_rbac && fields.as_object().is_some_and(has_no_rules))
}

/// Whether a cluster or a chain has a socket that is TLS or wraps it.
pub(super) fn has_tls(holder: &Message) -> bool {
    String::from_utf8_lossy(&holder.encode()).contains(TLS)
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
    use PatchOperation::{Invalid, Merge, Remove, Replace};
    let is_unknown = written.is_unreadable && written.patch.operation == Invalid;
    let operation = if is_unknown { Merge } else { written.patch.operation };
    let (protected, kinds): (_, &[&str]) = match (written.apply_to, operation) {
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
