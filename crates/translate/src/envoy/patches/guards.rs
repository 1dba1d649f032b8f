//! The filters that keep traffic out, whose loss must never go unnoticed.

use mizzen_api::networking::envoy_filter::{ApplyTo, ConfigPatch, PatchOperation};
use mizzen_reflect::Message;
use prost::Message as _;
use serde_json::Value;

use crate::envoy::filters;

/// As they stand in the names of filters and of their configs' types.
const GUARDS: [&str; 7] =
    ["rbac", "ext_authz", "jwt_authn", "oauth2", "basic_auth", "api_key_auth", "client_ssl_auth"];
const STAND_IN: &str = "mizzen.unusable_security_filter";

/// The kind of a guard that `filter` is, or holds among its HTTP filters.
pub(super) fn within(filter: &Message) -> Option<&'static str> {
    let text = String::from_utf8_lossy(&filter.encode()).into_owned();
    GUARDS.into_iter().find(|kind| text.contains(&format!(".{kind}.v")))
}

fn names_guard(name: &str) -> bool {
    GUARDS.iter().any(|kind| name.contains(kind))
}

/// Whether a filter, as it was written, is a guard or has one among its HTTP filters.
fn holds_guard(filter: &Value) -> bool {
    let configs = [&filter["typed_config"], &filter["typedConfig"]];
    let fields = |keys: &'static [&'static str]| {
        configs.into_iter().flat_map(move |config| keys.iter().map(move |key| &config[key]))
    };
    let names = fields(&["@type", "type_url", "typeUrl"]).chain([&filter["name"]]);
    let inner = fields(&["http_filters", "httpFilters"]).filter_map(Value::as_array);
    names.filter_map(Value::as_str).any(names_guard) || inner.flatten().any(holds_guard)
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
    let encoded = match written.apply_to {
        _ if !(is_needed && holds_guard(&written.patch.value)) => return None,
        ApplyTo::HttpFilter => filters::denying_requests(STAND_IN).encode_to_vec(),
        ApplyTo::NetworkFilter => filters::denying_connections(STAND_IN).encode_to_vec(),
        _ => return None,
    };
    Message::decode(encoded.into()).ok()
}
