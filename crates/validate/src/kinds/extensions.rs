//! WasmPlugin and TrafficExtension.

use mizzen_api::url;

use super::selection::{SELECTOR, TARGET, TARGETS, one_selection};
use crate::field::Field;
use crate::schema::{INT32, INTEGER, OPEN, Schema, TEXT, choice, keyed_list, list, message};

pub(super) const WASM_PLUGIN: Schema = message(&[
    ("selector", SELECTOR),
    ("targetRef", TARGET),
    ("targetRefs", TARGETS),
    ("phase", choice(&["UNSPECIFIED_PHASE", "AUTHN", "AUTHZ", "STATS"])),
    ("priority", INT32.nullable()),
    ("match", MATCHES),
    URL,
    DIGEST,
    PULL_POLICY,
    PULL_SECRET,
    VERIFICATION_KEY,
    PLUGIN_CONFIG,
    PLUGIN_NAME,
    FAIL_STRATEGY,
    VM_CONFIG,
    PLUGIN_TYPE,
])
.rule(one_selection);

pub(super) const TRAFFIC_EXTENSION: Schema = message(&[
    ("selector", SELECTOR),
    ("targetRefs", TARGETS),
    ("phase", choice(&["UNSPECIFIED", "AUTHN", "AUTHZ", "STATS"])),
    ("priority", INT32.nullable()),
    ("match", MATCHES),
    ("wasm", WASM),
    ("lua", message(&[("inlineCode", TEXT.within(1, 65_536).required())])),
])
.rule(|spec| {
    spec.at_most_one_of(&["selector", "targetRefs"]);
    spec.at_least_one_of(&["wasm", "lua"]);
    spec.at_most_one_of(&["wasm", "lua"]);
});

const MATCHES: Schema = list(&message(&[
    ("mode", choice(&["UNDEFINED", "CLIENT", "SERVER", "CLIENT_AND_SERVER"])),
    ("ports", keyed_list("number", &message(&[("number", INTEGER.within(1, 65_535).required())]))),
]));

const WASM: Schema = message(&[
    URL,
    DIGEST,
    PULL_POLICY,
    PULL_SECRET,
    VERIFICATION_KEY,
    PLUGIN_CONFIG,
    PLUGIN_NAME,
    FAIL_STRATEGY,
    VM_CONFIG,
    PLUGIN_TYPE,
]);

/// A field of a module, which both kinds have.
type Shared = (&'static str, Schema);

const URL: Shared = ("url", TEXT.at_least(1).required().rule(module_url));
const DIGEST: Shared = ("sha256", TEXT.rule(digest));
const PULL_POLICY: Shared =
    ("imagePullPolicy", choice(&["UNSPECIFIED_POLICY", "IfNotPresent", "Always"]));
const PULL_SECRET: Shared = ("imagePullSecret", TEXT.within(1, 253));
const VERIFICATION_KEY: Shared = ("verificationKey", TEXT);
const PLUGIN_CONFIG: Shared = ("pluginConfig", OPEN);
const PLUGIN_NAME: Shared = ("pluginName", TEXT.within(1, 256));
const FAIL_STRATEGY: Shared = ("failStrategy", choice(&["FAIL_CLOSE", "FAIL_OPEN", "FAIL_RELOAD"]));
const VM_CONFIG: Shared =
    ("vmConfig", message(&[("env", keyed_list("name", &VARIABLE).at_most(256))]));
const PLUGIN_TYPE: Shared = ("type", choice(&["UNSPECIFIED_PLUGIN_TYPE", "HTTP", "NETWORK"]));

const VARIABLE: Schema = message(&[
    ("name", TEXT.within(1, 256).required()),
    ("valueFrom", choice(&["INLINE", "HOST"])),
    ("value", TEXT.at_most(2048)),
])
.rule(|variable| {
    let (value, is_inherited) = (variable.get("value"), variable.get("valueFrom").text() == "HOST");
    value.require(!(is_inherited && value.is_set()), "must not be set with the valueFrom HOST");
});

fn module_url(field: Field<'_>) {
    let scheme =
        url::scheme(field.text()).or_else(|| url::scheme(&format!("oci://{}", field.text())));
    let is_valid = matches!(scheme.as_deref(), Some("" | "file" | "http" | "https" | "oci"));
    field.require(is_valid, "must be an image's name, or an oci, http, https or file URL");
}

fn digest(field: Field<'_>) {
    let text = field.text();
    let is_valid = matches!(text.len(), 0 | 64)
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    field.require(is_valid, "must be 64 hexadecimal digits in lower case");
}
