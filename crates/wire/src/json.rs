//! Proto-JSON for any message that Mizzen has a descriptor of.

use std::sync::LazyLock;

use prost::{Message, Name};
use prost_reflect::{
    DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor, ReflectMessage,
};
use serde_json::Value;

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin")).as_slice())
        .expect("the build script wrote a complete descriptor set")
});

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
    let name = type_url.rsplit('/').next().unwrap_or(type_url);
    POOL.get_message_by_name(name).ok_or_else(|| Error::UnknownType(type_url.to_owned()))
}

/// Decodes `body` and gives its proto-JSON, with object keys in sorted order. Fields that we have no
/// name for are listed under `unknownFields`, so that a comparison does not miss them.
pub fn from_encoded(type_url: &str, body: &[u8]) -> Result<Value, Error> {
    let message = DynamicMessage::decode(descriptor(type_url)?, body)?;
    let mut json = serde_json::to_value(&message)?;
    let mut unknown = Vec::new();
    find_unknown_fields(&message, &mut unknown);
    if !unknown.is_empty() {
        json["unknownFields"] = unknown.into();
    }
    Ok(json)
}

fn find_unknown_fields(message: &DynamicMessage, found: &mut Vec<String>) {
    found.extend(
        message
            .unknown_fields()
            .map(|field| format!("{} {}", message.descriptor().full_name(), field.number())),
    );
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

/// Reads proto-JSON. Fields that a newer peer added are skipped.
pub fn parse<M: Message + Name + Default>(json: &Value) -> Result<M, Error> {
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message =
        DynamicMessage::deserialize_with_options(descriptor(&M::full_name())?, json, &options)?;
    Ok(message.transcode_to()?)
}
