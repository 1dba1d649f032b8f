//! A template's input, shaped like the Go values that istiod gives it, and the way back to JSON.

use std::borrow::Cow;
use std::collections::HashMap;

use gtmpl_ng::Value;
use mizzen_api::Duration;
use mizzen_api::mesh_config::InboundMode;
use serde_json::Value as Json;

use super::masking::mask;
use crate::input::{Input, Owner};
use crate::pod::{entries, items, text};
use crate::proxy_settings::ProxySettings;
use crate::proxy_settings::schema::{PROXY_CONFIG, Type};

/// A key that marks a map as a struct. No field has it for a name, so it can hold what a function
/// needs of the struct as a whole.
pub(super) const STRUCT: &str = "";

/// Fields whose keys are the user's own words.
const FREE_FORM: [&str; 9] = [
    "annotations",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "options",
    "overhead",
    "requests",
    "volumeAttributes",
];
/// Kubernetes' Go names start with these in capitals.
const ACRONYMS: [&str; 13] =
    ["api", "csi", "dns", "fs", "grpc", "http", "ip", "nfs", "os", "se", "tcp", "tty", "uid"];

/// How strings are treated on their way in or out.
pub(super) type Filter = fn(&str) -> Cow<'_, str>;

pub(super) fn unchanged(text: &str) -> Cow<'_, str> {
    text.into()
}

pub(super) fn of(input: &Input<'_>) -> Value {
    let Owner { api_version, kind, name, namespace } = input.owner;
    let mut metadata = kubernetes("metadata", input.pod.metadata());
    if let Value::Map(fields) = &mut metadata {
        fields.insert("Namespace".into(), masked(namespace));
    }
    let inbound = match input.mesh.config.inbound_traffic_policy.mode {
        InboundMode::Localhost => "localhost",
        InboundMode::Passthrough => "passthrough",
    };
    let fields = [
        ("TypeMeta", structure([("APIVersion", masked(api_version)), ("Kind", masked(kind))])),
        ("DeploymentMeta", structure([("Name", masked(name)), ("Namespace", masked(namespace))])),
        ("ObjectMeta", metadata),
        ("Spec", kubernetes("spec", input.pod.spec())),
        ("Revision", if input.revision == "default" { "" } else { input.revision }.into()),
        ("InboundTrafficPolicyMode", inbound.into()),
    ];
    let fields = of_any_proxy(input).into_iter().chain(fields);
    // An object, so that a field which does not exist is an error, as it is in Go.
    Value::Object(fields.map(|(name, value)| (name.to_owned(), value)).collect())
}

pub(super) fn of_any_proxy(input: &Input<'_>) -> [(&'static str, Value); 8] {
    [
        ("ProxyConfig", proxy_config(input.proxy)),
        ("MeshConfig", mesh_config(input)),
        ("Values", from_json(&input.config.template_values, unchanged)),
        ("NativeSidecars", input.native_by_default.into()),
        ("ProxyImage", masked(&input.image())),
        ("ProxyUID", input.user.into()),
        ("ProxyGID", input.group.into()),
        ("CompliancePolicy", input.compliance_policy.into()),
    ]
}

pub(super) fn masked(text: &str) -> Value {
    mask(text).into()
}

pub(super) fn structure<K: Into<String>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
    let mut map = HashMap::from_iter(fields.into_iter().map(|(name, value)| (name.into(), value)));
    map.entry(STRUCT.to_owned()).or_insert(Value::Nil);
    Value::Map(map)
}

pub(super) fn from_json(json: &Json, filter: Filter) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => filter(text).into(),
        Json::Array(items) => Value::Array(items.iter().map(|it| from_json(it, filter)).collect()),
        Json::Object(map) => Value::Map(
            map.iter()
                .map(|(key, value)| (filter(key).into_owned(), from_json(value, filter)))
                .collect(),
        ),
    }
}

pub(super) fn to_json(value: &Value, filter: Filter) -> Json {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Json::from),
        Value::String(text) => filter(text).into(),
        Value::Array(items) => items.iter().map(|item| to_json(item, filter)).collect(),
        Value::Map(map) if map.contains_key(STRUCT) => {
            let fields = map.iter().filter(|(name, value)| *name != STRUCT && !is_zero(value));
            fields.map(|(name, value)| (json_name(name), to_json(value, filter))).collect()
        }
        Value::Map(map) | Value::Object(map) => map
            .iter()
            .map(|(key, value)| (filter(key).into_owned(), to_json(value, filter)))
            .collect(),
        Value::NoValue | Value::Nil | Value::Function(_) => Json::Null,
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Map(map) => map.is_empty(),
        _ => false,
    }
}

/// `field` is the one that holds the value.
pub(super) fn kubernetes(field: &str, json: &Json) -> Value {
    match json {
        Json::Array(items) => Value::Array(items.iter().map(|it| kubernetes(field, it)).collect()),
        Json::Object(_) | Json::Null if !FREE_FORM.contains(&field) => {
            let [strings, lists, maps] = zero_fields(field);
            let zeroes = [
                (strings, "".into()),
                (lists, Value::Array(Vec::new())),
                (maps, Value::Map(HashMap::new())),
            ];
            let zeroes = zeroes.iter().flat_map(|(names, zero)| {
                names.split_whitespace().map(move |name| (name.to_owned(), zero.clone()))
            });
            let written =
                entries(json).map(|(name, value)| (go_name(name), kubernetes(name, value)));
            structure(zeroes.chain(written))
        }
        _ => from_json(json, mask),
    }
}

