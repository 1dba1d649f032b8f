//! Protobuf's own form of JSON, and the `TypedStruct`s that hold a message in it.

use serde_json::Value as Json;

use crate::message::{Value, map_entries, tuple};
use crate::{Malformed, Message, Type};

/// Those that Envoy or Istio's proxy may have beyond the API that Mizzen is built with, by the start
/// of their names after `envoy.extensions.`.
const CONTRIBUTED: [&str; 26] = [
    "compression.qatz",
    "filters.http.checksum.",
    "filters.http.dynamo.",
    "filters.http.golang.",
    "filters.http.language.",
    "filters.http.peak_ewma.",
    "filters.http.sxg.",
    "filters.listener.postgres_inspector.",
    "filters.network.client_ssl_auth.",
    "filters.network.generic_proxy.codecs.kafka.",
    "filters.network.golang.",
    "filters.network.kafka_",
    "filters.network.mysql_proxy.",
    "filters.network.postgres_proxy.",
    "filters.network.rocketmq_proxy.",
    "filters.network.sip_proxy.",
    "load_balancing_policies.peak_ewma.",
    "matching.input_matchers.hyperscan.",
    "network.connection_balance.dlb.",
    "network_filters.peer_metadata.",
    "private_key_providers.",
    "regex_engines.hyperscan.",
    "router.cluster_specifier.golang.",
    "tap_sinks.udp_sink.",
    "upstreams.http.tcp.golang.",
    "vcl.",
];
const OTHER_FOREIGN: [&str; 4] = [
    "envoy.tcp.metadataexchange.config.",
    "io.istio.",
    "istio.envoy.config.filter.",
    "xds.type.matcher.v3.",
];

/// Whether a proxy may know a type that there is no descriptor of here.
pub fn is_foreign(type_url: &str) -> bool {
    let name = type_url.rsplit('/').next().unwrap_or_default();
    let is_contributed = |rest: &str| CONTRIBUTED.iter().any(|start| rest.starts_with(start));
    name.strip_prefix("envoy.extensions.").is_some_and(is_contributed)
        || OTHER_FOREIGN.iter().any(|start| name.starts_with(start))
}

pub(crate) fn is_typed_struct(of: &Type) -> bool {
    matches!(of.name.as_str(), "udpa.type.v1.TypedStruct" | "xds.type.v3.TypedStruct")
}

/// An `Any` that leaves it to the proxy to read `fields` as a `type_url`.
pub(crate) fn typed_struct(type_url: &str, fields: &Json) -> Message {
    let held = tuple([type_url.into(), Value::from(&structure(fields))]);
    tuple(["type.googleapis.com/xds.type.v3.TypedStruct".into(), Value::from(&held)])
}

pub(crate) fn structure(json: &Json) -> Message {
    let entries = json.as_object().into_iter().flatten();
    let entries = entries.map(|(key, item)| tuple([key.as_str().into(), (&value(item)).into()]));
    let mut own = Message::default();
    own.set(1, map_entries(entries));
    own
}

pub(crate) fn list(json: &Json) -> Message {
    let mut own = Message::default();
    own.set(1, json.as_array().into_iter().flatten().map(|item| Value::from(&value(item))));
    own
}

pub(crate) fn value(json: &Json) -> Message {
    let (number, held) = match json {
        Json::Null => (1, Value::Varint(0)),
        Json::Number(number) => (2, Value::Fixed64(number.as_f64().unwrap_or_default().to_bits())),
        Json::String(text) => (3, text.as_str().into()),
        Json::Bool(flag) => (4, Value::Varint((*flag).into())),
        Json::Object(_) => (5, (&structure(json)).into()),
        Json::Array(_) => (6, (&list(json)).into()),
    };
    let mut own = Message::default();
    own.set(number, [held]);
    own
}

pub(crate) fn to_json(structure: &Message) -> Result<Json, Malformed> {
    let entry = |entry: &Message| Ok((entry.text(1).to_owned(), value_to_json(&entry.child(2)?)?));
    structure.children(1)?.iter().map(entry).collect()
}

fn value_to_json(value: &Message) -> Result<Json, Malformed> {
    Ok(match (value.numbers().last(), value.last(2)) {
        (_, Some(Value::Fixed64(bits))) => f64::from_bits(*bits).into(),
        (Some(3), _) => value.text(3).into(),
        (Some(4), _) => (value.integer(4) != 0).into(),
        (Some(5), _) => to_json(&value.child(5)?)?,
        (Some(6), _) => {
            value.child(6)?.children(1)?.iter().map(value_to_json).collect::<Result<_, _>>()?
        }
        _ => Json::Null,
    })
}
