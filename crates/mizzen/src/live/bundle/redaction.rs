//! Keeping credentials out of a support bundle.
//!
//! Of settings, only what is known to be harmless is kept. Free text has no such list, so there
//! whatever looks like a credential is taken out.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::{Value, json};

const WITHHELD: &str = "[withheld]";
/// Fields whose text is a name or a choice.
const PLAIN_FIELDS: [&str; 16] = [
    "accessLogEncoding",
    "accessLogging",
    "discoveryAddress",
    "h2UpgradePolicy",
    "image",
    "ingressClass",
    "ingressControllerMode",
    "metrics",
    "minProtocolVersion",
    "mode",
    "name",
    "rootNamespace",
    "service",
    "tracing",
    "trustDomain",
    "trustDomainAliases",
];
/// Maps that users fill as they like.
const FREE_MAPS: [&str; 6] = [
    "proxyMetadata",
    "runtimeValues",
    "includeAdditionalHeadersInCheck",
    "headers",
    "env",
    "labels",
];

/// Each keeps its first group.
const CREDENTIALS: [&str; 6] = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?-----END [A-Z ]*-----|[A-Za-z0-9+/=\\\s]*)",
    r"()eyJ[\w-]{5,}\.[\w-]*\.?[\w-]*",
    r"((?i:bearer|basic) +)[\w.~+/=-]{8,}",
    r"(://)[^/\s@]+@",
    r#"(://[^\s?"]+\?)[^\s"]+"#,
    r#"((?i:password|passwd|secret|token|api[_-]?key|private_key|inline_string|inline_bytes|authorization)\\*["']?\s?[:=]\s?\\*["']?)[^\s"',}]{4,}"#,
];

pub(super) fn scrub(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
        CREDENTIALS.map(|it| Regex::new(&format!("(?-u){it}")).expect("the patterns are valid"))
    });
    let replacement = format!("${{1}}{WITHHELD}");
    let scrubbed = PATTERNS.iter().fold(text.as_bytes().to_vec(), |text, pattern| {
        pattern.replace_all(&text, replacement.as_bytes()).into_owned()
    });
    String::from_utf8_lossy(&scrubbed).into_owned()
}

pub(super) fn scrub_json(value: Value) -> Value {
    match value {
        Value::String(text) => scrub(&text).into(),
        Value::Array(items) => items.into_iter().map(scrub_json).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, it)| (key, scrub_json(it))).collect()
        }
        other => other,
    }
}

/// Keeps the shape, flags and numbers, and the text of plain fields.
pub(super) fn keep_plain_settings(value: Value) -> Value {
    keep("", false, value)
}

fn keep(field: &str, is_free: bool, value: Value) -> Value {
    let is_free = is_free || FREE_MAPS.contains(&field);
    match value {
        Value::Array(items) => items.into_iter().map(|it| keep(field, is_free, it)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, it)| (key.clone(), keep(&key, is_free, it))).collect()
        }
        Value::String(text) if matches!(&*text, "true" | "false" | "") => text.into(),
        Value::String(_) if !is_free && PLAIN_FIELDS.contains(&field) => value,
        Value::String(_) => WITHHELD.into(),
        Value::Number(_) if is_free => WITHHELD.into(),
        other => other,
    }
}

/// How a pod runs and has fared.
pub(super) fn pod(pod: &Value) -> Value {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let containers = items(&pod["spec"]["containers"]).into_iter().map(|it| {
        let variables = items(&it["env"]).into_iter();
        let variables =
            variables.filter_map(|it| Some((it["name"].as_str()?.to_owned(), it["value"].clone())));
        json!({
            "name": it["name"],
            "image": it["image"],
            "resources": it["resources"],
            "env": keep("env", true, variables.collect()),
        })
    });
    json!({
        "node": pod["spec"]["nodeName"],
        "containers": Value::from_iter(containers),
        "status": pod["status"],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_leave_free_text_and_the_rest_stays() {
        for text in [
            "-----BEGIN EC PRIVATE KEY-----\nhunter22\n-----END EC PRIVATE KEY----- after",
            r"cut short: -----BEGIN PRIVATE KEY-----\nhunter22",
            "eyJhbGciOi.hunter22.hunter22",
            "Authorization: Bearer hunter22",
            "fetching https://me:hunter22@keys.example/jwks",
            "fetching https://keys.example/jwks?signature=hunter22 failed",
            r#"reason="token_secret { inline_string: \"hunter22\" }""#,
            r#"{"password": "hunter22"}"#,
        ] {
            assert!(!scrub(text).contains("hunter22"), "{}", scrub(text));
        }
        let harmless = "WARN watch of secrets: forbidden at https://10.0.0.1:6443/api, naïve";
        assert_eq!(scrub(harmless), harmless);
    }

    #[test]
    fn of_settings_only_plain_ones_stay() {
        let settings = |secret: &str, number: Value| {
            json!({
                "trustDomain": "example.org",
                "enableTracing": true,
                "defaultConfig": {"proxyMetadata": {"name": secret, "PIN": number, "DNS": "true"}},
                "extensionProviders": [{"name": "authz", "http": {"port": 80, "unknown": secret}}],
            })
        };
        let kept = keep_plain_settings(settings("hunter22", json!(1234)));
        assert_eq!(kept, settings(WITHHELD, json!(WITHHELD)));

        let container =
            json!({"args": ["hunter22"], "env": [{"name": "KEY", "value": "hunter22"}]});
        let metadata = json!({"annotations": {"applied": "hunter22"}});
        let kept = pod(&json!({"metadata": metadata, "spec": {"containers": [container]}}));
        assert!(!kept.to_string().contains("hunter22"));
        assert_eq!(kept["containers"][0]["env"], json!({"KEY": WITHHELD}));
    }
}
