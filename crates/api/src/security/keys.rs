//! The keys that tokens are checked against, as JSON Web Key Sets.

use std::fmt;

use mizzen_collections::{Text, text};
use serde_json::{Map, Value, json};

use super::usable_key::is_usable;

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
    let public_part = |key: &Value| {
        let members =
            PUBLIC_MEMBERS.iter().filter_map(|&name| Some((name.into(), key.get(name)?.clone())));
        Value::Object(Map::from_iter(members))
    };
    let keys = Vec::from_iter(whole["keys"].as_array()?.iter().map(public_part).filter(is_usable));
    if keys.is_empty() {
        return None;
    }
    let kept = json!({ "keys": keys });
    // With nothing to take out, proxies get the same text as from istiod.
    Some(if kept == whole { document.into() } else { kept.to_string().into() })
}

pub(super) fn has_usable_key(document: &str) -> bool {
    let whole: Value = serde_json::from_str(document).unwrap_or_default();
    whole["keys"].as_array().is_some_and(|keys| keys.iter().any(is_usable))
}
