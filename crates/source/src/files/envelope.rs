//! What an object's `apiVersion`, `kind` and `metadata` say, or were meant to say.

use mizzen_api::Kind;
use serde_json::Value;

fn group(object: &Value) -> &str {
    object["apiVersion"]
        .as_str()
        .and_then(|version| version.split_once('/'))
        .map_or("", |(group, _)| group)
}

pub(super) fn known_kind(object: &Value) -> Option<Kind> {
    object["apiVersion"].as_str()?;
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    match Kind::find(group(object), object["kind"].as_str()?)? {
        Kind::MeshConfig if name.starts_with("istio-sidecar-injector") => {
            Some(Kind::InjectorConfig)
        }
        kind => Some(kind),
    }
}

/// A kind that no API server could have, or one of ours in another letter case.
pub(super) fn mistyped_kind(object: &Value) -> Option<&str> {
    let name = object["kind"].as_str()?;
    let is_possible = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_ours = Kind::ALL
        .iter()
        .map(|kind| kind.info())
        .any(|known| known.group == group(object) && known.name.eq_ignore_ascii_case(name));
    let is_list = name != "List" && name.eq_ignore_ascii_case("List");
    (is_ours || is_list || !is_possible).then_some(name)
}

pub(super) fn policy_kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|kind| kind.is_security_policy())
}

/// The policy that an object with a mistyped `apiVersion` or `kind` was meant to be. Skipping it as
/// a foreign kind would open what it was to close.
pub(super) fn suspected_policy(object: &Value) -> Option<Kind> {
    let (group, name) = (group(object), object["kind"].as_str().unwrap_or_default());
    if group == Kind::AuthorizationPolicy.info().group {
        let resembles = |start: &str, field: &str| {
            name.to_ascii_lowercase().starts_with(start) || !object["spec"][field].is_null()
        };
        return Some(if resembles("peer", "mtls") {
            Kind::PeerAuthentication
        } else if resembles("request", "jwtRules") {
            Kind::RequestAuthentication
        } else {
            Kind::AuthorizationPolicy
        });
    }
    policy_kinds()
        .find(|kind| kind.info().name == name && (group.is_empty() || group.contains("istio")))
}
