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
    Ok(DynamicMessage::decode(descriptor(&M::full_name())?, &message.encode_to_vec()[..])?)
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