/// The strings, lists and maps that Go has as empty where JSON leaves them out. Any other absent
/// field is false in a condition too, but cannot be compared with "" or given to `len`.
fn zero_fields(field: &str) -> [&'static str; 3] {
    match field {
        "metadata" => ["Name GenerateName", "OwnerReferences", "Labels Annotations"],
        "spec" => [
            "ServiceAccountName NodeName Hostname Subdomain DNSPolicy RestartPolicy PriorityClassName",
            "Containers InitContainers Volumes ImagePullSecrets Tolerations",
            "NodeSelector",
        ],
        "containers" | "initContainers" => {
            ["Image ImagePullPolicy", "Command Args Ports Env VolumeMounts", ""]
        }
        "ports" => ["Name Protocol", "", ""],
        "env" => ["Value", "", ""],
        _ => [""; 3],
    }
}

fn go_name(name: &str) -> String {
    let (first, rest) = name.split_at(name.find(char::is_uppercase).unwrap_or(name.len()));
    match ACRONYMS.contains(&first) {
        true => first.to_uppercase() + rest,
        false => capitalized(&mask(name)),
    }
}

fn capitalized(name: &str) -> String {
    let mut name = name.to_owned();
    if let Some(initial) = name.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    name
}

fn json_name(name: &str) -> String {
    let capitals = name.bytes().take_while(u8::is_ascii_uppercase).count();
    // The last of several capitals starts the next word.
    let first = if capitals > 1 && capitals < name.len() { capitals - 1 } else { capitals };
    name[..first].to_lowercase() + &name[first..]
}

fn proxy_config(settings: &ProxySettings) -> Value {
    let variables =
        settings.variables().map(|(name, value)| (mask(name).into_owned(), masked(&value)));
    let own = [
        ("ProxyMetadata".to_owned(), Value::Map(variables.collect())),
        (STRUCT.to_owned(), masked(&settings.json())),
    ];
    let fields =
        PROXY_CONFIG.iter().filter_map(|(name, kind)| member(name, kind, settings.get(name)));
    structure(fields.chain(own))
}

fn member(name: &str, kind: &Type, json: &Json) -> Option<(String, Value)> {
    Some((capitalized(name), protobuf(kind, json)?))
}

/// None for a message that is not set.
fn protobuf(kind: &Type, json: &Json) -> Option<Value> {
    Some(match (kind, json) {
        (Type::OneOf(kind), _) => protobuf(kind, json)?,
        (Type::Text, _) => masked(text(json)),
        (Type::Flag, _) => (json == true).into(),
        (Type::Choice(names), _) => json.as_str().unwrap_or(names[0]).into(),
        (Type::List(kind), _) => {
            Value::Array(items(json).iter().filter_map(|it| protobuf(kind, it)).collect())
        }
        (Type::Map(kind), _) => Value::Map(
            entries(json)
                .filter_map(|(key, it)| Some((mask(key).into_owned(), protobuf(kind, it)?)))
                .collect(),
        ),
        (Type::Integer | Type::Fraction, Json::Null) => 0.into(),
        (Type::Integer | Type::Fraction, _) => from_json(json, mask),
        (_, Json::Null) => return None,
        (Type::Wrapped(kind), _) => structure([("Value", protobuf(kind, json)?)]),
        (Type::Duration, _) => duration(Duration::parse(text(json))?),
        (Type::Message(fields), _) => {
            structure(fields.iter().filter_map(|(name, kind)| member(name, kind, &json[name])))
        }
    })
}

fn duration(time: Duration) -> Value {
    structure([("Seconds", time.seconds().into()), ("Nanos", time.subsecond_nanos().into())])
}

/// What was written, and the defaults that templates are known to read.
fn mesh_config(input: &Input<'_>) -> Value {
    fn written(json: &Json) -> Value {
        match json {
            Json::Array(items) => Value::Array(items.iter().map(written).collect()),
            Json::Object(_) => structure(fields(json)),
            _ => from_json(json, unchanged),
        }
    }
    fn fields(json: &Json) -> impl Iterator<Item = (String, Value)> {
        entries(json)
            .map(|(name, value)| (name.split('_').map(capitalized).collect(), written(value)))
    }

    let (mesh, config) = (input.mesh, &input.mesh.config);
    let known = [
        ("TrustDomain", config.trust_domain.as_str().into()),
        ("RootNamespace", config.root_namespace.as_str().into()),
        ("ProxyListenPort", config.proxy_listen_port.into()),
        ("ProxyInboundListenPort", config.proxy_inbound_listen_port.into()),
        ("ProxyHttpPort", config.proxy_http_port.into()),
        ("EnableTracing", config.enable_tracing.into()),
        ("ConnectTimeout", duration(config.connect_timeout)),
        ("EnableAutoMtls", structure([("Value", config.enable_auto_mtls.into())])),
        ("EnablePrometheusMerge", structure([("Value", mesh.merges_metrics.into())])),
        ("DefaultConfig", proxy_config(&mesh.proxy)),
        (STRUCT, mesh.follows_open_telemetry.into()),
    ];
    structure(fields(&mesh.written).chain(known.map(|(name, value)| (name.to_owned(), value))))
}
