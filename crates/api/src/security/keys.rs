//! The keys that tokens are checked against, as JSON Web Key Sets.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mizzen_collections::{Text, text};
use serde_json::{Map, Value, json};
use x509_parser::pem::parse_x509_pem;
use x509_parser::public_key::PublicKey;

use super::usable_key::{is_usable, significant};

/// An RSA modulus whose factors were thrown away. istiod sends the same one.
const ORPHANED_MODULUS: &str = concat!(
    "0xObjM0UvS_oaazjpEYlAbwctEJ4L8pH3OuTb7qth7gUwqet-EzQB4dgFdvSdMgrLnSncQGRjpEYz3F3viIbH-",
    "3EN3TxSlPNviHxeOdyiBVfumN8dMxbLvVJUpfNOnvmMxJcl-8NNjAwcOjk4otSALaYgYYyOPyvKtgVdrQr-Fou",
    "bWX4yrjxW-MJ2-7OBeepUUNOsVwGV23YX03sVkkyvY3otRflkBcY3_HKpBxJl9wk2GyOShN4_PNUF9-vwfnvOX",
    "MbCDX-w4PTef4geeb_GiT40YCKHTKMSPVanGRn5GExIWmki-mmqh94-mPTJyBR74ShspL3BxPZitDL574T1w",
);

/// The members of a key that give nothing secret away.
const PUBLIC_MEMBERS: [&str; 13] =
    ["kty", "kid", "use", "key_ops", "alg", "n", "e", "crv", "x", "y", "x5c", "x5t", "x5t#S256"];

/// A real set is four levels deep, and Envoy's parser stops at some tens.
const DEEPEST: usize = 16;

/// Where a key set is published.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum KeySource {
    Uri(Text),
    /// Wherever the OpenID configuration of this issuer says.
    Discovery(Text),
}

/// What the attempts to fetch from a source have come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FetchedKeys {
    /// From the last attempt that succeeded.
    pub keys: Option<Text>,
    /// Why the latest attempt failed.
    pub failure: Option<Text>,
}

impl fmt::Display for KeySource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uri(uri) => write!(formatter, "{uri:?}"),
            Self::Discovery(issuer) => write!(formatter, "the issuer {issuer:?}"),
        }
    }
}

/// The host and port to connect to, for a URI that keys can be fetched from.
pub fn key_server(uri: &http::Uri) -> Option<(&str, u16)> {
    let usual_port = match uri.scheme_str()? {
        "http" => 80,
        "https" => 443,
        _ => return None,
    };
    let host = uri.host()?.trim_matches(['[', ']']);
    (!host.is_empty()).then(|| (host, uri.port_u16().unwrap_or(usual_port)))
}

/// A set that verifies no token. Envoy refuses an empty one, and with it the listener.
pub fn rejecting_keys() -> Text {
    let key = [("kty", "RSA"), ("e", "AQAB"), ("n", ORPHANED_MODULUS)]
        .map(|(member, value)| format!("      {member:?}: {value:?}"))
        .join(",\n");
    text!("{{\n  \"keys\": [\n    {{\n{key}\n    }}\n  ]\n}}")
}

/// The public keys of a fetched document and nothing else of it, if it has any.
pub fn public_keys(document: &str) -> Option<Text> {
    let whole: Value = serde_json::from_str(document).ok()?;
    let is_plain = |member: &&Value| match member {
        Value::Array(items) => items.iter().all(Value::is_string),
        other => other.is_string(),
    };
    let public_part = |key: &Value| {
        let member = |&name: &&str| Some((name.into(), key.get(name).filter(is_plain)?.clone()));
        Value::Object(Map::from_iter(PUBLIC_MEMBERS.iter().filter_map(member)))
    };
    let mut keys = match whole["keys"].as_array() {
        Some(keys) => Vec::from_iter(keys.iter().map(public_part)),
        None => Vec::from_iter(whole.as_object()?.iter().filter_map(key_of_certificate)),
    };
    keys.retain(is_usable);
    if keys.is_empty() {
        return None;
    }
    let kept = json!({ "keys": keys });
    // With nothing to take out, proxies get the same text as from istiod.
    let is_unchanged = kept == whole && is_read_by_envoy(document, &whole);
    Some(if is_unchanged { document.into() } else { kept.to_string().into() })
}

/// What to send in place of an inline set that Envoy may refuse, and why.
pub(super) fn replacement(document: &str) -> Option<(Text, &'static str)> {
    let whole: Value = serde_json::from_str(document).unwrap_or_default();
    if whole["keys"].as_array().is_some_and(|keys| keys.iter().any(is_usable)) {
        let reason = "it has a member twice or is nested too deeply, so every token of this issuer is rejected";
        return (!is_read_by_envoy(document, &whole)).then(|| (rejecting_keys(), reason));
    }
    Some(match public_keys(document) {
        Some(keys) => (keys, "only its usable public keys are sent, as a JSON Web Key Set"),
        None => {
            (rejecting_keys(), "it holds no usable key, so every token of this issuer is rejected")
        }
    })
}

/// Google publishes its keys as certificates, each under its key's ID.
fn key_of_certificate((id, text): (&String, &Value)) -> Option<Value> {
    let (_, pem) = parse_x509_pem(text.as_str()?.as_bytes()).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let Ok(PublicKey::RSA(key)) = certificate.public_key().parsed() else { return None };
    let [n, e] = [key.modulus, key.exponent].map(|it| URL_SAFE_NO_PAD.encode(significant(it)));
    Some(json!({ "kty": "RSA", "kid": id, "n": n, "e": e }))
}

/// Envoy refuses a member that is there twice, where serde keeps the last.
fn is_read_by_envoy(document: &str, parsed: &Value) -> bool {
    // A member that parsing lost took its quotation marks with it.
    let marks = |text: &str| text.replace(r"\\", "").replace(r#"\""#, "").matches('"').count();
    marks(document) == marks(&parsed.to_string()) && depth(parsed) <= DEEPEST
}

fn depth(value: &Value) -> usize {
    let members = value.as_object().into_iter().flat_map(Map::values);
    members.chain(value.as_array().into_iter().flatten()).map(|it| depth(it) + 1).max().unwrap_or(0)
}
