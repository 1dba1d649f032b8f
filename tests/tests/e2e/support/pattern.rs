//! Comparing resources with the parts of them that a test cares about.

use std::net::IpAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

/// An object may have more fields than its pattern; a list may not have more items. `null` stands
/// for an absent field.
pub(super) fn matches(value: &Value, pattern: &Value) -> bool {
    match (value, pattern) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, field)| matches(&value[name], field))
        }
        (Value::Array(values), Value::Array(patterns)) => {
            values.len() == patterns.len()
                && values.iter().zip(patterns).all(|(v, p)| matches(v, p))
        }
        (Value::String(text), Value::String(wanted)) => {
            text == wanted || encoded_address(wanted).is_some_and(|encoded| encoded == *text)
        }
        _ => value == pattern,
    }
}

/// Patterns spell addresses out, where proto-JSON has their bytes in Base64.
fn encoded_address(text: &str) -> Option<String> {
    Some(match text.parse().ok()? {
        IpAddr::V4(address) => STANDARD.encode(address.octets()),
        IpAddr::V6(address) => STANDARD.encode(address.octets()),
    })
}
