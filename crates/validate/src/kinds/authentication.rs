//! PeerAuthentication and RequestAuthentication.

use mizzen_api::url;

use serde_json::{Deserializer, Value};

use super::selection::{SELECTOR, TARGET, TARGETS, one_selection};
use crate::field::Field;
use crate::formats::{MILLISECONDS, is_made_of};
use crate::schema::{BOOL, FILLED_TEXT, Schema, TEXT, choice, list, map, message};

const MTLS: Schema = message(&[("mode", choice(&["UNSET", "DISABLE", "PERMISSIVE", "STRICT"]))]);

pub(super) const PEER: Schema =
    message(&[("selector", SELECTOR), ("mtls", MTLS), ("portLevelMtls", map(&MTLS).at_least(1))])
        .rule(|spec| {
            if spec.get("selector").get("matchLabels").count() == 0 {
                spec.forbid(&["portLevelMtls"], "without labels in the selector");
            }
            for (port, mode) in spec.get("portLevelMtls").entries() {
                let is_port = port.parse::<u16>().is_ok() && !port.starts_with(['0', '+']);
                mode.require(is_port, "is not a port from 1 to 65535");
            }
        });

pub(super) const REQUEST: Schema = message(&[
    ("selector", SELECTOR),
    ("targetRef", TARGET),
    ("targetRefs", TARGETS),
    ("jwtRules", list(&JWT_RULE).at_most(4096)),
])
.rule(one_selection);

const NAMES: Schema = list(&FILLED_TEXT);

const JWT_RULE: Schema = message(&[
    ("issuer", FILLED_TEXT),
    ("audiences", NAMES),
    ("jwksUri", KEYS_URI),
    ("jwks_uri", KEYS_URI),
    ("jwks", TEXT.rule(key_set)),
    ("fromHeaders", list(&message(&[("name", FILLED_TEXT.required()), ("prefix", TEXT)]))),
    ("fromParams", NAMES),
    ("fromCookies", NAMES),
    ("outputPayloadToHeader", TEXT),
    ("outputClaimToHeaders", list(&CLAIM_HEADER)),
    ("forwardOriginalToken", BOOL),
    ("spaceDelimitedClaims", NAMES.at_most(64)),
    ("timeout", MILLISECONDS),
])
.rule(|rule| {
    rule.at_most_one_of(&["jwksUri", "jwks_uri", "jwks"]);
    if !rule.any_filled(&["jwksUri", "jwks_uri"]) {
        rule.demand(&["issuer"], "without jwksUri");
    }
});

const KEYS_URI: Schema = TEXT.within(1, 2048).rule(|uri| {
    let is_valid = matches!(url::scheme(uri.text()).as_deref(), Some("http" | "https"));
    uri.require(is_valid, "must be an http or https URL");
});

const CLAIM_HEADER: Schema =
    message(&[("header", FILLED_TEXT.required()), ("claim", FILLED_TEXT.required())]).rule(
        |output| {
            let name = output.get("header");
            name.require(is_made_of(name.text(), "-_"), "must be letters, digits, `-` and `_`");
        },
    );

fn key_set(field: Field<'_>) {
    if !field.is_filled() {
        return;
    }
    // Istio reads no further than the end of the first value.
    let Some(Ok(set)) = Deserializer::from_str(field.text()).into_iter::<Value>().next() else {
        return field.refuse("must be a JSON Web Key Set");
    };
    let keys = match set.get("keys") {
        Some(Value::Array(keys)) => keys.as_slice(),
        Some(Value::Null) => &[],
        _ => std::slice::from_ref(&set),
    };
    field.warn_if(keys.is_empty(), "has no key, so every token of this issuer is rejected");
    for (position, key) in keys.iter().enumerate() {
        let members: &[&str] = match key["kty"].as_str() {
            Some("RSA") => &["n", "e"],
            Some("EC") => &["crv", "x", "y"],
            Some("OKP") => &["crv", "x"],
            Some("oct") => &["k"],
            _ => {
                return field
                    .refuse(format_args!("key {position} needs a `kty` of RSA, EC, OKP or oct"));
            }
        };
        for member in members {
            let is_encoded = |text: &str| text.is_empty() || is_made_of(text, "+/-_=\r\n");
            let is_valid = key[member].as_str().is_some_and(is_encoded);
            field.require(is_valid, format_args!("key {position} has no readable `{member}`"));
        }
        let is_secret = key["d"].is_string() || key["kty"] == "oct";
        field
            .warn_if(is_secret, format_args!("key {position} is a secret, and is sent to proxies"));
    }
}
