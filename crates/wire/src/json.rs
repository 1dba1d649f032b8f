//! Proto-JSON for any message that Mizzen has a descriptor of.

use std::sync::LazyLock;

use prost::{Message, Name};
use prost_reflect::{DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor};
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

/// Decodes `body` and gives its proto-JSON, with object keys in sorted order.
pub fn from_encoded(type_url: &str, body: &[u8]) -> Result<Value, Error> {
    Ok(serde_json::to_value(DynamicMessage::decode(descriptor(type_url)?, body)?)?)
}

/// Reads proto-JSON. Fields that a newer peer added are skipped.
pub fn parse<M: Message + Name + Default>(json: &Value) -> Result<M, Error> {
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message =
        DynamicMessage::deserialize_with_options(descriptor(&M::full_name())?, json, &options)?;
    Ok(message.transcode_to()?)
}
