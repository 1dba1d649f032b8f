//! Proto-JSON for any message that Mizzen has a descriptor of.

use std::sync::LazyLock;

use prost::{Message, Name};
use prost_reflect::{
    DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor, ReflectMessage,
};
use serde_json::Value;

const BLANK: &str = "blank/google.protobuf.Struct";

/// The types that Mizzen itself sends.
static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| load(include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"))));
/// With all that an EnvoyFilter may hold. It takes over twice as long to load.
static WHOLE_POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| load(include_bytes!(concat!(env!("OUT_DIR"), "/all_descriptors.bin"))));

fn load(encoded: &[u8]) -> DescriptorPool {
    DescriptorPool::decode(encoded).expect("the build script wrote a complete descriptor set")
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unknown message type {0}")]
    UnknownType(String),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// The descriptor for a type URL or a full message name.
pub fn descriptor(type_url: &str) -> Result<MessageDescriptor, Error> {
    find(&POOL, type_url).or_else(|_| find(&WHOLE_POOL, type_url))
}

fn find(pool: &DescriptorPool, type_url: &str) -> Result<MessageDescriptor, Error> {
    let name = type_url.rsplit('/').next().unwrap_or(type_url);
    pool.get_message_by_name(name).ok_or_else(|| Error::UnknownType(type_url.to_owned()))
}

/// Decodes `body` and gives its proto-JSON, with object keys in sorted order. Fields that we have no
/// name for are listed under `unknownFields`, so that a comparison does not miss them.
pub fn from_encoded(type_url: &str, body: &[u8]) -> Result<Value, Error> {
    from_pool(&POOL, type_url, body).or_else(|_| from_pool(&WHOLE_POOL, type_url, body))
}

fn from_pool(pool: &DescriptorPool, type_url: &str, body: &[u8]) -> Result<Value, Error> {
    let message = DynamicMessage::decode(find(pool, type_url)?, body)?;
    let mut json = serde_json::to_value(&message).or_else(|_| with_blanks(message.clone()))?;
    let mut unknown = Vec::new();
    find_unknown_fields(&message, &mut unknown);
    if !unknown.is_empty() {
        json["unknownFields"] = unknown.into();
    }
    Ok(json)
}

/// An `Any` that holds nothing is `{}`, which prost-reflect cannot write. Each is given a type for
/// as long as that takes.
fn with_blanks(mut message: DynamicMessage) -> serde_json::Result<Value> {
    fill_blanks(&mut message);
    let mut json = serde_json::to_value(&message)?;
    let mut pending = vec![&mut json];
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(fields) => {
                if fields.get("@type").is_some_and(|url| url == BLANK) {
                    fields.clear();
                }
                pending.extend(fields.values_mut());
            }
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
    }
    Ok(json)
}

fn fill_blanks(message: &mut DynamicMessage) {
    use prost_reflect::Value::{Bytes, List, Map, String};
    if let Some(mut packed) = unpack(message) {
        fill_blanks(&mut packed);
        return message.set_field_by_number(2, Bytes(packed.encode_to_vec().into()));
    }
    if message.descriptor().full_name() == "google.protobuf.Any" && message.encoded_len() == 0 {
        return message.set_field_by_number(1, String(BLANK.into()));
    }
    for (_, value) in message.fields_mut() {
        let items = match value {
            List(items) => items.iter_mut().collect(),
            Map(entries) => entries.values_mut().collect(),
            single => vec![single],
        };
        items.into_iter().filter_map(|item| item.as_message_mut()).for_each(fill_blanks);
    }
}

fn find_unknown_fields(message: &DynamicMessage, found: &mut Vec<String>) {
    found.extend(
        message
            .unknown_fields()
            .map(|field| format!("{} {}", message.descriptor().full_name(), field.number())),
    );
    if let Some(packed) = unpack(message) {
        return find_unknown_fields(&packed, found);
    }
    for (_, value) in message.fields() {
        let items = value
            .as_list()
            .into_iter()
            .flatten()
            .chain(value.as_map().into_iter().flat_map(|map| map.values()));
        items
            .chain([value])
            .filter_map(|item| item.as_message())
            .for_each(|inner| find_unknown_fields(inner, found));
    }
}

/// What an `Any` holds.
fn unpack(message: &DynamicMessage) -> Option<DynamicMessage> {
    if message.descriptor().full_name() != "google.protobuf.Any" {
        return None;
    }
    let (type_url, body) = (message.get_field_by_number(1)?, message.get_field_by_number(2)?);
    DynamicMessage::decode(descriptor(type_url.as_str()?).ok()?, &body.as_bytes()?[..]).ok()
}

/// A message that serializes as its proto-JSON. Each `Any` in it is decoded only while it is written,
/// so a large dump is never in memory as a tree.
pub fn serializable<M: Message + Name>(
    message: &M,
) -> Result<impl serde::Serialize + use<M>, Error> {
    Ok(DynamicMessage::decode(find(&WHOLE_POOL, &M::full_name())?, &message.encode_to_vec()[..])?)
}

/// Reads proto-JSON. Fields that a newer peer added are skipped.
pub fn parse<M: Message + Name + Default>(json: &Value) -> Result<M, Error> {
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message =
        DynamicMessage::deserialize_with_options(descriptor(&M::full_name())?, json, &options)?;
    Ok(message.transcode_to()?)
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use crate::envoy::config::cluster::v3::Cluster;
    use crate::google::protobuf::Any;
    use crate::type_url::CLUSTER;

    #[test]
    fn an_unknown_field_is_noticed_inside_a_typed_config() {
        // Field 1000, with the number 1.
        let packed = Any { type_url: CLUSTER.into(), value: vec![0xc0, 0x3e, 1].into() };
        let typed_extension_protocol_options = [("any".into(), packed)].into();
        let cluster = Cluster { typed_extension_protocol_options, ..Cluster::default() };
        let json = super::from_encoded(CLUSTER, &cluster.encode_to_vec()).unwrap();
        assert_eq!(json["unknownFields"][0], "envoy.config.cluster.v3.Cluster 1000");
    }
}
